"""Every version of a project that an index lists, whether or not it can be installed here."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from packaging.utils import parse_sdist_filename
from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.python.indexes import Index, Indexes, NoProjectError
from registry.packages.python.wheels import fits_platform
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed

if TYPE_CHECKING:
    from registry.packages.python.pages import File, Wheel

FRESH_SECONDS = 600


def published_versions(
    project: str, alias: str, indexes: Indexes, known: Collection[Version], refresh: bool
) -> list[Version]:
    """Return the versions that an index lists now, or has listed before.

    An earlier answer that has the ``known`` versions is reused for ten minutes, and for as long as
    the index cannot be asked; with ``refresh``, never.
    """
    index = indexes[alias]
    path = cache_folder("solutions") / f"{digest(index.url, project)}.versions"
    kept: Any = read_sealed(path)
    earlier = [*map(Version, kept["versions"])] if kept else []
    is_usable = bool(earlier) and set(known) <= set(earlier) and not refresh
    if is_usable and (indexes.offline or 0 <= time.time() - kept["time"] < FRESH_SECONDS):
        return earlier
    try:
        found = sorted({*earlier, *listed_versions(project, index, indexes.offline)})
    except UnavailableError:
        if is_usable:
            return earlier
        raise
    if not indexes.offline:
        write_sealed(path, {"time": time.time(), "versions": [*map(str, found)]})
    return found


def listed_versions(project: str, index: Index, offline: bool) -> list[Version]:
    wheels, archives = _files(project, index, offline)
    return sorted({wheel.version for wheel in wheels}.union(archives.values()))


def built_from_source(project: str, index: Index, offline: bool) -> set[Version]:
    """Return the versions that an installer would have to build here, for want of a wheel."""
    wheels, archives = _files(project, index, offline)
    standing = {version for file, version in archives.items() if file.yanked is None}
    return standing - {wheel.version for wheel in wheels if fits_platform(wheel.suffix)}


def _files(
    project: str, index: Index, offline: bool
) -> tuple[list["Wheel"], dict["File", Version]]:
    """Return a project's wheels, and its source archives."""
    from registry.packages.http import Client
    from registry.packages.python.pages import wheels_in
    from registry.packages.python.simple import project_files

    with Client(offline=offline) as client:
        files = project_files(client, index, project)
    if not files:
        raise NoProjectError(f"index {index.alias!r} has no files for {project}")
    archives = {}
    for file in files:
        with suppress(ValueError):
            name, version = parse_sdist_filename(file.filename)
            if name == project:
                archives[file] = version
    return wheels_in(files, project), archives
