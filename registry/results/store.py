"""Outcomes in SQLite, keyed by everything that could change them."""

import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from registry.errors import InputError
from registry.results.result import Outcome
from registry.support.home import data_folder
from registry.support.observer import SILENT, Observer

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS outcomes (
    key TEXT PRIMARY KEY,
    backend TEXT NOT NULL,
    version TEXT NOT NULL,
    document BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS history (
    project TEXT NOT NULL,
    key TEXT NOT NULL,
    recorded REAL NOT NULL,
    document BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (project, key)
)
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_T = TypeVar("_T")


class Store:
    """Safe for many threads and processes. If it fails, checks go on without it, and say so."""

    def __init__(self, observer: Observer = SILENT) -> None:
        self.path = data_folder() / "results.sqlite"
        self._observer = observer
        self._turn = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._disconnect()

    def read(self, keys: Iterable[str]) -> dict[str, Outcome]:
        query = (
            "SELECT key, CAST(document AS BLOB), checksum FROM outcomes "
            "WHERE key IN (SELECT value FROM json_each(?))"
        )
        wanted = json.dumps(list(keys))
        rows = self.transaction(lambda database: database.execute(query, [wanted]).fetchall())
        # SQLite does not notice a changed byte inside a row.
        return {
            key: Outcome(**fields_of(document))
            for key, document, seal in rows or ()
            if seal == checksum(key, document or b"")
        }

    def write(self, backend: str, version: str, outcomes: Mapping[str, Outcome]) -> None:
        rows = []
        for key, outcome in outcomes.items():
            if outcome.verdict != "unavailable":
                document = json.dumps(vars(outcome)).encode()
                rows.append((key, backend, version, document, checksum(key, document)))
        statement = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)"
        if rows:
            self.transaction(lambda database: database.executemany(statement, rows))

    def tally(self) -> dict[tuple[str, str], int]:
        """How many outcomes are stored, by backend and version."""
        query = "SELECT backend, version, count(*) FROM outcomes GROUP BY backend, version"
        rows = self.transaction(lambda database: database.execute(query).fetchall())
        return {(backend, version): count for backend, version, count in rows or ()}

    def transaction(self, action: Callable[[sqlite3.Connection], _T]) -> _T | None:
        """The action's value, or None if the store could not be used."""
        with self._turn:
            try:
                self._connection = self._connection or _connect(self.path)
                with self._connection:
                    return action(self._connection)
            except (sqlite3.Error, OSError) as error:
                self._disconnect()
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                    self._set_aside()
                else:
                    self._observer.warn(f"{self.path}: results are not being kept ({error})")
                return None

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _set_aside(self) -> None:
        kept = self.path.with_name(f"results.damaged-{time.time_ns()}.sqlite")
        for ending in ("", "-journal"):
            with suppress(OSError):
                Path(f"{self.path}{ending}").rename(f"{kept}{ending}")
        self._observer.warn(f"the result store was damaged, and is set aside as {kept}")


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
    try:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise InputError(
                f"store format {found} is newer than this program, which reads {FORMAT}",
                file=path,
                hint="Upgrade backend-registry, or set REGISTRY_HOME to another folder.",
            )
        if found < FORMAT:
            connection.executescript(
                f"BEGIN IMMEDIATE; {_SCHEMA}; PRAGMA user_version = {FORMAT}; COMMIT"
            )
    except BaseException:
        connection.close()
        raise
    return connection


def checksum(key: str, document: bytes) -> int:
    return zlib.crc32(document, zlib.crc32(str(key).encode()))


def fields_of(document: bytes) -> dict[str, Any]:
    return {
        name: tuple(x) if isinstance(x, list) else x for name, x in json.loads(document).items()
    }
