"""Build an environment so that it is either whole or absent, whoever else is at work."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.environments import inventory
from registry.environments.environment import Environment, Recipe, python_in
from registry.errors import RegistryError, UnavailableError
from registry.packages.python import uv
from registry.packages.python.indexes import Indexes
from registry.packages.python.lock import Package
from registry.support.observer import Observer
from registry.support.processes import check_interrupted, parallel_map
from registry.support.scratch import delete, scratch_folder

RECORD = "registry-environment.json"
LARGE_DOWNLOAD = 10**9
# uv's words for a fault in what it has already fetched.
_CACHE_FAULTS = ("cache", "failed to install")


def ensure_built(
    environment: Environment, indexes: Indexes, observer: Observer, *, thorough: bool = False
) -> bool:
    """Build the environment if it is absent or damaged, and say whether it was.

    ``thorough`` reads every file, to find damage that has left sizes and times as they were.
    """
    if (recipe := environment.recipe) is None:
        return False
    folder = recipe.folder
    if not inventory.find_damage(folder, thorough=thorough):
        with suppress(OSError):
            os.utime(folder)  # Its time says when the environment was last used.
        return False
    try:
        with observer.activity(f"Building {environment}"), locked(folder):
            if damage := inventory.find_damage(folder, thorough=thorough):
                if folder.exists():
                    observer.warn(f"{environment} is damaged, and is built again: {damage}")
                _build(environment, recipe, indexes, observer)
    except OSError as error:
        raise UnavailableError(f"cannot build {folder}: {error.strerror}") from error
    return True


def build_identity(environment: Environment) -> object:
    """Changes when the environment is removed or built again."""
    with suppress(OSError):
        if environment.recipe:
            status = (environment.recipe.folder / RECORD).stat()
            return status.st_ino, status.st_mtime_ns
    return None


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
    def fill(uncached: Collection[str]) -> inventory.Inventory:
        delete(draft)
        own_cache = ("--cache-dir", str(scratch / "uv"))
        flags = ("--no-project", "--relocatable", "--python", str(recipe.interpreter.path))
        uv.isolated("venv", *flags, *(own_cache if uncached else ()), str(draft))
        usual = [each for each in recipe.packages if each.name not in uncached]
        try:
            _install(draft, usual, indexes, offline=True)
        except uv.UvError:
            if indexes.offline:
                raise
            _announce_if_large(environment, usual, indexes, observer)
            _install(draft, usual, indexes)
        _install(draft, [each for each in recipe.packages if each not in usual], indexes, own_cache)
        (draft / RECORD).write_text(json.dumps(record))
        return inventory.take_inventory(draft)

    folder = recipe.folder
    record = {
        "backend": environment.backend,
        "version": environment.version,
        "python": environment.python_version,
    }
    with scratch_folder(folder.parent) as scratch:
        draft = scratch / "new"
        try:
            try:
                files = fill(())
                unsound = inventory.unsound_packages(draft, files, inventory.read_inventory(folder))
            except uv.UvError as error:
                if indexes.offline or not _blames_cache(error):
                    raise
                unsound = {each.name for each in recipe.packages}
            if unsound:
                _mention_unsound(unsound, indexes, observer)
                files = fill(unsound)
        except uv.UvError as error:
            raise UnavailableError(f"it could not be installed: {error}") from None
        inventory.write_inventory(draft, files)
        with suppress(FileNotFoundError):
            folder.rename(scratch / "old")
        draft.rename(folder)


def _blames_cache(error: uv.UvError) -> bool:
    text = error.message.lower()
    return any(words in text for words in _CACHE_FAULTS) and "no space" not in text


def _mention_unsound(names: Collection[str], indexes: Indexes, observer: Observer) -> None:
    listed = " ".join(sorted(names))
    problem = f"uv's cache seems to be damaged (`uv cache clean {listed}` mends it)"
    if indexes.offline:
        raise UnavailableError(f"{problem}; run once without --offline")
    observer.warn(f"{problem}, so the files are downloaded again")


def _install(
    folder: Path,
    packages: Sequence[Package],
    indexes: Indexes,
    flags: Sequence[str] = (),
    *,
    offline: bool = False,
) -> None:
    # Bytecode is left to the first worker, which compiles just the modules that it imports.
    for alias in sorted({package.index for package in packages}):
        # === keeps 2.0+cpu from matching 2.0.
        requirements = [
            " --hash=".join([f"{each.name}==={each.version}", *each.wheels.values()])
            for each in packages
            if each.index == alias
        ]
        uv.isolated(
            *("pip", "install", "--python", str(python_in(folder)), "--requirements", "-"),
            *("--no-deps", "--require-hashes", "--only-binary", ":all:", *flags),
            stdin="\n".join(requirements),
            variables=indexes[alias].uv_variables("UV_DEFAULT_INDEX"),
            offline=offline,
        )


def _announce_if_large(
    environment: Environment, packages: Sequence[Package], indexes: Indexes, observer: Observer
) -> None:
    from registry.packages.http import Client
    from registry.packages.python.simple import authorization, locked_wheels

    def size(package: Package) -> int:
        with suppress(RegistryError):  # uv is about to meet the same fault, and will name it.
            index = indexes[package.index]
            for file in (wheel.file for wheel in locked_wheels(client, index, package)):
                allowed = authorization(index, file.url)
                return file.size or client.size(file.url, authorization=allowed) or 0
        return 0

    with Client() as client:
        total = sum(parallel_map(size, packages, 8))
    if total > LARGE_DOWNLOAD:
        observer.note(f"{environment} needs a download of up to {total / 10**9:.1f} GB")
