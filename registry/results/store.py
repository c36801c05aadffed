"""Outcomes in SQLite, keyed by everything that could change them."""

import json
import os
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
from registry.support.scratch import alone

FORMAT = 1
AFTER_LOSS = "run `registry check`, and import again any results from elsewhere"
# The file's application_id is this plus its format, so that damage is not taken for a new format.
_APPLICATION = 0x52475300
_SCHEMA = (
    "CREATE TABLE outcomes (key TEXT PRIMARY KEY, backend TEXT NOT NULL, version TEXT NOT NULL, "
    "document BLOB NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE history (project TEXT NOT NULL, key TEXT NOT NULL, recorded INTEGER NOT NULL, "
    "imported INTEGER NOT NULL, document BLOB NOT NULL, checksum INTEGER NOT NULL, "
    "PRIMARY KEY (project, key))",
    # The sum of the checksums of a project's history, which shows whether a row has gone.
    "CREATE TABLE totals (project TEXT PRIMARY KEY, total INTEGER NOT NULL)",
)
# Any other error is the file's fault.
_CIRCUMSTANCES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_NOLFS),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_TOOBIG),
}
_FAULTS = (sqlite3.Error, OSError, UnicodeDecodeError, MemoryError)
_T = TypeVar("_T")


class Store:
    """Safe for many threads and processes. If it fails, checks go on without it, and say so."""

    def __init__(self, observer: Observer = SILENT) -> None:
        self.path = data_folder() / "results.sqlite"
        self.observer = observer
        self._turn = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened: int | None = None
        """The inode that the connection is to."""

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
            if seal == checksum(document, key)
        }

    def write(self, backend: str, version: str, outcomes: Mapping[str, Outcome]) -> None:
        rows = []
        for key, outcome in outcomes.items():
            if outcome.verdict != "unavailable":
                document = json.dumps(vars(outcome)).encode()
                rows.append((key, backend, version, document, checksum(document, key)))
        statement = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)"
        if rows:
            self.transaction(lambda database: database.executemany(statement, rows), writes=True)

    def tally(self) -> dict[tuple[str, str], int]:
        """How many outcomes are stored, by backend and version."""
        query = "SELECT backend, version, count(*) FROM outcomes GROUP BY backend, version"
        rows = self.transaction(lambda database: database.execute(query).fetchall())
        return {(backend, version): count for backend, version, count in rows or ()}

    def transaction(
        self, action: Callable[[sqlite3.Connection], _T], *, writes: bool = False
    ) -> _T | None:
        """The action's value, or None if the store could not be used."""
        with self._turn:
            for _ in range(2):
                try:
                    with self._connected() as database:
                        database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                        return action(database)
                except _FAULTS as error:
                    self._disconnect()
                    cause = getattr(error, "strerror", None) or str(error)
                    if not (self._is_damage(error) and self._set_aside()):
                        break
            self.observer.warn(
                f"{self.path}: results are not being kept, so `report` and `serve` will not "
                f"know of them ({cause})"
            )
            return None

    def _connected(self) -> sqlite3.Connection:
        if self._opened != _inode(self.path):  # Another command has set it aside.
            self._disconnect()
        if self._connection is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._opened = _inode(self.path)
            self._connection = _connect(self.path)
            self._opened = self._opened or _inode(self.path)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _is_damage(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_READONLY:  # A byte in the header can say so too.
            return os.access(self.path, os.W_OK)
        if any(Path(f"{self.path}{ending}").is_dir() for ending in ("", "-journal")):
            return True
        return not isinstance(error, OSError) and code & 0xFF not in _CIRCUMSTANCES

    def _set_aside(self) -> bool:
        """Whether the way is clear for a new store."""
        kept = self.path.with_name(f"results.damaged-{time.time_ns()}.sqlite")
        with alone(self.path.parent):
            if self._opened != _inode(self.path):
                return True
            for ending in ("-journal", ""):
                with suppress(OSError):
                    Path(f"{self.path}{ending}").rename(f"{kept}{ending}")
        if kept.exists():
            self.observer.warn(
                f"the result store was damaged, and is set aside as {kept}; {AFTER_LOSS}"
            )
        return kept.exists()


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)
    database.text_factory = lambda data: data.decode(errors="replace")
    try:
        if _marks(database) == (0, 0, set()):
            with database:
                database.execute("BEGIN IMMEDIATE")
                if _marks(database) == (0, 0, set()):
                    for statement in _SCHEMA:
                        database.execute(statement)
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                    database.execute(f"PRAGMA application_id = {_APPLICATION + FORMAT}")
        found, application, tables = _marks(database)
        if found > FORMAT and application == _APPLICATION + found:
            raise InputError(
                f"store format {found} is newer than this program, which reads {FORMAT}",
                file=path,
                hint="Upgrade backend-registry, or set REGISTRY_HOME to another folder.",
            )
        if (found, application) != (FORMAT, _APPLICATION + FORMAT) or not tables >= {*_SCHEMA}:
            raise sqlite3.DatabaseError("it is not a store of results")
    except BaseException:
        database.close()
        raise
    return database


def _marks(database: sqlite3.Connection) -> tuple[int, int, set[str]]:
    """The format, the application and the tables, all as of one moment."""
    query = (
        "SELECT user_version, application_id, sql "
        "FROM pragma_user_version, pragma_application_id LEFT JOIN sqlite_master"
    )
    rows = database.execute(query).fetchall()
    return rows[0][0], rows[0][1], {sql for *_, sql in rows if sql}


def checksum(document: bytes | None, *place: object) -> int:
    return zlib.crc32(document or b"", zlib.crc32("\0".join(map(str, place)).encode()))


def fields_of(document: bytes) -> dict[str, Any]:
    return {
        name: tuple(x) if isinstance(x, list) else x for name, x in json.loads(document).items()
    }
