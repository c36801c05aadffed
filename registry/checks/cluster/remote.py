"""What a Dask worker does: plan and build its own environments, and run batches in them."""

import math
import pickle
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from distributed import get_worker

from registry.checks.bench import Task
from registry.checks.candidates import Candidate
from registry.checks.cluster.files import Inbox, Piece
from registry.checks.matrix import Matrix, Subject
from registry.checks.settings import Settings
from registry.environments.environment import (
    NoPythonError,
    NoWheelError,
    host_environment,
    plan_environment,
)
from registry.errors import InputError, UnavailableError
from registry.hooks.backends import OptionValue
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.packages.python.lock import Release
from registry.packages.python.project import Project
from registry.results.result import Result
from registry.support.digests import code_digest
from registry.support.observer import SILENT, Observer
from registry.support.processes import parallel_map

# Besides the plugin and the runtime, these decide a verdict or the form of an order.
_JUDGES = ("registry.checks", "registry.environments", "registry.results")
_POLL_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class Order:
    """All that a worker is told. It holds no credential, and no path of the sender's."""

    backend: str
    version: str
    options: Mapping[str, OptionValue]
    release: Release | None
    """None for an oracle that is installed with the host."""
    tasks: Mapping[Subject, Task]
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


def code_of(backend: str, modules: Iterable[str]) -> dict[str, str | None]:
    """Digests of the code that must be the same on both sides; None for what is missing."""
    plugin = installed().backends.get(backend)
    own = Candidate(plugin, "", {}, None).code if plugin else None
    code = {f"the {backend} plugin or the runtime": own}
    for module in (*_JUDGES, *modules):
        try:
            code[module] = code_digest(module)
        except (InputError, ImportError):
            code[module] = None
    return code


def unfit_for(pickled: bytes, offline: bool) -> list[Release]:
    """Of those releases, the ones with no wheel or no Python on this machine."""
    unfit = []
    for release in pickle.loads(pickled):
        plugin = installed().backend(release.backend)
        try:
            plan_environment(plugin, release, offline=offline, observer=SILENT)
        except (NoWheelError, NoPythonError):
            unfit.append(release)
        except UnavailableError:
            pass  # Running it will say what is wrong.
    return unfit


def lacking(digests: Iterable[str]) -> list[str]:
    return _inbox().lacking(digests)


def receive(sender: str, parcel: Iterable[Piece]) -> None:
    _inbox().receive(sender, parcel)


def fulfil(pickled: bytes) -> Answer:
    """Dask cannot stop a task whose client has gone, so this stops itself, and its processes."""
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
    """Results are reused from, and kept in, this machine's own store."""
    settings = replace(order.settings, observer=answer)
    candidate = _candidate(order, settings)
    with (
        tempfile.TemporaryDirectory(dir=inbox.folder.parent) as scratch,
        Matrix(settings, Project(Path(scratch))) as matrix,
    ):
        matrix.indexes = Indexes(order.addresses, settings.mirrors, offline=settings.offline)
        matrix.deadline = time.monotonic() + order.seconds_left
        results = matrix.stored((candidate, subject) for subject in order.tasks)
        tasks = {
            (candidate, subject): replace(x, arguments=inbox.unpack(x.arguments, Path(scratch)))
            for subject, x in order.tasks.items()
            if (candidate, subject) not in results
        }
        results |= matrix.run(tasks, per_worker=1)
    answer.results = [results[candidate, subject] for subject in order.tasks]


def _candidate(order: Order, settings: Settings) -> Candidate:
    plugin = installed().backend(order.backend)
    if order.release:
        environment = plan_environment(
            plugin, order.release, offline=settings.offline, observer=settings.observer
        )
    elif (environment := host_environment(plugin)).version != order.version:
        raise UnavailableError(f"it has {environment}")
    return Candidate(plugin, order.version, order.options, environment, order.release)


def _inbox() -> Inbox:
    """Dask removes this folder when the worker ends."""
    return Inbox(Path(get_worker().local_directory) / "registry-files")
