"""Read which versions a project's own files let pip and uv install."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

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
_OVERRIDE = "override"


class _Line(NamedTuple):
    text: str
    file: Path
    number: int | None = None
    scope: str = ""
    """Set where it does not always hold, as in an extra."""


def read_constraints(paths: Iterable[Path], projects: Collection[str]) -> dict[str, Versions]:
    """What the files allow together, on any platform, for those projects that they limit."""
    limits: dict[str, Versions] = {}
    for path in paths:
        is_toml = path.suffix.lower() in (".toml", ".lock")
        found: dict[str, list[_Line]] = {}
        for line in _toml_lines(path) if is_toml else _lines(path, set()):
            name = _NAME.match(line.text)
            if name and (key := canonicalize_name(name[0])) in projects:
                found.setdefault(key, []).append(line)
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


def witnesses(*limits: Versions) -> list[Version]:
    """Versions that fall in every range that those specifiers mark out."""
    named = [Version("0")]
    for clause in (x for limit in limits for each in limit.alternatives for x in each):
        with suppress(InvalidVersion):
            named.append(Version(clause.version.removesuffix(".*")))
    return [*named, *(Version(f"{x.base_version}.0.0.0.1") for x in named), Version("99999")]


def _toml_lines(path: Path) -> Iterator[_Line]:
    """A lock's packages, or the requirements in a pyproject.toml."""
    document = parse_toml(read_text(path), path)
    packages = [*_at(document, list, "package"), *_at(document, list, "packages")]
    for number, package in enumerate(x for x in packages if isinstance(x, dict)):
        pin = f"=={package['version']}" if "version" in package else ""
        yield _Line(f"{package.get('name', '')}{pin}", path, scope=f"package {number}")
    lists = [
        ("", ("project", "dependencies")),
        ("", ("tool", "uv", "constraint-dependencies")),
        (_OVERRIDE, ("tool", "uv", "override-dependencies")),
    ]
    for table in (("project", "optional-dependencies"), ("dependency-groups",)):
        lists += [(f"{table[-1]} {x}", (*table, x)) for x in _at(document, dict, *table)]
    for scope, keys in lists:
        yield from (_Line(str(x).strip(), path, scope=scope) for x in _at(document, list, *keys))


def _at(value: Any, kind: type, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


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
            yield _Line(line, path, first)


def _requirement(line: _Line) -> Requirement:
    text, file, number = line.text.partition(" --")[0], line.file, line.number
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


def _allowed(lines: Collection[_Line]) -> Versions:
    """Lines with one scope and marker all hold. Each such condition is met somewhere or other."""
    lines = [x._replace(scope="") for x in lines if x.scope == _OVERRIDE] or lines
    requirements = [(line.scope, _requirement(line)) for line in lines]
    if not any(_applies_here(each) for _, each in requirements):
        return Versions()
    conditions: dict[str, SpecifierSet] = {}
    for scope, each in requirements:
        condition = f"{scope}{each.marker or ''}"
        conditions[condition] = conditions.get(condition, SpecifierSet()) & each.specifier
    return Versions((conditions[""],) if "" in conditions else tuple(conditions.values()))


def _applies_here(requirement: Requirement) -> bool:
    """Under some Python or other."""
    pythons = [
        {"python_version": f"3.{x}", "python_full_version": f"3.{x}.9"} for x in range(8, 20)
    ]
    with suppress(ValueError, KeyError):
        return requirement.marker is None or any(map(requirement.marker.evaluate, pythons))
    return True
