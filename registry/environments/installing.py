"""Fill a folder with a recipe's packages, whatever state uv's cache is in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from registry.environments.environment import Environment, Recipe, python_in
from registry.environments.inventory import (
    Inventory,
    read_inventory,
    take_inventory,
    unsound_packages,
)
from registry.errors import RegistryError, UnavailableError
from registry.packages.python import uv
from registry.packages.python.indexes import Indexes
from registry.packages.python.lock import Package
from registry.support.observer import Observer
from registry.support.processes import parallel_map
from registry.support.scratch import delete

LARGE_DOWNLOAD = 10**9
# uv's words for a fault in what it has already fetched.
_CACHE_FAULTS = ("cache", "failed to install")


def install(
    environment: Environment,
    recipe: Recipe,
    draft: Path,
    notes: Mapping[str, str],
    indexes: Indexes,
    observer: Observer,
) -> Inventory:
    """``draft`` is in a folder that the caller will delete. ``notes`` are files to put in it."""

    def fill(uncached: Sequence[Package]) -> Inventory:
        delete(draft)
        own_cache = ("--cache-dir", str(draft.with_name("uv"))) if uncached else ()
        python = str(recipe.interpreter.path)
        uv.isolated(
            "venv", "--no-project", "--relocatable", "--python", python, *own_cache, str(draft)
        )
        usual = [each for each in recipe.packages if each not in uncached]
        try:
            _add(draft, usual, indexes, offline=True)
        except uv.UvError:
            if indexes.offline:
                raise
            _announce_if_large(environment, usual, indexes, observer)
            _add(draft, usual, indexes)
        _add(draft, uncached, indexes, own_cache)
        for name, text in notes.items():
            (draft / name).write_text(text)
        return take_inventory(draft)

    try:
        cached = fill(())
        names = unsound_packages(draft, cached, read_inventory(recipe.folder))
    except uv.UvError as error:
        if indexes.offline or not _blames_cache(error):
            raise
        cached, names = {}, {each.name for each in recipe.packages}
    if not names:
        return cached
    problem = f"uv's cache is damaged (`uv cache clean {' '.join(sorted(names))}` mends it)"
    if indexes.offline:
        raise UnavailableError(f"{problem}; run once without --offline")
    fetched = fill([each for each in recipe.packages if each.name in names])
    # If nothing differs, it was the wheel's own list of hashes that was wrong.
    if any(cached.get(k, [])[1:] != x[1:] for k, x in fetched.items()):
        observer.warn(f"{problem}, so {environment} was downloaded again")
    return fetched


def _blames_cache(error: uv.UvError) -> bool:
    text = error.message.lower()
    return any(words in text for words in _CACHE_FAULTS) and "no space" not in text


def _add(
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
