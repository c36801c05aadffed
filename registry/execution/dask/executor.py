"""Send jobs to Dask workers that have our code, and try again elsewhere when one lets us down."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from registry.environments.environment import NoPythonError, NoWheelError
from registry.errors import RegistryError, UnavailableError, describe
from registry.execution.dask import remote
from registry.execution.dask.files import Outbox
from registry.execution.dask.workers import LostError, NoWorkerError, Workers
from registry.execution.executor import Executor
from registry.execution.job import Job, batches_of
from registry.project.lock import DEFAULT_INDEX, LockedRelease
from registry.project.settings import Settings
from registry.results.result import Result
from registry.support.processes import parallel_map
from registry.support.urls import redact

ATTEMPTS = 3
_MOST_AT_ONCE = 256


class _RefusedError(UnavailableError):
    """A worker's verdicts would not be ours."""


class DaskExecutor(Executor):
    """Each machine of the cluster keeps its own cache, so this one's is neither read nor filled."""

    def run(self, jobs: Sequence[Job], advance: Callable[[], None]) -> dict[Job, Result]:
        results, sendable = {}, []
        for job in jobs:
            if job.release.locked or job.release.environment:
                sendable.append(job)
            else:
                results[job] = job.result("unavailable", job.release.problem)
        with self._connect() as workers:
            sender = _Sender(self, workers, Outbox(sendable))

            def run_batch(batch: Sequence[Job]) -> None:
                for job, result in zip(batch, sender.run(batch), strict=True):
                    results[job] = result
                    advance()

            threads = self.settings.jobs or sum(workers.threads().values())
            at_once = self.settings.jobs or _MOST_AT_ONCE
            parallel_map(run_batch, batches_of(sendable, threads), at_once)
        return results

    def can_install(self, release: LockedRelease) -> bool:
        """Return False only if some workers answer, and none has a wheel and a Python for it."""
        asked: set[str] = set()
        answers: list[bool] = []
        question = pickle.dumps(release), self.settings.offline
        with self._connect() as workers, suppress(NoWorkerError):
            while not any(answers):
                # A worker that cannot answer is dealt with when it is given work.
                with workers.borrow(asked) as worker, suppress(Exception):
                    asked.add(worker)
                    answers.append(workers.call(worker, remote.can_install, *question))
        return any(answers) or not answers

    def _connect(self) -> Workers:
        settings = self.settings
        return Workers(str(settings.scheduler), settings.timeout, settings.observer)


class _Sender:
    def __init__(self, executor: Executor, workers: Workers, outbox: Outbox) -> None:
        self._executor, self._workers, self._outbox = executor, workers, outbox
        self._observer = executor.settings.observer
        self._name = os.urandom(6).hex()
        self._sending: dict[str, threading.Lock] = {}

    def run(self, batch: Sequence[Job]) -> list[Result]:
        """Run one release's jobs. An unfit worker is not asked twice, and costs no attempt."""
        unfit: set[str] = set()
        problems: list[str] = []
        refusal = ""
        while len(problems) < ATTEMPTS:
            try:
                with self._workers.borrow(unfit) as worker:
                    self._require_same_code(worker, batch)
                    return self._attempt(worker, batch)
            except NoWorkerError as error:
                refusal = refusal or str(error)
                break
            except LostError as error:
                problems.append(str(error))
                self._observer.note(f"{error}, so its work is tried again")
            except (NoWheelError, NoPythonError) as error:
                unfit.add(worker)
                refusal = f"on worker {worker}: {error}"
            except _RefusedError as error:
                unfit.add(worker)
                refusal = f"worker {worker} is refused: {error}"
                self._observer.warn(refusal)
            except Exception as error:
                unfit.add(worker)
                cause = str(error) if isinstance(error, RegistryError) else describe(error)
                problems.append(f"on worker {worker}: {cause}")
        message = redact(problems[-1] if problems else refusal)
        return [job.result("unavailable", message) for job in batch]

    def _require_same_code(self, worker: str, batch: Sequence[Job]) -> None:
        drivers = set()
        for job in batch:
            drivers.update(job.subject.drivers)
        question = batch[0].release.plugin.name, sorted(drivers)
        try:
            theirs = self._workers.call(worker, remote.code_of, *question)
        except (LostError, NoWorkerError):
            raise
        except Exception as error:
            cause = f"it, or the scheduler, cannot load backend-registry ({describe(error)})"
            raise _RefusedError(cause) from error
        ours = remote.code_of(*question)
        differing = [name for name in ours if theirs.get(name) != ours[name]]
        if differing:
            raise _RefusedError(f"its code differs from this machine's in {', '.join(differing)}")

    def _attempt(self, worker: str, batch: Sequence[Job]) -> list[Result]:
        order = self._order(batch)
        with self._sending.setdefault(worker, threading.Lock()):
            lacking = self._workers.call(worker, remote.lacking, sorted(set(order.files.values())))
            for parcel in self._outbox.parcels(lacking):
                self._workers.call(worker, remote.receive, self._name, parcel)
        # As bytes, or Dask would search it for its own keys.
        answer = self._workers.call(worker, remote.fulfil, pickle.dumps(order))
        for message in answer.notes:
            self._observer.note(f"on worker {worker}: {message}")
        for message in answer.warnings:
            self._observer.warn(f"on worker {worker}: {message}")
        if all(result.verdict == "unavailable" for result in answer.results):
            raise UnavailableError(answer.results[0].message)
        return answer.results

    def _order(self, batch: Sequence[Job]) -> remote.Order:
        release, settings = batch[0].release, self._executor.settings
        subjects, files = self._outbox.pack(job.subject for job in batch)
        addresses = dict(self._executor.project.addresses)
        for package in release.locked.packages if release.locked else ():
            if package.index != DEFAULT_INDEX:  # A requirements file may have named it.
                addresses[package.index] = self._executor.indexes.recorded(package.index)
        return remote.Order(
            backend=release.plugin.name,
            version=release.version,
            options=dict(release.options),
            locked=release.locked,
            subjects=subjects,
            files=files,
            addresses={alias: redact(address) for alias, address in addresses.items()},
            settings=Settings(
                timeout=settings.timeout,
                jobs=1,
                fresh=settings.fresh,
                offline=settings.offline,
                mirrors={redact(old): redact(new) for old, new in settings.mirrors.items()},
            ),
            seconds_left=self._executor.deadline - time.monotonic(),
        )
