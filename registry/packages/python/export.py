"""One locked environment, in a form that pip or uv installs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import tomlkit
from packaging.pylock import Pylock

from registry.errors import InputError, UnavailableError
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.packages.python.lock import DEFAULT_INDEX, Package, Release
from registry.packages.python.project import find_project
from registry.packages.python.selection import Selector
from registry.packages.python.versions import parse_target, split_target
from registry.support.observer import SILENT, Observer
from registry.support.processes import parallel_map
from registry.support.urls import without_credentials


def export(
    target: str,
    form: Literal["requirements", "pylock"] = "requirements",
    *,
    directory: str | os.PathLike[str] = ".",
    offline: bool = False,
    mirrors: Mapping[str, str] | None = None,
    observer: Observer = SILENT,
) -> str:
    """The text of a hashed requirements file, or of a ``pylock.toml``, for one release."""
    project = find_project(Path(directory))
    indexes = Indexes(project.addresses, mirrors, offline=offline)
    plugin = installed().backend(split_target(target)[0])
    wanted = parse_target(target)
    *others, selected = Selector(project, indexes, observer).select(plugin, wanted.versions)
    if others:
        versions = ", ".join(each.version for each in (*others, selected))
        raise InputError(
            f"{wanted} means several releases: {versions}",
            hint=f"Name one, as in {plugin.name}=={selected.version}.",
        )
    if selected.release is None:
        raise UnavailableError(f"{plugin.name} {selected.version}: {selected.problem}")
    if form == "pylock":
        return _pylock(selected.release, indexes)
    return _requirements(selected.release, project.addresses)


def _requirements(release: Release, addresses: Mapping[str, str]) -> str:
    lines = [f"# {release.backend} {release.version}, for Python {release.requires_python}"]
    # The hashes keep pip from taking a package of the same name from the wrong index.
    for alias in sorted({package.index for package in release.packages} & addresses.keys()):
        flag = "--index-url" if alias == DEFAULT_INDEX else "--extra-index-url"
        lines.append(f"{flag} {without_credentials(addresses[alias])}")
    for package in release.packages:
        hashes = [f"--hash={digest}" for digest in sorted(set(package.wheels.values()))]
        lines.append(" \\\n    ".join([package.requirement, *hashes]))
    return "\n".join(lines) + "\n"


def _pylock(release: Release, indexes: Indexes) -> str:
    from registry.packages.http import Client
    from registry.packages.python.simple import locked_wheels

    def entry(package: Package) -> dict[str, Any]:
        index = indexes[package.index]
        wheels = [
            {
                "name": wheel.file.filename,
                "url": without_credentials(wheel.file.url),
                "hashes": {"sha256": package.wheels[wheel.suffix].removeprefix("sha256:")},
            }
            for wheel in locked_wheels(client, index, package)
        ]
        if not wheels:
            raise UnavailableError(f"index {index.alias!r} no longer has {package.requirement}")
        marker = {"marker": package.marker} if package.marker else {}
        head = {"name": package.name, "version": package.version, **marker, "index": index.url}
        return {**head, "wheels": wheels}

    with Client(offline=indexes.offline) as client:
        packages = parallel_map(entry, [each for each in release.packages if each.wheels], 8)
    document = {
        "lock-version": "1.0",
        "created-by": "backend-registry",
        "requires-python": release.requires_python,
        "packages": packages,
    }
    Pylock.from_dict(document)
    return tomlkit.dumps(document)
