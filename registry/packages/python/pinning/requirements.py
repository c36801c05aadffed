"""Read a requirements or constraints file as pip does."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.utils import canonicalize_name

from registry.errors import UnavailableError
from registry.packages.python.pinning.demands import (
    CONFIGURED,
    EVERY_PROJECT,
    Demand,
    PinningFile,
    Source,
    file_name,
    from_address,
    parse_demand,
    wheel_named,
    with_marker,
)
from registry.support.files import read_text
from registry.support.urls import as_address, local_path, redact

_OPTION = re.compile(r"""(?:^|\s)(--[\w-]+|-\w)(?:[\s=]*(?!-)("[^"]*"|'[^']*'|\S+))?""")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_PLACE = re.compile(r"[^@;\s]*[/\\]|([^@;\s]*\.(whl|zip|tar\.gz)|\.\.?)(\[.*\])?\s*(;|$)")
_EXTRAS = re.compile(r"\[([^\]]*)\]$")
# A file, and whether it was included as constraints.
_Seen = set[tuple[Path, bool]]
_LONG_NAMES = {
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
    "-r": "--requirement",
    "--pypi-url": "--index-url",
}
_OTHER_OPTIONS = ("--extra-index-url", "--hash", "--no-binary", "--no-index", "--only-binary")


def read_requirements(path: Path) -> PinningFile:
    found = PinningFile()
    _read_into(found, path, set())
    return found


def requirements_in(text: str, path: Path) -> PinningFile:
    """Read text that stands, or is to stand, in the file at ``path``."""
    found = PinningFile()
    _parse_into(found, text, path, {(path.resolve(), False)})
    return found


def _read_into(found: PinningFile, path: Path, seen: _Seen, is_constraint: bool = False) -> None:
    if (path.resolve(), is_constraint) not in seen:
        seen.add((path.resolve(), is_constraint))
        _parse_into(found, read_text(path), path, seen, is_constraint)


def _parse_into(
    found: PinningFile, text: str, path: Path, seen: _Seen, is_constraint: bool = False
) -> None:
    for number, line in _logical_lines(text):
        requirement = re.split(r"(?:^|\s)-", line, maxsplit=1)[0].strip()
        options = []
        for name, value in _OPTION.findall(line[len(requirement) :]):
            options.append((_full_name(name), value.strip("'\"")))
        if requirement:
            hashes = frozenset(value.lower() for name, value in options if name == "--hash")
            demand = replace(_demand(requirement, path, number), is_constraint=is_constraint)
            found.demands.append(replace(demand, hashes=demand.hashes | hashes))
            continue
        for name, value in options:
            if name in ("--requirement", "--constraint"):
                found.included.append(_included(value, path, number))
                _read_into(found, found.included[-1], seen, name == "--constraint")
            elif name == "--pre":
                found.takes_prereleases = True
            elif name in ("--no-binary", "--only-binary"):
                _change_formats(found.refuses_wheels, value, refuses=name == "--no-binary")
            elif name == "--editable":
                found.demands.append(replace(_from_place(value, path, number), is_editable=True))
            else:
                _change_sources(found.sources, name, as_address(value, path.parent))


def _full_name(option: str) -> str:
    """Spell an option out. pip takes any start of a long one, such as ``--extra-index``."""
    if option in _LONG_NAMES:
        return _LONG_NAMES[option]
    matches = {name for name in (*_LONG_NAMES.values(), *_OTHER_OPTIONS) if name.startswith(option)}
    return matches.pop() if len(matches) == 1 else option


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its continuations and variables, and without its comment."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if line.endswith("\\"):
            continue
        whole = _VARIABLE.sub(lambda name: os.environ.get(name[1]) or name[0], "".join(parts))
        if whole.strip() and "\0" not in whole:
            yield number - len(parts) + 1, whole.strip()
        parts = []


def _included(place: str, path: Path, number: int) -> Path:
    if place.startswith("file://"):
        return local_path(place)
    if "://" in place:
        raise UnavailableError(
            f"it includes {redact(place)}, which is not read",
            file=path,
            line=number,
            hint="Download that file, and include the copy.",
        )
    return path.parent / place


def _change_sources(sources: list[Source], option: str, address: str) -> None:
    """Apply an option. The main index comes first, and ``--index-url`` replaces it."""
    if option == "--index-url":
        if sources and sources[0].kind == "index":
            del sources[0]
        sources.insert(0, Source("index", address))
    elif option == "--extra-index-url":
        sources.append(Source("index", address))
    elif option == "--find-links":
        sources.append(Source("wheel" if wheel_named(address) else "links", address))
    elif option == "--no-index" and CONFIGURED in sources:
        sources.remove(CONFIGURED)


def _change_formats(refuses_wheels: dict[str, bool], names: str, *, refuses: bool) -> None:
    """Apply ``--no-binary`` or ``--only-binary``. The later one wins."""
    for name in names.split(","):
        if name == ":none:":
            for earlier in list(refuses_wheels):
                if refuses_wheels[earlier] == refuses:
                    del refuses_wheels[earlier]
            continue
        if name == EVERY_PROJECT:
            refuses_wheels.clear()
        refuses_wheels[canonicalize_name(name)] = refuses


def _demand(text: str, path: Path, number: int) -> Demand:
    if _PLACE.match(text):
        demand = _from_place(text, path, number)
    else:
        demand = parse_demand(text, path, number)
    if not demand.sources:
        return demand
    fragment = demand.sources[0].address.partition("#")[2]
    listed = parse_qs(fragment).get("sha256", ())
    return replace(demand, hashes=frozenset(f"sha256:{value}" for value in listed))


def _from_place(text: str, path: Path, number: int) -> Demand:
    """Read a path or an address, which says only by its file's name what it installs."""
    place, _, marker = text.partition(";")
    extras = _EXTRAS.search(place.strip())
    place = _EXTRAS.sub("", place.strip())
    try:
        wheel, egg = wheel_named(place), parse_qs(urlsplit(place).fragment).get("egg")
        archive = re.match(r"(.+?)-\d.*\.(zip|tar\.gz)$", file_name(place))
    except ValueError:
        return Demand("", path, number, problem="not a path or an address")
    if wheel:
        name = wheel[0]
    elif egg:
        name = egg[0]
    else:
        name = archive[1] if archive else ""
    # pip starts a relative path from the working folder, which is nearly always the file's.
    demand = from_address(Demand(canonicalize_name(name), path, number), as_address(place, Path()))
    names = extras[1].replace(",", " ").split() if extras else []
    return with_marker(replace(demand, place=place, extras=frozenset(names)), marker.strip())
