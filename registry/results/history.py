"""The results that each project has been told, from which reports and the index are made."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from registry.errors import UnavailableError
from registry.results.result import Result
from registry.results.store import Store, checksum, fields_of
from registry.support.digests import digest


def record(store: Store, project: Path, results: Iterable[Result]) -> bool:
    """A result replaces an earlier one of the very same check. ``unavailable`` is not kept.

    A stored result is not a new run, so it leaves a later failure from elsewhere standing.
    False if the store could not be used.
    """
    root, now = project.resolve(), time.time()
    imported = recorded(store, project, containing=b'"imported": true')
    failed_at = {_key(x): x.checked for x in imported if x.status == "failed"}
    folder = _working_folder(root)
    rows = []
    for each in results:
        key, is_own = _key(each), not each.detail.get("imported")
        is_overtaken = is_own and each.stored and failed_at.get(key, "") > each.checked
        if each.verdict == "unavailable" or is_overtaken:
            continue
        if is_own and each.kind == "model" and folder != ".":
            each = replace(each, detail={**each.detail, "folder": folder})
        document = json.dumps(vars(each)).encode()
        rows.append((str(root), key, now, document, checksum(key, document)))
    statement = "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?)"
    return not rows or bool(store.transaction(lambda x: x.executemany(statement, rows)))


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


def recorded(store: Store, project: Path, containing: bytes = b"{") -> list[Result]:
    """The most recently recorded come last."""
    query = (
        "SELECT key, CAST(document AS BLOB), checksum FROM history "
        "WHERE project = ? AND instr(CAST(document AS BLOB), ?) ORDER BY recorded, rowid"
    )
    values = str(project.resolve()), containing
    rows = store.transaction(lambda database: database.execute(query, values).fetchall())
    return [
        Result(**fields_of(x)) for key, x, seal in rows or () if seal == checksum(key, x or b"")
    ]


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
