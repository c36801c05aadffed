"""One trial: fresh processes of a baseline and a release take turns to run the same samples."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

from registry.costs.samples import saved_samples, size_of
from registry.errors import UnavailableError, VerdictError
from registry.execution.worker import Worker
from registry.formats.model_format import Arrays
from registry.worker.model import Model

# Short rounds give both sides the same machine. A slow model gets the fewest that make an interval.
_ROUND_SECONDS, _TRIAL_SECONDS = 0.02, 2.0
_MOST_ROUNDS, _FEWEST_ROUNDS, _MOST_PASSES = 24, 8, 50
_MOST_RELOADS, _RELOAD_SECONDS = 4, 0.5
# A backend that leaks must not fill the machine.
_ROUND_GROWTH = 2**23
_LEAST_LEAK = 2**18


@dataclass
class Side:
    """What one process of a trial measured."""

    worker: Worker
    is_baseline: bool
    loads: list[float] = field(default_factory=list)
    rounds: list[float] = field(default_factory=list)
    """The mean seconds of a run, in each round."""
    resident: list[int] = field(default_factory=list)
    """Its memory after each round."""
    runs_in_a_round: int = 1
    idle: int = 0
    """Its memory before it loaded the model."""
    peak: int = 0

    @property
    def leak(self) -> int:
        """Return the bytes that each run adds, if memory grew in each quarter after the first."""
        quarter = len(self.resident) // 4
        marks = self.resident[::-quarter][:4][::-1]
        growth = marks[-1] - marks[0]
        if growth < _LEAST_LEAK or any(new - old < growth / 8 for old, new in pairwise(marks)):
            return 0
        return max(1, growth // (3 * quarter * self.runs_in_a_round))

    @contextmanager
    def working(self) -> Iterator[Worker]:
        """Keep a failure of the baseline from being taken for one of the release."""
        try:
            yield self.worker
        except VerdictError as error:
            if self.is_baseline:
                raise BaselineError(f"the baseline {self.worker.release} fails: {error}") from None
            raise


class BaselineError(UnavailableError):
    """The baseline cannot run the model, so there is nothing to compare with."""


@dataclass(frozen=True)
class Trial:
    model: Model
    samples: Sequence[Arrays]
    shares_a_core: bool
    length: int = 1
    """How many times as many rounds as usual it has."""

    def run(self, sides: Sequence[Side]) -> None:
        """Fill in the sides' rounds and memory, and the time of their first load."""
        with saved_samples(self.samples) as files:
            for side in sides:
                with side.working() as worker:
                    loaded = worker.load(self.model)
                    worker.hold(files)
                side.loads, side.idle = [loaded.seconds], loaded.resident_memory
                side.peak = loaded.peak_memory
        # An application holds one sample at a time, so the others do not count.
        spare = sum(sorted(map(size_of, self.samples))[:-1])
        count, passes = self._size_of_a_round(sides)
        deadline = time.monotonic() + _TRIAL_SECONDS * self.length
        for number in range(_MOST_ROUNDS * self.length):
            if number >= _FEWEST_ROUNDS * self.length and time.monotonic() > deadline:
                break
            core = number // 2 if self.shares_a_core else None
            for side in _in_turn(sides, number):
                with side.working() as worker:
                    timed = worker.time(range(count), passes, core)
                side.rounds.append(timed.seconds / (count * passes))
                side.resident.append(timed.resident_memory)
                side.runs_in_a_round = count * passes
                side.peak = max(side.peak, timed.peak_memory - spare)

    def reload(self, sides: Sequence[Side]) -> None:
        """Time some more loads. This comes last, since it raises the peak memory."""
        deadline = time.monotonic() + _RELOAD_SECONDS
        for number in range(_MOST_RELOADS):
            for side in _in_turn(sides, number + 1):
                with side.working() as worker:
                    side.loads.append(worker.load(self.model).seconds)
            if time.monotonic() > deadline:
                return

    def _size_of_a_round(self, sides: Sequence[Side]) -> tuple[int, int]:
        """Warm both sides up. Return how many of the samples a round runs, and how many times."""
        total = len(self.samples)
        count, seconds, growth = min(2, total), 0.0, 1
        for side in sides:
            with side.working() as worker:
                first = worker.time(range(total), 1, None)
                second = worker.time(range(count), 1, None)
            seconds = max(seconds, second.seconds / count)
            growth = max(growth, (second.resident_memory - first.resident_memory) // count)
        runs = int(min(_ROUND_SECONDS / seconds, _ROUND_GROWTH / growth))
        count = max(count, min(total, 4 * runs))
        return count, max(1, min(runs // count, _MOST_PASSES))


def _in_turn(sides: Sequence[Side], number: int) -> Sequence[Side]:
    return sides[::-1] if number % 2 else sides
