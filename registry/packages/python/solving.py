"""Solve one release's dependencies with uv: as of the day after it came out, or as of today."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from packaging import pylock
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from registry.errors import ConflictError, UnavailableError
from registry.hooks.backends import BackendPlugin
from registry.packages import uv
from registry.packages.http import Client
from registry.packages.python.constraints import Limits
from registry.packages.python.indexes import Index, Indexes, run_uv
from registry.packages.python.listing import Offer, declared_pythons
from registry.packages.python.simple import hash_of
from registry.packages.python.wheels import OLDEST_PYTHON, pythons_of, wheel_suffix
from registry.project.lock import DEFAULT_INDEX, LockedRelease, Package
from registry.support.observer import Observer

SOLVERS = 4
"""How many releases to solve at once."""

_NO_SOLUTION = "No solution found"
_NOT_ASKED = re.compile(r"network (was|is) disabled|could not be queried", re.IGNORECASE)
_ANNOTATE = ("--emit-index-annotation", "--annotation-style", "line")
_ANNOTATED = re.compile(r"^([\w.-]+)==(\S+).*?(?:# via (.*))?\n\s+# from (\S+)", re.MULTILINE)


def solve(
    plugin: BackendPlugin,
    offer: Offer,
    alias: str,
    indexes: Indexes,
    client: Client,
    observer: Observer,
) -> LockedRelease:
    """``alias`` is the backend's index. A dependency comes from there too if it is there."""
    version = str(offer.version)
    pythons = {minor for minor in offer.pythons if minor >= OLDEST_PYTHON}
    oldest = _oldest_python(offer, min(pythons))
    # === keeps 2.0+cpu from matching 2.0.
    wanted = [f"{plugin.project}==={version}", *plugin.companions_of(version)]
    sources = [indexes[name] for name in dict.fromkeys([alias, DEFAULT_INDEX])]
    if alias != DEFAULT_INDEX and indexes.share_a_mirror(alias, DEFAULT_INDEX):
        observer.warn(
            f"one mirror stands for both {alias!r} and the default index, so all of "
            f"{plugin.project}'s dependencies are locked to {alias!r}; give each its own"
        )

    def compile_as(form: str, as_of: str, *flags: str) -> str:
        if as_of:
            flags += ("--exclude-newer", as_of)
            flags += ("--exclude-newer-package", f"{plugin.project}=false")
        return run_uv(
            sources,
            *uv.COMPILE,
            *("--universal", "--python-version", oldest, "--only-binary", ":all:"),
            *("--index-strategy", "first-index", "--format", form, *flags),
            stdin="\n".join(wanted),
            offline=indexes.offline,
        )

    as_of = f"{offer.released + timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}" if offer.released else ""
    refresh = [] if indexes.offline else ["--refresh-package", plugin.project]
    for attempt in dict.fromkeys([as_of, ""]):
        try:
            solution = _read_solution(compile_as("pylock.toml", attempt, *refresh))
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
    notes = _ANNOTATED.findall(compile_as("requirements.txt", attempt, *_ANNOTATE))
    askers = {(name, Version(pin)): re.findall(r"[\w.-]+", via) for name, pin, via, _ in notes}
    bound = _found_on(sources[0], notes)
    names = {entry.name for entry in solution.packages}
    packages = []
    for entry in solution.packages:
        is_bound = entry.name == plugin.project or entry.name in bound
        index = indexes[alias if is_bound else DEFAULT_INDEX]
        package = _package(entry, index, pythons, oldest, client)
        via = names.intersection(askers.get((package.name, Version(package.version)), ()))
        packages.append(replace(package, via=tuple(sorted(via))))
    return LockedRelease(plugin.name, version, f">=3.{min(pythons)}", attempt, tuple(packages))


