"""Write a first ``registry.toml``."""

import os
from collections.abc import Iterable
from pathlib import Path

import tomlkit
from packaging.version import Version

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.plugin import MANIFESTS
from registry.packages.python.project import BUNDLED_MANIFEST, bundled_lock
from registry.packages.python.versions import parse_target, parse_versions
from registry.support.files import open_regular, write_atomically

_RECENT = 3


def init(
    models: Iterable[str | os.PathLike[str]] = (),
    *,
    backends: Iterable[str] = (),
    directory: str | os.PathLike[str] = ".",
) -> Path:
    """Write a manifest for those models and targets, and return its path."""
    folder = Path(directory)
    for existing in (folder / name for name in MANIFESTS):
        if existing.exists():
            raise InputError("already exists", file=existing, hint="Edit it instead.")
    document = tomlkit.document()
    document.add(tomlkit.comment("`registry resolve` locks this; `registry check` checks it."))
    document["backends"] = tomlkit.table(is_super_table=True)
    wanted: dict[str, list[str]] = {}
    for target in map(parse_target, list(backends) or [_first_bundled_backend()]):
        plugin = installed().backend(target.backend)
        versions = wanted.setdefault(plugin.name, [])
        if target.versions or not plugin.oracle:
            versions.append(str(target.versions) or _recent(plugin.name))
    for name, versions in wanted.items():
        document["backends"][name] = table = tomlkit.table()
        if versions:
            text = "*" if "*" in versions else " || ".join(versions)
            pick = "all" if len(parse_versions(text).pins) > 1 else "minor"
            table.add("versions", text)
            table.add("pick", tomlkit.item(pick).comment("all | minor | latest"))
    if entries := [{"path": _relative(Path(model), folder)} for model in models]:
        document["models"] = entries
    path = folder / MANIFESTS[0]
    write_atomically(path, tomlkit.dumps(document))
    return path


def _first_bundled_backend() -> str:
    return str(next(iter(tomlkit.parse(BUNDLED_MANIFEST.read_bytes()).unwrap()["backends"])))


def _recent(backend: str) -> str:
    recent = [Version(each.version) for each in bundled_lock().releases_of(backend)][-_RECENT:]
    return f">={recent[0].major}.{recent[0].minor}" if recent else "*"


def _relative(model: Path, folder: Path) -> str:
    open_regular(model).close()
    try:
        return Path(os.path.relpath(model, folder)).as_posix()
    except ValueError:  # On another Windows drive.
        return model.absolute().as_posix()
