"""Run a release beside other packages than its own day's, and find those that break it."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence

from packaging.version import Version

from registry.environments.building import ensure_built
from registry.errors import ConflictError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.job import Job
from registry.execution.releases import Release
from registry.execution.run import run_jobs
from registry.execution.subject import Subject
from registry.packages.python.constraints import Limits
from registry.packages.python.published import listed_versions
from registry.results.result import Result


class Trials:
    """Remembers what it has run, so that no job runs twice even with ``--fresh``."""

    def __init__(self, executor: Executor, finished: dict[Job, Result], *, refresh: bool) -> None:
        self._executor, self._planner = executor, executor.planner()
        self._finished = dict(finished)
        self.today = self._planner.today(refresh=refresh)

    def beside(
        self, original: Release, python: str, limits: Limits, hashes: Collection[str] = ()
    ) -> Release:
        return self._planner.beside(original, limits, self.today, python, hashes)

    def run(self, jobs: Iterable[Job]) -> dict[Job, Result]:
        jobs = list(jobs)
        waiting = [job for job in jobs if job not in self._finished]
        if waiting:
            self._finished |= run_jobs(waiting, self._executor)
        return {job: self._finished[job] for job in jobs}

    def failure(
        self, release: Release, subjects: Iterable[Subject]
    ) -> tuple[Subject, Result] | None:
        """Return the first subject that does not pass. Raise if the release cannot be installed."""
        for job, result in self.run(Job(release, subject) for subject in subjects).items():
            if result.verdict == "unavailable":
                # A release that is installed and does not import is broken. Any other is unknown.
                if release.environment is None:
                    raise UnavailableError(result.message)
                executor = self._executor
                ensure_built(release.environment, executor.indexes, executor.settings.observer)
            if result.verdict != "pass":
                return job.subject, result
        return None

    def culprits(self, broken: Release, subject: Subject) -> list[str]:
        """Name the packages that must go back to their own day's versions for a subject to pass."""
        assert broken.original is not None
        before, now = broken.original.dependencies, broken.dependencies
        held = [name for name in sorted(before) if now.get(name, before[name]) != before[name]]
        if not held or not self._passes(broken, subject, held):
            return []
        for name in list(held):
            fewer = [other for other in held if other != name]
            if fewer and self._passes(broken, subject, fewer):
                held = fewer
        return held

    def bound(self, broken: Release, subject: Subject, culprits: Sequence[str], name: str) -> str:
        """Find the first version of one culprit that fails, while the others are held back."""
        assert broken.original is not None
        assert broken.locked is not None
        good, bad = Version(broken.original.dependencies[name]), Version(broken.dependencies[name])
        if bad < good:
            return f"{name}>={good.public}"
        indexes = self._executor.indexes
        listed = listed_versions(name, indexes[broken.locked.package(name).index], indexes.offline)
        between = [
            version
            for version in listed
            if good < version < bad and not (version.is_prerelease or version.local)
        ]
        others = [other for other in culprits if other != name]

        def fails(version: Version) -> bool:
            return not self._passes(broken, subject, others, {name: f"<={version}"})

        first_bad = [*between, bad][bisect_left(between, True, key=fails)].public
        while first_bad.endswith(".0"):
            first_bad = first_bad.removesuffix(".0")
        return f"{name}<{first_bad}"

    def _passes(
        self,
        broken: Release,
        subject: Subject,
        held: Collection[str],
        more: dict[str, str] | None = None,
    ) -> bool:
        original = broken.original
        assert original is not None
        specifiers = {name: f"=={original.dependencies[name]}" for name in held} | (more or {})
        limits = broken.limits.without(specifiers)
        limits = limits.adding(name + text for name, text in specifiers.items())
        try:
            release = self.beside(original, broken.python, limits, broken.wheels)
        except ConflictError:
            return False
        return self.failure(release, [subject]) is None
