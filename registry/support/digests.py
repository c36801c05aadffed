"""Content digests, from which cache and result keys are made."""

import hashlib
import json
from functools import cache
from pathlib import Path

from registry.errors import InputError
from registry.support.files import open_regular
from registry.support.modules import locate


def digest(*parts: object) -> str:
    """A digest of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with open_regular(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def library_versions() -> tuple[str, ...]:
    """Those of the libraries that make the host's graphs and arrays."""
    from importlib import metadata

    return metadata.version("numpy"), metadata.version("onnx")


@cache
def code_digest(module: str) -> str:
    """A digest of the package that holds ``module``, or of a top-level module alone.

    A plugin's module may import any other in its top-level package, so those count too. It is the
    same on every machine, so that results from elsewhere can be matched with it.
    """
    spec = locate(module)
    if spec is None:
        raise InputError(f"there is no module called {module!r}")
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    if spec.submodule_search_locations:
        folder = Path(next(iter(spec.submodule_search_locations)))
    elif package:
        folder = Path(str(spec.origin)).parent
    else:
        return source_digest(Path(str(spec.origin)))
    top, *inner = package.split(".")
    if top == "registry" or not inner:
        return _folder_digest(folder)
    return digest(_folder_digest(folder), _modules_digest(folder.parents[len(inner) - 1]))


@cache
def _modules_digest(folder: Path) -> str:
    paths = folder.rglob("[!.]*.py")
    return digest({path.relative_to(folder).as_posix(): source_digest(path) for path in paths})


@cache
def _folder_digest(folder: Path) -> str:
    entries = {
        path.name: _folder_digest(path) if path.is_dir() else source_digest(path)
        for path in folder.iterdir()
        if path.name != "__pycache__" and not path.name.startswith(".")
    }
    return digest(entries)


def source_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
