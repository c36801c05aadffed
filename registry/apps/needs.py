"""Gather what a project's files ask an installer for, as one flat list.

The project's own packages are opened up, so that their limits on a backend can be lifted while
those of everybody else's packages hold.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageMetadata
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from registry.apps.discovery import (
    PYPROJECT,
    chosen_scopes,
    is_compiled,
    is_package,
    pyproject_in,
    requirement_files,
    workspace_of,
)
from registry.errors import InputError
from registry.packages.python.constraints import CONSTRAINTS, PYTHONS, holds, read_pinning_file
from registry.packages.python.pinning.demands import (
    Demand,
    PinningFile,
    at,
    from_address,
    parse_demand,
    with_marker,
)
from registry.packages.python.pinning.pyproject import read_pyproject
from registry.project.app_check import AppCheck
from registry.support.urls import local_path

Describe = Callable[[Path], PackageMetadata]
"""Builds the project in a folder, to learn what only its build knows."""
_EXTRA = re.compile(r'\bextra == "([^"]*)"')


@dataclass
class OwnProject:
    """A package whose source is the user's."""

    name: str
    demands: list[Demand]
    is_editable: bool
    is_installed: bool = True
    taken: set[str] = field(default_factory=set)
    """The scopes whose demands have been gathered."""


@dataclass
class Needs:
    demands: list[Demand] = field(default_factory=list)
    """Requirements, constraints and overrides, on packages that are not the user's own."""
    locked: list[Demand] = field(default_factory=list)
    """Versions that are kept unless a release forces them to move."""
    projects: dict[Path, OwnProject] = field(default_factory=dict)
    settings: list[PinningFile] = field(default_factory=list)
    """The files that say which indexes, Pythons and kinds of build may be used."""
    files: list[Path] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    """The files, extras and groups that were chosen, in words."""


def read_needs(app: AppCheck, describe: Describe | None = None) -> Needs:
    """Read the app's files. Without ``describe``, what only a build knows is left out."""
    if not app.folder.is_dir():
        raise InputError("no such folder", file=app.folder)
    reader = _Reader(app, describe)
    for path in requirement_files(app):
        reader.add_file(path)
    pin = app.folder / CONSTRAINTS
    if not app.requirements and pin.is_file() and pin not in reader.needs.files:
        reader.add_file(pin, is_constraint=True)
    if (app.extras or app.groups) and not reader.has_scopes:
        raise InputError(f"extras and groups need a {PYPROJECT} among the requirements")
    return reader.needs


