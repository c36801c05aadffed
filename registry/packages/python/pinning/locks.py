"""Read ``uv.lock``, ``poetry.lock`` and ``pylock.toml``, which differ in little but their keys."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from registry.packages.python.pinning.demands import (
    Demand,
    PinningFile,
    Source,
    at,
    file_name,
    from_address,
    tables_in,
    wheel_named,
    with_marker,
)
from registry.packages.python.pinning.poetry import poetry_versions
from registry.packages.python.wheels import fits_platform, wheel_suffix
from registry.project.targets import Versions
from registry.support.urls import as_address


def is_lock(document: dict[str, Any]) -> bool:
    return bool(at(document, list, "package") or at(document, list, "packages"))


def read_lock_file(document: dict[str, Any], path: Path) -> PinningFile:
    found = PinningFile()
    for table in tables_in(at(document, list, "package") + at(document, list, "packages")):
        found.demands.append(_locked(table, path))
    # uv may have been told to lock a version that the packages themselves rule out.
    overridden = [
        table.get("name") for table in tables_in(at(document, list, "manifest", "overrides"))
    ]
    forced = [demand for demand in found.demands if demand.name in overridden]
    found.demands += [
        Demand(entry.name, path, marker=entry.marker, role="override") for entry in forced
    ]
    pythons = at(document, str, "requires-python") or at(
        document, str, "metadata", "python-versions"
    )
    with suppress(ValueError):
        found.pythons = poetry_versions(pythons)
    return found


def _locked(table: dict[str, Any], path: Path) -> Demand:
    demand = Demand(canonicalize_name(at(table, str, "name").strip()), path, role="locked")
    if "version" in table:
        try:
            demand = replace(demand, versions=Versions((SpecifierSet(f"=={table['version']}"),)))
        except ValueError:
            return replace(demand, problem=f"{demand.name} has a malformed version")
    demand = with_marker(demand, *at(table, list, "resolution-markers"))
    demand = with_marker(demand, at(table, str, "marker"), at(table, str, "markers"))
    demand = with_marker(demand, *at(table, dict, "markers").values())
    wheels = _wheels(table)
    hashes = frozenset(filter(None, wheels.values()))
    return _with_source(replace(demand, hashes=hashes), table, list(wheels))


def _wheels(table: dict[str, Any]) -> dict[str, str]:
    """Return hashes by address or name, of the wheels for this platform if there are any."""
    here, elsewhere = {}, {}
    for key in ("wheels", "files", "archive"):
        for wheel in tables_in(table.get(key)):
            names = [at(wheel, str, name) for name in ("url", "path", "file", "filename", "name")]
            place = next(filter(None, names), "")
            sha256 = at(wheel, str, "hashes", "sha256")
            listed = f"sha256:{sha256}" if sha256 else at(wheel, str, "hash")
            if wheel_named(place) and fits_platform(wheel_suffix(file_name(place))):
                here[place] = listed.lower()
            elif wheel_named(place):
                elsewhere[place] = listed.lower()
    return here or elsewhere


def _with_source(demand: Demand, table: dict[str, Any], wheels: list[str]) -> Demand:
    source = at(table, dict, "source")
    index = at(source, str, "registry") or at(table, str, "index")
    if source.get("type") == "legacy":
        index = at(source, str, "url")
    if index:
        return replace(demand, sources=(Source("index", as_address(index, demand.file.parent)),))

    if "resolved_reference" in source:  # Spelled as uv spells a repository and its commit.
        return from_address(demand, f"{source.get('url')}#{source['resolved_reference']}")
    for kind in ("path", "url", "git", "directory", "editable", "virtual"):
        if kind in source:
            return from_address(demand, str(source[kind]))
    if (
        "vcs" in table
        or "directory" in table
        or (not wheels and table.keys() & {"sdist", "archive"})
    ):
        return from_address(demand, ".")
    if "files" in table:  # Poetry names no source for its default index.
        return demand
    sources = [from_address(demand, place).sources[0] for place in wheels]
    if sources and not demand.versions:
        demand = from_address(demand, wheels[0])
    return replace(demand, sources=tuple(sources))
