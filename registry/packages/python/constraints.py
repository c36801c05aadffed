"""Work out what a project's own files let pip and uv install, under each Python."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import product
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from registry.errors import RegistryError
from registry.packages.python.pinning.demands import (
    CONFIGURED,
    EVERY_PROJECT,
    Demand,
    PinningFile,
    Source,
)
from registry.packages.python.pinning.locks import is_lock, read_lock_file
from registry.packages.python.pinning.pyproject import read_pyproject
from registry.packages.python.pinning.requirements import read_requirements
from registry.packages.python.wheels import OLDEST_PYTHON, marker_values
from registry.project.targets import Versions
from registry.support.files import read_text
from registry.support.toml import parse_toml
from registry.support.urls import is_http

CONSTRAINTS = "constraints.txt"
PIN_MARK = re.compile(r"#\s*pinned by registry:\s*([\w-]+)(?:, for (.*))?")
"""The comment on each line that ``--pin`` owns: the backend, and perhaps a model."""
PINNING_FILES = (
    *(CONSTRAINTS, "requirements.txt", "pyproject.toml"),
    *("uv.lock", "pylock.toml", "poetry.lock"),
)
PYTHONS = range(OLDEST_PYTHON, 20)
_ABOUT_EXTRAS = re.compile(
    r"""\bextra [!=]= "[^"]*"|"[^"]*" (?:[!=]=|(?:not )?in) (?:extras?|dependency_groups)\b"""
)


@dataclass(frozen=True)
class Allowance:
    """Builds of one project that the files allow."""

    versions: Versions
    hashes: frozenset[str]
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class Setting:
    """One way to install from the files on this platform."""

    python: int
    scope: str = ""
    """The extra or group that is installed too."""


@dataclass(frozen=True)
class Search:
    """Where packages are looked for, besides the backend's index and then the default one."""

    indexes: tuple[str, ...] = ()
    """The aliases of the indexes to ask first."""
    takes_newest: bool = False
    """Whether all are asked, as by pip. Otherwise the first that has a package supplies it."""


@dataclass(frozen=True)
class Limits:
    """Requirements on the packages that a release is installed with."""

    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """These hold whatever the packages themselves ask for."""
    search: Search = field(default_factory=Search)

    def adding(self, constraints: Iterable[str]) -> "Limits":
        return replace(self, constraints=tuple(sorted({*self.constraints, *constraints})))

    def without(self, names: Collection[str]) -> "Limits":
        def kept(lines: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(line for line in lines if name_in(line) not in names)

        return replace(self, constraints=kept(self.constraints), overrides=kept(self.overrides))


def name_in(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


class Constraints:
    """Files that hold together."""

    def __init__(self, files: Sequence[PinningFile], pythons: Collection[int] = PYTHONS) -> None:
        self._demands: dict[str, list[Demand]] = {}
        self.sources = [CONFIGURED]
        self._refuses_wheels: dict[str, bool] = {}
        has_prereleases = any(file.takes_prereleases for file in files)
        self._anything = Versions((SpecifierSet(prereleases=has_prereleases or None),))
        for file in files:
            self._refuses_wheels |= file.refuses_wheels
            for demand in file.demands:
                self._demands.setdefault(demand.name, []).append(demand)
            if CONFIGURED in self.sources:
                place = self.sources.index(CONFIGURED)
                self.sources[place : place + 1] = file.sources
            else:
                self.sources += [source for source in file.sources if source != CONFIGURED]
            pythons = [python for python in pythons if admits_python(file.pythons, python)]
        self.pythons = list(pythons)

    def demands(self, project: str) -> list[Demand]:
        """Return what asks for a package. Raise for a line about it that cannot be read."""
        for demand in self._demands.get(project, ()):
            if demand.problem:
                raise demand.error(demand.problem)
        return [demand for demand in self._demands.get(project, ()) if demand.role != "source"]

    def refuses_wheels(self, project: str) -> bool:
        """Return True if the files have a package built from source, though it has wheels."""
        return self._refuses_wheels.get(project, self._refuses_wheels.get(EVERY_PROJECT, False))

    def allowances(
        self, project: str, beside: Collection[str] = ()
    ) -> dict[Allowance, list[Setting]]:
        """Return what may be installed of a backend here, and in which settings.

        Only the extras and groups that limit it, or a package ``beside`` it, are told apart.
        """
        found: dict[Allowance, list[Setting]] = {}
        if not self.demands(project):
            return found
        scopes = {""}
        for name in (project, *beside):
            scopes.update(demand.scope for demand in self._demands.get(name, ()))
        for python, scope in product(self.pythons, sorted(scopes)):
            setting = Setting(python, scope)
            for allowance in self._combined(self._applying(project, setting)):
                found.setdefault(allowance, []).append(setting)
        return found

    def allowances_elsewhere(self, project: str) -> list[Allowance]:
        """Return what only another platform, or a Python before 3.10, may install of a backend."""
        always, by_marker = [], dict[tuple[str, str], list[Demand]]()
        for demand in self._demands.get(project, ()):
            if demand.marker is None and not demand.scope:
                always.append(demand)
            elif not any(holds(demand.marker, python) for python in PYTHONS):
                by_marker.setdefault((str(demand.marker), demand.scope), []).append(demand)
        found = []
        for demands in by_marker.values():
            found += self._combined(always + demands)
        return [allowance for allowance in found if is_limited(allowance)]

    def versions(self, name: str, setting: Setting) -> Versions:
        """Return the versions of any package that are allowed in a setting."""
        alternatives: list[SpecifierSet] = []
        for allowance in self._combined(self._applying(name, setting)):
            alternatives += allowance.versions.alternatives
        return Versions(tuple(dict.fromkeys(alternatives))) if alternatives else Versions()

    def own_builds(self, name: str, setting: Setting) -> list[Source]:
        """Return the wheels or code that a package comes from in place of an index."""
        builds = []
        for demand in self._applying(name, setting):
            for source in demand.sources:
                # A lock may give an index's wheels by their addresses too.
                is_published = demand.role == "locked" and is_http(source.address)
                if source.kind == "code" or (source.kind == "wheel" and not is_published):
                    builds.append(source)
        return builds

    def limits(
        self, setting: Setting, varied: Collection[str], but: Collection[str]
    ) -> list[Limits]:
        """Spell the limits on every package ``but`` some, once for each choice among ``varied``."""
        choices, forced = [], set()
        for name in sorted(self._demands.keys() - {"", *but}):
            alternatives = self.versions(name, setting).alternatives
            if all(alternatives) and (name in varied or len(alternatives) == 1):
                choices.append([f"{name}{alternative}" for alternative in alternatives])
                if any(demand.role == "override" for demand in self._applying(name, setting)):
                    forced.update(choices[-1])
        found = []
        for chosen in product(*choices):
            constraints = tuple(line for line in chosen if line not in forced)
            found.append(Limits(constraints, tuple(line for line in chosen if line in forced)))
        return found

    def _applying(self, name: str, setting: Setting) -> list[Demand]:
        applying = []
        for demand in self._demands.get(name, ()):
            if demand.scope in ("", setting.scope) and holds(demand.marker, setting.python):
                applying.append(demand)
        return applying

    def _combined(self, demands: Sequence[Demand]) -> list[Allowance]:
        """Intersect demands. An override silences requirements, and a lock offers alternatives."""
        if all(demand.role == "source" for demand in demands):
            return []
        if any(demand.role == "override" for demand in demands):
            demands = [demand for demand in demands if demand.role != "requirement"]
        choices: dict[object, list[Demand]] = {}
        for number, demand in enumerate(demands):
            key = demand.file if demand.role == "locked" else number
            choices.setdefault(key, []).append(demand)
        found = []
        for chosen in product(*choices.values()):
            versions = reduce(both, [demand.versions for demand in chosen], self._anything)
            hashes = frozenset[str]().union(*[demand.hashes for demand in chosen])
            sources = next(
                (demand.sources for demand in chosen if demand.sources), tuple(self.sources)
            )
            found.append(Allowance(versions, hashes, sources))
        if len(found) == 1:
            return found
        return [way for way in found if not way.versions.to_range().is_empty] or found


def is_limited(allowance: Allowance) -> bool:
    is_code = any(source.kind == "code" for source in allowance.sources)
    return is_code or all(allowance.versions.alternatives)


def read_pinning_file(path: Path) -> PinningFile:
    if path.suffix.lower() not in (".toml", ".lock"):
        return read_requirements(path)
    document = parse_toml(read_text(path), path)
    return read_lock_file(document, path) if is_lock(document) else read_pyproject(document, path)


def read_constraints(paths: Iterable[Path], projects: Collection[str]) -> dict[str, Versions]:
    """Return the versions that the files allow anywhere, for each project that they limit here."""
    constraints = Constraints([read_pinning_file(path) for path in paths])
    limits = {}
    for project in projects:
        here = list(constraints.allowances(project))
        alternatives: list[SpecifierSet] = []
        for allowance in here + constraints.allowances_elsewhere(project):
            alternatives += allowance.versions.alternatives
        if here and all(alternatives):
            limits[project] = Versions(tuple(dict.fromkeys(alternatives)))
    return limits


def project_pins(root: Path, projects: Collection[str]) -> dict[Path, dict[str, Versions]]:
    """By file, for the usual ones. They are not ours, so one that cannot be read is passed over."""
    pins = {}
    for path in (root / name for name in PINNING_FILES):
        with suppress(RegistryError):
            pins[path] = read_constraints([path], projects)
    return pins


def both(these: Versions, those: Versions) -> Versions:
    """Return the versions that ``these`` and ``those`` both admit."""
    pairs = product(these.alternatives, those.alternatives)
    return Versions(tuple(dict.fromkeys(first & second for first, second in pairs)))


def admits_python(pythons: Versions, minor: int) -> bool:
    return not pythons or pythons.admits(f"3.{minor}.0") or pythons.admits(f"3.{minor}.99")


@cache
def holds(marker: Marker | None, python: int) -> bool:
    """Evaluate a marker on this platform. What it says of extras could always be so."""
    if marker is None:
        return True
    with suppress(ValueError, KeyError):
        plain = Marker(_ABOUT_EXTRAS.sub('python_version >= "3"', str(marker)))
        return any(plain.evaluate(marker_values(f"3.{python}.{patch}")) for patch in (0, 99))
    return True
