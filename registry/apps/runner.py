"""Run one app as its project is today, and with other releases of its backend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import PackageMetadata
from pathlib import Path

from packaging.version import Version

from registry.apps.command import Outcome, run_command
from registry.apps.environment import AppEnvironment, source_folder, wheel_metadata
from registry.apps.installer import Installer
from registry.apps.needs import read_needs
from registry.apps.order import (
    Order,
    family_names,
    free_order,
    locked_versions,
    release_order,
    todays_order,
)
from registry.apps.pythons import allowed_pythons, interpreters_for
from registry.environments.building import locked
from registry.environments.installing import create, install
from registry.environments.interpreters import Interpreter
from registry.errors import ConflictError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.hooks.backends import BackendPlugin
from registry.packages import uv
from registry.packages.python.constraints import Constraints, Limits
from registry.project.app_check import AppCheck
from registry.results.result import Move
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.scratch import scratch_folder
from registry.support.secrets import masked
from registry.support.wording import abridged

_MOST_NAMED = 6


@dataclass(frozen=True)
class Current:
    """What the project's files install today."""

    python: Path
    minor: int
    order: Order
    versions: Mapping[str, str]


@contextmanager
def open_runner(app: AppCheck, executor: Executor) -> Iterator["Runner"]:
    """Wait until no other command runs an app in that folder, since commands write there."""
    home = cache_folder("apps")
    with locked(home / digest(str(app.folder))[:32]), scratch_folder(home) as scratch:
        yield Runner(app, executor, scratch)


class Runner:
    """Builds a new environment for each run, and removes it afterwards."""

    def __init__(self, app: AppCheck, executor: Executor, scratch: Path) -> None:
        self._app, self._scratch = app, scratch
        self._indexes, self._settings = executor.indexes, executor.settings
        declared = read_needs(app).settings
        self.pythons = allowed_pythons(app, declared)
        self._preferred_pythons = executor.project.pythons
        self._installer = Installer(declared, self._indexes, scratch)
        self._solved: dict[tuple[str, int], Current] = {}
        self.needs = read_needs(app, self._describe)
        self._own = [project.name for project in self.needs.projects.values() if project.name]

    def current(self, family: Sequence[str]) -> Current:
        """Solve the project as it is, under the first Python that has a solution."""
        conflicts = []
        for interpreter in self._interpreters():
            try:
                return self._current_under(interpreter.path, interpreter.minor, family)
            except ConflictError as error:
                conflicts.append(error)
        raise UnavailableError(f"its requirements cannot be installed as they are: {conflicts[0]}")

    def run_current(self, current: Current, plugin: BackendPlugin) -> Outcome:
        """Run the command with nothing changed."""
        with scratch_folder(self._scratch) as scratch:
            environment, python = AppEnvironment(scratch / "venv"), current.python
            create(python, environment.folder)
            return self._run(environment, python, current.order, current.versions, plugin)

    def run_release(self, release: Release, limits: Limits, current: Current | None) -> Outcome:
        """Run the command with a release, and today's versions of all that it does not move."""
        planned, name = release.environment, release.plugin.project
        assert planned is not None
        assert planned.base_python is not None
        if Constraints(self.needs.settings).refuses_wheels(name):
            raise UnavailableError(
                f"the project builds {name} from source, so no wheel stands for it"
            )
        python, minor = planned.base_python, int(release.python.split(".")[1])
        order = release_order(self.needs, release, minor, limits, self._indexes)
        is_installable = False
        with suppress(ConflictError, uv.UvError):  # Each Python may have its own versions today.
            current = self._current_under(python, minor, family_names(release))
            is_installable = True
        preferred = locked_versions(self.needs, minor) | dict(current.versions if current else {})
        try:
            versions = self._installer.solve(order, python, preferred, self._own)
        except ConflictError as error:
            if not is_installable:
                self._require_solution(release, python, minor)
            cause = f"it cannot be installed beside the project's requirements: {error}"
            return Outcome("unsupported", cause)
        for other in family_names(release):
            if other != name and other in versions:
                raise UnavailableError(
                    f"another package requires {other}, whose files would overwrite those of "
                    f"{name}; check that one with --backend"
                )
        with scratch_folder(self._scratch) as scratch:
            environment = AppEnvironment(scratch / "venv")
            # The backend goes in first and by its hash, so that it is the very wheel of the result.
            backend = tuple(package for package in planned.packages if package.name == name)
            alone = replace(planned, packages=backend)
            install(alone, environment.folder, self._indexes, self._settings.observer)
            outcome = self._run(environment, python, order, versions, release.plugin)
        return replace(outcome, moved=_moves(current.versions, versions, name) if current else None)

    def masked(self, text: str) -> str:
        return masked(text, self._installer.secrets)

    def _run(
        self,
        environment: AppEnvironment,
        python: Path,
        order: Order,
        versions: Mapping[str, str],
        plugin: BackendPlugin,
    ) -> Outcome:
        self._installer.install(order, environment.python, versions, self._own)
        wheels, folders = [], []
        for folder, project in self.needs.projects.items():
            if project.is_installed:
                wheels.append(self._installer.wheel_of(folder, python))
                source = source_folder(folder, wheels[-1]) if project.is_editable else None
                if source:
                    folders.append(source)
        self._installer.install_wheels(wheels, environment.python)
        if plugin.project not in environment.versions():
            raise UnavailableError(f"its requirements do not install {plugin.project}")
        environment.watch(plugin.project, folders)
        return run_command(self._app, environment, plugin, self._installer.secrets)

    def _current_under(self, python: Path, minor: int, family: Sequence[str]) -> Current:
        if (family[0], minor) not in self._solved:
            order = todays_order(self.needs, family, minor, self._indexes)
            wanted = locked_versions(self.needs, minor)
            versions = self._installer.solve(order, python, wanted, self._own)
            self._warn_if_unlocked(wanted, versions)
            self._solved[family[0], minor] = Current(python, minor, order, versions)
        return self._solved[family[0], minor]

    def _require_solution(self, release: Release, python: Path, minor: int) -> None:
        """Raise unless the project can be installed without the release, which is then to blame."""
        order = free_order(self.needs, family_names(release), minor, self._indexes)
        with suppress(ConflictError):
            self._installer.solve(order, python, {}, self._own)
            return
        raise UnavailableError(
            f"the project's requirements cannot be installed under Python 3.{minor}, whatever the "
            f"release of {release.plugin.project}"
        )

    def _describe(self, folder: Path) -> PackageMetadata:
        return wheel_metadata(self._installer.wheel_of(folder, next(self._interpreters()).path))

    def _interpreters(self) -> Iterator[Interpreter]:
        return interpreters_for(self._app, self.pythons, self._preferred_pythons, self._settings)

    def _warn_if_unlocked(self, wanted: Mapping[str, str], versions: Mapping[str, str]) -> None:
        moved = [
            f"{name} {versions[name]} for {version}"
            for name, version in wanted.items()
            if Version(versions.get(name, version)) != Version(version)
        ]
        if moved:
            self._settings.observer.warn(
                f"{self._app.subject}: its lock is out of date, or the index lacks a locked "
                f"version, so it runs with {abridged(moved, _MOST_NAMED)}"
            )


def _moves(before: Mapping[str, str], after: Mapping[str, str], backend: str) -> list[Move]:
    moves = []
    for name in sorted({*before, *after} - {backend}):
        if before.get(name) != after.get(name):
            moves.append(Move(name=name, before=before.get(name), after=after.get(name)))
    return moves
