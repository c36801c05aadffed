"""A Unity project on disk: its Editor version, and the packages that it supplies itself."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from registry.errors import ConflictError, InputError
from registry.packages.addresses import public
from registry.packages.unity.jsonfile import CONFLICT, Document, raise_first
from registry.packages.unity.lock import Entries, Entry, public_requests
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.package import PACKAGE_JSON, Package, embedded_files, find_package_json
from registry.packages.unity.specifiers import NAME, local_path, source_of
from registry.packages.unity.versions import EditorVersion
from registry.support.files import read_text

PROJECT_VERSION = "ProjectSettings/ProjectVersion.txt"
PATH_FIX = "Correct the path, which starts from the Packages folder, or fetch the package."


def read_editor_version(packages: Path) -> EditorVersion | None:
    """Return the Editor of the project with this Packages folder, or None if no file names it."""
    file = (packages.parent if packages.name else packages / "..") / PROJECT_VERSION
    if not file.exists():
        return None
    text = read_text(file)
    if conflict := CONFLICT.search(text):
        line, hint = text.count("\n", 0, conflict.start()) + 1, "Keep one Editor version."
        raise ConflictError("an unresolved merge conflict", file=file, line=line, hint=hint)
    match = re.search(r"(?im)^[ \t]*m_EditorVersion[ \t]*:[ \t]*(\S*)", text)
    version = EditorVersion.parse(match[1].lower()) if match else None
    if version:
        return version
    hint = "It needs a line such as `m_EditorVersion: 2022.3.10f1`."
    raise InputError("names no Editor version", file=file, hint=hint)


def supplied_on_disk(
    manifest: Manifest, locked: Entries, warn: Callable[[str], None]
) -> dict[str, Entry]:
    """Return the embedded packages, folders and tarballs. An absent one keeps its locked entry."""
    packages = manifest.folder
    supplied = _embedded(packages)
    for name, entry in absent_embedded(manifest, locked, supplied).items():
        folder = local_path(packages, entry.version)
        warn(f"{name}: there is no package at {folder}; its locked entry cannot be checked")
        supplied[name] = entry
    for name, text in manifest.requests.items():
        if name not in supplied and source_of(text) in ("local", "local-tarball"):
            supplied[name] = _local(manifest, name, locked.get(name), warn)
    return supplied


def absent_embedded(manifest: Manifest, locked: Entries, present: Entries) -> dict[str, Entry]:
    """Return the locked embedded packages that are absent, as a submodule or ignored folder is."""
    absent = {}
    packages = manifest.folder
    for name, entry in locked.items():
        if entry.source != "embedded" or name in present:
            continue
        folder = local_path(packages, entry.version)
        if find_package_json(folder):
            continue
        from registry.packages.repository import is_deleted

        # Deleting the folder is how one goes back to the manifest's line.
        if _is_placeholder(folder) or not (
            name in manifest.requests or is_deleted(folder / PACKAGE_JSON, packages)
        ):
            absent[name] = entry
    return absent


def without_vanished(on_disk: Entries, packages: Path) -> dict[str, Entry]:
    """Leave out the embedded packages whose folders are gone.

    A missing folder does not make a lock stale, but a lock that is written anyway omits it.
    """
    kept = dict(on_disk)
    for name, entry in on_disk.items():
        if entry.source == "embedded":
            folder = local_path(packages, entry.version)
            if not (find_package_json(folder) or _is_placeholder(folder)):
                del kept[name]
    return kept


def _is_placeholder(folder: Path) -> bool:
    """Return True for an unfetched submodule, or a link that is broken or is not a link.

    On Windows, git checks a link out as a text file.
    """
    try:
        return not any(folder.iterdir())
    except (OSError, ValueError):
        return os.path.lexists(folder)


def package_entry(name: str, text: str, document: Document, commit: str | None = None) -> Entry:
    """Make the entry for the manifest's line ``name: text``, whose package.json is ``document``."""
    package = _valid_package(document)
    if package.name != name:
        message = f"the package is called {package.name}, but the manifest calls it {name}"
        raise_first([document.finding("name-mismatch", ("name",), message, "Make the two agree.")])
    return Entry(public(text), source_of(text), public_requests(package.dependencies), hash=commit)


def local_document(packages: Path, text: str) -> Document | None:
    """Return the package.json behind a ``file:`` specifier, or None if it is absent."""
    path = local_path(packages, text)
    if source_of(text) == "local":
        file = find_package_json(path)
        return Document.read(file) if file else None
    from registry.packages.unity.tarballs import read_tarball

    # Path.exists raises if the name is too long.
    return read_tarball(path) if os.path.exists(path) else None  # noqa: PTH110


def _valid_package(document: Document) -> Package:
    package = Package(document)
    raise_first(package.findings)
    return package


def _embedded(packages: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in embedded_files(packages):
        package = _valid_package(Document.read(file))
        if not NAME.fullmatch(package.name):
            raise InputError(f"{public(package.name)!r} is not a package name", file=file)
        if other := entries.get(package.name):
            folder = other.version.removeprefix("file:")
            message = f"{package.name} is also embedded in the folder {folder}"
            raise InputError(message, file=file, hint="Delete one of the two copies.")
        needs = public_requests(package.dependencies)
        entries[package.name] = Entry(f"file:{file.parent.name}", "embedded", needs)
    return entries


def _local(
    manifest: Manifest, name: str, locked: Entry | None, warn: Callable[[str], None]
) -> Entry:
    text = manifest.requests[name]
    if document := local_document(manifest.folder, text):
        return package_entry(name, text, document)
    absent = f"{name}: there is no package at {public(text)}"
    if locked is None or (locked.version, locked.source) != (public(text), source_of(text)):
        keys = ("dependencies", name)
        raise_first([manifest.document.finding("missing-path", keys, absent, PATH_FIX)])
    assert locked is not None
    warn(f"{absent}; its locked entry stays")
    return locked
