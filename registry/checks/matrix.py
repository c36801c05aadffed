"""Run subjects on releases, in parallel, reusing and storing results."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from registry.checks import bench, confirming
from registry.checks.bench import Bench, Task
from registry.checks.candidates import Candidate, find_candidates
from registry.checks.rerun import rerun_command
from registry.checks.settings import Settings
from registry.environments import worker
from registry.environments.cache import cache_in_use
from registry.environments.machine import machine_identity, platform_name
from registry.errors import InputError, UnavailableError
from registry.packages.python.indexes import Indexes
from registry.packages.python.project import Project, find_project
from registry.packages.python.selection import Selector
from registry.results import history
from registry.results.result import Outcome, Result
from registry.results.store import Store
from registry.support.digests import digest, library_versions, source_digest
from registry.support.processes import cores, parallel_map

_SAVE_SECONDS = 2


@dataclass(frozen=True)
class Subject:
    name: str
    kind: Literal["case", "model"]
    content: str
    """A digest of everything about it that could change a verdict; the same on every machine."""
    command: tuple[str, ...] = field(compare=False)
    """The arguments that check just this subject, up to the target."""
    context: str | None = ""
    """A digest of whatever else decides its verdict here; None if results must not be stored."""


Cell = tuple[Candidate, Subject]


class Matrix:
    """One command's view of a project, its indexes and the result store."""

    def __init__(self, settings: Settings, project: Project | None = None) -> None:
        if settings.scheduler is not None:
            _check_cluster(settings)
        self.settings = settings
        self.project = project or find_project(Path(settings.directory))
        self.indexes = Indexes(self.project.addresses, settings.mirrors, offline=settings.offline)
        self.store = Store(settings.observer)
        self.deadline = math.inf
        """By ``time.monotonic``, when work must stop."""
        self._open = ExitStack()
        self._watched: dict[Path, object] = {}
        self._ran: dict[tuple[str, Subject], Result] = {}
        self._machine = cache(machine_identity)

    def __enter__(self) -> Self:
        self._open.enter_context(cache_in_use())
        self._open.enter_context(self.store)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def watch(self, paths: Iterable[Path]) -> None:
        """Call it before files are read. If one then changes, nothing more is stored or told."""
        for path in paths:
            self._watched.setdefault(path, _stamp(path))

    def check_unchanged(self) -> None:
        for path, stamp in self._watched.items():
            if _stamp(path) != stamp:
                message = "it changed while it was being checked"
                raise UnavailableError(message, file=path, hint="Run the command again.")

    def candidates(
        self, targets: Iterable[str], settings: Settings | None = None
    ) -> list[Candidate]:
        selector = Selector(self.project, self.indexes, self.settings.observer)
        return find_candidates(targets, selector, settings or self.settings)

    def bench(self, candidate: Candidate) -> Bench:
        return Bench(candidate, self.indexes, self.settings, self.deadline)

    def stored(self, cells: Iterable[Cell]) -> dict[Cell, Result]:
        """The results that need not be run again: this command's own, and else the store's."""
        own = {cell: self._ran.get(_occasion(*cell)) for cell in cells}
        others = [] if self.settings.fresh else [cell for cell in own if own[cell] is None]
        keys = {cell: key for cell in others if (key := self._key(*cell))}
        outcomes = self.store.read(keys.values()) if keys else {}
        return {cell: result for cell, result in own.items() if result} | {
            cell: self.result(*cell, outcomes[key], stored=True)
            for cell, key in keys.items()
            if key in outcomes
        }

    def run(self, tasks: Mapping[Cell, Task], *, per_worker: int) -> dict[Cell, Result]:
        """Spare cores share out a release's tasks, but never fewer than ``per_worker`` each."""
        jobs = self.settings.jobs or cores()
        away = {cell: task for cell, task in tasks.items() if self._travels(cell[0])}
        here = {cell: task for cell, task in tasks.items() if cell not in away}
        results = {}
        with self.settings.observer.activity("Checking", len(tasks)) as advance:
            if away:
                from registry.checks.cluster.dispatch import run_on_cluster

                results = run_on_cluster(self, away, per_worker, advance)
            batches = batches_of(here, jobs, per_worker)
            done = parallel_map(lambda batch: self._run_batch(batch, advance), batches, jobs)
        results |= {cell: self.result(*cell, x) for y in done for cell, x in y.items()}
        self._ran |= {_occasion(*cell): x for cell, x in results.items() if x.kind == "case"}
        return results

    def result(
        self, candidate: Candidate, subject: Subject, outcome: Outcome, *, stored: bool = False
    ) -> Result:
        return Result(
            backend=candidate.plugin.name,
            version=candidate.version,
            subject=subject.name,
            kind=subject.kind,
            options=candidate.options,
            platform=platform_name(),
            python=candidate.environment.python_version if candidate.environment else "",
            wheels=candidate.wheels,
            fingerprint=fingerprint(candidate, subject),
            stored=stored,
            rerun=rerun_command(subject.command, candidate, self.settings),
            **vars(outcome),
        )

    def record(self, results: Iterable[Result]) -> None:
        self.check_unchanged()
        history.record(self.store, self.project.root, results)

    def save(self, candidate: Candidate, outcomes: Mapping[Subject, Outcome]) -> None:
        self.check_unchanged()
        keyed = {
            key: x for subject, x in outcomes.items() if (key := self._key(candidate, subject))
        }
        self.store.write(candidate.plugin.name, candidate.version, keyed)

    def _run_batch(
        self, batch: Mapping[Cell, Task], advance: Callable[[], None]
    ) -> dict[Cell, Outcome]:
        candidate, _ = next(iter(batch))
        outcomes: dict[Cell, Outcome] = {}
        unsaved: dict[Subject, Outcome] = {}
        saved_at = time.monotonic()
        with self.bench(candidate) as at_work:
            try:
                for cell, task in batch.items():
                    outcomes[cell] = unsaved[cell[1]] = at_work.judge(task)
                    advance()
                    if time.monotonic() > saved_at + _SAVE_SECONDS:
                        self.save(candidate, unsaved)
                        unsaved, saved_at = {}, time.monotonic()
            finally:
                self.save(candidate, unsaved)
        return outcomes

    def _travels(self, candidate: Candidate) -> bool:
        """Whether a cluster runs it. One that has no Python here may have one there."""
        return bool(self.settings.scheduler and (candidate.release or candidate.environment))

    def _key(self, candidate: Candidate, subject: Subject) -> str | None:
        if self._travels(candidate):
            return None  # Each machine keeps and reuses only what ran on it.
        if not (candidate.environment and candidate.environment.key) or subject.context is None:
            return None
        place = candidate.environment.key, self._machine(), float(self.settings.timeout)
        # A plugin prepares models with the host's libraries.
        judge = _rules(), candidate.plugin.adapter, candidate.plugin.prepare and library_versions()
        return digest(fingerprint(candidate, subject), subject.context, place, judge)


