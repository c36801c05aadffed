"""The history: the results that each project has been told. Reports and the index come from it."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from registry.errors import UnavailableError
from registry.results.merging import nameable_versions
from registry.results.result import Result
from registry.results.store import DamageError, Store, parse_document
from registry.results.wrong_values import WrongValues, wheel_check
from registry.support.digests import digest


def record(store: Store, project: Path, results: Iterable[Result]) -> bool:
    """Add results to the project's history. Return False if the store could not be used.

    A result replaces an earlier one of the very same check, unless that was a wrong value.
    ``unavailable`` is not kept, nor is a failure for which another package is to blame.
    """
    name = _project_name(project)
    folder = _working_folder(project.resolve())
    kept = []
    for result in results:
        if result.verdict == "unavailable" or "blamed" in result.detail:
            continue
        if folder != "." and not _is_imported(result):
            result = replace(result, detail={**result.detail, "folder": folder})
        kept.append(result)
    if not kept:
        return True
    inserted = store.transaction(lambda database: _insert(database, name, kept), writes=True)
    return inserted is not None


def record_imported(store: Store, project: Path, results: Collection[Result]) -> list[Result]:
    """Add results from elsewhere, all or none, and return those that were new.

    Where they disagree, the failure stands. An old file cannot undo what a later run found, but
    a wrong value counts whenever it was seen.
    """
    earlier = defaultdict(list)
    history = recorded(store, project)
    for result in history:
        earlier[_check_name(result)].append(result)
    failing = {_check_name(result) for result in results if result.status == "failed"}
    wrong_values = WrongValues(history)

    new_results = []
    for result in sorted(results, key=lambda result: result.checked):
        check = _check_name(result)
        if result.verdict == "unavailable" or "blamed" in result.detail:
            continue
        if (check in failing and result.status != "failed") or wrong_values.outweighing(result):
            continue
        if all(_may_follow(result, old) for old in earlier[check]):
            new_results.append(replace(result, detail={**result.detail, "imported": True}))
    if not record(store, project, new_results):
        raise UnavailableError("the results could not be stored", file=store.path)
    return new_results


def recorded(store: Store, project: Path) -> list[Result]:
    """Return the project's history, with the most recently added results last."""
    name = _project_name(project)
    results = store.transaction(lambda database: _read(database, name)) or []
    wrong_values = WrongValues(results)
    return [result for result in results if not wrong_values.outweighing(result)]


def wrong_values_in(store: Store, project: Path) -> WrongValues:
    """Return the wrong values that the project has seen, without reading its other results."""
    name = _project_name(project)
    return WrongValues(store.transaction(lambda database: _mismatches(database, name)) or [])


def forget(store: Store, project: Path, is_meant: Callable[[Result], bool]) -> list[Result]:
    """Remove some wrong values and return them. Their checks then count as never run."""
    name = _project_name(project)

    def remove(database: sqlite3.Connection) -> list[Result]:
        forgotten = list(filter(is_meant, _mismatches(database, name)))
        checks = set(map(wheel_check, forgotten))
        query = "SELECT key, document FROM history WHERE project = ?"
        for key, document in database.execute(query, [name]).fetchall():
            if wheel_check(parse_document(document, Result)) in checks:
                database.execute("DELETE FROM history WHERE project = ? AND key = ?", [name, key])
        releases = {(result.backend, result.version) for result in forgotten}
        database.executemany("DELETE FROM outcomes WHERE backend = ? AND version = ?", releases)
        return forgotten

    forgotten = store.transaction(remove, writes=True)
    if forgotten is None:
        raise UnavailableError("the results could not be changed", file=store.path)
    return forgotten


def versions(store: Store, project: Path, backend: str) -> set[Version]:
    """Return the versions of a backend that the project has had installed from an index."""
    query = """
        SELECT DISTINCT json_extract(text, '$.version')
        FROM (SELECT CAST(document AS TEXT) AS text FROM history WHERE project = ?)
        WHERE json_extract(text, '$.backend') = ? AND json_array_length(text, '$.wheels')
    """
    parameters = [_project_name(project), backend]
    rows = store.transaction(lambda database: database.execute(query, parameters).fetchall())
    return set(nameable_versions(str(version) for (version,) in rows or ()))


