"""Solve a release's dependencies as an installer would today, under one Python."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from registry.errors import UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.packages.python.constraints import Limits
from registry.packages.python.indexes import Indexes
from registry.packages.python.published import listed_versions
from registry.project.lock import DEFAULT_INDEX, LockedRelease, Package
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.observer import Observer
from registry.support.sealed import read_sealed, write_sealed


@dataclass(frozen=True)
class _Question:
    backend: Package
    wanted: Sequence[str]
    python: str
    limits: Limits | None = None
    """Without them, each wanted package is taken alone."""
    known: Sequence[Package] = ()
    is_build_fixed: bool = False


@dataclass(frozen=True)
class _Answer:
    time: float
    packages: tuple[Package, ...]


class Today:
    """Answers that were found after the time ``since`` are reused.

    While an index is down, the last answer is given with a warning. Safe for many threads.
    """

    def __init__(
        self, indexes: Indexes, observer: Observer, *, since: float, universal: bool
    ) -> None:
        """``universal`` solutions hold on other platforms too, as a cluster needs."""
        self._indexes, self._observer, self._universal = indexes, observer, universal
        self._oldest = since
        self._newest_asked: dict[tuple[str, str, str], float] = {}
        self._asking = threading.Lock()
        self._outages: dict[str, UnavailableError | None] = {}

    def solve(
        self,
        plugin: BackendPlugin,
        locked: LockedRelease,
        python: str,
        limits: Limits,
        *,
        is_build_fixed: bool,
    ) -> LockedRelease:
        """Raise ``ConflictError`` if the release cannot be installed within those limits.

        ``is_build_fixed`` says that a later build of the backend would be of no interest.
        """
        backend = locked.package(plugin.project)
        wanted = [f"{plugin.project}==={locked.version}", "numpy", *plugin.requires]
        question = _Question(backend, wanted, python, limits, locked.packages, is_build_fixed)
        newest_asked = self._newest_asked.get((backend.name, backend.version, python), 0)
        packages = self._answer(question, since=max(self._oldest, newest_asked)).packages
        minor = python.split(".")[1]
        return replace(locked, requires_python=f"==3.{minor}.*", as_of="", packages=packages)

    def newest(self, backend: Package, names: Sequence[str], python: str) -> dict[str, str]:
        """Return the newest version of each package, whatever anything else asks of it.

        No older solution is reused for that release afterwards, since it may have missed one.
        """
        answer = self._answer(_Question(backend, sorted(names), python), self._oldest)
        self._newest_asked[backend.name, backend.version, python] = answer.time
        return {package.name: package.version for package in answer.packages}

    def _answer(self, question: _Question, since: float) -> _Answer:
        backend, limits, offline = question.backend, question.limits, self._indexes.offline
        aliases = [*(limits.search.indexes if limits else ()), backend.index, DEFAULT_INDEX]
        indexes = [self._indexes[alias] for alias in dict.fromkeys(aliases)]
        places = [[index.alias, index.url] for index in indexes]
        hashes = sorted(backend.wheels.values()) if limits else None
        key = digest(
            (places, question.wanted, question.python, str(limits)), hashes, self._universal
        )
        path = cache_folder("solutions") / f"{key}.today"
        earlier = _read_answer(path)
        if earlier and (offline or since <= earlier.time <= time.time()):
            return earlier
        if earlier and _cannot_change(earlier, question):
            return earlier

        from registry.packages.python.solving import solve_now

        known = list(question.known)
        if earlier:
            known += earlier.packages
        try:
            self._require_answer(backend)
            packages = solve_now(
                question.wanted,
                question.python,
                limits,
                indexes,
                known,
                home=self._indexes[backend.index],
                offline=offline,
                universal=self._universal,
            )
        except UnavailableError as error:
            if earlier is None:
                raise
            self._observer.warn(f"today's packages are taken to be as last time: {error}")
            return earlier
        answer = _Answer(time.time(), packages)
        if not offline:
            fields = [vars(package) for package in packages]
            write_sealed(path, {"time": answer.time, "packages": fields})
        return answer

    def _require_answer(self, backend: Package) -> None:
        """Ask the index ourselves first: uv would take a maintenance page for an empty project."""
        if self._indexes.offline:
            return
        with self._asking:
            if backend.name not in self._outages:
                self._outages[backend.name] = None
                try:
                    listed_versions(backend.name, self._indexes[backend.index], offline=False)
                except UnavailableError as error:
                    self._outages[backend.name] = error
        outage = self._outages[backend.name]
        if outage:
            raise outage


def _read_answer(path: Path) -> _Answer | None:
    kept = read_sealed(path)
    if not kept:
        return None
    packages = tuple(replace(Package(**fields), via=()) for fields in kept["packages"])
    return _Answer(kept["time"], packages)


def _cannot_change(answer: _Answer, question: _Question) -> bool:
    """Return True if the question fixes the backend's build and every other package's version."""
    if question.limits is None or not question.is_build_fixed:
        return False
    lines = {*question.limits.constraints, *question.limits.overrides}
    return all(
        package.name == question.backend.name or f"{package.name}=={package.version}" in lines
        for package in answer.packages
    )
