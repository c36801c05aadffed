"""Add recorded models to a manifest, and keep all that the user wrote there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from packaging.version import Version

from registry.checks.copies import changed_originals
from registry.checks.init import HEAD
from registry.checks.init_again import append_model, text_like
from registry.errors import InputError
from registry.hooks.backends import OptionValue, flat_options
from registry.hooks.loading import installed
from registry.project import SAMPLES_FOLDER
from registry.project.manifest import parse_manifest
from registry.project.model_check import backend_name
from registry.project.packaged import locate_model
from registry.project.targets import parse_versions
from registry.support.files import read_text, write_atomically
from registry.support.observer import Observer
from registry.support.toml import normal_key

# An entry with one of these has samples of its own, which recorded ones cannot join.
_OWN_SAMPLES = ("expected", "shape", "samples", "demo", "prefab")
# A new baseline would change what each of these is measured from.
_LIMITS = ("rtol", "atol", "max-slowdown", "max-memory")


@dataclass(frozen=True)
class RecordedModel:
    """A model that the program loaded. Its paths are as the manifest gives them."""

    path: str
    backend: str
    version: str
    options: dict[str, OptionValue]
    inputs: str | None
    """The file of its samples, if any were saved."""
    samples: int
    shape: dict[str, Any] = field(default_factory=dict)
    """The sizes to generate inputs with, if there are no samples."""
    made_from: tuple[str, ...] = ()
    """The files that the program read and edited, if the model is a copy of the result."""


def list_models(path: Path, models: Iterable[RecordedModel], observer: Observer) -> None:
    """Write the manifest, or add to the one that is there."""
    before = read_text(path) if path.exists() else None
    document = tomlkit.parse(before or "")
    for model in models:
        _list_backend(document, model, observer)
        _list_model(document, model, path.parent, observer)
    if tomlkit.dumps(document) == before:
        return
    text = HEAD + tomlkit.dumps(document) if before is None else text_like(document, path)
    if isinstance(faults := parse_manifest(text.replace("\r\n", "\n"), path), list):
        raise InputError(faults[0].message, file=path, hint=faults[0].hint)
    write_atomically(path, text)


def _list_backend(document: Any, model: RecordedModel, observer: Observer) -> None:
    backends = document.setdefault("backends", tomlkit.table(is_super_table=True))
    listed = [table for name, table in backends.items() if name.lower() == model.backend]
    if not listed:
        # Every patch, because the release in use need not be the last of its series.
        backends[model.backend] = {"versions": f">={Version(model.version).public}"}
        return
    versions = listed[0].get("versions", "")
    versions = versions if isinstance(versions, str) else " || ".join(versions)
    if not parse_versions(versions).admits(model.version):
        observer.note(
            f"the program uses {model.backend} {model.version}, which [backends.{model.backend}] "
            "leaves out"
        )


def _list_model(document: Any, model: RecordedModel, folder: Path, observer: Observer) -> None:
    baseline = f"{model.backend}=={model.version}"
    _replace_stale_copy(document, model, folder)
    entry = _entry_for(document, model, folder)
    if entry is None:
        fresh: dict[str, Any] = {"backends": model.backend, "baseline": baseline}
        if model.inputs:
            fresh["inputs"] = model.inputs
        for key, table in {"shape": model.shape, "options": model.options}.items():
            if table:
                fresh[key] = tomlkit.inline_table()
                fresh[key].update(table)
        append_model(document, model.path, fresh)
        return
    inputs = _as_list(entry.get("inputs", []))
    if model.inputs and model.inputs not in inputs:
        if isinstance(entry.get("inputs"), list):
            entry["inputs"].append(model.inputs)
        else:
            entry["inputs"] = [*inputs, model.inputs] if inputs else model.inputs
    if "baseline" in entry:
        if entry["baseline"] != baseline:
            observer.note(
                f"{model.path} keeps its baseline, {entry['baseline']}; to compare with "
                f"{model.version} instead, change `baseline` in the manifest"
            )
    elif not any(normal_key(key) in _LIMITS for key in entry):
        entry["baseline"] = baseline


def _replace_stale_copy(document: Any, model: RecordedModel, folder: Path) -> None:
    """Give a new copy the entry of one that was made from an earlier state of the same file."""
    alike = [entry for entry in document.get("models", ()) if _options_of(entry) == model.options]
    if not model.made_from or any(entry["path"] == model.path for entry in alike):
        return
    for entry in alike:
        if set(changed_originals(folder / entry["path"])).intersection(model.made_from):
            stem = re.escape(Path(entry["path"]).stem)
            recorded = rf"{SAMPLES_FOLDER}/{stem}-[0-9a-f]{{8}}\.npz$"
            entry["path"] = model.path
            inputs = _as_list(entry.pop("inputs", []))
            if own := [file for file in inputs if not re.search(recorded, file)]:
                entry["inputs"] = own
            return


def _entry_for(document: Any, model: RecordedModel, folder: Path) -> Any:
    """Find the entry that has these samples already, or else one that they can join."""
    file = locate_model(model.path, folder).resolve()
    same_file = []
    for entry in document.get("models", ()):
        if locate_model(entry["path"], folder).resolve() == file:
            same_file.append(entry)
    for entry in same_file:
        if model.inputs in _as_list(entry.get("inputs", [])):
            return entry
    family = installed().family_name
    for entry in same_file:
        backends = [family(backend_name(target)) for target in _as_list(entry.get("backends", []))]
        applies = not backends or family(model.backend) in backends
        can_join = not (model.inputs and any(key in entry for key in _OWN_SAMPLES))
        if applies and _options_of(entry) == model.options and can_join:
            return entry
    return None


def _options_of(entry: Any) -> dict[str, Any]:
    return flat_options(entry.unwrap().get("options", {}))


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
