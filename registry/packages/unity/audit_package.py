"""Faults in a package.json, on disk or in a tarball, and those that any Unity file can have."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Fault
from registry.packages.audit_rules import credential_faults, error_fault
from registry.packages.unity import versions
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import Package
from registry.packages.unity.specifiers import NAME, NAME_FIX, flaw, source_of
from registry.packages.unity.tarballs import read_tarball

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


def tarball_faults(path: Path) -> list[Fault]:
    """The faults of a packed package. It is fit to serve if none is an error."""
    try:
        return list(package_faults(read_tarball(path)))
    except InputError as error:
        return [error_fault("invalid-tarball", error, path)]


def file_faults(document: Document) -> Iterator[Fault]:
    name = document.file.name
    if name != name.lower():
        message = f"Unity does not find {name} on a system that tells letter case apart"
        yield document.fault("file-name-case", (), message, f"Rename it to {name.lower()}.")
    if document.marked:
        message = "starts with a byte-order mark, which some registries and tools refuse"
        fix = "Save it as UTF-8 without the mark."
        yield document.fault("byte-order-mark", (), message, fix, "warning", document.edit(0, 1))
    yield from credential_faults(document.file, document.text, ".upmconfig.toml or git's own store")


def misspellings(document: Document, fields: Collection[str]) -> Iterator[Fault]:
    known = {field.lower(): field for field in fields}
    for key in document.value or ():
        close = get_close_matches(key.lower(), known, n=1, cutoff=0.85)
        if close and key not in fields and key != "devDependencies":
            message, fix = f"Unity ignores {key!r}", f"Did you mean {known[close[0]]}?"
            yield document.fault("unknown-field", (key,), message, fix, "warning")


def package_faults(document: Document, supplied: Collection[str] = ()) -> Iterator[Fault]:
    """``supplied`` names the packages that the projects which use this one bring themselves."""
    package = Package(document)
    yield from file_faults(document)
    yield from _identity_faults(package)
    yield from misspellings(document, ["dependencies", "unityRelease"])
    for key in PROJECT_FIELDS:
        if key in (document.value or ()):
            message = f"{key} counts only in a project's manifest, not in a package.json"
            fix = "Delete it, or move it to Packages/manifest.json."
            yield document.fault("misplaced-field", (key,), message, fix, "warning")
    yield from resolution_faults(package, supplied)


def resolution_faults(package: Package, supplied: Collection[str]) -> Iterator[Fault]:
    """The faults that stop a project from using the package."""
    document = package.document
    for name, text in package.dependencies.items():
        keys = ("dependencies", name)
        if source_of(text) != "registry":
            if name not in supplied:
                message = f"{name}: a package may ask only for a version, not for {text}"
                fix = "Ask for a version here, and put the path or URL in the project's manifest."
                yield document.fault("url-in-package", keys, message, fix)
        elif found := flaw(text):
            yield document.fault(found[0], keys, f"{name}: {found[1]}", found[2])
    yield from package.faults


def _identity_faults(package: Package) -> Iterator[Fault]:
    fault = package.document.fault
    named = "name" in (package.document.value or ())
    if named and not (NAME.fullmatch(package.name) and package.name == package.name.lower()):
        message = f"{package.name!r} is not a package name"
        yield fault("invalid-name", ("name",), message, NAME_FIX)
    version = package.get(("version",), str, required=True)
    if version is not None and not versions.parse(version):
        message = f"{version!r} is not a SemVer version"
        yield fault("invalid-version", ("version",), message, "Write three numbers, as in 1.2.3.")
    for key, (pattern, example) in _EDITOR_FIELDS.items():
        text = package.get((key,), str)
        if text and not re.fullmatch(pattern, text):
            message = f"{key} is {text!r}; it must have the form {example}"
            fix = 'For Unity 2022.3.10f1, write "unity": "2022.3" and "unityRelease": "10f1".'
            yield fault("invalid-unity-version", (key,), message, fix)