def _read(database: sqlite3.Connection, name: str) -> list[Result]:
    # A query through a damaged index leaves rows out without an error, and one may be a failure.
    if database.execute("PRAGMA integrity_check(history)").fetchall() != [("ok",)]:
        raise DamageError("its history is inconsistent")
    query = "SELECT document FROM history WHERE project = ? ORDER BY recorded"
    return _select(database, query, name)


def _mismatches(database: sqlite3.Connection, name: str) -> list[Result]:
    query = """
        SELECT document FROM history
        WHERE project = ? AND instr(CAST(document AS TEXT), '"verdict": "mismatch"')
    """
    return _select(database, query, name)


def _select(database: sqlite3.Connection, query: str, name: str) -> list[Result]:
    # A damaged row is not skipped, because it may be the failure that outweighs a pass.
    # Its error has the whole store set aside.
    return [parse_document(document, Result) for (document,) in database.execute(query, [name])]


def _insert(database: sqlite3.Connection, name: str, results: list[Result]) -> int:
    """Write results after the project's others, and return how many were written."""
    failure_times = {}
    query = "SELECT document FROM history WHERE project = ? AND imported"
    for result in _select(database, query, name):
        if result.status == "failed":
            failure_times[_row_key(result)] = result.checked
    query = "SELECT coalesce(max(recorded) + 1, 0) FROM history WHERE project = ?"
    position = database.execute(query, [name]).fetchone()[0]
    wrong_values = WrongValues(_mismatches(database, name))

    rows = []
    for result in results:
        key = _row_key(result)
        imported = _is_imported(result)
        # A cached result is not a new run, so it leaves a later failure from elsewhere standing.
        if result.stored and not imported and failure_times.get(key, "") > result.checked:
            continue
        if wrong_values.outweighing(result):
            continue
        rows.append((name, key, position, imported, json.dumps(vars(result)).encode()))
        position += 1
    database.executemany("INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?)", rows)
    return len(rows)


def _may_follow(new: Result, old: Result) -> bool:
    """Return True if an imported result may be added after an earlier one of the same check."""
    if WrongValues([new]).outweighing(old):
        return True
    new_failed = new.status == "failed"
    old_failed = old.status == "failed"
    is_other_install = (new.python, new.wheels) != (old.python, old.wheels)
    if is_other_install and (new_failed or not old_failed):
        return True
    # A stored result keeps its time when it is tried beside newer packages.
    if new.checked == old.checked and "today" in new.detail and not (new_failed or old_failed):
        return new.detail["today"] != old.detail.get("today")
    if new.checked and old.checked and new.checked != old.checked:
        return new.checked > old.checked
    return new_failed and not old_failed


def _is_imported(result: Result) -> bool:
    return bool(result.detail.get("imported"))


def _project_name(project: Path) -> str:
    """Spell the project's path as text, which a path need not be."""
    return os.fsencode(project.resolve()).decode(errors="backslashreplace")


def _working_folder(root: Path) -> str:
    """Return the folder from which the paths of a command, as it was typed, start."""
    here = Path.cwd().resolve()
    if here.is_relative_to(root):
        here = here.relative_to(root)
    return here.as_posix()


def _row_key(result: Result) -> str:
    parts = [_check_name(result), result.python, result.wheels]
    # A pass that was not tried beside today's packages must not erase one that was.
    return digest(*parts, "today") if "today" in result.detail else digest(*parts)


def _check_name(result: Result) -> str:
    """Name what was checked and where, whatever the Python and the wheels."""
    parts = [
        result.backend,
        result.version,
        result.platform,
        dict(result.options),
        result.subject,
        result.fingerprint,
    ]
    return json.dumps(parts, sort_keys=True)
