"""List and prune the environments that have been built."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from registry.environments.building import LABEL
from registry.environments.environment import environments_folder
from registry.hooks.loading import installed
from registry.project.targets import parse_target
from registry.support.home import cache_folder
from registry.support.observer import SILENT, Observer
from registry.support.scratch import clear_leftovers, delete, exclusive_lock, shared_lock

_DAY = 86400
# Named one by one, because REGISTRY_HOME may be a folder with a "cache" of someone else's.
_OTHER_CACHES = (
    *("apps", "files", "git", "http", "interpreters"),
    *("models", "solutions", "suites", "wheels"),
)


@dataclass(frozen=True)
class CachedEnvironment:
    backend: str
    version: str
    python: str
    path: Path
    size: int
    """In bytes. Files may be shared with uv's cache and with other environments."""
    idle_days: float


def cached_environments(
    targets: Iterable[str] = (), *, older_than: float = 0
) -> list[CachedEnvironment]:
    """List the environments that match a target, if any is given, and were idle that many days."""
    wanted = [parse_target(target) for target in targets]
    entries = _entries()
    built_backends = {entry.backend for entry in entries}
    for target in wanted:
        # The plugin may have been uninstalled since its environments were built.
        if target.backend not in built_backends:
            installed().backend(target.backend)  # Raises for an unknown name.

    matching = []
    for entry in entries:
        is_named = any(target.names(entry.backend, entry.version) for target in wanted)
        if entry.idle_days >= older_than and (is_named or not wanted):
            matching.append(replace(entry, size=_size(entry.path)))
    return matching


def built_releases() -> set[tuple[str, str]]:
    """Return the backend and version of each environment."""
    return {(entry.backend, entry.version) for entry in _entries()}


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Make ``prune_cache`` wait until the block ends."""
    with shared_lock(_folder_to_lock()):
        yield


def prune_cache(
    targets: Iterable[str] = (), *, older_than: float = 0, observer: Observer = SILENT
) -> list[CachedEnvironment]:
    """Remove the matching environments, and whatever killed builds left behind.

    With no conditions, everything that can be made again goes. Stored results stay. It waits for
    the checks that are running.
    """

    def announce_wait() -> None:
        observer.note("waiting for running checks to end")

    targets = list(targets)
    with exclusive_lock(_folder_to_lock(), on_wait=announce_wait):
        entries = cached_environments(targets, older_than=older_than)
        unwanted = {entry.path for entry in entries}
        clear_leftovers(environments_folder())
        for folder in _folders():
            if folder in unwanted or _describe(folder) is None:
                delete(folder / LABEL)  # First, so that a half-removed one is not listed or used.
                delete(folder)
        if not targets and not older_than:
            for name in _OTHER_CACHES:
                delete(cache_folder(name))
    return entries


def _folder_to_lock() -> Path:
    with suppress(OSError):
        environments_folder().mkdir(parents=True, exist_ok=True)
    return environments_folder()


def _folders() -> list[Path]:
    return sorted(environments_folder().glob("[!.]*"))


def _entries() -> list[CachedEnvironment]:
    """List every environment, without working out its size."""
    entries = []
    for folder in _folders():
        entry = _describe(folder)
        if entry is not None:
            entries.append(entry)
    return entries


def _describe(folder: Path) -> CachedEnvironment | None:
    """Read a folder's label. Return None if it is no environment, or no longer one."""
    try:
        label = json.loads((folder / LABEL).read_bytes())
        idle_days = max(0, time.time() - folder.stat().st_mtime) / _DAY
        entry = CachedEnvironment(**label, path=folder, size=0, idle_days=idle_days)
    except (OSError, ValueError, TypeError):
        return None
    if not folder.name.startswith(f"{entry.backend}-{entry.version}-"):
        return None
    return entry


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        with suppress(OSError):  # Another command may be removing it.
            size += sum(Path(parent, name).lstat().st_size for name in names)
    return size
