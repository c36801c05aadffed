"""A release, and the ways to install one: under each Python, and beside other packages."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from registry.environments.environment import (
    Environment,
    NoPythonError,
    NoWheelError,
    plan_environment,
    supported_pythons,
)
from registry.errors import UnavailableError
from registry.hooks.backends import BackendPlugin, OptionValue
from registry.packages.python.constraints import Limits
from registry.packages.python.indexes import Indexes
from registry.packages.python.published import FRESH_SECONDS
from registry.packages.python.selection import Selected, Selector
from registry.packages.python.today import Today
from registry.packages.python.wheels import describe_pythons, python_specifier
from registry.project.lock import LockedRelease
from registry.project.project import Project
from registry.project.settings import Settings


@dataclass(frozen=True, eq=False)
class Release:
    """One version of a backend, with its options and its environment."""

    plugin: BackendPlugin
    version: str
    options: Mapping[str, OptionValue]
    environment: Environment | None
    locked: LockedRelease | None = None
    problem: str = ""
    """Why there is no environment."""
    others: tuple["Release", ...] = ()
    """The same version as it is installed otherwise: under another Python, or as another build."""
    original: "Release | None" = None
    """The same with the packages of its own day, if this one has other packages."""
    limits: Limits = field(default_factory=Limits)
    """What those other packages were chosen within."""

    def __str__(self) -> str:
        return f"{self.plugin.name} {self.version}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Release) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> str:
        install = self.environment.python if self.environment else self.locked
        return f"{self} {sorted(self.options.items())} {install}"

    @property
    def target(self) -> str:
        return f"{self.plugin.name}=={self.version}"

    def with_options(self, options: Mapping[str, object]) -> "Release":
        """Return the release as it runs a model that has options of its own."""
        if not options:
            return self
        return replace(
            self,
            options=self.plugin.overridden(self.options, options),
            original=self.original and self.original.with_options(options),
        )

    @cached_property
    def wheels(self) -> tuple[str, ...]:
        return self.environment.wheels_of(self.plugin.project) if self.environment else ()

    @property
    def python(self) -> str:
        """The version of Python that it runs under, or would on another machine."""
        if self.environment:
            return self.environment.python_version
        assert self.locked is not None
        return f"3.{supported_pythons(self.plugin, self.locked)[0]}"

    @property
    def dependencies(self) -> Mapping[str, str]:
        """The versions of the packages that it runs beside."""
        if self.environment:
            return self.environment.dependencies
        packages = self.locked.packages if self.locked else ()
        return {
            package.name: package.version
            for package in packages
            if package.name != self.plugin.project
        }


def every_install(releases: Iterable[Release]) -> list[Release]:
    """List the releases, each followed by its ``others``."""
    installs = []
    for release in releases:
        installs += [release, *release.others]
    return list(dict.fromkeys(installs))


@dataclass(frozen=True)
class Planner:
    """Chooses environments for one command. It builds nothing."""

    project: Project
    indexes: Indexes
    settings: Settings
    runs_elsewhere: Callable[[LockedRelease], bool]
    began: float
    """When the command began, by ``time.time``."""

    def selector(self, alias: str | None = None) -> Selector:
        return Selector(self.project, self.indexes, self.settings.observer, alias)

    def today(self, *, refresh: bool) -> Today:
        """Reuse solutions for ten minutes, or with ``refresh``, only those of this command."""
        since = self.began - (0 if refresh or self.settings.fresh else FRESH_SECONDS)
        is_remote = self.settings.scheduler is not None
        return Today(self.indexes, self.settings.observer, since=since, universal=is_remote)

    def options(self, plugin: BackendPlugin) -> dict[str, OptionValue]:
        return plugin.overridden(self.project.options(plugin.name), self.settings.options)

    def installs(
        self, plugin: BackendPlugin, selected: Selected, pythons: Sequence[int] = ()
    ) -> list[Release]:
        """Plan a release under each of those Pythons or the manifest's, or else under the handiest.

        One that this machine cannot install is skipped with a note, unless it ``runs_elsewhere``.
        """
        locked, note = selected.release, self.settings.observer.note
        wanted = pythons or self.project.pythons
        if locked is None:
            return [self.unavailable(plugin, selected.version, selected.problem)]
        choices = [locked]
        if wanted:
            supported = supported_pythons(plugin, locked)
            choices = [under(locked, [python]) for python in wanted if python in supported]
            lacking = [python for python in wanted if python not in supported]
            if lacking:
                named = describe_pythons(lacking)
                note(f"{plugin.name} {locked.version} has no wheel for Python {named}")
        releases = []
        for choice in choices:
            try:
                releases.append(self.plan(plugin, choice))
            except UnavailableError as error:
                skippable = (NoWheelError, NoPythonError) if selected.bundled else NoWheelError
                if isinstance(error, skippable):
                    note(f"skipped {plugin.name} {locked.version}: {error}")
                else:
                    releases.append(self.unavailable(plugin, locked.version, str(error), choice))
        return releases

    def plan(self, plugin: BackendPlugin, locked: LockedRelease) -> Release:
        """Raise ``UnavailableError`` if neither this machine nor another can install it."""
        offline, observer = self.settings.offline, self.settings.observer
        try:
            environment = plan_environment(plugin, locked, offline=offline, observer=observer)
        except (NoWheelError, NoPythonError) as error:
            if not self.runs_elsewhere(locked):
                raise
            return self.unavailable(plugin, locked.version, str(error), locked)
        return Release(plugin, locked.version, self.options(plugin), environment, locked)

    def beside(
        self,
        original: Release,
        limits: Limits,
        today: Today,
        python: str,
        hashes: Collection[str] = (),
    ) -> Release:
        """Plan a locked release again, with the packages that an installer would choose today.

        Raise ``ConflictError`` if there are none within the limits. Only wheels of the backend that
        have one of the ``hashes`` are used, if any are given.
        """
        assert original.locked is not None
        plugin = original.plugin
        solved = today.solve(plugin, original.locked, python, limits, is_build_fixed=bool(hashes))
        solved = with_hashes(plugin, solved, hashes)
        if not solved.package(plugin.project).wheels:
            raise UnavailableError("the index now has other wheels for it than the lock has")
        release = self.plan(plugin, solved)
        return replace(release, options=original.options, original=original, limits=limits)

    def unavailable(
        self, plugin: BackendPlugin, version: str, problem: str, locked: LockedRelease | None = None
    ) -> Release:
        return Release(plugin, version, self.options(plugin), None, locked, problem)


def under(locked: LockedRelease, pythons: Collection[int]) -> LockedRelease:
    """Restrict a locked release to those minor versions of Python."""
    return replace(locked, requires_python=python_specifier(pythons))


def with_hashes(
    plugin: BackendPlugin, locked: LockedRelease, hashes: Collection[str]
) -> LockedRelease:
    """Keep only the backend's wheels that have one of those hashes, if any are given."""
    packages = []
    for package in locked.packages:
        if hashes and package.name == plugin.project:
            wheels = {suffix: found for suffix, found in package.wheels.items() if found in hashes}
            package = replace(package, wheels=wheels)
        packages.append(package)
    return replace(locked, packages=tuple(packages))
