"""Content digests, from which cache and result keys are made."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

from registry.errors import InputError
from registry.support.files import open_regular
from registry.support.modules import locate

OWN_PACKAGES = ("registry", "registry_plugins")


def digest(*parts: object) -> str:
    """Hash plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def library_versions() -> tuple[str, ...]:
    """Return the versions of the libraries that make the host's graphs and arrays."""
    from importlib import metadata

    return metadata.version("numpy"), metadata.version("onnx")


@cache
def code_digest(module: str) -> str:
    """Hash the top-level package that holds ``module``, which may import anything else in it.

    Data files count only in the module's own folder. The digest is the same on every machine.
    """
    spec, top = locate(module), locate(module.partition(".")[0])
    if spec is None or top is None:
        raise InputError(f"there is no module called {module!r}")
    if not top.submodule_search_locations:
        return _source_digest(str(top.origin))
    if spec.submodule_search_locations:
        folder = next(iter(spec.submodule_search_locations))
    else:
        folder = str(Path(str(spec.origin)).parent)
    root = next(iter(top.submodule_search_locations))
    if folder == root:
        return _folder_digest(root, "")
    return digest(_folder_digest(folder, ""), _folder_digest(root, ".py"))


@cache
def program_digest() -> str:
    """Hash this program and its bundled plugins. Every local cache key includes it."""
    digests = {}
    for package in OWN_PACKAGES:
        spec = locate(package)
        assert spec is not None
        # A wheel has the bundled manifests inside the package, and a checkout has them beside it.
        digests[package] = _folder_digest(str(Path(str(spec.origin)).parent), ".py", "manifests")
    return digest(digests)


@cache
def _folder_digest(folder: str, suffix: str, skip: str = "") -> str:
    digests = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in ("__pycache__", skip) or entry.name.startswith("."):
                continue
            if entry.is_dir():
                digests[entry.name] = _folder_digest(entry.path, suffix)
            elif entry.name.endswith(suffix):
                digests[entry.name] = _source_digest(entry.path)
    return digest(digests)


def _source_digest(path: str) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than the hash)
        return bytes_digest(file.read().replace(b"\r\n", b"\n"))
