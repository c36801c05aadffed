"""Run jobs on this machine, in parallel, reusing and filling the cache."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from typing import cast

from registry.errors import HangError, UnavailableError, UnsupportedError, VerdictError
from registry.execution.executor import Executor
from registry.execution.fingerprints import cache_key, local_digest
from registry.execution.job import Job, batches_of
from registry.execution.judge import judge
from registry.execution.releases import Release
from registry.execution.retry import Retrier
from registry.execution.subject import require_unchanged
from registry.execution.worker import Worker
from registry.project.project import Project
from registry.project.settings import Settings
from registry.results.result import Evidence, Result
from registry.results.store import CacheRow, Store
from registry.support.processes import cores, parallel_map

_SAVE_SECONDS = 2
_LONGEST_MESSAGE = 1500
_MANY_TIMEOUTS = 3


class LocalExecutor(Executor):
    def __init__(self, project: Project, settings: Settings, deadline: float = math.inf) -> None:
        super().__init__(project, settings, deadline)
        self._waiting: dict[Release, Worker] = {}
        """The workers that were started ahead of their jobs."""

    def warm_up(self, releases: Sequence[Release]) -> None:
        for release in releases:
            has_room = len(self._waiting) < (self.settings.jobs or cores())
            if has_room and release not in self._waiting:
                self._waiting[release] = self.local_worker(release)
                self._waiting[release].warm_up()

    def close(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].stop()

    def run(self, jobs: Sequence[Job], advance: Callable[[], None]) -> dict[Job, Result]:
        keys = self._cache_keys(jobs)
        store = Store(self.settings.observer)
        results = {} if self.settings.fresh else _read_cache(store, keys)
        for _ in results:
            advance()
        workers = self.settings.jobs or cores()
        batches = batches_of([job for job in jobs if job not in results], workers)
        run_batch = partial(self._run_batch, partial(_write_cache, store, keys), advance)
        for finished in parallel_map(run_batch, batches, workers):
            results |= finished
        return results

    def _cache_keys(self, jobs: Sequence[Job]) -> dict[Job, str]:
        releases = {job.release for job in jobs}
        digests = {release: local_digest(release, self.settings.timeout) for release in releases}
        keys = {job: cache_key(digests[job.release], job.subject) for job in jobs}
        return {job: key for job, key in keys.items() if key}

    def _run_batch(
        self,
        save: Callable[[Mapping[Job, Result]], None],
        advance: Callable[[], None],
        batch: Sequence[Job],
    ) -> dict[Job, Result]:
        """Run jobs of one release. Results are saved as they come, so that a kill loses few."""
        results: dict[Job, Result] = {}
        unsaved: dict[Job, Result] = {}
        saved_at, timeouts = time.monotonic(), 0
        release = batch[0].configured
        with self._waiting.pop(release, None) or self.local_worker(release) as worker:
            retrier = Retrier(worker)
            try:
                for job in batch:
                    results[job] = unsaved[job] = self._run_job(job, retrier)
                    advance()
                    if results[job].verdict == "timeout":
                        timeouts += 1
                        self._warn_of_hanging(job, timeouts)
                    if time.monotonic() > saved_at + _SAVE_SECONDS:
                        save(unsaved)
                        unsaved, saved_at = {}, time.monotonic()
            finally:
                save(unsaved)
        return results

    def _run_job(self, job: Job, retrier: Retrier) -> Result:
        """Run a job with retries, and turn its evidence or its error into a result."""
        detail = Evidence()
        try:
            detail, excuse = retrier.run(partial(judge, job.subject.steps, retrier.worker))
            verdict, message = "pass", _agreement(detail)
            if excuse:
                self.settings.observer.note(f"{job.release}: {excuse}")
                message += f"; {excuse}"
        except VerdictError as error:
            verdict, message, detail = error.verdict, error.message, cast(Evidence, error.detail)
            has_oracle = job.subject.kind == "model" and job.subject.local_content is not None
            is_steady = not (
                isinstance(error, (UnsupportedError, HangError)) or "intermittent" in detail
            )
            if has_oracle and is_steady:
                with suppress(UnavailableError):
                    detail = _with_optimizers_off(job, retrier.worker, detail)
            if job.subject.kind == "model" and verdict != "unsupported":
                retrier.worker.stop()  # A model that fails may have damaged the process.
        except UnavailableError as error:
            verdict, message = "unavailable", str(error)
        now = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
        return job.result(verdict, message[:_LONGEST_MESSAGE], detail=detail, checked=now)

    def _warn_of_hanging(self, job: Job, timeouts: int) -> None:
        if timeouts == _MANY_TIMEOUTS:
            self.settings.observer.warn(
                f"{job.release} keeps hanging, and each hang takes two waits of "
                f"{self.settings.timeout:g} s; a lower --timeout would end this sooner"
            )


def _agreement(evidence: Evidence) -> str:
    text = "agrees exactly"
    if not evidence["exact"]:
        text = "agrees within tolerance"
    if evidence["error"]:
        text += f" (largest error {evidence['error']:.2g})"
    if "precision" in evidence:
        text += f", computing in {evidence['precision']}"
    if "refused" in evidence:
        text += f"; it refuses the unusual samples with {', '.join(evidence['refused'])}"
    return text


def _with_optimizers_off(job: Job, worker: Worker, detail: Evidence) -> Evidence:
    """Add whether a model's failure goes away with optimisation off."""
    try:
        if not worker.has_switches():
            return detail
        worker.attempt(partial(judge, job.subject.steps, worker, "all"))
    except VerdictError as error:
        if error.verdict in ("crash", "timeout"):
            return detail
        verdict, note = error.verdict, f"it fails with optimisation off too ({error.verdict})"
    else:
        verdict, note = "pass", "it goes away with optimisation off"
    return detail | Evidence(unoptimized=verdict, notes=[*detail.get("notes", ()), note])


def _read_cache(store: Store, keys: Mapping[Job, str]) -> dict[Job, Result]:
    rows = store.read(keys.values()) if keys else {}
    results = {}
    for job, key in keys.items():
        if row := rows.get(key):
            results[job] = job.result(
                row.verdict, row.message, detail=row.detail, checked=row.checked, stored=True
            )
    return results


def _write_cache(store: Store, keys: Mapping[Job, str], results: Mapping[Job, Result]) -> None:
    """Cache the results of jobs on one release."""
    rows = {}
    for job, result in results.items():
        require_unchanged(job.subject.sources)
        if job in keys:
            rows[keys[job]] = CacheRow(
                result.verdict, result.message, detail=result.detail, checked=result.checked
            )
    if rows:
        store.write(result.backend, result.version, rows)
