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
from registry.packages.unity.plugin import MANIFEST
from registry.packages.unity.specifiers import NAME, local_path, source_of
from registry.packages.unity.versions import EditorVersion
from registry.support.files import read_text

PROJECT_VERSION = "ProjectSettings/ProjectVersion.txt"
PATH_FIX = "Correct the path, which starts from the Packages folder, or fetch the package."


def find_project(path: Path) -> Path | None:
    """The folder of the Unity project that ``path`` is in."""
    path = path.resolve()
    return next((each for each in (path, *path.parents) if (each / MANIFEST).is_file()), None)


def read_editor_version(packages: Path) -> EditorVersion | None:
    """The Editor of the project with this Packages folder; None if it has no file that says."""
    file = (packages.parent if packages.name else packages / "..") / PROJECT_VERSION
    if not file.exists():
        return None
    text = read_text(file)
    if conflict := CONFLICT.search(text):
        line, hint = text.count("\n", 0, conflict.start()) + 1, "Keep one Editor version."
        raise ConflictError("an unresolved merge conflict", file=file, line=line, hint=hint)
    match = re.search(r"(?im)^[ \t]*m_EditorVersion[ \t]*:[ \t]*(\S*)", text)
    if version := match and EditorVersion.parse(match[1].lower()):
        return version
    hint = "It needs a line such as `m_EditorVersion: 2022.3.10f1`."
    raise InputError("names no Editor version", file=file, hint=hint)


def supplied_on_disk(
    manifest: Manifest, locked: Entries, warn: Callable[[str], None]
) -> dict[str, Entry]:
    """The embedded packages, folders and tarballs. One that is absent keeps its locked entry."""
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
    """Locked as embedded, but not there: perhaps a submodule, or ignored by git."""
    absent = {}
    packages = manifest.folder
    for name, entry in locked.items():
        folder = local_path(packages, entry.version) if entry.source == "embedded" else None
        if folder is None or name in present or find_package_json(folder):
            continue
        from registry.packages.repository import is_deleted

        # Deleting the folder is how one goes back to the manifest's line.
        if _is_placeholder(folder) or not (
            name in manifest.requests or is_deleted(folder / PACKAGE_JSON, packages)
        ):
            absent[name] = entry
    return absent


def without_vanished(on_disk: Entries, packages: Path) -> dict[str, Entry]:
    """An embedded package that is gone is no reason to write a lock, but nor is it written."""
    folders = {
        n: local_path(packages, e.version) for n, e in on_disk.items() if e.source == "embedded"
    }
    gone = {
        n for n, path in folders.items() if not (find_package_json(path) or _is_placeholder(path))
    }
    return {name: entry for name, entry in on_disk.items() if name not in gone}


def _is_placeholder(folder: Path) -> bool:
    """An unfetched submodule, a broken link, or the text file that git makes of one on Windows."""
    try:
        return not any(folder.iterdir())
    except (OSError, ValueError):
        return os.path.lexists(folder)


def package_entry(name: str, text: str, document: Document, commit: str | None = None) -> Entry:
    """The entry for the manifest's line ``name: text``, whose package.json is ``document``."""
    package = _sound(document)
    if package.name != name:
        message = f"the package is called {package.name}, but the manifest calls it {name}"
        raise_first([document.fault("name-mismatch", ("name",), message, "Make the two agree.")])
    return Entry(public(text), source_of(text), public_requests(package.dependencies), hash=commit)


def local_document(packages: Path, text: str) -> Document | None:
    """The package.json behind a ``file:`` specifier; None if it is absent."""
    path = local_path(packages, text)
    if source_of(text) == "local":
        file = find_package_json(path)
        return Document.read(file) if file else None
    from registry.packages.unity.tarballs import read_tarball

    # Path.exists raises if the name is too long.
    return read_tarball(path) if os.path.exists(path) else None  # noqa: PTH110


def _sound(document: Document) -> Package:
    package = Package(document)
    raise_first(package.faults)
    return package


def _embedded(packages: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in embedded_files(packages):
        package = _sound(Document.read(file))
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
        raise_first([manifest.document.fault("missing-path", keys, absent, PATH_FIX)])
    assert locked is not None
    warn(f"{absent}; its locked entry stays")
    return locked
