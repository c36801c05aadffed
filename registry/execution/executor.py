"""The seam for places where jobs can run."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from registry.execution.job import Job
from registry.execution.releases import Planner, Release
from registry.execution.selecting import find_releases
from registry.execution.worker import Worker
from registry.packages.python.indexes import Indexes
from registry.project.lock import LockedRelease
from registry.project.project import Project
from registry.project.settings import Settings
from registry.results.result import Result


class Executor(ABC):
    """Runs one command's jobs. A subclass implements ``run``, and perhaps ``can_install``."""

    def __init__(self, project: Project, settings: Settings, deadline: float = math.inf) -> None:
        self.project, self.settings = project, settings
        self.indexes = Indexes(project.addresses, settings.mirrors, offline=settings.offline)
        self.deadline = deadline
        """When work must stop, by ``time.monotonic``."""
        self._began = time.time()

    @abstractmethod
    def run(self, jobs: Sequence[Job], advance: Callable[[], None]) -> dict[Job, Result]:
        """Return every job's result, and call ``advance`` as each one arrives.

        This is where the cache is used and failures are retried, as ``LocalExecutor`` shows. A job
        that cannot be run gets the verdict ``unavailable``.
        """

    def warm_up(self, releases: Sequence[Release]) -> None:  # noqa: B027 (it is optional)
        """Use the time while a model is prepared. Jobs for these releases will follow."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever ``warm_up`` started and no job has used."""

    def can_install(self, release: LockedRelease) -> bool:
        """Return True if it can run a release that this machine has no wheel or Python for."""
        return False

    def releases(self, targets: Iterable[str], settings: Settings | None = None) -> list[Release]:
        """Return the releases that the targets mean, and that it can run."""
        return find_releases(targets, self.planner(settings))

    def planner(self, settings: Settings | None = None) -> Planner:
        settings = settings or self.settings
        return Planner(self.project, self.indexes, settings, self.can_install, self._began)

    def local_worker(self, release: Release) -> Worker:
        """Return a worker on this machine, where oracles, experiments and timings always run."""
        return Worker(release, self.indexes, self.settings, self.deadline)
