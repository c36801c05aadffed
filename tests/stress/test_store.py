"""Damage anywhere in the result store: its header, its pages, and rows that still parse."""

import random
import sqlite3
from contextlib import closing

import pytest

from registry.errors import InputError
from registry.results import history, store
from registry.results.result import Outcome
from registry.results.store import Store
from registry.support.observer import Observer
from tests.helpers.results import result

pytestmark = pytest.mark.stress
VERDICTS = ["pass", "mismatch", "pass"] * 6
OUTCOMES = {f"key{n}": Outcome(verdict, f"of key{n}") for n, verdict in enumerate(VERDICTS)}
RESULTS = [result(f"1.{n}", verdict=x, kind="case") for n, x in enumerate(VERDICTS)]
PAGE = 4096


class Warnings(Observer):
    def __init__(self):
        self.said = []

    def warn(self, message):
        self.said.append(message)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    def connect(path, original=store._connect):
        (database := original(path)).execute("PRAGMA synchronous = OFF")
        return database

    monkeypatch.setattr(store, "_connect", connect)


@pytest.fixture
def path(tmp_path):
    return fill(tmp_path)


def fill(project):
    with Store() as own:
        own.write("toy", "1", OUTCOMES)
        history.record(own, project, RESULTS)
        return own.path


def read(project):
    with Store(warnings := Warnings()) as own:
        return own.read(OUTCOMES), history.recorded(own, project), warnings.said


def assert_nothing_false_and_recovery(project):
    """Returns whether anything was lost."""
    outcomes, recorded, said = read(project)
    assert outcomes.items() <= OUTCOMES.items()
    if recorded != RESULTS:
        assert [x for x in recorded if x not in RESULTS or x.verdict == "pass"] == []
        assert "registry check" in " ".join(said)
    fill(project)
    if read(project)[:2] != (OUTCOMES, RESULTS):  # The writes may have met more of the damage.
        fill(project)
        assert read(project) == (OUTCOMES, RESULTS, [])
    return (outcomes, recorded) != (OUTCOMES, RESULTS)


@pytest.mark.parametrize("part", ["header", "pages' heads", "rows"])
def test_a_flipped_bit(path, tmp_path, part):
    sound, pick = path.read_bytes(), random.Random(part)
    positions = {
        "header": range(100),
        "pages' heads": [page + n for page in range(PAGE, len(sound), PAGE) for n in range(16)],
        "rows": pick.sample([n for n, byte in enumerate(sound) if byte], 300),
    }[part]
    losses = 0
    for position in positions:
        data = bytearray(sound)
        data[position] ^= 1 << pick.randrange(8)
        path.write_bytes(data)
        losses += assert_nothing_false_and_recovery(tmp_path)
    assert losses


def test_a_lost_page(path, tmp_path):
    sound = path.read_bytes()
    for start in range(0, len(sound), PAGE):
        path.write_bytes(sound[:start] + bytes(PAGE) + sound[start + PAGE :])
        assert_nothing_false_and_recovery(tmp_path)
        path.write_bytes(sound[: start + PAGE // 2])
        assert_nothing_false_and_recovery(tmp_path)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE outcomes SET document = replace(document, 'mismatch', 'pass')",
        "UPDATE history SET document = replace(document, 'mismatch', 'pass')",
        "DELETE FROM outcomes WHERE key = 'key1'; UPDATE outcomes SET key = 'key1' WHERE rowid = 1",
        "DELETE FROM history WHERE recorded = 1",
        "UPDATE history SET project = 'other' WHERE recorded = 1",
        "UPDATE history SET recorded = 99 WHERE recorded = 0",
        "UPDATE history SET imported = 1",
        "UPDATE history SET document = 7, checksum = 'x' WHERE recorded = 1",
        "DELETE FROM totals",
        "DROP TABLE outcomes",
        "PRAGMA user_version = 2",
    ],
)
def test_rows_that_still_parse(path, tmp_path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)
    assert assert_nothing_false_and_recovery(tmp_path)


def test_a_newer_format_is_left_alone(path, tmp_path):
    with closing(sqlite3.connect(path)) as database:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        database.executescript(
            f"PRAGMA user_version = 2; PRAGMA application_id = {application + 1}"
        )
    before = path.read_bytes()
    with pytest.raises(InputError, match="format 2 is newer"):
        read(tmp_path)
    assert path.read_bytes() == before
