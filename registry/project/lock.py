"""Parse and write ``registry.lock``."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, get_args

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.errors import ConflictError, InputError
from registry.project.targets import Pick, parse_versions
from registry.support.digests import digest
from registry.support.files import read_text
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.support.toml import line_of, parse_toml

FORMAT = 1
DEFAULT_INDEX = "default"
_CONFLICT = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*")
_SUFFIX = re.compile(r"(\d[\w.]*-)?[\w.]+-[\w.]+-[\w.]+")
_HASH = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Request:
    """What the manifest asked for when a backend was locked."""

    distribution: str
    versions: str
    pick: Pick
    index: str


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    index: str
    marker: str
    wheels: Mapping[str, str] = field(hash=False)
    """Hashes, by what follows the version in the wheel's file name."""
    via: tuple[str, ...] = ()
    """The packages of its release that ask for it, on any platform."""

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}" + (f" ; {self.marker}" if self.marker else "")


@dataclass(frozen=True)
class LockedRelease:
    backend: str
    version: str
    requires_python: str
    as_of: str
    """Dependencies are the newest at this time; empty if the index could not say."""
    packages: tuple[Package, ...]

    def package(self, distribution: str) -> Package:
        return next(package for package in self.packages if package.name == distribution)


@dataclass(frozen=True)
class Lock:
    requests: Mapping[str, Request] = field(default_factory=dict)
    releases: tuple[LockedRelease, ...] = ()

    def releases_of(self, backend: str) -> list[LockedRelease]:
        found = (release for release in self.releases if release.backend == backend)
        return sorted(found, key=lambda release: Version(release.version))


def lock_path(manifest: Path) -> Path:
    return manifest.with_name("registry.lock")


def read_lock(path: Path) -> Lock:
    return parse_lock(read_text(path), path)


