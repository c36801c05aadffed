"""All that a release does with a user's model: its samples, and a policy's episodes and replay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from registry.errors import MismatchError, VerdictError
from registry.runtime.backend import Backend
from registry.runtime.compare import combined
from registry.runtime.samples import Disabled, check_samples, switched


def run_trial(
    backend: Backend,
    options: Mapping[str, Any] | None = None,
    episodes: Sequence[Path] = (),
    replay: Sequence[Path] = (),
    disabled: Disabled = (),
    **arguments: Any,
) -> dict[str, Any]:
    """``arguments`` are those of ``check_samples``, and ``options`` those of the ``Runner``.

    The replay goes first, so that its count is known whatever else differs.
    """
    backend = switched(backend, disabled)
    if options is None:
        return check_samples(backend, **arguments)
    from registry.runtime.episodes import Tally, follow

    def followed(name: str, steps: Sequence[Path]) -> Tally:
        model = arguments.get("derandomized") or arguments["model"]
        return follow(backend, model, name, steps, options, (arguments["rtol"], arguments["atol"]))

    counts: dict[str, Any] = {}
    agreements = []
    try:
        if replay:
            tally = followed("replay", replay)
            counts["replay"] = tally.counts
            # Over a long episode, rounding can add up in a memory and never change an action.
            agreements.append(tally.agreement(drift=True))
        agreements.append(check_samples(backend, **arguments))
        if episodes:
            agreements.append(followed("episodes", episodes).agreement(drift=False))
    except MismatchError as mismatch:
        mismatch.detail |= counts
        raise
    return combined(agreements) | counts


def diagnose(backend: Backend, **arguments: Any) -> dict[str, Any]:
    """After a failure: does it go away with optimisation off?"""
    if backend.without_optimizers() is None:
        return {}
    try:
        run_trial(backend, **arguments, disabled="all")
    except VerdictError as error:
        note = f"it fails with optimisation off too ({error.verdict})"
        return {"unoptimized": error.verdict, "notes": [note]}
    return {"unoptimized": "pass", "notes": ["it goes away with optimisation off"]}
