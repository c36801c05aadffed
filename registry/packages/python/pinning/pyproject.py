"""Read a ``pyproject.toml``: the standard tables, uv's and Poetry's."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from registry.packages.python.pinning.demands import (
    CONFIGURED,
    EVERY_PROJECT,
    Demand,
    PinningFile,
    Source,
    at,
    from_address,
    parse_demand,
    place_in,
    tables_in,
    with_marker,
)
from registry.packages.python.pinning.poetry import add_poetry
from registry.project.targets import Versions
from registry.support.urls import as_address


def read_pyproject(document: dict[str, Any], path: Path) -> PinningFile:
    found, uv = PinningFile(), at(document, dict, "tool", "uv")
    lists = {
        "": at(document, list, "project", "dependencies"),
        "group dev": at(uv, list, "dev-dependencies"),
    }
    for extra in at(document, dict, "project", "optional-dependencies"):
        lists[f"extra {extra}"] = at(document, list, "project", "optional-dependencies", extra)
    groups = at(document, dict, "dependency-groups")
    for group in groups:
        lists[f"group {group}"] = lists.get(f"group {group}", []) + _members(groups, group, set())
    for scope, texts in lists.items():
        for text in texts:
            found.demands.append(replace(parse_demand(str(text).strip(), path), scope=scope))
    for text in at(uv, list, "constraint-dependencies"):
        found.demands.append(replace(parse_demand(str(text).strip(), path), is_constraint=True))
    for text in at(uv, list, "override-dependencies"):
        found.demands.append(replace(parse_demand(str(text).strip(), path), role="override"))

    found.takes_prereleases = uv.get("prerelease") == "allow"
    if uv.get("no-binary"):
        found.refuses_wheels[EVERY_PROJECT] = True
    for name in at(uv, list, "no-binary-package"):
        found.refuses_wheels[canonicalize_name(str(name))] = True
    add_poetry(found, at(document, dict, "tool", "poetry"), path)
    _add_uv_sources(found, uv, path)
    with suppress(ValueError):
        pythons = SpecifierSet(at(document, str, "project", "requires-python"))
        if pythons:
            found.pythons = Versions((pythons,))
    return found


def _members(groups: dict[str, Any], group: str, seen: set[str]) -> list[str]:
    """List a dependency group's requirements, with those of the groups that it includes."""
    seen.add(group)
    members = []
    for member in at(groups, list, group):
        if isinstance(member, str):
            members.append(member)
        elif at(member, str, "include-group") not in seen:
            members += _members(groups, at(member, str, "include-group"), seen)
    return members


def _add_uv_sources(found: PinningFile, uv: dict[str, Any], path: Path) -> None:
    # With any other strategy, uv may go on to the next index though this one has the project.
    is_final = uv.get("index-strategy", "first-index") == "first-index"

    def source(address: object, form: object = "") -> Source:
        place = as_address(str(address), path.parent)
        return Source("links" if form == "flat" else "index", place, is_final)

    by_name, first = {}, []
    default = source(uv["index-url"]) if "index-url" in uv else None
    for table in tables_in(uv.get("index")):
        by_name[str(table.get("name"))] = index = source(table.get("url"), table.get("format"))
        if table.get("default"):
            default = index
        elif not table.get("explicit"):
            first.append(index)
    first += map(source, at(uv, list, "extra-index-url"))
    links = [replace(source(place, "flat"), is_final=False) for place in at(uv, list, "find-links")]
    if links or first or default:
        found.sources = [*links, *first, default or CONFIGURED]

    for name, value in at(uv, dict, "sources").items():
        for table in tables_in(value):
            found.demands.append(_sourced(canonicalize_name(name), table, by_name, path))


def _sourced(name: str, table: dict[str, Any], indexes: dict[str, Source], path: Path) -> Demand:
    """Read one entry of ``[tool.uv.sources]``."""
    demand = with_marker(Demand(name, path, role="source"), table.get("marker"))
    for kind in ("extra", "group"):
        if kind in table:
            demand = replace(demand, scope=f"{kind} {table[kind]}")
    if "index" not in table:
        return from_address(demand, place_in(table) or ".")
    if str(table["index"]) not in indexes:
        return replace(demand, problem=f"there is no index {table['index']!r} for {name}")
    return replace(demand, sources=(indexes[str(table["index"])],))
