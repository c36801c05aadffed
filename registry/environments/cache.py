"""List and prune the environments that have been built."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from registry.environments.building import RECORD
from registry.environments.environment import environments_folder
from registry.hooks.loading import installed
from registry.packages.python.versions import parse_target
from registry.support.home import cache_folder
from registry.support.observer import SILENT, Observer
from registry.support.scratch import alone, claimed, clear_leftovers, delete

_DAY = 86400
# Named one by one, because REGISTRY_HOME may be a folder with a "cache" of someone else's.
_OTHER_CACHES = ("files", "git", "http", "interpreters", "models", "solutions", "suites")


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
    """The environments that match a target, if any is given, and were idle for that many days."""
    wanted = [parse_target(target) for target in targets]
    # The plugin may have been uninstalled since its environments were built.
    for name in {target.backend for target in wanted} - {
        backend for backend, _ in built_releases()
    }:
        installed().backend(name)
    return [
        replace(entry, size=_size(entry.path))
        for entry in filter(None, map(_describe, _folders()))
        if entry.idle_days >= older_than
        and (not wanted or any(target.names(entry.backend, entry.version) for target in wanted))
    ]


def built_releases() -> set[tuple[str, str]]:
    return {(entry.backend, entry.version) for entry in filter(None, map(_describe, _folders()))}


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Make ``prune_cache`` wait until the block ends."""
    with claimed(_made_folder()):
        yield


def prune_cache(
    targets: Iterable[str] = (), *, older_than: float = 0, observer: Observer = SILENT
) -> list[CachedEnvironment]:
    """Remove those environments, and whatever killed builds left behind.

    With no conditions, everything that can be made again goes. Stored results stay. It waits for
    the checks that are running.
    """
    targets = list(targets)
    with alone(_made_folder(), lambda: observer.note("waiting for running checks to end")):
        entries = cached_environments(targets, older_than=older_than)
        doomed = {entry.path for entry in entries}
        clear_leftovers(environments_folder())
        for folder in _folders():
            if folder in doomed or _describe(folder) is None:
                delete(folder / RECORD)  # First, so that a half-removed one is not listed.
                delete(folder)
        if not targets and not older_than:
            for name in _OTHER_CACHES:
                delete(cache_folder(name))
    return entries


def _made_folder() -> Path:
    with suppress(OSError):
        environments_folder().mkdir(parents=True, exist_ok=True)
    return environments_folder()


def _folders() -> list[Path]:
    return sorted(environments_folder().glob("[!.]*"))


def _describe(folder: Path) -> CachedEnvironment | None:
    """None stands for what is no environment, or no longer one."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        idle = max(0, time.time() - folder.stat().st_mtime) / _DAY
        entry = CachedEnvironment(**record, path=folder, size=0, idle_days=idle)
    except (OSError, ValueError, TypeError):
        return None
    return entry if folder.name.startswith(f"{entry.backend}-{entry.version}-") else None


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        with suppress(OSError):  # Another command may be removing it.
            size += sum(Path(parent, name).lstat().st_size for name in names)
    return size
