"""Solve one release's dependencies with uv, as they stood the day after it came out."""

import re
import tomllib
from dataclasses import replace
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.version import Version

from registry.errors import ConflictError, UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.packages.http import Client
from registry.packages.python import uv
from registry.packages.python.indexes import Index, Indexes
from registry.packages.python.listing import Offer, declared_pythons
from registry.packages.python.lock import DEFAULT_INDEX, Package, Release
from registry.packages.python.simple import hash_of
from registry.packages.python.wheels import OLDEST_PYTHON, pythons_of, wheel_suffix
from registry.support.observer import Observer

SOLVERS = 4
"""How many releases to solve at once."""

_NO_SOLUTION = "No solution found"
_NOT_ASKED = re.compile(r"network (was|is) disabled|could not be queried", re.IGNORECASE)
_ANNOTATED = re.compile(r"^([\w.-]+)==(\S+).*?(?:# via (.*))?\n\s+# from (\S+)", re.MULTILINE)


def solve(
    plugin: BackendPlugin,
    offer: Offer,
    alias: str,
    indexes: Indexes,
    client: Client,
    observer: Observer,
) -> Release:
    """``alias`` is the backend's index. A dependency comes from there too if it is there."""
    version = str(offer.version)
    pythons = {minor for minor in offer.pythons if minor >= OLDEST_PYTHON}
    oldest = _oldest_python(offer, min(pythons))
    # === keeps 2.0+cpu from matching 2.0.
    wanted = [f"{plugin.project}==={version}", *plugin.companions_of(version)]
    variables = indexes[DEFAULT_INDEX].uv_variables("UV_DEFAULT_INDEX")
    if alias != DEFAULT_INDEX:
        variables |= indexes[alias].uv_variables("UV_INDEX")
        if indexes.share_a_mirror(alias, DEFAULT_INDEX):
            observer.warn(
                f"one mirror stands for both {alias!r} and the default index, so all of "
                f"{plugin.project}'s dependencies are locked to {alias!r}; give each its own"
            )

    def compile_as(form: str, as_of: str, *flags: str) -> str:
        if as_of:
            flags += ("--exclude-newer", as_of)
            flags += ("--exclude-newer-package", f"{plugin.project}=false")
        return uv.isolated(
            *uv.COMPILE,
            *("--universal", "--python-version", oldest, "--only-binary", ":all:"),
            *("--index-strategy", "first-index", "--format", form, *flags),
            stdin="\n".join(wanted),
            variables=variables,
            offline=indexes.offline,
        )

    as_of = f"{offer.released + timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}" if offer.released else ""
    refresh = [] if indexes.offline else ["--refresh-package", plugin.project]
    for attempt in dict.fromkeys([as_of, ""]):
        try:
            solution = tomllib.loads(compile_as("pylock.toml", attempt, *refresh))
            break
        except uv.UvError as error:
            _raise_unless_date_is_to_blame(error, f"{plugin.project} {version}", attempt)
    if not attempt:
        cause = "they have no solution as of its release" if as_of else "no upload times are given"
        observer.warn(
            f"{plugin.project} gets today's dependencies, which an old release may not work with: "
            f"on index {alias!r}, {cause}"
        )
    # Only this form says who asks for a package, and which index has it.
    annotate = ("--emit-index-annotation", "--annotation-style", "line")
    notes = _ANNOTATED.findall(compile_as("requirements.txt", attempt, *annotate))
    askers = {(name, Version(pin)): re.findall(r"[\w.-]+", via) for name, pin, via, _ in notes}
    bound = {name for name, *_, url in notes if url.rstrip("/") == indexes[alias].url}
    names = {entry["name"] for entry in solution["packages"]}
    packages = []
    for entry in solution["packages"]:
        is_bound = entry["name"] == plugin.project or entry["name"] in bound
        index = indexes[alias if is_bound else DEFAULT_INDEX]
        package = _package(entry, index, pythons, oldest, client)
        via = names.intersection(askers.get((package.name, Version(package.version)), ()))
        packages.append(replace(package, via=tuple(sorted(via))))
    return Release(plugin.name, version, f">=3.{min(pythons)}", attempt, tuple(packages))


def _oldest_python(offer: Offer, minor: int) -> str:
    """uv reads 3.10 as 3.10.0, and finds no solution for a release that needs 3.10.2."""
    declared = [each for each in map(declared_pythons, offer.wheels) if each is not None]
    allowed = (n for n in range(100) if any(f"3.{minor}.{n}" in each for each in declared))
    return f"3.{minor}.{next(allowed, 0)}".removesuffix(".0")


def _raise_unless_date_is_to_blame(error: uv.UvError, release: str, as_of: str) -> None:
    message = f"cannot solve the dependencies of {release}: {error}"
    if _NO_SOLUTION not in error.message or _NOT_ASKED.search(error.message):
        raise UnavailableError(message) from None
    if not as_of:
        raise ConflictError(message, hint="Leave this release out of `versions`.") from None


def _package(
    entry: dict[str, Any], index: Index, pythons: set[int], oldest: str, client: Client
) -> Package:
    wheels = {}
    for wheel in entry.get("wheels", []):
        url = wheel.get("url") or Path(wheel["path"]).absolute().as_uri()
        suffix = wheel_suffix(wheel.get("name") or unquote(PurePosixPath(urlsplit(url).path).name))
        if not pythons.isdisjoint(pythons_of(suffix)):
            digest = wheel.get("hashes", {}).get("sha256") or hash_of(client, index, url)
            wheels[suffix] = f"sha256:{digest.lower()}"
    # Once a solution forks, uv repeats the lowest Python on every package.
    is_always = entry.get("marker", "") in ("", f"python_full_version >= '{oldest}'")
    marker = "" if is_always else str(Marker(entry["marker"]))
    return Package(entry["name"], str(Version(entry["version"])), index.alias, marker, wheels)