class _Reader:
    def __init__(self, app: AppCheck, describe: Describe | None) -> None:
        self._app, self._describe = app, describe
        self._sources: list[Demand] = []
        self._members: dict[str, Path] = {}
        self.needs = Needs()
        self.has_scopes = False

    def add_file(self, path: Path, *, is_constraint: bool = False) -> None:
        """Take in one of the files that the environment is made from."""
        self.needs.origins.append(path.name)
        if path.name in (PYPROJECT, "setup.py"):
            self._add_main_project(path)
            return
        found = read_pinning_file(path)
        self.needs.settings.append(found)
        self.needs.files += [path, *found.included]
        is_lock = is_compiled(path)
        for demand in found.demands:
            if demand.problem:
                raise demand.error(demand.problem)
            if demand.role == "locked" or (is_lock and demand.versions.pins):
                self._add_locked(demand, installs=path.name.startswith("pylock."))
            elif demand.role != "override":  # A lock repeats its project's.
                self._add(replace(demand, is_constraint=is_constraint or demand.is_constraint))

    def _add_locked(self, demand: Demand, *, installs: bool) -> None:
        self.needs.locked.append(demand)
        # A pylock.toml may stand alone, so all that it lists is installed.
        if installs and not any(source.kind == "code" for source in demand.sources):
            pythons = [python for python in PYTHONS if holds(demand.marker, python)]
            markers = [f'python_version == "3.{python}"' for python in pythons]
            # A build such as 2.0+cpu is on no index but its own.
            sources = demand.sources[:1] if "+" in str(demand.versions) else ()
            if markers:
                self._add(with_marker(Demand(demand.name, demand.file, sources=sources), *markers))

    def _add_main_project(self, path: Path) -> None:
        if not path.is_file():
            raise InputError("no such file", file=path)
        folder, document = path.parent.resolve(), pyproject_in(path.parent)
        self.has_scopes = True
        self.needs.settings.append(read_pyproject(document, path))
        workspace = workspace_of(folder)
        for member in workspace:
            self._members[_name_in(pyproject_in(member))] = member
        if workspace[0] != folder:
            self._add_workspace(workspace[0])
        project = self._project(folder, is_editable=True, is_installed=is_package(folder))
        offered = {demand.scope for demand in project.demands}
        offered.update(_declared_scopes(document))
        defaults = at(document, list, "tool", "uv", "default-groups")
        scopes = chosen_scopes(self._app, offered, list(map(str, defaults)))
        for scope in scopes:
            if scope not in offered and self._describe:
                known = ", ".join(sorted(filter(None, offered))) or "none"
                raise InputError(f"there is no {scope}", file=path, hint=f"It has: {known}.")
        self.needs.origins += scopes
        self._take(project, ["", *scopes])

    def _add_workspace(self, root: Path) -> None:
        """Take in what the root of a workspace says for all its members."""
        found = read_pyproject(pyproject_in(root), root / PYPROJECT)
        self.needs.settings.append(found)
        self.needs.files.append(root / PYPROJECT)
        for demand in found.demands:
            if demand.role == "source":
                self._sources.append(demand)
            elif demand.is_constraint or demand.role == "override":
                self._add(demand)
        if (root / "uv.lock").is_file():
            self.add_file(root / "uv.lock")

    def _project(self, folder: Path, *, is_editable: bool, is_installed: bool = True) -> OwnProject:
        if folder in self.needs.projects:
            self.needs.projects[folder].is_installed |= is_installed
            return self.needs.projects[folder]
        document, path = pyproject_in(folder), folder / PYPROJECT
        name, demands = _name_in(document), read_pyproject(document, path).demands
        demands += _poetry_extras(document, path)
        if self._describe and (name or is_package(folder)) and _is_dynamic(document):
            metadata = self._describe(folder)
            name = canonicalize_name(metadata["Name"])
            demands += _built_demands(metadata, path)
        self._sources += [demand for demand in demands if demand.role == "source"]
        demands = [replace(demand, scope=_normal(demand.scope)) for demand in demands]
        self.needs.projects[folder] = OwnProject(name, demands, is_editable, is_installed)
        return self.needs.projects[folder]

    def _take(self, project: OwnProject, scopes: Collection[str]) -> None:
        new = set(scopes) - project.taken
        project.taken |= new
        for demand in project.demands:
            if demand.scope in new and demand.role != "source":
                for sourced in self._with_sources(demand):
                    self._add(sourced)

    def _with_sources(self, demand: Demand) -> list[Demand]:
        """Apply ``[tool.uv.sources]``. The demand itself stays, for where no marker holds."""
        found = []
        for source in self._sources:
            if source.name == demand.name and _normal(source.scope) in ("", demand.scope):
                if source.problem:
                    raise source.error(source.problem)
                sourced = replace(demand, sources=source.sources, is_editable=True)
                found.append(with_marker(sourced, source.marker))
        return [*found, demand]

    def _add(self, demand: Demand) -> None:
        if demand.problem:
            raise demand.error(demand.problem)
        if not any(holds(demand.marker, python) for python in PYTHONS):
            return
        if demand.place and "://" not in demand.place:
            demand = from_address(demand, self._found_path(demand).as_uri())
        folder = self._folder_of(demand)
        if folder is None:
            self.needs.demands.append(demand)
        elif not demand.is_constraint:
            project = self._project(folder, is_editable=demand.is_editable, is_installed=False)
            is_member = folder in self._members.values()
            project.is_installed |= bool(demand.place) or is_package(
                folder, by_default=not is_member
            )
            self._take(project, ["", *(_normal(f"extra {name}") for name in demand.extras)])

    def _found_path(self, demand: Demand) -> Path:
        """Start a path from where the command runs, as pip would, or else from its file."""
        for start in (self._app.folder, demand.file.parent):
            path = start / Path(demand.place.removeprefix("file:")).expanduser()
            if path.exists():
                return path.resolve()
        raise demand.error(f"there is no file or folder {demand.place}")

    def _folder_of(self, demand: Demand) -> Path | None:
        """Return the folder of the user's own project that a demand asks for, if it does."""
        if demand.name and demand.name in self._members:
            return self._members[demand.name]
        for folder, project in self.needs.projects.items():
            if demand.name and project.name == demand.name:
                return folder
        for source in demand.sources:
            if source.kind in ("code", "wheel") and source.address.startswith("file:"):
                path = local_path(source.address).resolve()
                if not path.is_dir():
                    self.needs.files.append(path)
                elif path == demand.file.parent.resolve() and not demand.place:
                    raise demand.error(f"{demand.name} is not a member of this workspace")
                else:
                    return path
        return None


def _name_in(document: dict[str, Any]) -> str:
    name = at(document, str, "project", "name") or at(document, str, "tool", "poetry", "name")
    return canonicalize_name(name)


def _normal(scope: str) -> str:
    kind, _, name = scope.partition(" ")
    return f"{kind} {canonicalize_name(name)}" if scope else ""


def _declared_scopes(document: dict[str, Any]) -> Iterable[str]:
    """Yield the extras and groups by their tables, which includes the empty ones."""
    for name in at(document, dict, "project", "optional-dependencies"):
        yield _normal(f"extra {name}")
    for name in at(document, dict, "dependency-groups"):
        yield _normal(f"group {name}")


def _is_dynamic(document: dict[str, Any]) -> bool:
    if at(document, dict, "tool", "poetry", "dependencies"):
        return False
    dynamic = at(document, list, "project", "dynamic")
    return "project" not in document or any("dependencies" in str(key) for key in dynamic)


def _poetry_extras(document: dict[str, Any], path: Path) -> list[Demand]:
    demands = []
    for extra in at(document, dict, "tool", "poetry", "extras"):
        for name in at(document, list, "tool", "poetry", "extras", extra):
            demands.append(Demand(canonicalize_name(name), path, scope=f"extra {extra}"))
    return demands


def _built_demands(metadata: PackageMetadata, path: Path) -> list[Demand]:
    """Read a wheel's requirements, and move each one's extra from its marker to its scope."""
    demands = []
    for text in metadata.get_all("Requires-Dist") or ():
        demand = parse_demand(text, path)
        extras = _EXTRA.findall(str(demand.marker))
        if not extras:
            demands.append(demand)
        for extra in extras:
            marker = Marker(_EXTRA.sub('python_version >= "3"', str(demand.marker)))
            demands.append(replace(demand, marker=marker, scope=f"extra {extra}"))
    return demands
