"""Read which versions a project's own files let pip and uv install."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from registry.errors import InputError
from registry.packages.python.versions import Versions
from registry.support.files import read_text
from registry.support.toml import parse_toml

CONSTRAINTS = "constraints.txt"
PINNING_FILES = (
    *(CONSTRAINTS, "requirements.txt", "pyproject.toml"),
    *("uv.lock", "pylock.toml", "poetry.lock"),
)
_INCLUDE = re.compile(r"(?:-[rc]|--requirement\b|--constraint\b)[\s=]*(.+)")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_LONGEST_LINE = 2000
_MOST_FILES = _MOST_LINES = 50
_Line = tuple[Path, int | None, str]


def read_constraints(paths: Iterable[Path], projects: Collection[str]) -> dict[str, Versions]:
    """What the files allow together, on any platform, for those projects that they limit."""
    limits: dict[str, Versions] = {}
    for path in paths:
        is_toml = path.suffix.lower() in (".toml", ".lock")
        found: dict[str, list[Requirement]] = {}
        for file, number, line in _toml_lines(path) if is_toml else _lines(path, set()):
            name = _NAME.match(line)
            if name and (key := canonicalize_name(name[0])) in projects:
                found.setdefault(key, []).append(_requirement(line, file, number))
        for project, own in found.items():
            if len(own) > _MOST_LINES:
                raise InputError(f"it names {project} more than {_MOST_LINES} times", file=path)
            if all((allowed := _allowed(own)).alternatives):
                limits[project] = both(limits.get(project, Versions()), allowed)
    return limits


def project_pins(root: Path, projects: Collection[str]) -> dict[Path, dict[str, Versions]]:
    """By file, for the usual ones. They are not ours, so one that cannot be read is passed over."""
    pins = {}
    for path in (root / name for name in PINNING_FILES):
        with suppress(InputError):
            pins[path] = read_constraints([path], projects)
    return pins


def both(these: Versions, those: Versions) -> Versions:
    return Versions(tuple({x & y: None for x in these.alternatives for y in those.alternatives}))


def _toml_lines(path: Path) -> Iterator[_Line]:
    """A lock's packages, or the dependencies of a pyproject.toml and uv's constraints there."""
    document = parse_toml(read_text(path), path)
    packages = [*_listed(document, "package"), *_listed(document, "packages")]
    for number, package in enumerate(x for x in packages if isinstance(x, dict)):
        # A lock holds two versions of one package only for different platforms.
        pin = f"=={package['version']} ; extra == '{number}'" if "version" in package else ""
        yield path, None, f"{package.get('name', '')}{pin}"
    for keys in (("project", "dependencies"), ("tool", "uv", "constraint-dependencies")):
        yield from ((path, None, str(line).strip()) for line in _listed(document, *keys))


def _listed(value: Any, *keys: str) -> list[Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) else []


def _lines(path: Path, seen: set[Path]) -> Iterator[_Line]:
    if path.resolve() in seen:
        return
    if len(seen) == _MOST_FILES:
        raise InputError(f"more than {_MOST_FILES} files include each other", file=path)
    seen.add(path.resolve())
    parts: list[str] = []
    for number, text in enumerate([*read_text(path).split("\n"), ""], 1):
        text = re.split(r"(?:^|\s)#", text, maxsplit=1)[0].strip()
        parts.append(text.removesuffix("\\"))
        if text.endswith("\\"):
            continue
        line, first = " ".join(parts).strip(), number - len(parts) + 1
        parts = []
        if (include := _INCLUDE.fullmatch(line)) and "://" not in line and "\0" not in line:
            yield from _lines(path.parent / include[1].strip("'\""), seen)
        else:
            yield path, first, line


def _requirement(line: str, file: Path, number: int | None) -> Requirement:
    text = line.partition(" --")[0]
    try:
        if len(text) > _LONGEST_LINE:
            raise InvalidRequirement(f"it is longer than {_LONGEST_LINE} characters")
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"not a requirement: {cause}", file=file, line=number) from None
    if requirement.url:
        raise InputError(
            f"{requirement.name} comes from an address, so its release is not known",
            file=file,
            line=number,
            hint="Install it, and check it with --python.",
        )
    return requirement


def _allowed(requirements: Collection[Requirement]) -> Versions:
    """Lines with one marker all hold. Each marker stands for some platform or other."""
    by_marker: dict[str, SpecifierSet] = {}
    for each in requirements:
        marker = str(each.marker or "")
        by_marker[marker] = by_marker.get(marker, SpecifierSet()) & each.specifier
    return Versions((by_marker[""],) if "" in by_marker else tuple(by_marker.values()))
