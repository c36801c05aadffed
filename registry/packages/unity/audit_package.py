"""Faults in a package.json, on disk or in a tarball, and those that any Unity file can have."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from registry.errors import InputError
from registry.packages.audit_rules import credential_findings, error_finding
from registry.packages.unity import versions
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import Package
from registry.packages.unity.specifiers import NAME, NAME_FIX, flaw, source_of
from registry.packages.unity.tarballs import read_tarball
from registry.support.findings import Finding

PROJECT_FIELDS = (
    "registry",
    "scopedRegistries",
    "resolutionStrategy",
    "pinnedPackages",
    "testables",
    "enableLockFile",
)
_EDITOR_FIELDS = {
    "unity": (r"\d{4}\.\d+", "2022.3"),
    "unityRelease": (r"\d+[abfpx]\d+(c\d+)?", "10f1"),
}


def tarball_findings(path: Path) -> list[Finding]:
    """The faults of a packed package. It is fit to serve if none is an error."""
    try:
        return list(package_findings(read_tarball(path)))
    except InputError as error:
        return [error_finding("invalid-tarball", error, path)]


def file_findings(document: Document) -> Iterator[Finding]:
    name = document.file.name
    if name != name.lower():
        message = f"Unity does not find {name} on a system that tells letter case apart"
        yield document.finding("file-name-case", (), message, f"Rename it to {name.lower()}.")
    if document.marked:
        message = "starts with a byte-order mark, which some registries and tools refuse"
        fix = "Save it as UTF-8 without the mark."
        yield document.finding("byte-order-mark", (), message, fix, "warning", document.edit(0, 1))
    proper_place = ".upmconfig.toml or git's own store"
    yield from credential_findings(document.file, document.text, proper_place)


def misspellings(document: Document, fields: Collection[str]) -> Iterator[Finding]:
    known = {field.lower(): field for field in fields}
    for key in document.value or ():
        close = get_close_matches(key.lower(), known, n=1, cutoff=0.85)
        if close and key not in fields and key != "devDependencies":
            message, fix = f"Unity ignores {key!r}", f"Did you mean {known[close[0]]}?"
            yield document.finding("unknown-field", (key,), message, fix, "warning")


def package_findings(document: Document, supplied: Collection[str] = ()) -> Iterator[Finding]:
    """``supplied`` names the packages that the projects which use this one bring themselves."""
    package = Package(document)
    yield from file_findings(document)
    yield from _identity_findings(package)
    yield from misspellings(document, ["dependencies", "unityRelease"])
    for key in PROJECT_FIELDS:
        if key in (document.value or ()):
            message = f"{key} counts only in a project's manifest, not in a package.json"
            fix = "Delete it, or move it to Packages/manifest.json."
            yield document.finding("misplaced-field", (key,), message, fix, "warning")
    yield from resolution_findings(package, supplied)


def resolution_findings(package: Package, supplied: Collection[str]) -> Iterator[Finding]:
    """The faults that stop a project from using the package."""
    document = package.document
    for name, text in package.dependencies.items():
        keys = ("dependencies", name)
        if source_of(text) != "registry":
            if name not in supplied:
                message = f"{name}: a package may ask only for a version, not for {text}"
                fix = "Ask for a version here, and put the path or URL in the project's manifest."
                yield document.finding("url-in-package", keys, message, fix)
        elif found := flaw(text):
            yield document.finding(found[0], keys, f"{name}: {found[1]}", found[2])
    yield from package.findings


def _identity_findings(package: Package) -> Iterator[Finding]:
    finding = package.document.finding
    named = "name" in (package.document.value or ())
    if named and not (NAME.fullmatch(package.name) and package.name == package.name.lower()):
        message = f"{package.name!r} is not a package name"
        yield finding("invalid-name", ("name",), message, NAME_FIX)
    version = package.get(("version",), str, required=True)
    if version is not None and not versions.parse(version):
        message = f"{version!r} is not a SemVer version"
        yield finding("invalid-version", ("version",), message, "Write three numbers, as in 1.2.3.")
    for key, (pattern, example) in _EDITOR_FIELDS.items():
        text = package.get((key,), str)
        if text and not re.fullmatch(pattern, text):
            message = f"{key} is {text!r}; it must have the form {example}"
            fix = 'For Unity 2022.3.10f1, write "unity": "2022.3" and "unityRelease": "10f1".'
            yield finding("invalid-unity-version", (key,), message, fix)
