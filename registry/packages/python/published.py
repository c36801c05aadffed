"""Every version of a project that an index lists, whether or not it can be installed here."""

import time
from collections.abc import Collection
from contextlib import suppress

from packaging.utils import parse_sdist_filename
from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.python.indexes import Indexes
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed

_FRESH_SECONDS = 600


def published_versions(
    project: str, alias: str, indexes: Indexes, known: Collection[Version], refresh: bool
) -> list[Version]:
    """An answer is reused for ten minutes, or while offline, if it has the ``known`` versions."""
    index = indexes[alias]
    path = cache_folder("solutions") / f"{digest(index.url, project)}.versions"
    if (kept := read_sealed(path)) and not refresh:
        versions = [*map(Version, kept["versions"])]
        is_fresh = indexes.offline or 0 <= time.time() - kept["time"] < _FRESH_SECONDS
        if is_fresh and set(known) <= set(versions):
            return versions
    from registry.packages.http import Client
    from registry.packages.python.pages import wheels_in
    from registry.packages.python.simple import project_files

    with Client(offline=indexes.offline) as client:
        files = project_files(client, index, project)
    if not files:
        raise UnavailableError(f"index {alias!r} has no files for {project}")
    found = {wheel.version for wheel in wheels_in(files, project)}
    for file in files:
        with suppress(ValueError):
            found.add(parse_sdist_filename(file.filename)[1])
    if not indexes.offline:
        write_sealed(path, {"time": time.time(), "versions": sorted(map(str, found))})
    return sorted(found)
