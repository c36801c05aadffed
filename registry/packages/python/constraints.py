"""Read which versions a requirements or constraints file lets pip and uv install."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from registry.errors import InputError
from registry.packages.python.versions import Versions
from registry.support.files import read_text

_INCLUDE = re.compile(r"(?:-[rc]|--requirement\b|--constraint\b)[\s=]*(.+)")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_LONGEST_LINE = 2000
_MOST_FILES = 50


def read_constraints(path: Path, projects: Collection[str]) -> dict[str, Versions]:
    """For those projects that it limits. What it allows on any platform is allowed."""
    found: dict[str, list[Requirement]] = {}
    for file, number, line in _lines(path, set()):
        name = _NAME.match(line)
        if name and (project := canonicalize_name(name[0])) in projects:
            found.setdefault(project, []).append(_requirement(line, file, number))
    limits = {project: _allowed(own) for project, own in found.items()}
    return {project: versions for project, versions in limits.items() if all(versions.alternatives)}


def _lines(path: Path, seen: set[Path]) -> Iterator[tuple[Path, int, str]]:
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


def _requirement(line: str, file: Path, number: int) -> Requirement:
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
