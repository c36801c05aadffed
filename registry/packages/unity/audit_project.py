"""Faults in a project's manifest and lock, and between them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from registry.errors import ConflictError, InputError
from registry.hooks.ecosystems import AuditRequest, with_edits
from registry.packages.addresses import public
from registry.packages.audit_rules import RESOLVE, error_finding
from registry.packages.unity import audit_lock, audit_registries
from registry.packages.unity.audit_git import git_findings
from registry.packages.unity.audit_package import (
    PROJECT_FIELDS,
    file_findings,
    misspellings,
    resolution_findings,
)
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.lock import REBUILD, Entry, Lock, public_requests
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.package import Package, embedded_files
from registry.packages.unity.plugin import LOCK
from registry.packages.unity.project import (
    PATH_FIX,
    absent_embedded,
    local_document,
    read_editor_version,
)
from registry.packages.unity.specifiers import is_absolute, local_path, source_of
from registry.packages.unity.versions import EditorVersion
from registry.support.findings import Finding


def real_path(path: Path) -> Path:
    """Unlike ``Path.resolve``, this survives a loop of links."""
    return Path(os.path.realpath(path))


class ProjectAudit:
    """Reads as much as it can: a file that does not parse switches off only what needs it."""

    def __init__(self, packages: Path, request: AuditRequest) -> None:
        self._packages, self._request = packages, request
        self._found: list[Finding] = []
        self._walked = set(map(real_path, request.files))
        self._unwalked: list[tuple[Package, str | None]] = []
        """Packages in a tarball, behind a link or outside PATH, each with its manifest line."""
        manifest, lock = self._read("manifest.json"), self._read(LOCK)
        self._manifest = Manifest(manifest) if manifest else None
        self._lock = Lock(lock) if lock else None
        self._locked = self._lock.entries if self._lock else {}
        self._on_disk: dict[str, Entry] = {}
        self._editor: EditorVersion | None = None
        self.package_folders: set[Path] = set()
        try:
            self._editor = read_editor_version(packages)
        except InputError as error:
            self._found.append(error_finding("invalid-unity-version", error, packages))
        except ConflictError as error:
            self._found.append(error_finding("merge-conflict", error, packages))
        self._read_embedded()
        if self._manifest:
            self._read_local(self._manifest)
        self.listed = {*self._on_disk, *(self._manifest.dependencies if self._manifest else ())}
        """The packages that the project asks for or holds itself."""

    def findings(self) -> Iterator[Finding]:
        manifest, lock, allowed = self._manifest, self._lock, self._request.allowed_hosts
        yield from self._found
        yield from self._unwalked_findings()
        if manifest:
            yield from manifest.findings
            yield from misspellings(manifest.document, ["dependencies", *PROJECT_FIELDS])
            yield from audit_registries.manifest_findings(
                manifest, {*self.listed, *self._locked}, allowed
            )
            yield from git_findings(manifest, lock, self._request)
            if manifest.uses_lock and not (self._packages / LOCK).exists():
                message = f"there is no {LOCK}, so each machine may get other versions"
                yield manifest.document.finding("missing-lock", (), message, RESOLVE, "warning")
            yield from audit_lock.inference_findings(manifest, lock, self._editor)
            yield from audit_lock.usage_findings(manifest, lock)
        if lock:
            yield from (replace(f, fix=REBUILD) if lock.conflicted else f for f in lock.findings)
            yield from audit_registries.lock_findings(lock, allowed)
            yield from audit_lock.entry_findings(lock, manifest, self._editor)
        if manifest and lock and manifest.uses_lock:
            yield from audit_lock.stale_findings(
                manifest, lock, self._on_disk, self._editor, allowed
            )

    def _unwalked_findings(self) -> Iterator[Finding]:
        for package, name in self._unwalked:
            for finding in resolution_findings(package, self.listed):
                if name and self._manifest:
                    message = f"{name}: {finding.file}:{finding.line}: {finding.message}"
                    keys = ("dependencies", name)
                    yield self._manifest.document.finding(finding.rule, keys, message, finding.fix)
                else:
                    yield with_edits(finding, ())

    def _read(self, name: str) -> Document | None:
        files = [file for file in self._packages.iterdir() if file.name.lower() == name]
        try:
            document = Document.read(max(files)) if files else None
        except InputError as error:
            self._found.append(error_finding("unreadable-file", error, max(files)))
            return None
        self._found += file_findings(document) if document else ()
        return document

    def _read_embedded(self) -> None:
        by_version = {e.version: n for n, e in self._locked.items() if e.source == "embedded"}
        for file in embedded_files(self._packages):
            self.package_folders.add(real_path(file.parent))
            version, package = f"file:{file.parent.name}", None
            try:
                package = Package(Document.read(file))
            except InputError as error:
                self._found.append(error_finding("unreadable-file", error, file))
            if package and real_path(file) not in self._walked:
                self._unwalked.append((package, None))
            name = (package and package.name) or by_version.get(version)
            if package and name in self._on_disk:
                message = f"{name} is also embedded as {self._on_disk[name].version}"
                fix = "Delete one of the two copies."
                self._found.append(
                    package.document.finding("duplicate-package", ("name",), message, fix)
                )
            elif name:
                self._supply(name, Entry(version, "embedded"), package)

    def _read_local(self, manifest: Manifest) -> None:
        absent = absent_embedded(manifest, self._locked, self._on_disk)
        self._on_disk |= absent
        for name in absent:
            assert self._lock is not None
            message = f"{name} is locked as embedded, but its folder holds no package"
            fix = "Fetch it if it is a submodule. If it is gone, run `registry resolve --upgrade`."
            finding = self._lock.document.finding
            self._found.append(
                finding("missing-path", ("dependencies", name), message, fix, "warning")
            )
        for name, text in manifest.requests.items():
            keys = ("dependencies", name)
            if is_absolute(text):
                message = f"{name} is at a path on one person's machine, {text}"
                fix = "Use a path relative to the Packages folder, or a git URL."
                self._found.append(manifest.document.finding("absolute-path", keys, message, fix))
            if name not in self._on_disk and source_of(text).startswith("local"):
                package = self._local_package(manifest, name, text)
                self._supply(name, Entry(public(text), source_of(text)), package)

    def _local_package(self, manifest: Manifest, name: str, text: str) -> Package | None:
        keys, finding = ("dependencies", name), manifest.document.finding
        self.package_folders.add(real_path(local_path(self._packages, text)))
        rule = "unreadable-file" if source_of(text) == "local" else "invalid-tarball"
        try:
            document = local_document(self._packages, text)
        except InputError as error:
            message = f"{name}: {error}"
            self._found.append(finding(rule, keys, message, error.hint or "Correct the package."))
            return None
        package = Package(document) if document else None
        if package and real_path(package.document.file) not in self._walked:
            self._unwalked.append((package, name))
        if package is None and not is_absolute(text):
            message = f"{name}: there is no package at {text}"
            self._found.append(finding("missing-path", keys, message, PATH_FIX, "warning"))
        if package and package.name and package.name != name:
            message = f"the package at {text} is called {package.name}, not {name}"
            self._found.append(finding("name-mismatch", keys, message, "Make the two agree."))
        return package

    def _supply(self, name: str, entry: Entry, package: Package | None) -> None:
        """A package that cannot be read is taken to be as locked: that fault is reported once."""
        needs = self._locked.get(name, entry).dependencies
        if package and not package.findings:
            needs = public_requests(package.dependencies)
        self._on_disk[name] = replace(entry, dependencies=needs)
        if package and self._editor and self._manifest:
            self._found += audit_lock.editor_findings(self._manifest, package, self._editor)
