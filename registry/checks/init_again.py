"""Add what ``init`` found to a manifest that is there already, and keep all that it says."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT

from registry.hooks.loading import installed
from registry.project.manifest import read_manifest
from registry.project.packaged import locate_model
from registry.support.files import read_bytes, read_text
from registry.support.observer import Observer

# Keys that decide together what a model is fed, and what is expected of it.
_SAMPLE_KEYS = frozenset({"inputs", "expected", "baseline", "shape", "samples"})


def extended_manifest(path: Path, fresh: str, locked: Collection[str], observer: Observer) -> str:
    """Return the manifest's text with what only the text ``fresh`` has.

    ``locked`` names the static backends that the Unity project has, if it is in one.
    """
    read_manifest(path)  # This raises if it is not sound.
    document, found = tomlkit.parse(read_text(path)), tomlkit.parse(fresh)
    for name, table in found.get("backends", {}).items():
        _add_backend(document, name, table, observer)
    for name, table in document.get("backends", {}).items():
        follows_lock = name in installed().static_backends and "versions" not in table
        if follows_lock and locked and name not in locked:
            observer.warn(f"the Unity project no longer has {name}; remove [backends.{name}]")
    for entry in document.get("models", ()):
        if not locate_model(entry["path"], path.parent).exists():
            observer.warn(f"{entry['path']} is listed and is not there; remove its entry")
    for entry in found.get("models", ()):
        _add_model(document, entry.unwrap(), path.parent, observer)
    return text_like(document, path)


def text_like(document: Any, path: Path) -> str:
    """Return a document's text, with the line endings of that file."""
    text = tomlkit.dumps(document)
    return text.replace("\n", "\r\n") if b"\r\n" in read_bytes(path) else text


def _add_backend(document: Any, name: str, table: Any, observer: Observer) -> None:
    backends = document.setdefault("backends", tomlkit.table(is_super_table=True))
    if name not in backends:
        backends[name] = table.unwrap()
        observer.note(f"added the backend {name}")
    elif any(backends[name].get(key) != value for key, value in table.items()):
        observer.warn(f"{name} is listed already, and its releases are left as they are")


def _add_model(document: Any, entry: dict[str, Any], folder: Path, observer: Observer) -> None:
    name = entry.pop("path")
    for listed in document.get("models", ()):
        if locate_model(listed["path"], folder).resolve() != (folder / name).resolve():
            continue
        has_samples = not _SAMPLE_KEYS.isdisjoint(listed)
        for key, value in entry.items():
            if key not in listed and not (has_samples and key in _SAMPLE_KEYS):
                listed[key] = value
                observer.note(f"added `{key}` to {name}")
            elif listed.get(key) != value:
                observer.note(f"`{key}` of {name} is left as it is")
        return
    append_model(document, name, entry)
    observer.note(f"added {name}")


def append_model(document: Any, name: str, entry: dict[str, Any]) -> None:
    models = document.setdefault("models", tomlkit.aot())
    # A new model is held to the same limits on time and memory as the one before it.
    last = models[-1] if models else {}
    limits = {key: float(last[key]) for key in ("max-slowdown", "max-memory") if key in last}
    models.append({"path": name} | limits | entry)
    if isinstance(models, AoT):
        models[-1].trivia.indent = "\n"
