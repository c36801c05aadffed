"""Build an environment so that it is either whole or absent, whoever else is at work."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.environments.environment import Environment, Recipe, python_in
from registry.errors import RegistryError, UnavailableError
from registry.packages.python import uv
from registry.packages.python.indexes import Indexes
from registry.packages.python.lock import Package
from registry.support.observer import Observer
from registry.support.processes import check_interrupted, parallel_map

RECORD = "registry-environment.json"
LARGE_DOWNLOAD = 10**9


def ensure_built(environment: Environment, indexes: Indexes, observer: Observer) -> bool:
    """Build the environment if it is not there, and say whether that was needed."""
    recipe = environment.recipe
    if recipe is None or _is_whole(recipe.folder):
        return False
    try:
        with observer.activity(f"Building {environment}"), locked(recipe.folder):
            if not _is_whole(recipe.folder):
                _build(environment, recipe, indexes, observer)
    except OSError as error:
        raise UnavailableError(f"cannot build {recipe.folder}: {error.strerror}") from error
    return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the right to create or remove an environment. The lock ends with its process."""
    import filelock

    locks = folder.parent / ".locks"
    locks.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(locks / folder.name.partition("~")[0])
    while not lock.is_locked:
        check_interrupted()
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


def remove(folder: Path) -> None:
    """The record goes first, so that a half-removed environment never counts as whole."""
    (folder / RECORD).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    try:
        os.utime(folder / RECORD)  # Its time says when the environment was last used.
    except OSError:
        if not (folder / RECORD).exists():
            return False
    return python_in(folder).exists()


def _build(environment: Environment, recipe: Recipe, indexes: Indexes, observer: Observer) -> None:
    folder = recipe.folder
    for leftover in (folder, *folder.parent.glob(f"{folder.name}~*")):
        remove(leftover)
    # A name of its own keeps this build apart from a killed one whose uv is still writing.
    draft = folder.with_name(f"{folder.name}~{os.urandom(3).hex()}")
    try:
        interpreter = str(recipe.interpreter.path)
        uv.isolated("venv", "--no-project", "--relocatable", "--python", interpreter, str(draft))
        try:
            _install(draft, recipe.packages, indexes, offline=True)
        except uv.UvError:
            if indexes.offline:
                raise
            _announce_if_large(environment, recipe.packages, indexes, observer)
            _install(draft, recipe.packages, indexes, offline=False)
        record = {
            "backend": environment.backend,
            "version": environment.version,
            "python": environment.python_version,
        }
        (draft / RECORD).write_text(json.dumps(record))
        draft.rename(folder)
    except uv.UvError as error:
        raise UnavailableError(f"it could not be installed: {error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _install(folder: Path, packages: Sequence[Package], indexes: Indexes, *, offline: bool) -> None:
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
            *("--no-deps", "--require-hashes", "--only-binary", ":all:"),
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
