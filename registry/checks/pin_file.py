"""The lines of ``constraints.txt`` that ``--pin`` owns, and the models that they were made for."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from registry.packages.python.constraints import CONSTRAINTS, PIN_MARK, Constraints
from registry.packages.python.pinning.requirements import requirements_in
from registry.project.project import Project
from registry.support.files import decode, read_bytes, write_atomically

SUITES = "the suites"
UNNAMED = "the models of an earlier pin"


@dataclass(frozen=True)
class Pin:
    """One backend's lines."""

    requirements: list[str]
    subjects: list[str]
    """What it holds for besides the manifest's models: each a ``[[models]]`` entry in JSON."""

    def lines(self, backend: str) -> list[str]:
        mark = f"# pinned by registry: {backend}"
        lines = [f"{requirement}  {mark}" for requirement in self.requirements]
        return lines + [f"{mark}, for {subject}" for subject in self.subjects]


def entry_text(entry: object) -> str:
    """Spell a ``[[models]]`` entry as one line, which is the same for equal entries."""
    return json.dumps(entry)


def read_pin(project: Project, backend: str) -> Pin:
    """Return a backend's lines. Models count only while a requirement is left."""
    pin = Pin([], [])
    for line in _text(project.root / CONSTRAINTS).splitlines():
        mark = PIN_MARK.search(line)
        if mark is None or mark[1] != backend:
            continue
        requirement, subject = line[: mark.start()].strip(), (mark[2] or "").strip()
        if requirement and not requirement.startswith("#"):
            pin.requirements.append(requirement)
        elif subject:
            with suppress(ValueError, RecursionError):
                subject = entry_text(json.loads(subject))
            pin.subjects.append(subject)
    return pin if pin.requirements else Pin([], [])


def kept_constraints(project: Project, backends: Collection[str]) -> Constraints:
    """Read the lines that stay when those backends are pinned."""
    path = project.root / CONSTRAINTS
    return Constraints([requirements_in("\n".join(_others(_text(path), backends)), path)])


def pinned_backends(project: Project) -> list[str]:
    """Name the backends that have lines in the file."""
    marks = map(PIN_MARK.search, _text(project.root / CONSTRAINTS).splitlines())
    return sorted({mark[1] for mark in marks if mark})


def write_constraints(path: Path, lines: Sequence[str]) -> None:
    """Replace what was pinned before for the same backends. Every other line stays."""
    text = _text(path)
    kept = _others(text, {mark[1] for mark in map(PIN_MARK.search, lines) if mark})
    newline = "\r\n" if "\r\n" in text else "\n"
    write_atomically(path, "".join(line + newline for line in (*kept, *lines)))


def _others(text: str, backends: Collection[str]) -> list[str]:
    lines = []
    for line in text.splitlines():
        mark = PIN_MARK.search(line)
        if mark is None or mark[1] not in backends:
            lines.append(line)
    return lines


def _text(path: Path) -> str:
    return decode(read_bytes(path), path) if path.exists() else ""
