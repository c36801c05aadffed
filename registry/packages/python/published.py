"""Every version of a project that an index lists, whether or not it can be installed here."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from packaging.utils import parse_sdist_filename
from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.python.indexes import Index, Indexes
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed

_FRESH_SECONDS = 600


def published_versions(
    project: str, alias: str, indexes: Indexes, known: Collection[Version], refresh: bool
) -> list[Version]:
    """An earlier answer that has the ``known`` versions is reused for ten minutes, and for as
    long as the index cannot be asked; with ``refresh``, never."""
    index = indexes[alias]
    path = cache_folder("solutions") / f"{digest(index.url, project)}.versions"
    kept: Any = None if refresh else read_sealed(path)
    earlier = [*map(Version, kept["versions"])] if kept else []
    is_usable = bool(earlier) and set(known) <= set(earlier)
    if is_usable and (indexes.offline or 0 <= time.time() - kept["time"] < _FRESH_SECONDS):
        return earlier
    try:
        found = _listed(project, index, indexes.offline)
    except UnavailableError:
        if is_usable:
            return earlier
        raise
    if not indexes.offline:
        write_sealed(path, {"time": time.time(), "versions": [*map(str, found)]})
    return found


def _listed(project: str, index: Index, offline: bool) -> list[Version]:
    from registry.packages.http import Client
    from registry.packages.python.pages import wheels_in
    from registry.packages.python.simple import project_files

    with Client(offline=offline) as client:
        files = project_files(client, index, project)
    if not files:
        raise UnavailableError(f"index {index.alias!r} has no files for {project}")
    found = {wheel.version for wheel in wheels_in(files, project)}
    for file in files:
        with suppress(ValueError):
            found.add(parse_sdist_filename(file.filename)[1])
    return sorted(found)
