"""Send batches to workers that have our code, and try again elsewhere when one lets us down."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from registry.checks.bench import Task
from registry.checks.candidates import Candidate
from registry.checks.cluster import remote
from registry.checks.cluster.files import Outbox
from registry.checks.cluster.workers import LostError, NoWorkerError, Workers
from registry.checks.matrix import Cell, Matrix, Subject, batches_of
from registry.checks.rerun import rerun_command
from registry.checks.settings import Settings
from registry.environments.environment import NoPythonError, NoWheelError
from registry.errors import RegistryError, UnavailableError, describe
from registry.packages.python.lock import Release
from registry.results.result import Outcome, Result
from registry.runtime.references import module_of
from registry.support.processes import parallel_map
from registry.support.urls import redact

ATTEMPTS = 3
_MOST_AT_ONCE = 256


class _RefusedError(UnavailableError):
    """A worker's verdicts would not be ours."""


@dataclass(frozen=True)
class _Batch:
    candidate: Candidate
    subjects: Sequence[Subject]
    order: remote.Order
    files: Sequence[str]
    modules: tuple[str, ...]


def run_on_cluster(
    matrix: Matrix, tasks: Mapping[Cell, Task], per_worker: int, advance: Callable[[], None]
) -> dict[Cell, Result]:
    """Nothing is put in this machine's store of outcomes, since nothing ran here."""
    settings = matrix.settings
    with Workers(str(settings.scheduler), settings.timeout, settings.observer) as workers:
        dispatcher = _Dispatcher(matrix, workers)
        jobs = settings.jobs or sum(workers.threads().values())
        batches = [dispatcher.pack(batch) for batch in batches_of(tasks, jobs, per_worker)]

        def run(batch: _Batch) -> dict[Cell, Result]:
            results = {}
            for subject, result in zip(batch.subjects, dispatcher.run(batch), strict=True):
                rerun = rerun_command(subject.command, batch.candidate, settings)
                results[batch.candidate, subject] = replace(result, rerun=rerun)
                advance()
            return results

        done = parallel_map(run, batches, settings.jobs or _MOST_AT_ONCE)
    return {cell: result for batch in done for cell, result in batch.items()}


def beyond_cluster(releases: Sequence[Release], settings: Settings) -> set[Release]:
    """Those for which each worker that answers has no wheel, or no Python; none if none does."""
    asked: set[str] = set()
    answers: list[set[Release]] = []
    question = pickle.dumps(releases), settings.offline
    with (
        Workers(str(settings.scheduler), settings.timeout, settings.observer) as workers,
        suppress(NoWorkerError),
    ):
        while all(answers):
            # A worker that cannot answer is dealt with when it is given work.
            with workers.borrow(asked) as worker, suppress(Exception):
                asked.add(worker)
                answers.append(set(workers.call(worker, remote.unfit_for, *question)))
    return set.intersection(*answers) if answers else set()


class _Dispatcher:
    def __init__(self, matrix: Matrix, workers: Workers) -> None:
        self._matrix, self._workers = matrix, workers
        self._observer = matrix.settings.observer
        self._outbox = Outbox()
        self._name = os.urandom(6).hex()
        self._sending: dict[str, threading.Lock] = {}

    def pack(self, tasks: Mapping[Cell, Task]) -> _Batch:
        candidate, _ = next(iter(tasks))
        settings, files = self._matrix.settings, set[str]()
        order = remote.Order(
            backend=candidate.plugin.name,
            version=candidate.version,
            options=dict(candidate.options),
            release=candidate.release,
            tasks={
                replace(subject, command=()): replace(
                    task, arguments=self._outbox.pack(task.arguments, files)
                )
                for (_, subject), task in tasks.items()
            },
            addresses={alias: redact(x) for alias, x in self._matrix.project.addresses.items()},
            settings=Settings(
                timeout=settings.timeout,
                jobs=1,
                fresh=settings.fresh,
                offline=settings.offline,
                mirrors={redact(source): redact(x) for source, x in settings.mirrors.items()},
            ),
        )
        modules = {x for task in tasks.values() for x in (module_of(task.function), *task.modules)}
        subjects = [subject for _, subject in tasks]
        return _Batch(candidate, subjects, order, sorted(files), tuple(sorted(modules)))

    def run(self, batch: _Batch) -> list[Result]:
        """A worker that can check nothing is not asked twice, and a refusal costs no attempt."""
        unfit: set[str] = set()
        problems: list[str] = []
        refusal = ""
        while len(problems) < ATTEMPTS:
            try:
                with self._workers.borrow(unfit) as worker:
                    self._admit(worker, batch)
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
                self._observer.warn(refusal := f"worker {worker} is refused: {error}")
            except Exception as error:
                unfit.add(worker)
                cause = str(error) if isinstance(error, RegistryError) else describe(error)
                problems.append(f"on worker {worker}: {cause}")
        outcome = Outcome("unavailable", redact(problems[-1] if problems else refusal))
        return [self._matrix.result(batch.candidate, x, outcome) for x in batch.subjects]

    def _admit(self, worker: str, batch: _Batch) -> None:
        ours = remote.code_of(batch.order.backend, batch.modules)
        try:
            theirs = self._workers.call(worker, remote.code_of, batch.order.backend, batch.modules)
        except (LostError, NoWorkerError):
            raise
        except Exception as error:
            cause = f"it, or the scheduler, cannot load backend-registry ({describe(error)})"
            raise _RefusedError(cause) from error
        if differing := [name for name in ours if theirs.get(name) != ours[name]]:
            raise _RefusedError(f"its code differs from this machine's in {', '.join(differing)}")

    def _attempt(self, worker: str, batch: _Batch) -> list[Result]:
        with self._sending.setdefault(worker, threading.Lock()):
            lacking = self._workers.call(worker, remote.lacking, batch.files)
            for parcel in self._outbox.parcels(lacking):
                self._workers.call(worker, remote.receive, self._name, parcel)
        order = replace(batch.order, seconds_left=self._matrix.deadline - time.monotonic())
        # As bytes, or Dask would search it for its own keys.
        answer = self._workers.call(worker, remote.fulfil, pickle.dumps(order))
        for message in answer.notes:
            self._observer.note(f"on worker {worker}: {message}")
        for message in answer.warnings:
            self._observer.warn(f"on worker {worker}: {message}")
        if all(result.verdict == "unavailable" for result in answer.results):
            raise UnavailableError(answer.results[0].message)
        return answer.results
