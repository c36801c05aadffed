"""Bring a project's locks up to date, whatever their ecosystem."""

import os
from collections.abc import Mapping
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Ecosystem, Resolution, ResolveRequest
from registry.hooks.loading import installed
from registry.packages.projects import nearest_project
from registry.support.files import write_atomically
from registry.support.observer import SILENT, Observer


def resolve(
    directory: str | os.PathLike[str] = ".",
    *,
    check: bool = False,
    upgrade: bool = False,
    offline: bool = False,
    mirrors: Mapping[str, str] | None = None,
    observer: Observer = SILENT,
) -> list[Resolution]:
    """Resolve each manifest in ``directory`` to its lock; with ``check``, write nothing."""
    resolutions = [
        ecosystem.resolve(
            ResolveRequest(
                manifest=manifest,
                check=check,
                upgrade=upgrade,
                offline=offline,
                mirrors=mirrors or {},
                observer=observer,
            )
        )
        for ecosystem, manifest in find_manifests(Path(directory))
    ]
    for resolution in resolutions:
        if resolution.changes and resolution.content is not None and not check:
            write_atomically(resolution.lock, resolution.content)
    return resolutions


def find_manifests(place: Path) -> list[tuple[Ecosystem, Path]]:
    """The manifests of the project at or above a folder, or the one that ``place`` itself is."""
    ecosystems = installed().ecosystems.values()
    place = nearest_project(place) or place
    found = []
    for ecosystem in ecosystems:
        if place.is_file():
            paths = [place for name in ecosystem.manifests if Path(name).name == place.name]
        else:
            paths = list(filter(Path.exists, ecosystem.manifest_paths(place)))
        found += [(ecosystem, path) for path in paths[:1]]
    if not found:
        names = ", ".join(name for ecosystem in ecosystems for name in ecosystem.manifests)
        raise InputError(
            f"no manifest here ({names})" if place.exists() else "no such folder",
            file=place,
            hint="`registry init` writes a starter registry.toml.",
        )
    return found
