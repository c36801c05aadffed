"""The project as it is now: its manifest, what that asks for, and the results that answer."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from registry.checks.history import History, read_history
from registry.checks.portable import PathHider
from registry.checks.required import (
    Required,
    listed_subjects,
    named_backends,
    required_checks,
    required_models,
)
from registry.checks.status import Tried, missing_results
from registry.errors import InputError, RegistryError
from registry.execution.selecting import pinnable_projects
from registry.hooks.backends import project_name
from registry.hooks.loading import installed
from registry.project import MANIFESTS
from registry.project.lock import lock_path
from registry.project.project import Project, find_project
from registry.results.expectations import Expectation, all_expectations
from registry.results.history import recorded
from registry.results.result import Kind, Result
from registry.results.store import Store
from registry.server.contents import ModelContents
from registry.server.dependencies import offerable
from registry.server.upstream import Addresses
from registry.server.verified_wheels import Run, current_runs
from registry.server.watching import Watch, Watched
from registry.support.observer import Observer

_NOT_SERVING = "no backend is served until this is mended"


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
    offerable: Sequence[Tried]
    dependencies: Collection[str]
    """The packages that those releases are installed with."""
    gaps: Sequence[Result]
    locked: Mapping[tuple[str, Version, str], str]
    """The lock's hashes by project, version and suffix, for an index that lists none."""
    time: float


@dataclass(frozen=True)
class _Asked:
    rules: Rules
    fingerprints: Mapping[str, Required]
    kinds: Mapping[str, Kind]
    expectations: Sequence[Expectation]


class State:
    def __init__(self, directory: Path, pass_through: Collection[str], observer: Observer) -> None:
        self._observer = observer
        self._first = find_project(directory)
        named = [installed().backend(name) for name in pass_through]
        self._unguarded = {plugin.project for plugin in named}
        for plugin in named:
            self._unguarded.update(map(project_name, plugin.variants))
        self._rules = Watched(self._read_rules)
        self._asked = Watched(self._read_asked)
        self._evidence = Watched(self._read_evidence)
        self._contents = ModelContents()
        self._history = Watched(self._read_history)
        self.last_rules = self._rules.reload()
        if both := [
            plugin.project for plugin in named if plugin.project in self.last_rules.guarded
        ]:
            raise InputError(f"--pass-through cannot name {both[0]}: the manifest checks it")
        try:
            self._evidence.reload(self._asked.reload(self.last_rules))
        except RegistryError as error:
            observer.warn(f"{_NOT_SERVING}: {error}")

    async def rules(self) -> Rules:
        """While the manifest cannot be read, the last that could: ``evidence`` fails meanwhile."""
        with suppress(RegistryError):
            self.last_rules = await self._rules.get()
        return self.last_rules

    async def evidence(self) -> Evidence:
        try:
            return await self._evidence.get(await self._asked.get(await self._rules.get()))
        except RegistryError as error:
            self._observer.warn(f"{_NOT_SERVING}: {error}")
            raise

    async def history(self, evidence: Evidence | None) -> History:
        """Return what ``registry report`` shows. It can be had while a model cannot be read.

        It is read again when the evidence changes, as when a missing side file is put back.
        """
        return await self._history.get(await self._rules.get(), evidence)

    def _read_history(self, watch: Watch, rules: Rules, _: Evidence | None) -> History:
        project = rules.project
        watch(Store().path)
        if project.manifest_path:
            watch(lock_path(project.manifest_path))
        # A project keeps the lock that it first read, so this takes a new one.
        return read_history(replace(project), self._observer, watch, self._contents.read)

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
        guarded: dict[str, list[str]] = {name: [] for name in pinnable_projects() - self._unguarded}
        for plugin in named_backends(project):
            if not plugin.oracle or plugin.name in project.requests:
                guarded.setdefault(plugin.project, []).append(plugin.name)
        return Rules(project, tuple(project.addresses.items()), guarded)

    def _read_asked(self, watch: Watch, rules: Rules) -> _Asked:
        project = rules.project
        models = required_models(project, watch)
        required = required_checks(project, watch, checks=models)
        return _Asked(rules, required, listed_subjects(project, models), all_expectations(project))

    def _read_evidence(self, watch: Watch, asked: _Asked) -> Evidence:
        project = asked.rules.project
        store = Store(self._observer)
        watch(store.path)
        results = _without_paths_in_failures(recorded(store, project.root), project.root)
        listed = asked.kinds
        runs, lacking = {}, list[Result]()
        for name, fingerprints in asked.fingerprints.items():
            own = [result for result in results if result.backend == name]
            runs[name] = current_runs(own, fingerprints, asked.expectations)
            options = installed().backend(name).configure(project.options(name))
            lacking += missing_results(
                [x for x in own if x.options == options], fingerprints, listed
            )
        if changed := ", ".join(dict.fromkeys(x.subject for x in lacking if x.subject in listed)):
            self._observer.note(f"releases are held back until `registry check` has run {changed}")
        locked = _locked_hashes(project, watch)
        offered = self._offerable(runs, {(name, version) for name, version, _ in locked})
        dependencies = set[str]().union(*[tried.today["newest"] for tried in offered])
        return Evidence(asked.rules, runs, offered, dependencies, lacking, locked, time.monotonic())

    def _offerable(
        self,
        runs: Mapping[str, Mapping[Version, Sequence[Run]]],
        locked: Collection[tuple[str, Version]],
    ) -> list[Tried]:
        """Choose among the runs that passed, and say which of them are held back."""
        passed = []
        for by_version in runs.values():
            for found in by_version.values():
                passed += [run for run in found if run.passed and run.hashes]
        offered = offerable([run.tried for run in passed if run.tried], locked)
        held = [run.results[0] for run in passed if run.tried not in offered]
        if held:
            names = ", ".join(
                dict.fromkeys(
                    f"{result.backend} {result.version} on Python {result.python}"
                    for result in held
                )
            )
            self._observer.note(
                f"held back until `registry check` has run them beside today's packages: {names}"
            )
        return offered


def _without_paths_in_failures(results: Sequence[Result], root: Path) -> list[Result]:
    """Hide this machine's paths in the messages that installers print for a yanked release."""
    hider = PathHider(root, results)
    hidden = []
    for result in results:
        if result.verdict != "pass":
            result = replace(result, message=hider.text(result.message))
        hidden.append(result)
    return hidden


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
