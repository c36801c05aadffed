"""``init``: write a first ``registry.toml``."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import tomlkit
from packaging.version import Version

from registry.checks.models.request import File, ModelCheck, entry_of, requested_checks
from registry.errors import InputError
from registry.hooks.backends import StaticBackend
from registry.hooks.loading import installed
from registry.packages.python.manifest import parse_manifest
from registry.packages.python.plugin import MANIFESTS
from registry.packages.python.project import BUNDLED_MANIFEST, Project, bundled_lock
from registry.packages.python.versions import Pick, parse_versions, split_target
from registry.support.files import open_regular, write_atomically

_RECENT = 3


def init(
    models: Iterable[File | ModelCheck] = (),
    *,
    backends: Iterable[str] = (),
    options: ModelCheck | None = None,
    pick: Pick | None = None,
    directory: str | os.PathLike[str] = ".",
) -> Path:
    """Write a manifest for those models and targets, and return its path.

    ``options``, but for its path, go to each model.
    """
    folder, models = Path(directory), list(models)
    for existing in (folder / name for name in MANIFESTS):
        if existing.exists():
            raise InputError("already exists", file=existing, hint="Edit it instead.")
    document = tomlkit.document()
    document.add(tomlkit.comment("`registry resolve` locks this; `registry check` checks it."))
    document["backends"] = tomlkit.table(is_super_table=True)
    for name, versions in _wanted(list(backends) or [_first_bundled_backend()]).items():
        document["backends"][name] = table = tomlkit.table()
        if versions:
            table.add("versions", "*" if "*" in versions else " || ".join(versions))
        if versions or pick:
            chosen = pick or ("all" if "".join(versions).count("==") > 1 else "minor")
            table.add("pick", tomlkit.item(chosen).comment("all | minor | latest"))
    if models:
        checks = requested_checks(models, options, Project(folder))
        document["models"] = [_entry(check, folder) for check in checks]
    elif options and replace(options, path="") != ModelCheck(""):
        raise InputError("those options are for models, and no model is named")
    path, text = folder / MANIFESTS[0], tomlkit.dumps(document)
    if isinstance(faults := parse_manifest(text, path), list):
        raise InputError(faults[0].message, hint=faults[0].hint)
    write_atomically(path, text)
    return path


def _wanted(targets: Iterable[str]) -> dict[str, list[str]]:
    """By backend. A static one with no versions follows the project, and an oracle the host."""
    wanted: dict[str, list[str]] = {}
    for name, given in map(split_target, targets):
        backend = installed().any_backend(name)
        versions = wanted.setdefault(backend.name, [])
        if isinstance(backend, StaticBackend):
            versions += [given] if given else []
        elif given or not backend.oracle:
            versions.append(str(parse_versions(given)) or _recent(backend.name))
    return wanted


def _entry(check: ModelCheck, folder: Path) -> dict[str, object]:
    for file in filter(
        None, (check.path, *check.inputs, *check.expected, check.demo, check.prefab)
    ):
        open_regular(Path(file)).close()
    entry = entry_of(check, folder)
    if shape := entry.get("shape"):
        entry["shape"] = tomlkit.inline_table()
        entry["shape"].update(shape)
    return entry


def _first_bundled_backend() -> str:
    return str(next(iter(tomlkit.parse(BUNDLED_MANIFEST.read_bytes()).unwrap()["backends"])))


def _recent(backend: str) -> str:
    recent = [Version(each.version) for each in bundled_lock().releases_of(backend)][-_RECENT:]
    return f">={recent[0].major}.{recent[0].minor}" if recent else "*"
