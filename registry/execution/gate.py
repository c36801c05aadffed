"""``--constraints``: every way in which the files let a backend be installed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from registry.environments.environment import Environment, supported_pythons
from registry.errors import ConflictError, InputError, RegistryError, UnavailableError
from registry.execution.builds import find_builds, index_aliases, usable_hashes
from registry.execution.releases import Planner, Release, under
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.packages.python.configured import (
    overruling_default,
    pip_sources,
    takes_prereleases,
    uv_sources,
)
from registry.packages.python.constraints import (
    PYTHONS,
    Allowance,
    Constraints,
    Search,
    Setting,
    admits_python,
    both,
    is_limited,
    read_pinning_file,
)
from registry.packages.python.pinning.demands import CONFIGURED, PinningFile, Source
from registry.packages.python.selection import Selected
from registry.packages.python.wheels import describe_pythons, fits_platform
from registry.project.lock import DEFAULT_INDEX, LockedRelease
from registry.project.project import Project
from registry.project.targets import NoMatchError, Versions


def read_gate_files(paths: Sequence[Path], project: Project) -> Constraints:
    """Read the files, for the Pythons that the manifest or else ``pyproject.toml`` allows."""
    pythons = project.pythons
    if not pythons:
        pythons = list(PYTHONS)
        with suppress(RegistryError):
            declared = read_pinning_file(project.root / "pyproject.toml").pythons
            pythons = [python for python in PYTHONS if admits_python(declared, python)] or pythons
    settings = PinningFile(takes_prereleases=takes_prereleases())
    return Constraints([settings, *map(read_pinning_file, paths)], pythons)


class Gate:
    """Plans the installs that the ``-c`` files allow."""

    def __init__(self, planner: Planner) -> None:
        paths = [Path(file) for file in planner.settings.constraints]
        self._planner, self._observer = planner, planner.settings.observer
        self._names = ", ".join(map(str, paths))
        self._files = read_gate_files(paths, planner.project)
        self._today = planner.today(refresh=True)
        if not self._files.pythons:
            raise InputError(f"{self._names}: no Python that can be checked is allowed")
        if planner.settings.pick not in (None, "all"):
            self._observer.warn("with --pick, only some of the allowed releases are checked")

    def releases(self, plugin: BackendPlugin, wanted: Versions) -> list[Release]:
        """Plan all that the files allow of a backend and its variants, within ``wanted``."""
        family = installed().family_of(plugin)
        self._require_limits(plugin, family)
        releases, is_found = [], False
        for member in family:
            allowances = [*self._files.allowances(member.project)]
            allowances += self._files.allowances_elsewhere(member.project)
            found = []
            for allowance in dict.fromkeys(allowances):
                found += [(build, allowance) for build in self._builds(member, allowance, wanted)]
            if allowances and not (found or wanted):
                asked = " or ".join(str(allowance.versions) for allowance in allowances)
                raise NoMatchError(f"{self._names}: there is no wheel of {member.project}{asked}")
            is_found = is_found or bool(found)
            for build, allowance in found:
                releases += self._installs(member, build, allowance)
        if not is_found:
            raise NoMatchError(f"{self._names}: no wheel of {plugin.project}{wanted} is allowed")
        return releases

    def require_allowed(self, plugin: BackendPlugin, environment: Environment) -> None:
        """Raise unless the files allow what an interpreter has installed."""
        self._require_limits(plugin, installed().family_of(plugin))
        allowances = list(self._files.allowances(plugin.project))
        if not any(allowance.versions.admits(environment.version) for allowance in allowances):
            python = self._planner.settings.python
            raise InputError(f"{python} has {environment}, which {self._names} does not allow")

    def _require_limits(self, plugin: BackendPlugin, family: Sequence[BackendPlugin]) -> None:
        """Raise unless, under each Python, some distribution is limited and none is unlimited."""
        unnamed = set(self._files.pythons)
        for member in family:
            for allowance, settings in self._files.allowances(member.project).items():
                pythons = {setting.python for setting in settings}
                if not is_limited(allowance):
                    raise self._unlimited(member, pythons)
                unnamed -= pythons
        if unnamed:
            raise self._unlimited(plugin, unnamed)

    def _unlimited(self, plugin: BackendPlugin, pythons: set[int]) -> InputError:
        message = f"{self._names}: any release of {plugin.project} is allowed"
        if pythons == set(self._files.pythons):
            hint = "`registry check --pin` writes a pin; --backend names the backends to check."
            return InputError(message, hint=hint)
        return InputError(
            f"{message} under Python {describe_pythons(pythons, PYTHONS[-1])}",
            hint="Limit it there too. Or say which Pythons you use, as `pythons` in registry.toml "
            "or `requires-python` in pyproject.toml.",
        )

    def _builds(
        self, plugin: BackendPlugin, allowance: Allowance, wanted: Versions
    ) -> list[Selected]:
        """Find an allowance's builds. One that it names, and that is not found, is unavailable."""
        versions = both(wanted, allowance.versions)
        if versions.to_range().is_empty:
            return []
        if self._files.refuses_wheels(plugin.project):
            raise UnavailableError(
                f"{self._names}: {plugin.project} is built from source, so it cannot be checked",
                hint="Let it come as a wheel; or install it, and check it with --python.",
            )
        extras = self._extras(plugin, allowance)
        builds = find_builds(plugin, replace(allowance, versions=versions), extras, self._planner)
        if builds:
            return builds
        problem = f"no index that was asked has the build which {self._names} names"
        return [Selected(version, None, problem) for version in allowance.versions.pins]

    def _extras(self, plugin: BackendPlugin, allowance: Allowance) -> list[Source]:
        """List where else pip or uv would look, unless the backend has a source of its own."""
        own = self._files.sources
        is_locked = any(demand.role == "locked" for demand in self._files.demands(plugin.project))
        if is_locked or list(allowance.sources) != own:
            return []
        return list(dict.fromkeys(pip_sources(own) + uv_sources(own) + overruling_default(own)))

    def _installs(
        self, plugin: BackendPlugin, build: Selected, allowance: Allowance
    ) -> list[Release]:
        """Plan a build once for each set of limits that the files put on its dependencies."""
        locked = build.release
        if locked is None:
            return self._planner.installs(plugin, build)
        names = {package.name for package in locked.packages} - {plugin.project}
        for name in sorted(names):
            self._files.demands(name)  # This raises for a malformed line.
        settings = self._files.allowances(plugin.project, names).get(allowance)
        if not settings:  # Only another platform installs it, so its packages here are unknown.
            return self._planner.installs(plugin, build)

        supported = supported_pythons(plugin, locked)
        groups: dict[tuple[Versions, ...], list[Setting]] = {}
        for setting in settings:
            if setting.python in supported:
                limits = tuple(self._files.versions(name, setting) for name in sorted(names))
                groups.setdefault(limits, []).append(setting)
        if not groups:
            self._observer.note(f"skipped {plugin.name} {locked.version}: no allowed Python has it")
        releases: list[Release] = []
        for group in groups.values():
            for original in self._originals(plugin, locked, {setting.python for setting in group}):
                releases += self._beside_pins(original, allowance, group, names)
        is_installable = any(map(fits_platform, locked.package(plugin.project).wheels))
        if groups and is_installable and not releases:
            problem = f"no Python is installed here that has the packages in {self._names}"
            return [self._planner.unavailable(plugin, locked.version, problem)]
        return releases

    def _search(
        self, original: Release, allowance: Allowance, setting: Setting, names: set[str]
    ) -> Search:
        """Say where a release's dependencies are looked for."""
        assert original.locked is not None
        plugin, own, wheels = original.plugin, self._files.sources, []
        for name in sorted(names):
            builds = self._files.own_builds(name, setting)
            if self._files.refuses_wheels(name) or any(build.kind == "code" for build in builds):
                raise UnavailableError(
                    f"{name} is built from source, so it cannot be checked; let it come as a "
                    "wheel, or install it and check it with --python"
                )
            wheels += builds
        rivals = []
        if CONFIGURED in own and not (allowance.hashes or any(source.is_final for source in own)):
            rivals = own + self._extras(plugin, allowance)
        first, last = index_aliases(wheels, self._planner), index_aliases(rivals, self._planner)
        if not (first or last):
            return Search()
        home = original.locked.package(plugin.project).index
        is_pips = bool(rivals) and not set(rivals) <= {CONFIGURED, *uv_sources(own)}
        if is_pips or home == DEFAULT_INDEX:
            return Search((*first, home, DEFAULT_INDEX, *last), takes_newest=True)
        # No installer would ask the default index for what a private one has, nor take a namesake.
        return Search((*first, home, *last))

    def _beside_pins(
        self, original: Release, allowance: Allowance, group: Sequence[Setting], names: set[str]
    ) -> Iterator[Release]:
        """Plan a release beside the packages that the files give it in a group of settings."""
        planner, plugin, hashes = self._planner, original.plugin, usable_hashes(allowance)
        if original.locked is None or (original.problem and not planner.settings.scheduler):
            yield original
            return
        python = int(original.python.split(".")[1])
        setting = next((setting for setting in group if setting.python == python), group[0])
        family = [member.project for member in installed().family_of(plugin)]
        for limits in self._files.limits(setting, names, family):
            try:
                limits = replace(limits, search=self._search(original, allowance, setting, names))
                yield planner.beside(original, limits, self._today, original.python, hashes)
            except (ConflictError, UnavailableError) as error:
                is_conflict = isinstance(error, ConflictError)
                if is_conflict and setting.python != python:
                    self._observer.warn(
                        f"{original} is not checked with the packages for Python "
                        f"3.{setting.python}, which is not installed here"
                    )
                elif is_conflict and not allowance.versions.are_pins:
                    self._observer.warn(f"{original} runs with its own day's packages: {error}")
                    yield original
                else:
                    yield planner.unavailable(plugin, original.version, str(error))

    def _originals(
        self, plugin: BackendPlugin, locked: LockedRelease, pythons: set[int]
    ) -> list[Release]:
        """Plan a build under one of those Pythons, or each if the manifest lists them.

        If none is installed, another Python stands in.
        """
        if self._planner.project.pythons:
            return self._planner.installs(plugin, Selected(locked.version, locked), sorted(pythons))
        with suppress(UnavailableError):
            return [self._planner.plan(plugin, under(locked, pythons))]
        return self._planner.installs(plugin, Selected(locked.version, locked))
