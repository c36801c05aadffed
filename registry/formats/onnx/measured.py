"""One answer of the oracle's with its noise, and how it compares with another right answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from registry.worker.noise import CHAOTIC, SMOOTH, Noise, gaps_between, norm


@dataclass
class Measured:
    """A run's outputs and their noise, which is None for one whose shape varies."""

    is_chaotic: bool
    arrays: dict[str, Any] = field(default_factory=dict)
    noise: dict[str, Noise | None] = field(default_factory=dict)

    def allow(self, other: Measured, kinds: Mapping[str, int]) -> None:
        """Count another answer as right too. ``kinds`` says what lay on the way to that."""
        self.is_chaotic |= other.is_chaotic or CHAOTIC in kinds.values()
        for name, array in self.arrays.items():
            own, theirs = self.noise[name], other.noise.get(name)
            if own is None or theirs is None or other.arrays[name].shape != array.shape:
                self.noise[name] = None
                continue
            answer, kind = other.arrays[name], kinds.get(name, SMOOTH)
            if kind >= CHAOTIC and not _is_label(array, own):
                # A backend may saturate in only some layers, which gives yet another answer.
                gaps = gaps_between(answer, array)
                finite = np.where(np.isfinite(gaps), gaps, 0)
                bound = 2 * np.maximum(gaps, finite.max(initial=0))
                theirs = theirs.widened(bound, 2 * norm(finite))
            self.noise[name] = replace(
                own,
                bound=np.maximum(own.bound, theirs.bound),
                distance=max(own.distance, theirs.distance),
                kind=max(own.kind, theirs.kind, kind),
                other_answers=(*own.other_answers, answer),
            )

    def share_moved(self, other: Measured, *, counts_choices: bool) -> float:
        """Return how far off another answer's furthest output is, as a share of its size."""
        shares = [0.0]
        for name, array in self.arrays.items():
            noise, moved = self.noise[name], other.arrays.get(name)
            if noise is None:
                continue
            if moved is None or moved.shape != array.shape:
                shares.append(float(counts_choices))
            elif array.size and _is_label(array, noise):
                shares.append(float(np.mean(moved != array)) if counts_choices else 0.0)
            elif array.size:
                distance, size = norm(gaps_between(moved, array)), _size(array)
                shares.append(distance / size if distance < size else float(distance > 0))
        return max(shares)


def _is_label(array: Any, noise: Noise) -> bool:
    return array.dtype.kind != "f" and (noise.follows_a_choice or array.dtype.kind not in "iu")


def _size(array: Any) -> float:
    """Return an output's length. Codes are measured from their mean, for lack of a zero point."""
    values = np.where(np.isfinite(array), array, 0)
    if array.dtype.kind in "iu":
        return norm(values - values.mean()) or norm(values)
    return norm(values)
