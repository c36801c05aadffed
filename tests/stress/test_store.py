"""Damage anywhere in the store's file gives no traceback and hides no failure behind passes."""

import random
import sqlite3
from contextlib import suppress

import pytest

from registry.results import history
from registry.results.store import CacheRow, Store
from registry.support.digests import digest
from registry.support.observer import Observer
from tests.helpers.results import result

pytestmark = pytest.mark.stress
VERDICTS = ["pass", "mismatch", "pass"] * 6
OUTCOMES = {digest(n): CacheRow(verdict, f"of key{n}") for n, verdict in enumerate(VERDICTS)}
RESULTS = [result(f"1.{n}", verdict=verdict, kind="case") for n, verdict in enumerate(VERDICTS)]
PAGE = 4096


class Warnings(Observer, list):
    def warn(self, message):
        self.append(message)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    def connect(*arguments, original=sqlite3.connect, **options):
        database = original(*arguments, **options)
        with suppress(sqlite3.Error, UnicodeDecodeError):
            database.execute("PRAGMA synchronous = OFF")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A result that is recorded from another folder gains its name.
    fill(Store(), tmp_path)
    return Store().path


def fill(store, project):
    store.write("toy", "1", OUTCOMES)
    history.record(store, project, RESULTS)


def assert_nothing_false_and_recovery(project):
    """Return whether the store was set aside."""
    warnings = Warnings()
    store = Store(warnings)
    for key, outcome in store.read(OUTCOMES).items():
        assert outcome.verdict == OUTCOMES[key].verdict
    verdicts = sorted(found.verdict for found in history.recorded(store, project))
    assert verdicts in ([], sorted(VERDICTS))

    for _ in range(2):  # The writes may meet more of the damage.
        fill(store, project)
        store.read(OUTCOMES), history.recorded(store, project)
    fill(store, project)
    if not any("not being kept" in warning for warning in warnings):
        # A damaged index of the cache may go on missing a row, which only costs time.
        assert store.read(OUTCOMES).items() <= OUTCOMES.items()
        recorded = history.recorded(store, project)
        assert [wanted for wanted in RESULTS if wanted not in recorded] == []
    return any("set aside" in warning for warning in warnings)


@pytest.mark.parametrize("part", ["header", "pages' heads", "rows"])
def test_a_flipped_bit(path, tmp_path, part):
    sound, pick = path.read_bytes(), random.Random(part)
    positions = {
        "header": range(100),
        "pages' heads": [page + n for page in range(PAGE, len(sound), PAGE) for n in range(16)],
        "rows": pick.sample([n for n, byte in enumerate(sound) if byte], 300),
    }[part]
    times_set_aside = 0
    for position in positions:
        data = bytearray(sound)
        data[position] ^= 1 << pick.randrange(8)
        path.write_bytes(data)
        times_set_aside += assert_nothing_false_and_recovery(tmp_path)
    assert times_set_aside


def test_a_lost_page(path, tmp_path):
    sound = path.read_bytes()
    for start in range(0, len(sound), PAGE):
        path.write_bytes(sound[:start] + bytes(PAGE) + sound[start + PAGE :])
        assert assert_nothing_false_and_recovery(tmp_path)
        path.write_bytes(sound[: start + PAGE // 2])
        assert_nothing_false_and_recovery(tmp_path)
