"""Measure what each model costs on the releases that run it, and hold those to its limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from registry.checks.cost_baselines import baselines_for
from registry.checks.status import install_of
from registry.checks.subjects import ModelSubject
from registry.errors import UnavailableError, VerdictError
from registry.execution.executor import Executor
from registry.execution.fingerprints import cache_key, local_digest
from registry.execution.job import Job
from registry.execution.releases import Release
from registry.execution.subject import RunSamples
from registry.execution.worker import Worker
from registry.results.cost import Limits, judge_cost, limits_of
from registry.results.result import Evidence, Result
from registry.results.store import CacheRow, Store
from registry.support.digests import digest


def measure_costs(
    results: Sequence[Result],
    finished: Mapping[Job, Result],
    executor: Executor,
    *,
    is_bench: bool = False,
) -> list[Result]:
    """Add ``detail.cost`` to each model that has limits, and fail a release that is over one.

    For ``bench``, every model is measured. Releases take turns, so that none disturbs another.
    """
    jobs = dict(_jobs_to_measure(results, finished, is_bench))
    measured = list(results)
    if not jobs:
        return measured
    with executor.settings.observer.activity("Measuring speed and memory", len(jobs)) as advance:
        for position, job in jobs.items():
            siblings = [other.release for other in jobs.values() if other.subject is job.subject]
            measured[position] = _measure_result(
                results[position], job, siblings, executor, is_bench
            )
            advance()
    return measured


def apply_limits(result: Result, limits: Limits) -> Result:
    """Turn a pass into ``slower``, ``larger`` or ``unavailable`` if its cost calls for that."""
    if result.verdict != "pass" or "cost" not in result.detail:
        return result
    verdict, reason = judge_cost(result.detail["cost"], limits)
    return result if verdict == "pass" else replace(result, verdict=verdict, message=reason)


def _jobs_to_measure(
    results: Sequence[Result], finished: Mapping[Job, Result], is_bench: bool
) -> Iterator[tuple[int, Job]]:
    """Yield the position of each result that is to be measured, with its job."""
    ran = {}
    for job, result in finished.items():
        if not isinstance(job.subject, ModelSubject) or result.verdict != "pass":
            continue
        if is_bench or limits_of(job.subject.check):
            ran[install_of(result), result.subject, result.fingerprint] = job
    for position, result in enumerate(results):
        found = ran.get((install_of(result), result.subject, result.fingerprint))
        # With no oracle, a release is not safe, but what it costs can still be told.
        if found and (result.verdict == "pass" or (is_bench and result.verdict == "unavailable")):
            yield position, found


def _measure_result(
    result: Result, job: Job, siblings: Sequence[Release], executor: Executor, is_bench: bool
) -> Result:
    """Measure beside the first baseline that runs the model, and apply the model's limits."""
    from registry.costs.trial import BaselineError

    subject = cast(ModelSubject, job.subject)
    own_limits = limits_of(subject.check)
    limits = own_limits.or_default() if is_bench else own_limits
    problem: UnavailableError = BaselineError("there is no baseline")
    for baseline in baselines_for(subject, job.release, siblings, executor, is_bench=is_bench):
        try:
            row = _cached_or_measured(job, baseline, limits, executor)
        except BaselineError as error:
            problem = error
            continue
        except UnavailableError as error:
            problem = error
            break
        rerun = _rerun(job, baseline, executor)
        result = replace(result, detail=result.detail | row.detail, rerun=rerun)
        if row.verdict != "pass":
            return replace(result, verdict=row.verdict, message=row.message)
        return apply_limits(result, own_limits)
    message = f"its speed and memory could not be measured: {problem}"
    return replace(result, verdict="unavailable", message=message)


def _cached_or_measured(
    job: Job, baseline: Release, limits: Limits, executor: Executor
) -> CacheRow:
    """Return a row with the cost, or with a failure that was seen while measuring."""
    settings, release = executor.settings, job.release
    installs = [local_digest(side, settings.timeout) for side in (release, baseline)]
    sides = [cache_key(install, job.subject) for install in installs]
    key = digest("cost", sides, vars(limits)) if all(sides) else None
    store = Store(settings.observer)
    if key and not settings.fresh and (stored := store.read([key])):
        return stored[key]

    from registry.costs.comparing import Comparison
    from registry.costs.samples import timed_samples

    step = next(step for step in job.subject.steps if isinstance(step, RunSamples))
    is_baseline = baseline in (release, release.original) or release in baseline.others

    def worker_for(side: Release) -> Worker:
        return executor.local_worker(side.with_options(job.subject.options))

    try:
        samples = timed_samples(step, lambda: worker_for(release))
        comparison = Comparison(step.model, samples, limits, worker_for)
        cost = comparison.measure(release, None if is_baseline else baseline)
        row = CacheRow("pass", "", detail={"cost": cost})
        if judge_cost(cost, limits)[0] == "unavailable":
            return row  # A quieter moment may settle it.
    except VerdictError as error:
        message = f"it passed, and then failed as it was timed: {error.message}"
        row = CacheRow(error.verdict, message, detail=cast(Evidence, error.detail))
    if key:
        store.write(release.plugin.name, release.version, {key: row})
    return row


def _rerun(job: Job, baseline: Release, executor: Executor) -> str:
    check = cast(ModelSubject, job.subject).check
    words = replace(check, baseline=check.baseline or baseline.target).arguments()
    subject = replace(job.subject, command=("bench", *words, "--backend"))
    return Job(job.release, subject).rerun(executor.settings)
