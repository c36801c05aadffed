"""The results that each project has been told, from which reports and the index are made."""

import json
import time
from collections.abc import Iterable
from pathlib import Path

from registry.results.result import Result
from registry.results.store import Store, checksum, fields_of
from registry.support.digests import digest


def record(store: Store, project: Path, results: Iterable[Result]) -> None:
    """A result replaces an earlier one of the very same check. ``unavailable`` is not kept."""
    root, now = str(project.resolve()), time.time()
    rows = []
    for each in results:
        if each.verdict != "unavailable":
            where = each.backend, each.version, each.platform, each.python, each.wheels
            key = digest(where, each.subject, each.fingerprint)
            document = json.dumps(vars(each)).encode()
            rows.append((root, key, now, document, checksum(key, document)))
    if rows:
        statement = "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?)"
        store.transaction(lambda database: database.executemany(statement, rows))


def recorded(store: Store, project: Path) -> list[Result]:
    """The most recently recorded come last."""
    query = (
        "SELECT key, CAST(document AS BLOB), checksum FROM history "
        "WHERE project = ? ORDER BY recorded, rowid"
    )
    root = str(project.resolve())
    rows = store.transaction(lambda database: database.execute(query, [root]).fetchall())
    return [
        Result(**fields_of(x)) for key, x, seal in rows or () if seal == checksum(key, x or b"")
    ]
