"""Find the project that a folder is in, and its locks, whatever its ecosystem."""

from collections.abc import Iterator
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.loading import installed
from registry.support.files import read_text
from registry.support.paths import relative_path


def nearest_project(folder: Path) -> Path | None:
    """The nearest folder with a manifest, from ``folder`` up to the top of its repository.

    It is relative if ``folder`` is.
    """
    ecosystems = installed().ecosystems.values()
    for each in within_repository(folder) if folder.is_dir() else ():
        if any(path.exists() for x in ecosystems for path in x.manifest_paths(each)):
            if each == folder.resolve():
                return folder
            return each if folder.is_absolute() else Path(relative_path(each))
    return None


def within_repository(folder: Path) -> Iterator[Path]:
    """A folder and those above it, up to the top of its repository."""
    start = folder.resolve()
    for each in (start, *start.parents):
        yield each
        if (each / ".git").exists():
            return


def find_locks(place: Path) -> list[tuple[Ecosystem, Path]]:
    """The locks of the project in a folder, or the one that ``place`` is, whatever its name."""
    ecosystems = list(installed().ecosystems.values())
    if not place.is_dir():
        text = read_text(place)
        found = [(each, place) for each in ecosystems if each.is_lock(text)][:1]
    else:
        found = []
        for each in ecosystems:
            paths = [manifest.with_name(each.lock) for manifest in each.manifest_paths(place)]
            found += [(each, path) for path in paths if path.exists()][:1]
    if found:
        return found
    names = " or ".join(each.lock for each in ecosystems)
    if place.is_dir():
        raise InputError(f"no {names} here", file=place, hint="`registry resolve` writes one.")
    raise InputError(f"not a {names}", file=place)