def batches_of(tasks: Mapping[Cell, Task], jobs: int, per_worker: int) -> list[dict[Cell, Task]]:
    """Each batch is for one release."""
    by_release: dict[Candidate, list[Subject]] = {}
    for candidate, subject in tasks:
        by_release.setdefault(candidate, []).append(subject)
    batches = []
    for candidate, subjects in by_release.items():
        shares = max(1, min(jobs // len(by_release), len(subjects) // per_worker))
        for share in range(shares):
            batches.append({(candidate, x): tasks[candidate, x] for x in subjects[share::shares]})
    return batches


def _occasion(candidate: Candidate, subject: Subject) -> tuple[str, Subject]:
    """One release can be several candidates in the course of a command."""
    python = str(candidate.environment.python) if candidate.environment else None
    return digest(str(candidate), dict(candidate.options), python), subject


@cache
def _rules() -> str:
    """A digest of the host's code that turns what a worker does into a verdict."""
    return digest([source_digest(Path(str(x.__file__))) for x in (bench, confirming, worker)])


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _check_cluster(settings: Settings) -> None:
    if not (settings.scheduler or "").strip():
        raise InputError("--scheduler is empty", hint="Give an address such as tcp://host:8786.")
    if settings.python:
        raise InputError("--python names an interpreter here, so it cannot go with --scheduler")
    if find_spec("distributed") is None:
        raise UnavailableError(
            "--scheduler needs Dask, which is not installed",
            hint="Install backend-registry with its `cluster` extra.",
        )


def fingerprint(candidate: Candidate, subject: Subject) -> str:
    return digest(candidate.plugin.name, candidate.code, subject.content)
