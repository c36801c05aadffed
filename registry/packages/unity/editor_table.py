"""The bundled table of what public locks show about each Editor version."""

import json
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from typing import Any

from registry.packages.unity.lock import Entry
from registry.packages.unity.versions import EditorVersion
from registry.support.paths import BUNDLED


@dataclass(frozen=True)
class Fact:
    """What an Editor does with a package: ships it, or fetches at least a minimum version."""

    builtin: Entry | None = None
    minimum: str | None = None


@cache
def _table() -> tuple[list[EditorVersion], dict[str, Any]]:
    table = json.loads((BUNDLED / "unity-editors.json").read_bytes())
    return list(filter(None, map(EditorVersion.parse, table["editors"]))), table["packages"]


@cache
def _streams() -> list[tuple[int, int]]:
    return sorted({editor.stream for editor in _table()[0]})


def newest_editor() -> EditorVersion:
    return max(editor for editor in _table()[0] if editor.stage == "f")


def sightings(name: str) -> dict[EditorVersion, Fact]:
    """Return what each Editor was seen to do with a package."""
    editors, packages = _table()
    seen: dict[EditorVersion, Fact] = {}
    for row in packages.get(name, ()):
        builtin = None
        if "version" in row:
            builtin = Entry(row["version"], "builtin", row["dependencies"])
        for run in row["in"].split():
            first, _, last = run.partition("-")
            places = editors[int(first) : int(last or first) + 1]
            seen |= dict.fromkeys(places, Fact(builtin, row.get("minimum")))
    return seen


def look_up(editor: EditorVersion, name: str) -> tuple[Fact, bool]:
    """Return the best fact about a package, and whether it was seen with exactly this Editor."""
    seen = sightings(name)
    if not seen:
        return Fact(), False
    nearest = min(seen, key=lambda other: _distance(editor, other))
    if seen[nearest].builtin or nearest == editor:
        return seen[nearest], nearest == editor
    # A lock shows a minimum only where it raised a request, so most rows of the table have none.
    # Minimums rise with time, so an earlier Editor's is the safe guess.
    stream = min(nearest.stream, editor.stream)
    earlier = [
        other for other in seen if seen[other].minimum and other < editor and other.stream == stream
    ]
    if earlier:
        return seen[max(earlier)], False
    return Fact(), False


def _distance(editor: EditorVersion, other: EditorVersion) -> tuple[int, ...]:
    """Return a key that sorts the nearest Editor first, and an earlier one before a later one."""
    streams = bisect_left(_streams(), other.stream) - bisect_left(_streams(), editor.stream)
    later = other > editor
    if other.stream != editor.stream:
        return abs(streams) + later, 1, other.patch if later else -other.patch, later
    return 0, 0, abs(other.patch - editor.patch), other[:5] != editor[:5], other != editor, later
