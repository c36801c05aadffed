"""A list of an environment's files, by which damage to it is told from a fault of its backend."""

import base64
import csv
import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from registry.errors import InputError, UnavailableError
from registry.support.digests import file_digest
from registry.support.scratch import delete
from registry.support.sealed import read_sealed, write_sealed

_INVENTORY = "registry-inventory"
_SMALL = 2**18
_PACKAGES = "/site-packages/"
Inventory = dict[str, list[str]]
"""By path: a file's size and time, and its hash."""


def read_inventory(folder: Path) -> Inventory:
    return read_sealed(folder / _INVENTORY) or {}


def take_inventory(folder: Path) -> Inventory:
    return {name: [stamp, _hash(folder, name)] for name, stamp in _stamps(folder)}


def write_inventory(folder: Path, inventory: Inventory) -> None:
    if not write_sealed(folder / _INVENTORY, inventory):
        raise UnavailableError(f"cannot write in {folder.parent}; perhaps the disk is full")


def find_damage(folder: Path, *, thorough: bool = False) -> str | None:
    """What is wrong with the environment, if anything. New bytecode joins the inventory.

    Unless ``thorough``, a file with the size and time that it had is taken to be unchanged.
    """
    if not (listed := read_inventory(folder)):
        return "it has no inventory"
    stamps, kept, damage = dict(_stamps(folder)), {}, None
    for name, (stamp, content) in listed.items():
        now = stamps.pop(name, None)
        if now is not None and ((now == stamp and not thorough) or _hash(folder, name) == content):
            kept[name] = [now, content]  # A cache restored in CI has other times.
        elif not _is_bytecode(name):
            return f"{name} {'is missing' if now is None else 'has changed'}"
        elif now is not None:
            delete(folder / name)  # Python makes it again.
            damage = f"{name} has changed" if thorough else None
    for name, stamp in stamps.items():
        if _is_bytecode(name):
            kept[name] = [stamp, _hash(folder, name)]
        elif name.endswith((".pth", ".dist-info/METADATA")):
            return f"{name} was added"
    if kept != listed:
        write_sealed(folder / _INVENTORY, kept)
    return damage


def delete_bytecode(folder: Path) -> None:
    for cache in list(folder.rglob("__pycache__")):
        delete(cache)


def unsound_packages(folder: Path, inventory: Inventory, earlier: Inventory) -> set[str]:
    """Those whose files are not what their wheel lists, or an ``earlier`` build had.

    uv links files from its cache without reading them, so damage to an environment is often
    damage to that cache, and would come back with the next build.
    """
    owners: dict[str, set[str]] = defaultdict(set)
    allowed: dict[str, set[str]] = defaultdict(set)  # Two packages may bring the same path.
    for record in (name for name in inventory if name.endswith(".dist-info/RECORD")):
        site, _, inside = record.partition(_PACKAGES)
        if inside.count("/") == 1:
            for path, content in _listed_in(folder / record):
                name = f"{site}{_PACKAGES}{path}"
                owners[name].add(canonicalize_name(inside.partition("-")[0]))
                allowed[name].update(filter(None, [content or earlier.get(name, ("", ""))[1]]))
    return {
        package
        for name, packages in owners.items()
        if name not in inventory or (allowed[name] and inventory[name][1] not in allowed[name])
        for package in packages
    }


def _listed_in(record: Path) -> Iterator[tuple[str, str]]:
    """The paths in site-packages, each with its SHA-256 hash if that is given."""
    lines = record.read_text("utf-8", "replace").splitlines()
    for path, listed, *_ in (row for row in csv.reader(lines) if row[1:]):
        if not (path.startswith("..") or path.endswith(("/", "/RECORD")) or _is_bytecode(path)):
            algorithm, _, content = listed.partition("=")
            if len(content) != 64:  # Some tools write hexadecimal.
                with suppress(ValueError):
                    content = base64.urlsafe_b64decode(f"{content}==").hex()
            yield path.replace("\\", "/"), content if algorithm == "sha256" else ""


def _stamps(folder: Path) -> Iterator[tuple[str, str]]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(f"{folder}/{prefix}") as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False) and not _is_bytecode(name):
                    pending.append(f"{name}/")
                    continue
                try:
                    status = entry.stat()
                except OSError:
                    continue
                yield name, "" if entry.is_dir() else f"{status.st_size} {status.st_mtime_ns}"


def _hash(folder: Path, name: str) -> str:
    with suppress(InputError, OSError):
        if _PACKAGES not in name and (folder / name).is_symlink():
            return str((folder / name).readlink())
        # Most of the thousands of files are small, and a Path costs more than their hash.
        status = os.stat(path := f"{folder}/{name}")  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode) or status.st_size > _SMALL:
            return file_digest(Path(path))
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return hashlib.sha256(file.read()).hexdigest()
    return "unreadable"


def _is_bytecode(name: str) -> bool:
    return name.endswith(".pyc") and "__pycache__/" in name
