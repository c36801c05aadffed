"""Sum up paired measurements as a ratio with an interval."""

import math
import statistics
from collections.abc import Sequence

from registry.results.cost import Ratio

SAME = Ratio(value=1.0, low=1.0, high=1.0)
# Two processes of one release differ by up to this share for as long as they live.
_PROCESS_SPREAD = 0.04
_CHANCE_OUTSIDE = 0.02


def ratio_of(trials: Sequence[Sequence[float]]) -> Ratio:
    """Take the median of paired ratios. Each trial's come from one pair of processes."""
    logs = sorted(math.log(ratio) for trial in trials for ratio in trial)
    middle, outer = statistics.median(logs), _outer_count(len(logs))
    between = _PROCESS_SPREAD / math.sqrt(len(trials))
    low = middle - math.hypot(middle - logs[outer], between)
    high = middle + math.hypot(logs[-1 - outer] - middle, between)
    return Ratio(value=_shown(middle), low=_shown(low), high=_shown(high))


def _outer_count(count: int) -> int:
    """Say how many values at each end lie outside the median's interval, by the sign test."""
    chance = 0.0
    for outer in range(count):
        chance += 2 * math.comb(count, outer) / 2**count
        if chance > _CHANCE_OUTSIDE:
            return max(outer - 1, 0)
    return 0


def _shown(log: float) -> float:
    return float(f"{math.exp(log):.4g}")
