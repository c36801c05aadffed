"""Tell rounding from a fault, by how far an output moves when an oracle's rounding is disturbed.

The oracle runs a sample several times with ``GAIN`` times more rounding error than a backend
has. A correct release stays well inside what those runs did, element by element and as a whole.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

GAIN = 16
# An element may be this many times as far off as it was in the furthest run. A code that rounds
# the other way moves by one step in any run, so it needs less.
_ELEMENT_MARGIN, _CODE_MARGIN = 4, 1.5
# The whole output may be this many times as far off as rounding would put it without the gain.
_DISTANCE_MARGIN = 6
# After a step, errors no longer grow with the gain, and may fall on any element.
_CHAOTIC_MARGIN = 4
# Past this share of the output's own size, the runs are too far off to be scaled back.
_LINEAR_SHARE = 0.1
# A few runs can miss how far one element moves, so one in this many may use its neighbours' bound.
_OUTLIERS_ONE_IN = 1000
_FEW = 16
# The ratio of the units, less a factor of 8: such backends still add up in float32.
_NARROWER = {"float32": 1.0, "float16": 2.0**10, "bfloat16": 2.0**13}

SMOOTH, CODES, CHAOTIC, JUMPED = range(4)
"""What lies before an output, each including the last: only rounding; a quantiser whose code
changed; further arithmetic on such codes; a choice, such as an ArgMax, that went another way."""


@dataclass(frozen=True)
class Noise:
    """How far rounding alone can move one output. The default is an output that must be exact."""

    bound: Any = 0.0
    """For each element, or one for all. It is infinite where any value is right."""
    distance: float = math.inf
    """The most that the whole output may be off, as a Euclidean distance."""
    kind: int = SMOOTH
    follows_a_choice: bool = False
    """Whether it depends on a choice between rounded values, even one that held."""
    is_scalable: bool = True
    """Whether it is all the floats' own, so that ``scaled`` gives the noise of a narrower type."""
    precision: str = "float32"
    """The narrowest type of float that the output's values have passed through."""
    other_answers: Sequence[Any] = ()
    """Outputs that are as right as the expected one. Nothing between them is."""

    def gaps(self, actual: Any, expected: Any) -> Any:
        """Return how far each element is from the nearest right answer."""
        gaps = gaps_between(actual, expected)
        for answer in self.other_answers:
            gaps = np.minimum(gaps, gaps_between(actual, answer))
        return gaps

    def wrong(self, gaps: Any) -> Any:
        """Return where the absolute differences from the expected output are more than rounding."""
        wrong = gaps > self.bound
        count = np.count_nonzero(wrong)
        if gaps.size < _FEW:
            return wrong
        if 0 < count <= 1 + gaps.size // _OUTLIERS_ONE_IN and self.kind != JUMPED:
            wrong &= gaps > self._neighbours_bound()
        if self.distance == math.inf or wrong.any():
            return wrong
        counted = np.where(np.isfinite(self.bound), gaps, 0)
        if norm(counted) <= self.distance:
            return wrong
        return counted > self.distance / math.sqrt(gaps.size)

    def widened(self, bound: Any, distance: float) -> Noise:
        return replace(self, bound=self.bound + bound, distance=self.distance + distance)

    def scaled(self, precision: str) -> Noise:
        """Return the noise of a backend that computes in that narrower type."""
        factor = max(1.0, _NARROWER[precision] / _NARROWER[self.precision])
        return replace(self, bound=self.bound * factor, distance=self.distance * factor)

    def _neighbours_bound(self) -> Any:
        """Return the largest bound in each element's row, channel or other slice, at its lowest."""
        bound = np.where(np.isfinite(self.bound), self.bound, 0)
        lowest = bound.max()
        for axis, size in enumerate(bound.shape):
            if self.kind == SMOOTH and bound.size // size >= _FEW:
                others = tuple(other for other in range(bound.ndim) if other != axis)
                lowest = np.minimum(lowest, bound.max(others, keepdims=True))
        return lowest


@np.errstate(over="ignore")
def measure_noise(plain: Any, runs: Iterable[Any], kind: int, unit: float) -> Noise | None:
    """Work out an output's noise from its disturbed runs. Return None if its shape varies.

    ``unit`` is the relative error of one rounding, or 0 for an output that is never rounded.
    """
    spread, furthest = np.zeros(plain.shape, _float_type(plain)), 0.0
    for run in runs:
        if run is None or run.shape != plain.shape:
            return None
        moved = gaps_between(run, plain)
        if kind == JUMPED and plain.dtype.kind not in "fc":
            moved = np.where(moved > 0, np.inf, 0)
        np.maximum(spread, moved, out=spread)
        furthest = max(furthest, norm(np.where(np.isfinite(moved), moved, 0)))
    if plain.dtype.kind in "fc":
        size = np.abs(np.where(np.isfinite(plain), plain, 0)).astype(spread.dtype)
        # Some backends flush numbers below the smallest normal one to zero.
        floor = GAIN * unit * size + (np.finfo(plain.dtype).tiny if unit else 0)
        spread, furthest = np.maximum(spread, floor), max(furthest, norm(floor))
    else:
        size = np.zeros(())
    if kind == CHAOTIC or (kind == JUMPED and plain.dtype.kind in "fc"):
        largest = spread.max(initial=0, where=np.isfinite(spread))
        bound = np.maximum(spread, _CHAOTIC_MARGIN * largest)
        return Noise(bound, _CHAOTIC_MARGIN * furthest, kind)
    if not spread.any():
        return Noise(kind=kind)
    is_linear = kind == SMOOTH and furthest <= _LINEAR_SHARE * norm(size)
    distance = furthest * _DISTANCE_MARGIN / GAIN if is_linear else math.inf
    return Noise(spread * (_CODE_MARGIN if kind == CODES else _ELEMENT_MARGIN), distance, kind)


def gaps_between(actual: Any, expected: Any) -> Any:
    """Return absolute differences. One that is not between finite numbers is infinite."""
    if expected.dtype.kind not in "fciu":
        return np.where(actual == expected, 0.0, np.inf)
    with np.errstate(all="ignore"):
        if expected.dtype.kind in "iu":
            # Past 2**53, a float can round a real difference to zero.
            return np.maximum(np.abs(actual.astype(np.float64) - expected), actual != expected)
        wide = np.result_type(expected.dtype, np.float32)
        gaps = np.asarray(np.abs(actual.astype(wide, copy=False) - expected))
        if np.isfinite(gaps).all():
            return gaps
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        return np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))


def says_something(array: Any, bound: Any = 0) -> bool:
    """Return True if some element is finite, and further from zero than rounding could put it."""
    if array.dtype.kind in "OU":
        return bool(np.any((array != "") & np.isfinite(bound)))
    size = np.abs(array if array.dtype.kind in "fc" else array.astype(np.float64))
    return bool(np.any(np.isfinite(size) & (size > bound)))


def norm(array: Any) -> float:
    """Return the Euclidean length, summed in float64 so that no square overflows or vanishes."""
    flat = np.asarray(array, np.float64).reshape(-1)
    return math.sqrt(np.einsum("i,i", flat, flat))


def _float_type(array: Any) -> Any:
    return np.float32 if array.dtype in (np.float16, np.float32, np.complex64) else np.float64
