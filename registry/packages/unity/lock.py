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
    """A parsed lock. Malformed parts go into ``findings``, and entries hold no credentials."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.findings = list(document.findings)
        self.conflicted = any(finding.rule == "merge-conflict" for finding in self.findings)
        self.entries: dict[str, Entry] = {}
        tables = document.value.get("dependencies") if document.value else {}
        if not isinstance(tables, dict):
            message = "not a Unity lock: it has no 'dependencies' object"
            self.findings.append(document.finding("invalid-lock", (), message, _REPLACE))
            return
        for name, table in tables.items():
            if cause := _flaw(name, table):
                keys, message = ("dependencies", name), f"{name}: {cause}"
                self.findings.append(document.finding("invalid-lock", keys, message, _REPLACE))
            else:
                self.entries[name] = _entry(table)


def read_lock(path: Path) -> Entries:
    """Return the entries of a lock, by package name."""
    lock = Lock(Document.read(path))
    if lock.conflicted:
        finding = lock.findings[0]
        raise ConflictError(finding.message, file=path, line=finding.line, hint=REBUILD)
    raise_first(lock.findings)
    return lock.entries


def find_cycle(entries: Entries) -> list[str]:
    """Return a list of packages that each depend on the next in a cycle, or an empty list."""
    # Some Editors ship a cycle of their own.
    graph = {
        name: entry.dependencies for name, entry in entries.items() if entry.source != "builtin"
    }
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
    valid = {
        "version": isinstance(table.get("version"), str),
        "depth": type(table.get("depth")) is int and table["depth"] >= 0,
        "source": table.get("source") in SOURCES,
        "dependencies": isinstance(needs, dict)
        and all(NAME.fullmatch(key) and isinstance(value, str) for key, value in needs.items()),
        "url": isinstance(table.get("url", ""), str),
        "hash": isinstance(table.get("hash", ""), str),
    }
    return next((f"{key!r} is missing or malformed" for key in valid if not valid[key]), None)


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
    """Return the entries on which the two sides of a merge conflict agree, ignoring depth."""
    ours, theirs = (_readable_entries(side) for side in _sides(text))
    agreed = dict(theirs)
    for name, entry in ours.items():
        if name in theirs and replace(theirs[name], depth=entry.depth) != entry:
            del agreed[name]
        else:
            agreed[name] = entry
    return agreed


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
    """Parse each entry separately, because one side of a merge need not be valid JSON."""
    entries = {}
    for match in _ENTRY.finditer(text):
        with suppress(ValueError, RecursionError):
            table, _ = json.JSONDecoder().raw_decode(text, match.end())
            if not _flaw(match[1], table):
                entries[match[1]] = _entry(table)
    return entries


def render(entries: Entries, previous: Entries, newline: str = "\n") -> bytes:
    """Return the lock's bytes. Dependencies that did not change keep the order they had."""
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
