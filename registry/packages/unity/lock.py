"""Packages/packages-lock.json: read it, salvage it from a merge, write it as the Editor does."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from registry.errors import ConflictError
from registry.packages.addresses import public
from registry.packages.unity.jsonfile import Document, raise_first
from registry.packages.unity.specifiers import COMMIT, NAME

MODULES = "com.unity.modules."
SOURCES = ("builtin", "registry", "embedded", "local", "local-tarball", "git")
REBUILD = "Run `registry resolve`, which rebuilds the lock."
_REPLACE = "Restore the lock, or run `registry resolve --upgrade` to write a new one."
_ENTRY = re.compile(r'"([\w.-]+)"\s*:\s*(?=\{\s*"(?:version|depth|source|url|hash|dependencies)")')


@dataclass(frozen=True)
class Entry:
    version: str
    source: str
    dependencies: Mapping[str, str] = field(default_factory=dict)
    depth: int = 0
    url: str | None = None
    hash: str | None = None


Entries = Mapping[str, Entry]


class Lock:
    """What is malformed goes into ``faults``. Entries are free of credentials."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.faults = list(document.faults)
        self.conflicted = any(fault.rule == "merge-conflict" for fault in self.faults)
        self.entries: dict[str, Entry] = {}
        tables = (document.value or {}).get("dependencies", None if document.value else {})
        if not isinstance(tables, dict):
            message = "not a Unity lock: it has no 'dependencies' object"
            self.faults.append(document.fault("invalid-lock", (), message, _REPLACE))
            return
        for name, table in tables.items():
            if cause := _flaw(name, table):
                keys, message = ("dependencies", name), f"{name}: {cause}"
                self.faults.append(document.fault("invalid-lock", keys, message, _REPLACE))
            else:
                self.entries[name] = _entry(table)


def read_lock(path: Path) -> Entries:
    """The entries of a lock, by package name."""
    lock = Lock(Document.read(path))
    if lock.conflicted:
        fault = lock.faults[0]
        raise ConflictError(fault.message, file=path, line=fault.line, hint=REBUILD)
    raise_first(lock.faults)
    return lock.entries


def find_cycle(entries: Entries) -> list[str]:
    """Packages that each ask for the next, if any come back to the first."""
    # Some Editors ship a cycle of their own.
    graph = {name: e.dependencies for name, e in entries.items() if e.source != "builtin"}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def cycle_text(cycle: Sequence[str]) -> str:
    return f"dependencies form a cycle: {' -> '.join(cycle)}"


def _flaw(name: str, table: Any) -> str | None:
    if not NAME.fullmatch(name) or not isinstance(table, dict):
        return "not a lock entry"
    needs = table.get("dependencies", {})
    sound = {
        "version": isinstance(table.get("version"), str),
        "depth": type(table.get("depth")) is int and table["depth"] >= 0,
        "source": table.get("source") in SOURCES,
        "dependencies": isinstance(needs, dict)
        and all(NAME.fullmatch(key) and isinstance(value, str) for key, value in needs.items()),
        "url": isinstance(table.get("url", ""), str),
        "hash": isinstance(table.get("hash", ""), str),
    }
    return next((f"{key!r} is missing or malformed" for key in sound if not sound[key]), None)


def _entry(table: dict[str, Any]) -> Entry:
    source, commit = table["source"], table.get("hash", "")
    return Entry(
        public(table["version"]),
        source,
        public_requests(table.get("dependencies", {})),
        table["depth"],
        public(table["url"]).rstrip("/") if source == "registry" and "url" in table else None,
        commit if source == "git" and COMMIT.fullmatch(commit) else None,
    )


def public_requests(requests: Mapping[str, str]) -> dict[str, str]:
    return {name: public(text) for name, text in requests.items()}


def salvage(text: str) -> dict[str, Entry]:
    """The entries of a conflicted lock that its two sides do not dispute, depth aside."""
    ours, theirs = (_readable_entries(side) for side in _sides(text))
    return {
        name: entry
        for name, entry in (theirs | ours).items()
        if replace(theirs.get(name, entry), depth=entry.depth) == entry
    }


def _sides(text: str) -> tuple[str, str]:
    ours, theirs = [], []
    section = ">"
    for line in text.splitlines():
        if re.match(r"([<|=>])\1{6}", line):
            section = line[0]
            continue
        if section in "<>":
            ours.append(line)
        if section in "=>":
            theirs.append(line)
    return "\n".join(ours), "\n".join(theirs)


def _readable_entries(text: str) -> dict[str, Entry]:
    """Entry by entry, because one side of a merge need not be valid JSON as a whole."""
    entries = {}
    for match in _ENTRY.finditer(text):
        with suppress(ValueError, RecursionError):
            table, _ = json.JSONDecoder().raw_decode(text, match.end())
            if not _flaw(match[1], table):
                entries[match[1]] = _entry(table)
    return entries


def render(entries: Entries, previous: Entries, newline: str = "\n") -> bytes:
    """The lock's bytes. Dependencies that did not change keep the order they had."""
    tables = {}
    for name in sorted(entries, key=lambda name: (name.startswith(MODULES), name)):
        entry = entries[name]
        before = previous.get(name, entry).dependencies
        table = {
            "version": entry.version,
            "depth": entry.depth,
            "source": entry.source,
            "dependencies": before if before == entry.dependencies else entry.dependencies,
            "url": entry.url,
            "hash": entry.hash,
        }
        tables[name] = {key: value for key, value in table.items() if value is not None}
    text = json.dumps({"dependencies": tables}, indent=2, ensure_ascii=False) + "\n"
    return text.replace("\n", newline).encode(errors="backslashreplace")
