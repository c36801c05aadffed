"""The store's formats, and rows and files that cannot be read."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from registry.errors import InputError
from registry.results import history
from registry.results.store import CacheRow, Store
from registry.support.observer import Observer
from tests.helpers.results import result

FORMAT_1 = Path(__file__).parents[1] / "compatibility" / "0.1.0" / "results.sqlite"
APPLICATION = 0x52475300
OUTCOMES = {"good": CacheRow("pass", "agrees"), "bad": CacheRow("mismatch", "differs")}
RESULTS = [result(python="3.11"), result(python="3.12", verdict="mismatch")]
BROKEN_DOCUMENTS = [
    "substr(document, 1, 20)",
    "x'ff'",
    "7",
    "'[]'",
    "'{}'",
    "replace(document, 'mismatch', 'mismatcx')",
    "replace(document, 'message', 'massage')",
]


class Warnings(Observer, list):
    def warn(self, message):
        self.append(message)


@pytest.fixture
def warnings():
    return Warnings()


@pytest.fixture
def store(warnings, tmp_path):
    store = Store(warnings)
    store.write("toy", "1", OUTCOMES)
    history.record(store, tmp_path, RESULTS)
    return store


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_an_empty_store_has_nothing(warnings, tmp_path):
    store = Store(warnings)
    assert (store.read(["good"]), store.tally(), history.recorded(store, tmp_path)) == ({}, {}, [])
    assert warnings == []


@pytest.mark.parametrize("document", BROKEN_DOCUMENTS)
def test_a_broken_row_of_the_cache_is_a_miss(store, document):
    execute(store.path, f"UPDATE outcomes SET document = {document} WHERE key = 'bad'")
    assert store.read(OUTCOMES) == {"good": OUTCOMES["good"]}


@pytest.mark.parametrize("document", BROKEN_DOCUMENTS)
def test_a_broken_row_of_the_history_lets_no_pass_stand(store, warnings, tmp_path, document):
    execute(store.path, f"UPDATE history SET document = {document} WHERE recorded = 1")
    assert history.recorded(store, tmp_path) == []
    assert ["set aside" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "statement", ["DROP TABLE outcomes", "PRAGMA user_version = 3", "PRAGMA application_id = 1"]
)
def test_a_damaged_file_is_kept_and_a_new_one_is_used(store, home, statement):
    other_command = Store()
    assert other_command.read(OUTCOMES) == OUTCOMES
    execute(store.path, statement)
    damaged = store.path.read_bytes()
    store.write("toy", "1", {"good": OUTCOMES["good"]})
    other_command.write("toy", "1", {"bad": OUTCOMES["bad"]})
    assert store.read(OUTCOMES) == OUTCOMES
    assert [path.read_bytes() for path in home.glob("results.damaged-*")] == [damaged]


def test_a_newer_format_is_left_alone(store):
    execute(store.path, "PRAGMA user_version = 3")
    execute(store.path, f"PRAGMA application_id = {APPLICATION + 3}")
    before = store.path.read_bytes()
    with pytest.raises(InputError, match="format 3 is newer"):
        store.write("toy", "1", OUTCOMES)
    assert store.path.read_bytes() == before


def test_format_1_is_read_unchanged_and_migrates_whole_at_the_first_write(warnings):
    def rows():
        cache = execute(store.path, "SELECT key, backend, version, document FROM outcomes")
        query = "SELECT project, key, recorded, imported, document FROM history"
        return set(cache + execute(store.path, query))

    store = Store(warnings)
    shutil.copyfile(FORMAT_1, store.path)
    before = rows()
    assert (len(before), sum(store.tally().values())) == (5, 2)
    assert store.path.read_bytes() == FORMAT_1.read_bytes()

    store.write("toy", "1", OUTCOMES)
    assert before < rows()
    assert (store.read(OUTCOMES), warnings) == (OUTCOMES, [])
    # With both of these marks, 0.1.0 asks for an upgrade and does not set the file aside.
    assert execute(store.path, "PRAGMA user_version") == [(2,)]
    assert execute(store.path, "PRAGMA application_id") == [(APPLICATION + 2,)]
