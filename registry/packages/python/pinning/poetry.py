"""Read ``[tool.poetry]``, whose constraints are not PEP 440's."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from registry.packages.python.pinning.demands import (
    CONFIGURED,
    Demand,
    PinningFile,
    Source,
    at,
    from_address,
    place_in,
    tables_in,
    with_marker,
)
from registry.project.targets import Versions

_CLAUSE = re.compile(r"\s*(\^|~=?|[<>=!]=?=?|)\s*([^\s,]+)")


def add_poetry(found: PinningFile, poetry: dict[str, Any], path: Path) -> None:
    """Add the dependencies, groups and sources of a ``[tool.poetry]`` table."""
    indexes = _add_sources(found, tables_in(poetry.get("source")))
    tables = {
        "": at(poetry, dict, "dependencies"),
        "group dev": at(poetry, dict, "dev-dependencies"),
    }
    for group in at(poetry, dict, "group"):
        scope = f"group {group}"
        tables[scope] = tables.get(scope, {}) | at(poetry, dict, "group", group, "dependencies")
    for scope, table in tables.items():
        for name, value in table.items():
            if name == "python":
                with suppress(ValueError):
                    found.pythons = poetry_versions(str(value))
                continue
            for entry in tables_in(value) or [{"version": value}]:
                demand = Demand(canonicalize_name(name), path, scope=scope)
                found.demands.append(_demand(demand, entry, indexes))


def poetry_versions(text: str, *, prereleases: bool = False) -> Versions:
    """Read a constraint such as ``^1.2 || ~2.0``. Raise ``ValueError`` for a malformed one."""
    alternatives = []
    for alternative in re.split(r"\|\|?", text):
        clauses = []
        for operator, version in _CLAUSE.findall(alternative):
            clauses += _standard_clauses(operator, version)
        alternatives.append(SpecifierSet(",".join(clauses), prereleases or None))
    return Versions(tuple(alternatives))


def python_markers(constraint: str) -> list[str]:
    """Turn a constraint on Python into markers, of which any may hold."""
    markers = []
    for alternative in poetry_versions(constraint).alternatives:
        clauses = []
        for clause in alternative:
            name = "python_version" if clause.version.count(".") < 2 else "python_full_version"
            clauses.append(f"{name} {clause.operator} '{clause.version}'")
        markers.append(" and ".join(clauses))
    return markers


def _standard_clauses(operator: str, version: str) -> list[str]:
    if version == "*":
        return []
    if operator in ("", "="):
        return [f"=={version}"]
    if operator not in ("^", "~"):
        return [operator + version]
    numbers = list(Version(version).release)
    if operator == "~":
        kept = min(2, len(numbers))
    else:  # Up to the first number that is not zero.
        kept = next((place for place, number in enumerate(numbers, 1) if number), len(numbers))
    numbers[kept - 1] += 1
    return [f">={version}", f"<{'.'.join(map(str, numbers[:kept]))}"]


def _add_sources(found: PinningFile, tables: list[dict[str, Any]]) -> dict[str, Source]:
    """Put the sources in Poetry's order, and return them by name."""
    by_name, primary, supplemental = {}, [], []
    for table in tables:
        source = Source("index", str(table.get("url", "")), is_final=True)
        by_name[str(table.get("name", "")).lower()] = source
        priority = table.get("priority", "secondary" if table.get("secondary") else "primary")
        if priority in ("primary", "default"):
            primary.append(replace(source, is_final=False))
        elif priority != "explicit":
            supplemental.append(source)
    if primary or supplemental:
        *others, last = primary or [CONFIGURED]
        found.sources = [*others, replace(last, is_final=True), *supplemental]
    return by_name


def _demand(demand: Demand, entry: dict[str, Any], indexes: dict[str, Source]) -> Demand:
    try:
        prereleases = bool(entry.get("allow-prereleases"))
        versions = poetry_versions(str(entry.get("version", "*")), prereleases=prereleases)
        demand = replace(demand, versions=versions)
        demand = with_marker(demand, *python_markers(str(entry.get("python", "*"))))
    except ValueError as error:
        return replace(demand, problem=f"{demand.name} has a malformed constraint: {error}")
    demand = with_marker(demand, entry.get("markers"))
    if "platform" in entry:
        demand = with_marker(demand, f"sys_platform == '{entry['platform']}'")
    extras = frozenset(map(str, at(entry, list, "extras")))
    demand = replace(demand, extras=extras, is_constraint=bool(entry.get("optional")))
    if place_in(entry):
        return from_address(demand, place_in(entry))
    index = indexes.get(str(entry.get("source")).lower())
    return replace(demand, sources=(index,)) if index else demand
