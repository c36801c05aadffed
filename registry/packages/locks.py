"""Find locks, and tell their ecosystem."""

from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.loading import installed
from registry.support.files import read_text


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