def parse_lock(text: str, path: Path) -> Lock:
    if conflict := _CONFLICT.search(text):
        raise ConflictError(
            "the lock has merge-conflict markers",
            file=path,
            line=text.count("\n", 0, conflict.start()) + 1,
            hint="Run `registry resolve`.",
        )
    data = _parsed(text, path)
    if isinstance(data.get("version"), int) and data["version"] > FORMAT:
        raise InputError(
            f"lock format {data['version']} is newer than this program, which reads {FORMAT}",
            file=path,
            line=line_of(text, ["version"]),
            hint="Upgrade backend-registry.",
        )
    place: list[str | int] = ["version"]
    try:
        return _from_data(data, place)
    except (InputError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(
            f"the lock is damaged: {cause}",
            file=path,
            line=line_of(text, place),
            hint="Restore it, or delete it and run `registry resolve`.",
        ) from None


def _parsed(text: str, path: Path) -> dict[str, Any]:
    """Parse a lock, and cache it as JSON, which reads many hashes much faster than tomllib."""
    copy = cache_folder("solutions") / f"{digest(text)}.parsed"
    known = read_sealed(copy)
    if isinstance(known, str):
        return dict(json.loads(known))
    data = parse_toml(text, path)
    with suppress(TypeError):  # It holds a date, which no lock should.
        write_sealed(copy, json.dumps(data))
    return data


@cache
def _marker(text: str) -> str:
    return str(Marker(text))


def _from_data(data: dict[str, Any], place: list[str | int]) -> Lock:
    """Build a lock. ``place`` is kept at the table being read, so an error can name its line."""
    if data["version"] != FORMAT:
        raise ValueError("its format version is not valid")
    requests, wheels, releases = {}, {}, {}
    for name, table in data.get("backends", {}).items():
        place[:] = ["backends", name]
        if table["pick"] not in get_args(Pick):
            raise ValueError("its pick is not valid")
        requests[name] = Request(
            _matching(_NAME, table["distribution"], "name"),
            str(parse_versions(table["versions"])),
            table["pick"],
            _matching(_NAME, table["index"], "index alias"),
        )
    for position, table in enumerate(data.get("packages", [])):
        place[:] = ["packages", position]
        wheels[_identity(table)] = {
            _matching(_SUFFIX, suffix, "wheel tag"): _matching(_HASH, sha256, "SHA-256 hash")
            for suffix, sha256 in table["wheels"].items()
        }
    for position, table in enumerate(data.get("releases", [])):
        place[:] = ["releases", position]
        release = _release(table, requests[table["backend"]], wheels)
        releases[release.backend, release.version] = release
    return Lock(requests, tuple(releases.values()))


def _release(
    table: dict[str, Any], request: Request, wheels: Mapping[tuple[str, str, str], dict[str, str]]
) -> LockedRelease:
    packages = []
    for entry in table["packages"]:
        marker = _marker(entry["marker"]) if "marker" in entry else ""
        via = tuple(_matching(_NAME, name, "name") for name in entry.get("via", []))
        packages.append(Package(*_identity(entry), marker, wheels[_identity(entry)], via))
    matching = [package for package in packages if package.name == request.distribution]
    installs = [(package.version, package.index) for package in matching]
    if installs != [(table["version"], request.index)]:
        raise ValueError(f"release {table['version']} does not install that {request.distribution}")
    python = str(SpecifierSet(table["requires-python"]))
    return LockedRelease(
        table["backend"], table["version"], python, str(table.get("as-of", "")), tuple(packages)
    )


def _identity(table: dict[str, Any]) -> tuple[str, str, str]:
    return (
        _matching(_NAME, table["name"], "name"),
        str(Version(table["version"])),
        _matching(_NAME, table.get("index", DEFAULT_INDEX), "index alias"),
    )


def _matching(pattern: re.Pattern[str], text: str, kind: str) -> str:
    if not pattern.fullmatch(text):
        raise ValueError(f"it holds a malformed {kind}")
    return text


def render_lock(lock: Lock) -> str:
    """Return a lock's text. Equal locks give equal bytes."""
    lines = ["# Written by `registry resolve`. Edit registry.toml instead.", f"version = {FORMAT}"]
    releases = []
    for name, request in sorted(lock.requests.items()):
        lines += ["", f"[backends.{name}]", *_pairs(vars(request).items())]
        releases += lock.releases_of(name)
    wheels: dict[tuple[str, Version, str], dict[str, str]] = {}
    for release in releases:
        head = {
            "backend": release.backend,
            "version": release.version,
            "requires-python": release.requires_python,
            "as-of": release.as_of,
        }
        known = [pair for pair in head.items() if pair[1]]
        lines += ["", "[[releases]]", *_pairs(known), "packages = ["]
        packages = sorted(release.packages, key=lambda item: (item.name, Version(item.version)))
        for package in packages:
            marker = package.marker.replace('"', "'")
            fields = _package_pairs(package.name, package.version, package.index, marker)
            if package.via:
                fields.append(f"via = {json.dumps(package.via)}")
            lines.append(f"    {{ {', '.join(fields)} }},")
            key = package.name, Version(package.version), package.index
            wheels.setdefault(key, {}).update(package.wheels)
        lines.append("]")
    for (name, version, index), hashes in sorted(wheels.items()):
        lines += ["", "[[packages]]", *_package_pairs(name, str(version), index)]
        lines += ["", "[packages.wheels]"]
        lines += _pairs((json.dumps(suffix), sha256) for suffix, sha256 in sorted(hashes.items()))
    return "\n".join(lines) + "\n"


def _package_pairs(name: str, version: str, index: str, marker: str = "") -> list[str]:
    alias = "" if index == DEFAULT_INDEX else index
    fields = {"name": name, "version": version, "index": alias, "marker": marker}
    return _pairs(pair for pair in fields.items() if pair[1])


def _pairs(items: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{key} = {json.dumps(value)}" for key, value in items]
