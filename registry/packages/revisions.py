"""Read a project's locks as they are on disk, or as they were at a git revision."""

import os
from collections.abc import Mapping
from pathlib import Path

from registry.errors import InputError, RegistryError
from registry.hooks.ecosystems import Graph
from registry.hooks.loading import installed
from registry.packages.projects import find_locks
from registry.packages.repository import find_object, save_blob
from registry.support.scratch import scratch_folder

Locks = dict[str, Mapping[str, Graph]]
"""Each ecosystem's graphs, by its name."""


def locks_at(name: str, project: Path) -> Locks:
    """``name`` is a path, ``REVISION:PATH``, or a revision of ``project``, a folder or a lock."""
    if os.path.lexists(name):
        return _read(Path(name))
    folder = project if project.is_dir() else project.parent
    if blob := find_object(folder, name, "blob"):
        return _read_blob(folder, blob, name)
    if (tree := find_object(folder, name, "tree")) is None:
        raise InputError("no such file, folder or git revision", file=name)
    locks: Locks = {}
    # REVISION:FOLDER is the project's own tree. In a commit's, ./ leads to the project.
    base = f"{tree}:" if ":" in name.partition("@{")[0] else f"{tree}:./"
    for path in _lock_paths(project):
        if blob := find_object(folder, base + path, "blob"):
            locks = _read_blob(folder, blob, f"{name}:{path}") | locks
    if not locks:
        raise InputError(f"git has no lock at {name} for {project}", hint="Name two locks.")
    return locks


def _read(place: Path) -> Locks:
    return {ecosystem.name: ecosystem.read_lock(lock) for ecosystem, lock in find_locks(place)}


def _lock_paths(project: Path) -> list[str]:
    if not project.is_dir():
        return [project.name]
    return [
        manifest.with_name(ecosystem.lock).relative_to(project).as_posix()
        for ecosystem in installed().ecosystems.values()
        for manifest in ecosystem.manifest_paths(project)
    ]


def _read_blob(folder: Path, blob: str, shown: str) -> Locks:
    with scratch_folder() as scratch:
        copy = scratch / "lock"
        save_blob(folder, blob, copy)
        try:
            return _read(copy)
        except RegistryError as error:
            # Any hint is about mending a file on disk.
            raise type(error)(error.message, file=shown, line=error.line) from None
