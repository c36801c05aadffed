"""Build an environment so that it is either whole or absent, whoever else is at work."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.environments.environment import Environment, Recipe
from registry.environments.installing import install
from registry.environments.inventory import find_damage, write_inventory
from registry.errors import UnavailableError
from registry.packages.python.indexes import Indexes
from registry.packages.python.uv import UvError
from registry.support.observer import Observer
from registry.support.processes import check_interrupted
from registry.support.scratch import delete, scratch_folder

RECORD = "registry-environment.json"


def ensure_built(
    environment: Environment, indexes: Indexes, observer: Observer, *, thorough: bool = False
) -> bool:
    """Build the environment if it is absent or damaged, and say whether it was.

    ``thorough`` reads every file, to find damage that has left sizes and times as they were.
    """
    if (recipe := environment.recipe) is None:
        return False
    folder = recipe.folder
    if not find_damage(folder, thorough=thorough):
        with suppress(OSError):
            os.utime(folder)  # Its time says when the environment was last used.
        return False
    try:
        with observer.activity(f"Building {environment}"), locked(folder):
            if damage := find_damage(folder, thorough=thorough):
                if folder.exists():
                    observer.warn(f"{environment} is damaged, and is built again: {damage}")
                _build(environment, recipe, indexes, observer)
    except UvError as error:
        raise UnavailableError(f"it could not be installed: {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot build {folder}: {error.strerror}") from error
    return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the right to create or remove an environment. The lock ends with its process."""
    import filelock

    locks = folder.parent / ".locks"
    locks.mkdir(parents=True, exist_ok=True)
    if (locks / folder.name).is_dir():
        delete(locks / folder.name)
    lock = filelock.FileLock(locks / folder.name)
    while not lock.is_locked:
        check_interrupted()
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


def _build(environment: Environment, recipe: Recipe, indexes: Indexes, observer: Observer) -> None:
    record = {
        "backend": environment.backend,
        "version": environment.version,
        "python": environment.python_version,
    }
    with scratch_folder(recipe.folder.parent) as scratch:
        draft = scratch / "new"
        notes = {RECORD: json.dumps(record)}
        write_inventory(draft, install(environment, recipe, draft, notes, indexes, observer))
        with suppress(FileNotFoundError):
            recipe.folder.rename(scratch / "old")
        draft.rename(recipe.folder)
