"""``init``: write a first ``registry.toml``, or add to one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from packaging.version import Version

from registry.checks.init_again import extended_manifest
from registry.errors import InputError
from registry.hooks.backends import BackendPlugin, StaticBackend
from registry.hooks.loading import installed
from registry.mlagents.init import unity_starter
from registry.packages.python.constraints import project_pins
from registry.project import MANIFESTS
from registry.project.data_sets import is_folder
from registry.project.manifest import parse_manifest
from registry.project.model_check import (
    File,
    ModelCheck,
    backend_name,
    entry_of,
    files_of,
    resolve_checks,
    with_files_beside,
)
from registry.project.project import BUNDLED_MANIFEST, Project, bundled_lock
from registry.project.targets import Pick, parse_versions, split_target
from registry.results.cost import limits_of
from registry.support.files import open_regular, read_text, write_atomically
from registry.support.observer import SILENT, Observer
from registry.support.toml import parse_toml

_RECENT = 3
HEAD = "# `registry resolve` locks this; `registry check` checks it.\n\n"
_FOOT = """
# Real inputs find more than generated ones. A model may also have:
# inputs = "model.inputs.npz"
# expected = "model.expected.npz"  # the right outputs
# baseline = "NAME==VERSION"       # the release that the limits go by; else the oldest
"""


def init(
    models: Iterable[File | ModelCheck] = (),
    *,
    backends: Iterable[str] = (),
    options: ModelCheck | None = None,
    pick: Pick | None = None,
    directory: str | os.PathLike[str] = ".",
    observer: Observer = SILENT,
) -> Path:
    """Write a manifest for those models and targets, and return its path.

    ``options``, but for its path, go to each model. In a Unity project, what is not given is found.
    A manifest that is there already gains what is new, and loses nothing.
    """
    folder, models = Path(directory), list(models)
    existing = [folder / name for name in MANIFESTS if (folder / name).exists()]
    path = existing[0] if existing else folder / MANIFESTS[0]
    statics, found = unity_starter(path.parent, observer) or ([], [])
    known = {entry["path"]: entry for entry in found}
    entries = []
    if chosen := models or [path.parent / name for name in known]:
        for check in resolve_checks(chosen, options, Project(folder)):
            if not (existing or statics):
                limits = limits_of(check).or_default()
                check = replace(check, max_slowdown=limits.slowdown, max_memory=limits.memory)
            entry = _entry(with_files_beside(check, observer), path.parent)
            entries.append(known.get(entry["path"], {}) | entry)
    elif options and replace(options, path="") != ModelCheck(""):
        raise InputError("those options are for models, and no model is named")
    targets = list(backends) or statics
    if not (targets or existing):
        targets = [_first_bundled_backend()]
    text = _render(_wanted(targets, folder, observer), pick, entries)
    if existing:
        text = extended_manifest(path, text, statics, observer)
    if isinstance(faults := parse_manifest(text, path), list):
        raise InputError(faults[0].message, hint=faults[0].hint)
    if not existing or parse_toml(text, path) != parse_toml(read_text(path), path):
        write_atomically(path, text)
    return path


def _render(
    wanted: Mapping[str, Sequence[str]], pick: Pick | None, entries: Sequence[Mapping[str, Any]]
) -> str:
    document = tomlkit.document()
    document["backends"] = tomlkit.table(is_super_table=True)
    for name, versions in wanted.items():
        document["backends"][name] = table = tomlkit.table()
        if versions:
            table.add("versions", "*" if "*" in versions else " || ".join(versions))
        if versions or pick:
            chosen = pick or ("all" if "".join(versions).count("==") > 1 else "minor")
            table.add("pick", tomlkit.item(chosen).comment("all | minor | latest"))
    if entries:
        document["models"] = entries
    is_generated = any(not entry.keys() & {"inputs", "demo", "prefab"} for entry in entries)
    return HEAD + tomlkit.dumps(document) + _FOOT * is_generated


def _wanted(targets: Iterable[str], folder: Path, observer: Observer) -> dict[str, list[str]]:
    """By backend. A static one with no versions follows the project, and an oracle the host."""
    wanted: dict[str, list[str]] = {}
    for name, given in map(split_target, targets):
        backend = installed().any_backend(name)
        versions = wanted.setdefault(backend.name, [])
        if isinstance(backend, StaticBackend):
            versions += [given] if given else []
        elif given or not backend.oracle:
            own = str(parse_versions(given)) or _from_pinned(backend, folder, observer)
            versions.append(own or _recent(backend.name))
    return wanted


def _from_pinned(backend: BackendPlugin, folder: Path, observer: Observer) -> str:
    """From the oldest release that the project installs today."""
    floors = {}
    for path, limits in project_pins(folder, [backend.project]).items():
        clauses = (x for each in limits.values() for own in each.alternatives for x in own)
        for clause in (x for x in clauses if x.operator in ("==", ">=", "~=")):
            with suppress(ValueError):
                floors[Version(Version(clause.version.removesuffix(".*")).public)] = path
    if not floors:
        return ""
    observer.note(f"starting from {backend.project} {min(floors)}, as in {floors[min(floors)]}")
    return f">={min(floors)}"


def _entry(check: ModelCheck, folder: Path) -> dict[str, Any]:
    for file in files_of(check):
        if not is_folder(file):
            open_regular(file).close()
    if check.baseline:
        backend_name(check.baseline)
    if check.prefab and not Path(check.prefab).exists():
        raise InputError("no such file or folder", file=check.prefab)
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
