"""Registers Unity's ecosystem. Every command loads this module, so the work is imported late."""

import os
from pathlib import Path

from registry.hooks import hookimpl
from registry.hooks.ecosystems import Ecosystem, deferred

MANIFEST = "Packages/manifest.json"
LOCK = "packages-lock.json"
RULES = {
    "invalid-json": "A file is not JSON",
    "missing-comma": "A comma is missing between two values",
    "trailing-comma": "A comma follows the last value",
    "duplicate-key": "A key is listed twice",
    "byte-order-mark": "A file starts with a byte-order mark",
    "file-name-case": "A file's name is not in lower case",
    "invalid-field": "A field is missing, or has the wrong type or value",
    "unknown-field": "A field looks like a misspelling",
    "misplaced-field": "A package.json has a field that only a project manifest can have",
    "invalid-name": "A package's name is malformed",
    "name-mismatch": "A package is not called what the manifest calls it",
    "duplicate-package": "Two embedded packages have one name",
    "invalid-version": "A version is not SemVer",
    "version-range": "A version is a range",
    "invalid-unity-version": "An Editor version is malformed",
    "unknown-pin": "A pinned package is not a dependency",
    "invalid-git-url": "A git dependency is malformed",
    "floating-git": "A git dependency follows a branch",
    "unreachable-commit": "A locked commit is gone from its repository",
    "url-in-package": "A package asks for a path or URL that no project supplies",
    "invalid-tarball": "A tarball is damaged, too large or leads outside itself",
    "empty-scopes": "A scoped registry has no scope",
    "invalid-scope": "A scope can match no package",
    "duplicate-scope": "Two registries have the same scope",
    "scope-captures-unity": "A scope sends Unity's own packages to a third party",
    "broad-scope": "A scope gives a public registry names that are not meant for it",
    "registry-override": "The default registry is replaced",
    "retired-registry": "A registry has been shut down",
    "preview-package": "A locked package is a preview release",
    "dependency-cycle": "Packages depend on one another",
    "editor-mismatch": "A lock contradicts ProjectVersion.txt",
    "editor-too-old": "A package needs a newer Editor",
    "inference-mismatch": "The inference package does not fit the ML-Agents version",
    "trainer-mismatch": "The pinned mlagents trainer does not go with the ML-Agents package",
    "torch-mismatch": "The pinned mlagents trainer does not go with its torch",
    "missing-namespace": "A script uses an inference package that the project does not have",
}


def find_unity_project(path: str | os.PathLike[str]) -> Path | None:
    """Return the folder of the Unity project that holds ``path``, or None outside a project."""
    path = Path(path).resolve()
    for folder in (path, *path.parents):
        if (folder / MANIFEST).is_file():
            return folder
    return None


@hookimpl
def registry_ecosystems() -> list[Ecosystem]:
    unity = Ecosystem(
        name="unity",
        manifests=(MANIFEST,),
        resolve=deferred("registry.packages.unity.resolver:resolve_project"),
        lock=LOCK,
        is_lock=lambda text: text.lstrip().startswith("{"),
        read_lock=deferred("registry.packages.unity.graphs:read_graphs"),
        audited=("manifest.json", LOCK, "package.json"),
        audit=deferred("registry.packages.unity.audit:audit"),
        rules=RULES,
    )
    return [unity]
