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
GUIDS = re.compile(r"(?:guid|GUID): *(\w{32})")  # Addressables write it in capitals.
# The guids of ML-Agents' own scripts.
BEHAVIOR_SCRIPT = "5d1c4e0b1822b495aa52bc52839ecb30"
SENSOR_SCRIPTS = {
    "6bb6b867a41448888c1cd4f99643ad71": "ray",
    "f67c7e722ba14acd9153bb4488bff6e4": "ray",
    "282f342c2ab144bf38be65d4d0c4e07d": "camera",
    "132e1194facb64429b007ea1edf562d0": "render texture",
    "dd8012d5925524537b27131fef517017": "buffer",
    "38b7cc1f5819445aa85e9a9b054552dc": "vector",
    "2a501962d056745d1a30e99146ee39fe": "grid",
}


def asset_guid(path: Path) -> str | None:
    """Return an asset's guid, from the ``.meta`` file beside it."""
    meta = path.with_name(f"{path.name}.meta")
    if not meta.exists():
        return None
    if found := re.search(r"(?im)^guid: *['\"]?([0-9a-f]{32})\b", read_text(meta)):
        return found[1].lower()
    raise InputError("it has no guid", file=meta)


def find_assets(folder: Path, *suffixes: str) -> Iterator[Path]:
    """Yield the files with those suffixes that Unity imports from a folder or a whole project."""
    for parent, files in asset_folders(folder):
        for name in sorted(files):
            if name.lower().endswith(suffixes) and is_imported(name):
                yield parent / name


def asset_folders(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that Unity imports from, with the names of its files."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        if "Assets" in folders and "ProjectSettings" in folders:
            folders[:] = {"Assets", "Packages"}.intersection(folders)
        folders[:] = sorted(filter(is_imported, folders))
        yield Path(parent), files


def prefabs_near(path: Path) -> dict[str | None, Path]:
    """Return the prefabs of a file's project, or else those of its folder, by guid."""
    folder = path if path.is_dir() else path.parent
    start = folder.absolute()
    above = [parent for parent in (start, *start.parents) if parent.name == "Assets"]
    if above:
        assets = above[-1] if path.is_absolute() else Path(relative_path(above[-1]))
        packages = Path(os.path.normpath(assets / "../Packages"))
        files = [*find_assets(assets, ".prefab"), *find_assets(packages, ".prefab")]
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
    """Find the prefabs and scenes below a folder that refer to a guid, or to a prefab that does.

    The second list has the files that might, but cannot be read as text.
    """
    below = list(find_assets(folder, ".prefab", ".unity"))
    prefabs = prefabs_near(folder)
    mentions = {file: mentioned_guids(file) for file in {*below, *prefabs.values()}}
    wanted = {guid}

    def refers(file: Path) -> bool:
        return not wanted.isdisjoint(mentions[file] or ())

    while True:
        referring = {key for key, file in prefabs.items() if key and refers(file)}
        if referring <= wanted:
            break
        wanted |= referring
    return list(filter(refers, below)), [file for file in below if mentions[file] is None]


def is_imported(name: str) -> bool:
    """Return False for a file or folder that Unity hides."""
    return not (name.startswith(".") or name.endswith("~"))


def mentioned_guids(path: Path) -> frozenset[str] | None:
    """Return the guids that an asset refers to, or None if it is not there as text."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _read_mentions(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2**16)
def _read_mentions(path: Path, *_stamp: int) -> frozenset[str] | None:
    """Read an asset's guids. They are cached, since every policy asks about the same files."""
    with suppress(InputError):
        text = read_text(path, SCENE_LIMIT)
        if "--- !u!" in text:
            return frozenset(found[1].lower() for found in GUIDS.finditer(text))
    return None