def solve_now(
    wanted: Sequence[str],
    python: str,
    limits: Limits | None,
    sources: Sequence[Index],
    known: Sequence[Package],
    *,
    home: Index,
    offline: bool,
    universal: bool,
) -> tuple[Package, ...]:
    """Solve for one Python with today's packages. Without ``limits``, nothing is pulled in.

    The first of ``wanted`` is the backend, whose index is ``home``. ``known`` packages lend the
    hashes that an index lacks.
    """
    minor = int(python.split(".")[1])
    strategy = "unsafe-best-match" if limits and limits.search.takes_newest else "first-index"
    flags = ["--python-version", python, "--only-binary", ":all:", "--index-strategy", strategy]
    if universal:
        flags.append("--universal")
        wanted = [_only_under(text, minor) for text in wanted]
    if limits is None:
        flags.append("--no-deps")
    lists = {"--constraints": limits.constraints, "--overrides": limits.overrides} if limits else {}
    files = {option: "\n".join(lines) for option, lines in lists.items() if lines}

    def compile_as(form: str, *more: str) -> str:
        arguments = *uv.COMPILE, *flags, "--format", form, *more
        return run_uv(sources, *arguments, stdin="\n".join(wanted), offline=offline, files=files)

    try:
        solution = _read_solution(compile_as("pylock.toml"))
        if limits is None:
            return tuple(
                Package(entry.name, str(entry.version), "", "", {}) for entry in solution.packages
            )
        notes = (
            _ANNOTATED.findall(compile_as("requirements.txt", *_ANNOTATE)) if sources[1:] else []
        )
    except uv.UvError as error:
        kind = ConflictError if has_no_solution(error) else UnavailableError
        raise kind(f"cannot solve today's dependencies: {error}") from None
    origins: dict[str, Index] = {}
    for index in reversed(sources):
        origins |= dict.fromkeys(_found_on(index, notes), index)
    origins[Requirement(wanted[0]).name] = home
    default = next(index for index in sources if index.alias == DEFAULT_INDEX)
    packages = []
    with Client(offline=offline) as client:
        for entry in solution.packages:
            index = origins.get(entry.name, default)
            packages.append(_package(entry, index, {minor}, python, client, known))
    return tuple(packages)


def _only_under(text: str, minor: int) -> str:
    requirement, marker = Requirement(text), Marker(f"python_version == '3.{minor}'")
    requirement.marker = requirement.marker & marker if requirement.marker else marker
    return str(requirement)


def _found_on(index: Index, notes: Sequence[tuple[str, ...]]) -> set[str]:
    return {name for name, *_, url in notes if url.rstrip("/") == index.url.rstrip("/")}


def has_no_solution(error: uv.UvError) -> bool:
    return _NO_SOLUTION in error.message and not _NOT_ASKED.search(error.message)


def _oldest_python(offer: Offer, minor: int) -> str:
    """uv reads 3.10 as 3.10.0, and finds no solution for a release that needs 3.10.2."""
    declared = [each for each in map(declared_pythons, offer.wheels) if each is not None]
    allowed = (n for n in range(100) if any(f"3.{minor}.{n}" in each for each in declared))
    return f"3.{minor}.{next(allowed, 0)}".removesuffix(".0")


def _raise_unless_date_is_to_blame(error: uv.UvError, release: str, as_of: str) -> None:
    message = f"cannot solve the dependencies of {release}: {error}"
    if not has_no_solution(error):
        raise UnavailableError(message) from None
    if not as_of:
        raise ConflictError(message, hint="Leave this release out of `versions`.") from None


def _read_solution(text: str) -> pylock.Pylock:
    try:
        return pylock.Pylock.from_dict(tomllib.loads(text))
    except pylock.PylockValidationError as error:
        raise uv.UvError(f"its solution is not a valid pylock.toml: {error}") from None


def _package(
    entry: pylock.Package,
    index: Index,
    pythons: set[int],
    oldest: str,
    client: Client,
    known: Sequence[Package] = (),
) -> Package:
    wheels, earlier = {}, dict[str, str]()
    for package in known:
        if (package.name, package.version) == (entry.name, str(entry.version)):
            earlier = dict(package.wheels) | earlier
    for wheel in entry.wheels or ():
        suffix = wheel_suffix(wheel.filename)
        if not pythons.isdisjoint(pythons_of(suffix)):
            url = wheel.url or Path(str(wheel.path)).absolute().as_uri()
            digest = wheel.hashes.get("sha256") or earlier.get(suffix, "").removeprefix("sha256:")
            digest = digest or hash_of(client, index, url)
            wheels[suffix] = f"sha256:{digest.lower()}"
    # Once a solution forks, uv repeats the lowest Python on every package.
    is_always = entry.marker in (None, Marker(f"python_full_version >= '{oldest}'"))
    marker = "" if is_always else str(entry.marker)
    return Package(entry.name, str(entry.version), index.alias, marker, wheels)
