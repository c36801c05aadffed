"""One locked environment, in a form that pip or uv installs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tomlkit
from packaging.pylock import Pylock
from packaging.version import Version

from registry.errors import InputError, UnavailableError
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.packages.python.selection import Selector
from registry.project.lock import DEFAULT_INDEX, LockedRelease, Package
from registry.project.project import find_project
from registry.project.targets import parse_target, split_target
from registry.support.observer import SILENT, Observer
from registry.support.processes import parallel_map
from registry.support.urls import without_credentials

if TYPE_CHECKING:
    from registry.packages.python.pages import File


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
        return _pylock(selected.release, indexes, observer)
    return _requirements(selected.release, project.addresses)


def _requirements(release: LockedRelease, addresses: Mapping[str, str]) -> str:
    lines = [f"# {release.backend} {release.version}, for Python {release.requires_python}"]
    # The hashes keep pip from taking a package of the same name from the wrong index.
    for alias in sorted({package.index for package in release.packages} & addresses.keys()):
        flag = "--index-url" if alias == DEFAULT_INDEX else "--extra-index-url"
        lines.append(f"{flag} {without_credentials(addresses[alias])}")
    for package in release.packages:
        hashes = [f"--hash={digest}" for digest in sorted(set(package.wheels.values()))]
        lines.append(" \\\n    ".join([package.requirement, *hashes]))
    return "\n".join(lines) + "\n"


def _pylock(release: LockedRelease, indexes: Indexes, observer: Observer) -> str:
    from registry.packages.http import Client
    from registry.packages.python.simple import is_on_host, locked_wheels

    mirrored: set[str] = set()

    def entry(package: Package) -> dict[str, Any]:
        index, own = indexes[package.index], indexes.recorded(package.index)
        wheels = sorted(locked_wheels(client, index, package), key=lambda x: x.file.filename)
        if not wheels:
            raise UnavailableError(f"index {index.alias!r} no longer has {package.requirement}")
        if own != index.url and any(is_on_host(index, wheel.file.url) for wheel in wheels):
            mirrored.add(index.alias)
        advance()
        marker = {"marker": package.marker} if package.marker else {}
        head = {"name": package.name, "version": package.version, **marker, "index": own}
        return {**head, "wheels": [_wheel(x.file, package.wheels[x.suffix]) for x in wheels]}

    wanted = [each for each in release.packages if each.wheels]
    wanted.sort(key=lambda package: (package.name, Version(package.version)))
    with (
        Client(offline=indexes.offline) as client,
        observer.activity("Asking for addresses", len(wanted)) as advance,
    ):
        packages = parallel_map(entry, wanted, 8)
    for alias in sorted(mirrored):
        # The format needs an address for each file, and an index may keep its files anywhere.
        observer.warn(
            f"the wheels' addresses are the mirror's, since only index {alias!r} knows its own; "
            "to share this file, export it without a mirror"
        )
    document = {
        "lock-version": "1.0",
        "requires-python": release.requires_python,
        "created-by": "backend-registry",
        "packages": packages,
    }
    Pylock.from_dict(document)
    return tomlkit.dumps(document)


def _wheel(file: "File", digest: str) -> dict[str, Any]:
    fields = {
        "name": file.filename,
        "upload-time": file.uploaded,
        "url": without_credentials(file.url),
        "size": file.size,
        "hashes": {"sha256": digest.removeprefix("sha256:")},
    }
    return {name: value for name, value in fields.items() if value is not None}
