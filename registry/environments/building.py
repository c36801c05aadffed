"""Build and repair environments. One is either whole or absent, whoever else is at work."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.environments.damage import (
    Differences,
    compare_files,
    compare_packages,
    read_or_empty,
)
from registry.environments.environment import Environment
from registry.environments.installing import install
from registry.errors import UnavailableError
from registry.packages.python.indexes import Indexes
from registry.packages.uv import UvError
from registry.support.observer import Observer
from registry.support.processes import check_interrupted
from registry.support.scratch import delete, scratch_folder
from registry.support.sealed import read_sealed, write_sealed

LABEL = "registry-environment.json"
"""The file that says what an environment holds. A folder without it is no environment."""
_WHEEL_ERRORS = "registry-wheel-errors"
"""The file that lists where freshly downloaded wheels differ from their own RECORD files."""


def ensure_built(environment: Environment, indexes: Indexes, observer: Observer) -> None:
    """Build the environment if it is absent. Its files are not hashed; ``repair`` does that."""
    if not environment.managed:
        return
    if not _is_built(environment):
        with _building(environment, observer) as draft:
            if not _is_built(environment):  # Another command may have built it meanwhile.
                install(environment, draft, indexes, observer)
                _move_into_place(draft, environment)
    elif _find_damage(environment, compare_packages):
        # A package that was upgraded by hand might pass, and then nothing else would notice it.
        repair(environment, indexes, observer)
    _mark_used(environment)


def use_if_ready(environment: Environment) -> bool:
    """Do as ``ensure_built`` does, but return False instead of installing anything."""
    if not environment.managed:
        return True
    if not _is_built(environment) or _find_damage(environment, compare_packages):
        return False
    _mark_used(environment)
    return True


def _mark_used(environment: Environment) -> None:
    with suppress(OSError):
        os.utime(environment.folder)  # Its time says when the environment was last used.


def repair(environment: Environment, indexes: Indexes, observer: Observer) -> bool:
    """Hash the environment's files, and build it again if they differ from its wheels'.

    Return True if it was damaged. Raise ``UnavailableError`` if it cannot be made sound.
    """
    if not environment.managed or not _find_damage(environment, compare_files):
        return False
    with _building(environment, observer) as draft:
        damage = _find_damage(environment, compare_files)
        if damage:  # Another command may have repaired it meanwhile.
            observer.warn(f"{environment} is damaged, and is built again: {damage}")
            _install_soundly(environment, draft, indexes, observer)
            _move_into_place(draft, environment)
    return True


def build_stamp(environment: Environment) -> tuple[int, int] | None:
    """Return a value that changes whenever the environment is built again.

    Another thread or command may repair an environment while a worker runs in it. ``repair`` then
    finds nothing wrong, so a failure counts only if the stamp is unchanged since its worker began.
    """
    if not environment.managed:
        return None
    try:
        status = (environment.folder / LABEL).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the right to create or replace a folder. The lock ends with its process."""
    import filelock

    lock_file = folder.parent / ".locks" / folder.name
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    if lock_file.is_dir():
        delete(lock_file)
    lock = filelock.FileLock(lock_file)
    while not lock.is_locked:
        check_interrupted()
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


def _label(environment: Environment) -> bytes:
    fields = {
        "backend": environment.backend,
        "version": environment.version,
        "python": environment.python_version,
    }
    return json.dumps(fields).encode()


def _is_built(environment: Environment) -> bool:
    return read_or_empty(environment.folder / LABEL) == _label(environment)


def _find_damage(
    environment: Environment, compare: Callable[[Environment, Path], Differences]
) -> str | None:
    """Describe the first difference that is not the wheels' own error."""
    wheel_errors = read_sealed(environment.folder / _WHEEL_ERRORS) or {}
    for description, found_hash in compare(environment, environment.folder).items():
        if wheel_errors.get(description) != found_hash:
            return description
    return None


@contextmanager
def _building(environment: Environment, observer: Observer) -> Iterator[Path]:
    """Lock the environment, and yield a path inside a scratch folder at which to build it."""
    folder = environment.folder
    try:
        with (
            observer.activity(f"Building {environment}"),
            locked(folder),
            scratch_folder(folder.parent) as scratch,
        ):
            yield scratch / "new"
    except UvError as error:
        raise UnavailableError(f"it could not be installed: {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot build {folder}: {error.strerror}") from error


def _install_soundly(
    environment: Environment, draft: Path, indexes: Indexes, observer: Observer
) -> None:
    """Install the environment without bringing damage back from uv's cache.

    uv links files from its cache, so damage to an environment is often damage to that cache too.
    """
    if indexes.offline:
        install(environment, draft, indexes, observer)
        if compare_files(environment, draft):
            raise UnavailableError("uv's cache is damaged too; run once without --offline")
        return
    install(environment, draft, indexes, observer, empty_cache=draft.with_name("uv"))
    # uv has just checked these wheels against the lock, so what differs now is their own error.
    if not write_sealed(draft / _WHEEL_ERRORS, compare_files(environment, draft)):
        raise UnavailableError(f"cannot build {environment.folder}; perhaps the disk is full")


def _move_into_place(draft: Path, environment: Environment) -> None:
    (draft / LABEL).write_bytes(_label(environment))
    with suppress(FileNotFoundError):
        environment.folder.rename(draft.with_name("old"))
    draft.rename(environment.folder)
