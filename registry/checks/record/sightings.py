"""Read what the tap left, once the program has ended."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from registry.hooks.loading import installed


@dataclass(frozen=True)
class LoadedFile:
    """A model's file, the copy that the tap made of it, or both."""

    path: Path | None
    """The program's own file, if there was one."""
    stamp: list[int]
    """The size and time that it had."""
    copy: Path | None

    @property
    def is_unchanged(self) -> bool:
        """Whether the program's file is still what the program loaded."""
        if self.path is None or not self.path.is_file():
            return False
        status = self.path.stat()
        return [status.st_size, status.st_mtime_ns] == self.stamp


@dataclass(frozen=True)
class Sighting:
    """One model, as the program loaded it."""

    backend: str
    version: str
    options: dict[str, Any]
    shape: dict[str, Any]
    """Sizes that suit the options, by input or by dimension."""
    file: LoadedFile
    made_from: list[LoadedFile]
    samples: list[Path]
    """A file for each, in the order in which they were run."""
    problems: list[str]
    was_run: bool
    """True also if none of its inputs could be saved."""


def read_sightings(tap_folder: Path) -> list[Sighting]:
    """Return the models in the order in which they were loaded."""
    sightings = []
    marks = (tap_folder / "spool").glob("model-*/*.loaded")
    for mark in sorted(marks, key=lambda mark: mark.name):
        facts = json.loads(mark.with_name("model.json").read_bytes())
        sighting = Sighting(
            backend=facts["backend"],
            version=facts["version"],
            options=facts["options"],
            shape=facts["shape"],
            file=_loaded_file(facts["file"]),
            made_from=[_loaded_file(original) for original in facts["made_from"]],
            samples=sorted(mark.parent.glob("*.npz")),
            problems=remarks(mark.parent, "problem"),
            was_run=bool(remarks(mark.parent, "run")),
        )
        sightings.append(sighting)
    return sightings


def _loaded_file(facts: dict[str, Any]) -> LoadedFile:
    return LoadedFile(
        path=Path(facts["path"]) if "path" in facts else None,
        stamp=facts.get("stamp", []),
        copy=Path(facts["copy"]) if "copy" in facts else None,
    )


def remarks(folder: Path, topic: str) -> list[str]:
    return sorted(path.read_text(encoding="utf-8") for path in folder.glob(f"*.{topic}"))


def why_nothing_was_seen(tap_folder: Path, exit_code: int) -> str:
    if exit_code and (tap_folder / "started").exists():
        return (
            f"the program exited with {exit_code}, perhaps before it loaded one. It must run as it "
            "does without `registry`, so activate its environment or name that one's Python"
        )
    if imported := remarks(tap_folder / "spool", "imported"):
        return (
            f"the program imported {' and '.join(imported)}, but loaded no model through the "
            "Python API. It may have ended early, or load models in native code"
        )
    if (tap_folder / "started").exists():
        watched = [name for plugin in installed().backends.values() for name in plugin.recorders]
        return (
            f"Python ran, but did not import {' or '.join(watched)}. The program may use another "
            "backend, or run its models in a process that is not given PYTHONPATH"
        )
    return (
        "no Python was started with our PYTHONPATH. The program may not be Python, or run in a "
        "container, or with -I, -E or -S, or under a tool such as tox or sudo that resets variables"
    )
