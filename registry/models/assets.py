"""The files of a Unity project, which refer to one another by the guids in their .meta files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from registry.errors import InputError
from registry.support.files import read_text
from registry.support.paths import relative_path

SCENE_LIMIT = 256 * 2**20
GUIDS = re.compile(r"guid: *(\w{32})")


def asset_guid(path: Path) -> str | None:
    """What Unity calls a file, by the ``.meta`` beside it."""
    meta = path.with_name(f"{path.name}.meta")
    if not meta.exists():
        return None
    if found := re.search(r"(?im)^guid: *['\"]?([0-9a-f]{32})\b", read_text(meta)):
        return found[1].lower()
    raise InputError("it has no guid", file=meta)


def find_assets(folder: Path, *suffixes: str) -> Iterator[Path]:
    """The files of those kinds that Unity imports from a folder, or from a whole project."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        if {"Assets", "ProjectSettings"} <= {*folders}:
            folders[:] = {"Assets", "Packages"}.intersection(folders)
        folders[:] = sorted(filter(_is_imported, folders))
        wanted = (x for x in sorted(files) if x.lower().endswith(suffixes) and _is_imported(x))
        yield from (Path(parent, name) for name in wanted)


def prefabs_near(path: Path) -> dict[str | None, Path]:
    """By guid: the prefabs of a file's project, or else those of its folder."""
    folder = path if path.is_dir() else path.parent
    above = [x for x in (folder.absolute(), *folder.absolute().parents) if x.name == "Assets"]
    if above:
        assets = above[-1] if path.is_absolute() else Path(relative_path(above[-1]))
        roots = assets, Path(os.path.normpath(assets / "../Packages"))
        files = [file for root in roots for file in find_assets(root, ".prefab")]
    elif path.is_dir():
        files = list(find_assets(path, ".prefab"))
    else:
        files = [file for file in folder.iterdir() if file.suffix.lower() == ".prefab"]
    found = {}
    for file in files:
        with suppress(InputError):
            found[asset_guid(file)] = file
    return found


def referring_to(guid: str, folder: Path) -> tuple[list[Path], list[Path]]:
    """The prefabs and scenes below a folder that refer to a guid, or to a prefab that does.

    Also those that might, but are not there as text.
    """
    below = list(find_assets(folder, ".prefab", ".unity"))
    prefabs = prefabs_near(folder)
    mentions = {file: _mentions(file) for file in {*below, *prefabs.values()}}
    wanted = {guid}

    def refers(file: Path) -> bool:
        return not wanted.isdisjoint(mentions[file] or ())

    while more := {own for own, file in prefabs.items() if own and refers(file)} - wanted:
        wanted |= more
    return list(filter(refers, below)), [file for file in below if mentions[file] is None]


def _is_imported(name: str) -> bool:
    return not (name.startswith(".") or name.endswith("~"))


def _mentions(path: Path) -> frozenset[str] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _read_mentions(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2**16)
def _read_mentions(path: Path, *_stamp: int) -> frozenset[str] | None:
    """Each policy of a project asks about the same files."""
    with suppress(InputError):
        if "--- !u!" in (text := read_text(path, SCENE_LIMIT)):
            return frozenset(found[1].lower() for found in GUIDS.finditer(text))
    return None
