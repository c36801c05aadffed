"""Say how far a correct release has moved a model's outputs from those of another."""

from collections.abc import Sequence
from typing import Any

from registry.execution.outputs import read_outputs
from registry.results.result import Change
from registry.support.digests import digest, program_digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed


def change_between(before: str, after: str, origin: str) -> Change:
    """Compare two digests of outputs. ``origin`` names the release that gave the first."""
    change = Change(origin=origin, identical=before == after)
    if before == after:
        return change
    # It is cached so that a check from stored results needs no numpy.
    path = cache_folder("models") / f"{digest(before, after, program_digest())[:32]}.change"
    sizes = read_sealed(path)
    if sizes is None:
        old, new = read_outputs(before), read_outputs(after)
        if old is None or new is None:
            return change
        sizes = _sizes(old, new)
        write_sealed(path, sizes)
    change.update(sizes)
    return change


def describe_change(change: Change) -> str:
    if change["identical"]:
        return f"identical to {change['origin']}"
    sizes = []
    if "largest" in change:
        sizes.append(f"largest change {change['largest']:.2g}")
    if "cosine" in change:
        sizes.append(f"cosine {_below_one(change['cosine'])}")
    if "top1" in change:
        sizes.append(f"top-1 agreement {change['top1']:.1%}")
    if change.get("reshaped"):
        sizes.append("some shapes differ")
    listed = f" ({', '.join(sizes)})" if sizes else ""
    return f"moved by rounding from {change['origin']}{listed}"


def _below_one(cosine: float) -> str:
    return f"{cosine:.6f}" if cosine < 0.9999995 else "above 0.999999"


def _sizes(old: Sequence[dict[str, Any]], new: Sequence[dict[str, Any]]) -> Change:
    """Measure the largest change, the lowest cosine of any output, and the agreement of winners.

    A winner is the largest value along a float output's last axis, or an integer or string itself.
    """
    import numpy as np

    from registry.worker.noise import gaps_between, norm

    sizes, cosines = Change(largest=0.0), []
    winners = agreeing = 0
    for old_outputs, new_outputs in zip(old, new, strict=False):
        for name in old_outputs.keys() & new_outputs.keys():
            before, after = old_outputs[name], new_outputs[name]
            if before.shape != after.shape:
                sizes["reshaped"] = True
                continue
            if before.dtype.kind == "f" and before.size:
                gaps = gaps_between(after, before)
                largest = float(gaps.max(initial=0, where=np.isfinite(gaps)))
                sizes["largest"] = max(sizes["largest"], largest)
                finite = np.isfinite(before) & np.isfinite(after)
                first, second = before[finite].astype(np.float64), after[finite]
                if norm(first) and norm(second):
                    cosines.append(float(np.sum(first * second)) / norm(first) / norm(second))
                if not before.ndim or before.shape[-1] < 2:
                    continue
                before, after = before.argmax(-1), after.argmax(-1)
            winners += np.size(before)
            agreeing += int(np.sum(before == after))
    if cosines:
        sizes["cosine"] = min(*cosines, 1.0)
    if winners:
        sizes["top1"] = agreeing / winners
    return sizes
