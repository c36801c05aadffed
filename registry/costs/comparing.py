"""Compare a release with a baseline, in as many trials as it takes to be sure."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from registry.costs.operators import slower_operators
from registry.costs.ratios import SAME, ratio_of
from registry.costs.trial import BaselineError, Side, Trial
from registry.environments.machine import machine_identity
from registry.errors import VerdictError
from registry.execution.releases import Release
from registry.execution.worker import Worker
from registry.formats.model_format import Arrays
from registry.results.cost import Cost, Limits, Ratio, Timing, is_larger, is_slower, slowest
from registry.support.digests import digest
from registry.worker.model import Model

ONE_THREAD, DEFAULT_THREADS = "one thread", "default threads"
_MOST_TRIALS = 8
# Memory that grows may only be settling, so a longer trial must show the same.
_LENGTH_FOR_A_LEAK = 3
_Trials = Sequence[Sequence[Side]]
"""The sides of each trial: the baseline, unless that is what is measured, and then the release."""


@dataclass(frozen=True)
class Comparison:
    model: Model
    samples: Sequence[Arrays]
    limits: Limits
    start: Callable[[Release], Worker]

    def measure(self, release: Release, baseline: Release | None) -> Cost:
        """Measure a release beside the baseline. With None, the release is the baseline."""
        releases = [baseline, release] if baseline else [release]
        by_threads = {DEFAULT_THREADS: releases}
        trials = self._trials(releases, DEFAULT_THREADS)
        times = {DEFAULT_THREADS: _timing(trials)}
        if baseline and all("threads" in each.options for each in releases):
            by_threads[ONE_THREAD] = [_on_one_thread(each) for each in releases]
            # The user's options were checked. A failure with others is not held against it.
            with suppress(VerdictError, BaselineError):
                times[ONE_THREAD] = _timing(self._trials(by_threads[ONE_THREAD], ONE_THREAD))

        measured = [sides[-1] for sides in trials]
        cost = Cost(
            baseline=str(baseline or release),
            machine=digest(machine_identity())[:12],
            times=times,
            load=_ratio(trials, lambda side: side.loads),
            load_seconds=statistics.median(side.loads[0] for side in measured),
            memory=_ratio(trials, lambda side: [side.peak]),
            peak_bytes=measured[0].peak,
            added_by_import=_added_by_import(trials),
            leaked_bytes=measured[-1].leak if all(side.leak for side in measured[-2:]) else 0,
            operators={},
            limits=vars(self.limits),
        )
        if is_slower(times[slowest(cost)], self.limits.slowdown):
            before, after = by_threads[slowest(cost)]
            with self.start(before) as old, self.start(after) as new:
                cost["operators"] = slower_operators(old, new, self.model, self.samples)
        return cost

    def _trials(self, releases: Sequence[Release], threads: str) -> _Trials:
        trials: list[list[Side]] = []
        while len(trials) < _MOST_TRIALS and not (trials and self._is_settled(trials, threads)):
            length = _LENGTH_FOR_A_LEAK if _may_leak(trials, threads) else 1
            trial = Trial(self.model, self.samples, threads == ONE_THREAD, length)
            with ExitStack() as workers:
                sides = []
                for position, release in enumerate(releases, 1):
                    worker = workers.enter_context(self.start(release))
                    worker.warm_up()
                    sides.append(Side(worker, is_baseline=position < len(releases)))
                trial.run(sides)
                if threads == DEFAULT_THREADS and len(sides) > 1:
                    trial.reload(sides)
            trials.append(sides)
        return trials

    def _is_settled(self, trials: _Trials, threads: str) -> bool:
        """Return True once no limit lies in an interval, and any change has been seen twice."""
        timing = _timing(trials)
        ratios, answers = [timing["ratio"]], [is_slower(timing, self.limits.slowdown)]
        if threads == DEFAULT_THREADS:
            memory, peak = _ratio(trials, lambda side: [side.peak]), trials[0][-1].peak
            ratios.append(memory)
            answers.append(is_larger(memory, peak, _added_by_import(trials), self.limits.memory))
        is_changed = any(ratio["low"] > 1 or ratio["high"] < 1 for ratio in ratios)
        is_unconfirmed = (is_changed and len(trials) < 2) or _may_leak(trials, threads)
        return None not in answers and not is_unconfirmed


def _may_leak(trials: _Trials, threads: str) -> bool:
    """Return True if memory kept growing in the last trial, and that has yet to be confirmed."""
    leaks = [bool(sides[-1].leak) for sides in trials[-2:]]
    return threads == DEFAULT_THREADS and leaks in ([True], [False, True])


def _added_by_import(trials: _Trials) -> int:
    return trials[0][-1].idle - trials[0][0].idle


def _on_one_thread(release: Release) -> Release:
    return replace(release, options={**release.options, "threads": 1})


def _timing(trials: _Trials) -> Timing:
    seconds = statistics.median(run for sides in trials for run in sides[-1].rounds)
    return Timing(
        ratio=_ratio(trials, lambda side: side.rounds), seconds=seconds, trials=len(trials)
    )


def _ratio(trials: _Trials, figures: Callable[[Side], Sequence[float]]) -> Ratio:
    if len(trials[0]) == 1:
        return SAME
    paired = []
    for baseline, release in trials:
        pairs = zip(figures(baseline), figures(release), strict=True)
        paired.append([new / old for old, new in pairs])
    return ratio_of(paired)
