"""What every kind of pinning file is read into."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from registry.errors import InputError
from registry.project.targets import Versions
from registry.support.urls import redact

EVERY_PROJECT = ":all:"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


@dataclass(frozen=True)
class Source:
    """Where a file says that packages come from."""

    kind: Literal["index", "links", "wheel", "code"]
    """``links`` is a folder or page of wheels. ``code`` is built by whoever installs it."""
    address: str
    is_final: bool = field(default=False, compare=False)
    """If it has a project, the sources after it are not asked."""


CONFIGURED = Source("index", "")
"""The index that the backend is bound to, or else the default one."""


@dataclass(frozen=True)
class Demand:
    """What one line or table says of one package."""

    name: str
    file: Path
    line: int | None = None
    versions: Versions = field(default_factory=Versions)
    marker: Marker | None = None
    scope: str = ""
    """The extra or group that it belongs to, if it does not always hold."""
    role: Literal["requirement", "override", "locked", "source"] = "requirement"
    """A lock's entries for one package are alternatives. A ``source`` installs nothing itself."""
    hashes: frozenset[str] = frozenset()
    sources: tuple[Source, ...] = ()
    problem: str = ""
    """Why it cannot be read. That matters only for a backend or what it requires."""
    extras: frozenset[str] = frozenset()
    is_constraint: bool = False
    """It limits the package, and does not ask for it."""
    place: str = ""
    """The path or address that a requirements file gives in place of a name, as it is written."""
    is_editable: bool = False

    def error(self, message: str, hint: str | None = None) -> InputError:
        return InputError(message, file=self.file, line=self.line, hint=hint)


@dataclass
class PinningFile:
    demands: list[Demand] = field(default_factory=list)
    sources: list[Source] = field(default_factory=lambda: [CONFIGURED])
    """For the packages that have none of their own, in the order that they are asked."""
    pythons: Versions = field(default_factory=Versions)
    takes_prereleases: bool = False
    refuses_wheels: dict[str, bool] = field(default_factory=dict)
    """By project, or for ``EVERY_PROJECT``: whether it is built from source despite its wheels."""
    included: list[Path] = field(default_factory=list)
    """The files that it includes, at any depth."""


def parse_demand(text: str, file: Path, line: int | None = None) -> Demand:
    """Read a PEP 508 requirement."""
    try:
        requirement = Requirement(text)
    except (ValueError, RecursionError) as error:
        name, cause = _NAME.match(text), redact(str(error).partition("\n")[0])
        problem = f"not a requirement: {cause}"
        return Demand(canonicalize_name(name[0]) if name else "", file, line, problem=problem)
    versions = Versions((requirement.specifier,))
    demand = Demand(canonicalize_name(requirement.name), file, line, versions, requirement.marker)
    demand = replace(demand, extras=frozenset(requirement.extras))
    return from_address(demand, requirement.url) if requirement.url else demand


def from_address(demand: Demand, address: str) -> Demand:
    """Bind a demand to one wheel, whose name gives the version, or else to source code."""
    if "://" not in address:
        address = (demand.file.parent / address.removeprefix("file:")).absolute().as_uri()
    wheel = wheel_named(address)
    if wheel is None:
        return replace(demand, sources=(Source("code", address),))
    versions = Versions((SpecifierSet(f"=={wheel[1]}"),))
    return replace(demand, versions=versions, sources=(Source("wheel", address),))


def place_in(table: dict[str, Any]) -> str:
    """Return the path or address in one of uv's or Poetry's tables, as pip would spell it."""
    if "git" not in table:
        return str(table.get("path") or table.get("file") or table.get("url") or "")
    address = "git+" + str(table["git"]).removeprefix("git+")
    if "://" not in address:  # user@host:path
        address = "git+ssh://" + str(table["git"]).replace(":", "/", 1)
    revision = table.get("rev") or table.get("tag") or table.get("branch")
    if revision:
        address += f"@{revision}"
    if "subdirectory" in table:
        address += f"#subdirectory={table['subdirectory']}"
    return address


def file_name(address: str) -> str:
    return unquote(urlsplit(address).path.replace("\\", "/").rpartition("/")[2])


def wheel_named(address: str) -> tuple[str, Version] | None:
    """Return the project and version of the wheel at an address, or None for any other file."""
    try:
        return parse_wheel_filename(file_name(address))[:2]
    except ValueError:
        return None


def with_marker(demand: Demand, *alternatives: object) -> Demand:
    """Make a demand hold only where one of those markers does. Empty ones are passed over."""
    text = " or ".join(f"({marker})" for marker in alternatives if marker)
    if not text:
        return demand
    try:
        marker = Marker(f"({demand.marker}) and ({text})" if demand.marker else text)
    except (ValueError, RecursionError):
        return replace(demand, problem=f"{demand.name} has a marker that is not valid")
    return replace(demand, marker=marker)


def at(value: Any, kind: type, *keys: str) -> Any:
    """Return the value below those keys of a table, or an empty one if it is of another kind."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def tables_in(value: Any) -> list[dict[str, Any]]:
    """Return a list's tables, or a lone table as a list."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
