"""What a Dask worker does: plan and build its own environments, and run batches in them."""

import math
import pickle
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from distributed import get_worker

from registry.environments.cache import cache_in_use
from registry.environments.environment import (
    NoPythonError,
    NoWheelError,
    host_environment,
    plan_environment,
)
from registry.errors import InputError, UnavailableError
from registry.execution.dask.files import Inbox, Piece
from registry.execution.fingerprints import outside_code, plugin_digest
from registry.execution.job import Job
from registry.execution.local import LocalExecutor
from registry.execution.releases import Release
from registry.execution.subject import Subject
from registry.hooks.backends import OptionValue
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.project.lock import LockedRelease
from registry.project.project import Project
from registry.project.settings import Settings
from registry.results.result import Result
from registry.support.digests import program_digest
from registry.support.observer import SILENT, Observer
from registry.support.processes import parallel_map

_POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class Order:
    """All that a worker is told. It holds no credential, and no path of the sender's."""

    backend: str
    version: str
    options: Mapping[str, OptionValue]
    locked: LockedRelease | None
    """None for an oracle that is installed with the host."""
    subjects: Sequence[Subject]
    files: Mapping[str, str]
    """Digests, by the paths that the subjects have."""
    addresses: Mapping[str, str]
    settings: Settings
    seconds_left: float = math.inf


@dataclass
class Answer(Observer):
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        self.notes.append(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)


def code_of(backend: str, drivers: Iterable[str]) -> dict[str, str | None]:
    """Hash the code that must be the same on both sides. None stands for what is missing."""
    plugin = installed().runnable(backend)
    code: dict[str, str | None] = {"backend-registry": program_digest()}
    code[f"the {backend} plugin"] = plugin_digest(plugin) if plugin else None
    for module in drivers:
        try:
            code[module] = outside_code(module)
        except (InputError, ImportError):
            code[module] = None
    return code


def can_install(pickled: bytes, offline: bool) -> bool:
    """Return False if this machine has no wheel or no Python for the release."""
    locked = pickle.loads(pickled)
    plugin = installed().backend(locked.backend)
    try:
        plan_environment(plugin, locked, offline=offline, observer=SILENT)
    except (NoWheelError, NoPythonError):
        return False
    except UnavailableError:
        pass  # Running it will say what is wrong.
    return True


def lacking(digests: Iterable[str]) -> list[str]:
    return _inbox().lacking(digests)


def receive(sender: str, parcel: Iterable[Piece]) -> None:
    _inbox().receive(sender, parcel)


def fulfil(pickled: bytes) -> Answer:
    """Run an order. Dask cannot stop a task whose client has gone, so this stops itself."""
    worker, inbox, answer, done = get_worker(), _inbox(), Answer(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def work() -> None:
        try:
            _run(pickle.loads(pickled), inbox, answer)
        finally:
            done.set()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if task.state == "cancelled":
                raise UnavailableError("the work was called off")

    parallel_map(lambda job: job(), [work, watch], 2)
    return answer


def _run(order: Order, inbox: Inbox, answer: Answer) -> None:
    settings = replace(order.settings, observer=answer)
    release = _release(order, settings)
    with tempfile.TemporaryDirectory(dir=inbox.folder.parent) as scratch, cache_in_use():
        deadline = time.monotonic() + order.seconds_left
        executor = LocalExecutor(Project(Path(scratch)), settings, deadline)
        executor.indexes = Indexes(order.addresses, settings.mirrors, offline=settings.offline)
        subjects = inbox.unpack(order.subjects, order.files, Path(scratch))
        jobs = [Job(release, subject) for subject in subjects]
        results = executor.run(jobs, lambda: None)
    answer.results = [results[job] for job in jobs]


def _release(order: Order, settings: Settings) -> Release:
    plugin = installed().backend(order.backend)
    if order.locked:
        environment = plan_environment(
            plugin, order.locked, offline=settings.offline, observer=settings.observer
        )
    else:
        environment = host_environment(plugin)
        if environment.version != order.version:
            raise UnavailableError(f"it has {environment}")
    return Release(plugin, order.version, order.options, environment, order.locked)


def _inbox() -> Inbox:
    """Dask removes this folder when the worker ends."""
    return Inbox(Path(get_worker().local_directory) / "registry-files")
