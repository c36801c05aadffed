"""The results that each project has been told, from which reports and the index are made."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from registry.errors import UnavailableError
from registry.results.result import Result
from registry.results.store import AFTER_LOSS, Store, checksum, fields_of
from registry.support.digests import digest


class _Row(NamedTuple):
    key: str
    recorded: int
    """Its place in the order of recording."""
    imported: int
    document: bytes
    checksum: int

    @property
    def result(self) -> Result:
        return Result(**fields_of(self.document))


def record(store: Store, project: Path, results: Iterable[Result]) -> bool:
    """A result replaces an earlier one of the very same check. ``unavailable`` is not kept.

    A stored result is not a new run, so it leaves a later failure from elsewhere standing.
    False if the store could not be used.
    """
    name, folder = _name(project), _working_folder(project.resolve())
    told = [each for each in results if each.verdict != "unavailable"]

    def add(database: sqlite3.Connection) -> bool:
        rows = _mended_rows(store, database, name)
        imported = (x.result for x in rows if x.imported)
        failed_at = {_key(x): x.checked for x in imported if x.status == "failed"}
        news = []
        for number, each in enumerate(told, rows[-1].recorded + 1 if rows else 0):
            key, is_own = _key(each), not each.detail.get("imported")
            if is_own and each.stored and failed_at.get(key, "") > each.checked:
                continue
            if is_own and each.kind == "model" and folder != ".":
                each = replace(each, detail={**each.detail, "folder": folder})
            document = json.dumps(vars(each)).encode()
            place = key, number, int(not is_own)
            news.append(_Row(*place, document, checksum(document, name, *place)))
        _write(database, name, rows, news)
        return True

    return not told or bool(store.transaction(add, writes=True))


def record_imported(store: Store, project: Path, results: Collection[Result]) -> list[Result]:
    """Record results from elsewhere, all or none, and return those that were news.

    Where they disagree, the failure stands. An old file cannot undo what a later run found.
    """
    known = defaultdict(list)
    for each in recorded(store, project):
        known[_check(each)].append(each)
    failing = {_check(each) for each in results if each.status == "failed"}
    news = [
        replace(each, detail={**each.detail, "imported": True})
        for each in sorted(results, key=lambda result: result.checked)
        if each.verdict != "unavailable"
        and (each.status == "failed" or _check(each) not in failing)
        and all(_may_follow(each, old) for old in known[_check(each)])
    ]
    if not record(store, project, news):
        raise UnavailableError("the results could not be stored", file=store.path)
    return news


def recorded(store: Store, project: Path) -> list[Result]:
    """The most recently recorded come last."""
    name = _name(project)
    rows, is_whole = store.transaction(lambda database: _read(database, name)) or ([], True)
    if not is_whole:
        rows = store.transaction(lambda x: _mended_rows(store, x, name), writes=True) or []
    return [row.result for row in rows]


def _read(database: sqlite3.Connection, name: str) -> tuple[list[_Row], bool]:
    """The rows that are intact, and whether those are all that there should be."""
    query = (
        "SELECT key, recorded, imported, CAST(document AS BLOB), checksum "
        "FROM history WHERE project = ?"
    )
    found = [*map(_Row._make, database.execute(query, [name]))]
    rows = [
        x for x in found if x.checksum == checksum(x.document, name, x.key, x.recorded, x.imported)
    ]
    total = database.execute("SELECT total FROM totals WHERE project = ?", [name]).fetchone()
    is_whole = len(rows) == len(found) and sum(x.checksum for x in rows) == (total or [0])[0]
    return sorted(rows, key=lambda row: row.recorded), is_whole


def _mended_rows(store: Store, database: sqlite3.Connection, name: str) -> list[_Row]:
    """A lost row may have been the failure that outweighed a pass, so only failures stay."""
    rows, is_whole = _read(database, name)
    if is_whole:
        return rows
    if database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("its tables are damaged")
    failures = [row for row in rows if row.result.status in ("failed", "expected")]
    database.execute("DELETE FROM history WHERE project = ?", [name])
    _write(database, name, [], failures)
    store.observer.warn(
        f"{store.path}: some of this project's results were damaged, so its passes no longer "
        f"count; {AFTER_LOSS}"
    )
    return failures


def _write(database: sqlite3.Connection, name: str, rows: list[_Row], news: list[_Row]) -> None:
    statement = "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?)"
    database.executemany(statement, [(name, *row) for row in news])
    total = sum({row.key: row.checksum for row in (*rows, *news)}.values())
    database.execute("INSERT OR REPLACE INTO totals VALUES (?, ?)", [name, total])


def _name(project: Path) -> str:
    """A path need not be valid text."""
    return os.fsencode(project.resolve()).decode(errors="backslashreplace")


def _may_follow(new: Result, old: Result) -> bool:
    fails, failed = new.status == "failed", old.status == "failed"
    if (new.python, new.wheels) != (old.python, old.wheels) and (fails or not failed):
        return True
    if new.checked and old.checked and new.checked != old.checked:
        return new.checked > old.checked
    return fails and not failed


def _working_folder(root: Path) -> str:
    """A model's path, as it was typed, starts from here."""
    here = Path.cwd().resolve()
    return (here.relative_to(root) if here.is_relative_to(root) else here).as_posix()


def _key(result: Result) -> str:
    return digest(_check(result), result.python, result.wheels)


def _check(result: Result) -> str:
    where = [result.backend, result.version, result.platform, dict(result.options)]
    return json.dumps([*where, result.subject, result.fingerprint], sort_keys=True)
