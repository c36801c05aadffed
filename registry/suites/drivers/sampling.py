"""Draw from a random operator, and test the draws against the distribution that they should have.

Every test counts how often an event of known chance p happens in n independent trials. By the
Chernoff bound, the share s makes n * KL(s, p) exceed t with probability at most 2 * exp(-t), for
any n and p. So a case with m counts fails past t = log(2 * m / FALSE_ALARMS).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from registry.errors import MismatchError
from registry.worker.backend import Backend
from registry.worker.compare import compare
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A tenth of the rate promised, which leaves room for float rounding and the exact checks.
FALSE_ALARMS = 1e-7


class Count(NamedTuple):
    hits: int
    trials: int
    chance: float
    what: str
    interval: Sequence[float]

    def surprise(self) -> float:
        """n * KL(s, p). It is infinite if something impossible happened."""
        sides = ((self.hits, self.chance), (self.trials - self.hits, 1 - self.chance))
        return sum(
            seen * math.log(seen / (self.trials * chance)) if chance > 0 else math.inf
            for seen, chance in sides
            if seen
        )

    def __str__(self) -> str:
        low, high = self.interval
        event = f"{low:g}" if low == high else f"between {low:g} and {high:g}"
        expected = f"about {self.trials * self.chance:.0f}" if self.chance else "none"
        return f"{self.hits} of {self.trials} {self.what} {event}, where {expected} should be"


def check_draws(
    backend: Backend,
    model: Model,
    inputs: Mapping[str, NDArray[Any]],
    calls: int,
    intervals: NDArray[Any],
    chances: NDArray[Any],
    dtype: str,
    shape: Sequence[int],
) -> dict[str, Any]:
    """The output's rows take the rows of ``chances`` in turn: one chance for each interval."""
    session = Session(backend, model)
    draws = np.empty((calls, *shape))
    for call in range(calls):
        outputs = session.run(inputs)
        blanks = {name: np.zeros_like(output) for name, output in outputs.items()}
        compare(blanks, {"draws": np.zeros(shape, dtype)})
        draws[call] = outputs["draws"]
    if repeats := calls - len({each.tobytes() for each in draws}):
        raise MismatchError(f"{repeats} of {calls} calls repeat an earlier call's draws exactly")
    _check_range(draws, intervals)
    groups = [draws[:, index :: len(chances)] for index in range(len(chances))]
    hits = np.array([_hits(group, intervals) for group in groups])
    counts = [
        count
        for group, found, wanted in zip(groups, hits, chances, strict=True)
        for count in _counts(group, intervals, found, wanted)
    ]
    worst = max(counts, key=Count.surprise)
    if worst.surprise() > math.log(2 * len(counts) / FALSE_ALARMS):
        raise MismatchError(str(worst))
    return {"chances": hits / groups[0].size}


def _check_range(draws: NDArray[Any], intervals: NDArray[Any]) -> None:
    lows, highs = intervals.T
    if np.array_equal(lows, highs):
        possible = np.isin(draws, lows)
    else:
        possible = (draws >= lows.min()) & (draws <= highs.max())
    if not possible.all():
        raise MismatchError(f"it drew {draws[~possible][0]:g}, which is impossible")


def _hits(draws: NDArray[Any], intervals: NDArray[Any]) -> NDArray[Any]:
    ordered = np.sort(draws, axis=None)
    return ordered.searchsorted(intervals[:, 1], "right") - ordered.searchsorted(intervals[:, 0])


def _counts(
    draws: NDArray[Any], intervals: NDArray[Any], hits: NDArray[Any], chances: NDArray[Any]
) -> Iterator[Count]:
    """``draws`` are by call, row and column."""
    for hit, chance, interval in zip(hits.tolist(), chances.tolist(), intervals, strict=True):
        yield Count(hit, draws.size, chance, "draws are", interval)
    # Independence: two draws both fall in an interval with the square of its chance.
    evenest = np.abs(chances - 0.5).argmin()
    low, high = interval = intervals[evenest]
    inside = (draws >= low) & (draws <= high)
    for axis, what in enumerate(("a call apart", "in neighbouring rows", "side by side")):
        series = np.moveaxis(inside, axis, 0)
        both = series[:-1:2] & series[1::2]
        chance = chances[evenest] ** 2
        yield Count(int(both.sum()), both.size, chance, f"pairs of draws {what} are both", interval)
