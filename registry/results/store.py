"""The SQLite file of results. It holds the cache, and the history that ``history.py`` keeps.

The cache is the ``outcomes`` table. Its keys cover everything that could change an outcome.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from registry.errors import InputError
from registry.results.result import VERDICTS, Evidence
from registry.support.home import data_folder
from registry.support.observer import SILENT, Observer
from registry.support.scratch import exclusive_lock

FORMAT = 2
# The file's application_id is this plus its format, so that damage is not taken for a new format.
_APPLICATION = 0x52475300
_CREATE = """
    CREATE TABLE outcomes (
        key TEXT PRIMARY KEY, backend TEXT NOT NULL, version TEXT NOT NULL, document BLOB NOT NULL
    );
    CREATE TABLE history (
        project TEXT NOT NULL, key TEXT NOT NULL, recorded INTEGER NOT NULL,
        imported INTEGER NOT NULL, document BLOB NOT NULL, PRIMARY KEY (project, key)
    );
"""
# Format 1 also had a checksum for each row, and a table of their sums.
_MIGRATE_FROM_1 = f"""
    ALTER TABLE outcomes RENAME TO old_outcomes;
    ALTER TABLE history RENAME TO old_history;
    {_CREATE}
    INSERT INTO outcomes SELECT key, backend, version, document FROM old_outcomes;
    INSERT INTO history SELECT project, key, recorded, imported, document FROM old_history;
    DROP TABLE old_outcomes;
    DROP TABLE old_history;
    DROP TABLE totals;
"""
_UPGRADES = {0: _CREATE, 1: _MIGRATE_FROM_1}
# SQLITE_ERROR stands for a missing table or column. Other codes blame the disk or another process.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_T = TypeVar("_T")


class DamageError(Exception):
    """The store's file holds something that this program cannot have written."""


@dataclass(frozen=True)
class CacheRow:
    """The part of a result that is cached. Its key decides the rest."""

    verdict: str
    message: str
    oracle: str = ""
    operators: tuple[str, ...] = ()
    detail: Evidence = field(default_factory=Evidence)
    checked: str = ""


class Store:
    """Safe for many threads and processes. If it fails, checks go on without it, and say so.

    Each transaction has a connection of its own, so there is nothing to close.
    """

    def __init__(self, observer: Observer = SILENT) -> None:
        self.path = data_folder() / "results.sqlite"
        self._observer = observer

    def read(self, keys: Iterable[str]) -> dict[str, CacheRow]:
        """Return the cached outcomes that have those keys. A damaged row is left out."""
        # Each key is taken from its row, so a damaged index cannot pair it with another's outcome.
        query = """
            SELECT key, document FROM outcomes WHERE rowid IN (
                SELECT rowid FROM outcomes WHERE key IN (SELECT value FROM json_each(?))
            )
        """
        wanted = set(keys)
        parameters = [json.dumps(list(wanted))]
        rows = self.transaction(lambda database: database.execute(query, parameters).fetchall())
        outcomes = {}
        for key, document in rows or ():
            if key in wanted:
                with suppress(DamageError):
                    outcomes[key] = parse_document(document, CacheRow)
        return outcomes

    def write(self, backend: str, version: str, outcomes: Mapping[str, CacheRow]) -> None:
        """Add outcomes to the cache, by key. ``unavailable`` is not kept."""
        rows = []
        for key, outcome in outcomes.items():
            if outcome.verdict != "unavailable":
                rows.append((key, backend, version, json.dumps(vars(outcome)).encode()))
        statement = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)"
        if rows:
            self.transaction(lambda database: database.executemany(statement, rows), writes=True)

    def tally(self) -> dict[tuple[str, str], int]:
        """Count the cached outcomes, by backend and version."""
        query = "SELECT backend, version, count(*) FROM outcomes GROUP BY backend, version"
        rows = self.transaction(lambda database: database.execute(query).fetchall())
        return {(backend, version): count for backend, version, count in rows or ()}

    def transaction(
        self, action: Callable[[sqlite3.Connection], _T], *, writes: bool = False
    ) -> _T | None:
        """Return the action's value, or None if the store cannot be used or has nothing to read.

        A damaged file is set aside, and the action runs again on a new one.
        """
        try:
            with suppress(DamageError):
                return self._run(action, writes)
            with exclusive_lock(self.path.parent):
                with suppress(DamageError):  # Another command may have set it aside meanwhile.
                    return self._run(action, writes)
                self._set_aside()
                return self._run(action, writes)
        except (sqlite3.Error, OSError, DamageError) as error:
            cause = getattr(error, "strerror", None) or error
            self._observer.warn(
                f"{self.path}: results are not being kept, so `report` and `serve` will not "
                f"know of them ({cause})"
            )
            return None

    def _run(self, action: Callable[[sqlite3.Connection], _T], writes: bool) -> _T | None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=60, isolation_level=None)
        database.text_factory = lambda data: data.decode(errors="replace")
        try:
            with closing(database), database:
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                found = self._read_format(database)
                # Format 1 can be read as it is, so a read-only store needs no upgrade.
                if writes and found < FORMAT:
                    _upgrade(database, found)
                elif found == 0:
                    return None
                return action(database)
        except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema.
            raise DamageError("its schema is not text") from error
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES:
                raise DamageError(error) from error
            raise

    def _read_format(self, database: sqlite3.Connection) -> int:
        """Return the file's format, which is 0 if the file is new."""
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        application = database.execute("PRAGMA application_id").fetchone()[0]
        if found == 0 and application == 0:
            return 0
        if found < 1 or application != _APPLICATION + found:
            raise DamageError("it is not a store of results")
        if found > FORMAT:
            raise InputError(
                f"store format {found} is newer than this program, which reads {FORMAT}",
                file=self.path,
                hint="Upgrade backend-registry, or set REGISTRY_HOME to another folder.",
            )
        return found

    def _set_aside(self) -> None:
        kept = self.path.with_name(f"results.damaged-{time.time_ns()}.sqlite")
        with suppress(FileNotFoundError):
            Path(f"{self.path}-journal").rename(f"{kept}-journal")
        self.path.rename(kept)
        self._observer.warn(
            f"the result store was damaged, and is set aside as {kept}; run `registry check`, "
            "and import again any results from elsewhere"
        )


def parse_document(document: bytes, kind: Callable[..., _T]) -> _T:
    """Turn a row's JSON into an instance of the class ``kind``, or raise ``DamageError``."""
    try:
        fields = json.loads(document)
        if fields["verdict"] not in VERDICTS:
            raise DamageError("a row has an unknown verdict")
        for name, value in fields.items():
            if isinstance(value, list):
                fields[name] = tuple(value)
        return kind(**fields)
    except (ValueError, TypeError, KeyError) as error:
        raise DamageError("a row cannot be read") from error


def _upgrade(database: sqlite3.Connection, found: int) -> None:
    # executescript would commit the transaction that is open.
    for statement in _UPGRADES[found].split(";"):
        database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT}")
    database.execute(f"PRAGMA application_id = {_APPLICATION + FORMAT}")
