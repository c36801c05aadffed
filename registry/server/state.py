"""The project as it is now: its manifest, what that asks for, and the results that answer."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from registry.checks.current import Fingerprints, current_fingerprints, named_backends
from registry.checks.models.request import manifest_checks
from registry.checks.standing import gaps
from registry.errors import InputError, RegistryError
from registry.hooks.loading import installed
from registry.packages.python.lock import lock_path
from registry.packages.python.plugin import MANIFESTS
from registry.packages.python.project import Project, find_project
from registry.results.expectations import Expectation, all_expectations
from registry.results.history import recorded
from registry.results.result import Result
from registry.results.store import Store
from registry.server.evidence import Run, current_runs
from registry.server.upstream import Addresses
from registry.server.watching import Watch, Watched
from registry.support.observer import Observer


@dataclass(frozen=True)
class Rules:
    project: Project
    addresses: Addresses
    guarded: Mapping[str, Sequence[str]]
    """The distributions that must be verified, each with the manifest's backends for it."""


@dataclass(frozen=True)
class Evidence:
    rules: Rules
    runs: Mapping[str, Mapping[Version, Sequence[Run]]]
    """By backend."""
    gaps: Sequence[Result]
    locked: Mapping[tuple[str, Version, str], str]
    """The lock's hashes by project, version and suffix, for an index that lists none."""
    time: float


@dataclass(frozen=True)
class _Asked:
    rules: Rules
    fingerprints: Mapping[str, Fingerprints]
    expectations: Sequence[Expectation]


class State:
    def __init__(self, directory: Path, pass_through: Collection[str], observer: Observer) -> None:
        self._observer = observer
        self._first = find_project(directory)
        self._unguarded = {installed().backend(name).project for name in pass_through}
        self._rules = Watched(self._read_rules)
        self._asked = Watched(self._read_asked)
        self._evidence = Watched(self._read_evidence)
        self.last_rules = self._rules.reload()
        if both := [name for name in self._unguarded if name in self.last_rules.guarded]:
            raise InputError(f"--pass-through cannot name {both[0]}: the manifest checks it")
        self._evidence.reload(self._asked.reload(self.last_rules))

    async def rules(self) -> Rules:
        """While the manifest cannot be read, the last that could: ``evidence`` fails meanwhile."""
        with suppress(RegistryError):
            self.last_rules = await self._rules.get()
        return self.last_rules

    async def evidence(self) -> Evidence:
        try:
            return await self._evidence.get(await self._asked.get(await self._rules.get()))
        except RegistryError as error:
            self._observer.warn(f"no backend is served until this is mended: {error}")
            raise

    def _read_rules(self, watch: Watch) -> Rules:
        root = self._first.root
        for name in MANIFESTS:
            watch(root / name)
        project = find_project(root)
        if project.root != root or project.manifest is None:
            if self._first.manifest is not None:
                raise InputError("the manifest is gone", file=self._first.manifest_path)
            project = Project(root)
        # An oracle's distribution is an everyday library, unless its releases are being checked.
        plugins = installed().backends.values()
        guarded: dict[str, list[str]] = {
            x.project: [] for x in plugins if not x.oracle and x.project not in self._unguarded
        }
        for plugin in named_backends(project):
            if not plugin.oracle or plugin.name in project.requests:
                guarded.setdefault(plugin.project, []).append(plugin.name)
        return Rules(project, tuple(project.addresses.items()), guarded)

    def _read_asked(self, watch: Watch, rules: Rules) -> _Asked:
        project = rules.project
        return _Asked(rules, current_fingerprints(project, watch), all_expectations(project))

    def _read_evidence(self, watch: Watch, asked: _Asked) -> Evidence:
        project = asked.rules.project
        with Store(self._observer) as store:
            watch(store.path)
            results = recorded(store, project.root)
        models = {check.subject for check in manifest_checks(project)}
        runs, lacking = {}, list[Result]()
        for name, fingerprints in asked.fingerprints.items():
            own = [result for result in results if result.backend == name]
            runs[name] = current_runs(own, fingerprints, asked.expectations)
            options = installed().backend(name).configure(project.options(name))
            lacking += gaps([x for x in own if x.options == options], fingerprints, models)
        if changed := ", ".join(dict.fromkeys(x.subject for x in lacking if x.subject in models)):
            self._observer.note(f"releases are held back until `registry check` has run {changed}")
        locked = _locked_hashes(project, watch)
        return Evidence(asked.rules, runs, lacking, locked, time.monotonic())


def _locked_hashes(project: Project, watch: Watch) -> dict[tuple[str, Version, str], str]:
    if project.manifest_path is None:
        return {}
    watch(lock_path(project.manifest_path))
    try:
        lock = Project(project.root, project.manifest_path).lock
    except RegistryError:
        return {}
    own = (x.package(lock.requests[x.backend].distribution) for x in lock.releases)
    return {
        (package.name, Version(package.version), suffix): digest.removeprefix("sha256:")
        for package in own
        for suffix, digest in package.wheels.items()
    }
