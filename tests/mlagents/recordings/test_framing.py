import tracemalloc
from contextlib import suppress
from itertools import accumulate
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.errors import InputError
from registry.mlagents.recordings import framing
from registry.recordings import DemoReader, read_demo, summarize_demo
from registry.support.observer import SILENT
from tests.helpers.demos import (
    brain,
    demo,
    field,
    framed,
    observation,
    png_of,
    record,
    varint,
    write_sample,
)

# Lengths of one to three bytes, and some that share their first byte.
PADDINGS = st.integers(0, 300) | st.integers(16_340, 16_390) | st.sampled_from([200, 328, 456])


def numbered(paddings):
    return [
        record(observation([1], [number]), agent=field(20, bytes(padding)))
        for number, padding in enumerate(paddings)
    ]


def numbers_in(path):
    reader = DemoReader(path, observer=SILENT)
    return reader.read().observations[0][:, 0].tolist(), reader.warnings


@settings(max_examples=300)
@given(
    runs=st.lists(st.tuples(PADDINGS, st.integers(1, 5)), min_size=1, max_size=5),
    block=st.integers(16, 400) | st.just(framing.BLOCK_BYTES),
    trailer=st.booleans(),
    data=st.data(),
)
def test_a_cut_anywhere_leaves_the_whole_records(saved, runs, block, trailer, data):
    records = numbered([padding for padding, count in runs for _ in range(count)])
    whole = demo(records, trailer=trailer)
    ends = list(accumulate(map(len, map(framed, records)), initial=len(demo([]))))[1:]
    near_an_end = st.builds(int.__add__, st.sampled_from(ends), st.integers(-2, 4))
    cut = data.draw(st.integers(0, len(whole)) | near_an_end)
    count = sum(end <= cut for end in ends)
    with patch.object(framing, "BLOCK_BYTES", block):
        if not count:
            with pytest.raises(InputError, match=r"no whole record|not a demo"):
                numbers_in(saved(whole[:cut]))
            return
        numbers, warnings = numbers_in(saved(whole[:cut]))
    assert numbers == list(range(count))
    assert bool(warnings) == (count < len(records))


def test_a_cut_is_a_python_warning_by_default(saved):
    with pytest.warns(UserWarning, match="test.demo: it is cut short: only 2 of its 3 records"):
        assert len(read_demo(saved(demo(numbered([0] * 3))[:-1]))) == 2


@pytest.mark.parametrize(
    ("options", "tail", "count", "warning"),
    [
        ({"steps": 0}, b"", 4, "was not finished"),
        ({"steps": 0}, b"\x30\x0a", 4, "was not finished"),
        ({"steps": 3}, b"", 4, None),
        ({"steps": 3, "trailer": True}, b"", 3, "are ignored"),
        ({"steps": 2}, b"", 2, "are ignored"),
        ({}, b"\xff" * 40, 4, "40 bytes after its 4 whole records"),
        ({"steps": 9, "trailer": True}, b"", 4, "only 4 of its 9"),
        ({"steps": 2**31 - 1}, b"", 4, "only 4 of"),
        ({"steps": 9}, bytes(500), 4, "only 4 of its 9"),
    ],
)
def test_counts_and_endings(saved, options, tail, count, warning):
    numbers, warnings = numbers_in(saved(demo(numbered([0] * 4), **options) + tail))
    assert numbers == list(range(count))
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample") / "a.demo", 3, png=True).read_bytes()


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(st.lists(st.tuples(st.integers(0, 1700), st.integers(0, 3), st.binary(max_size=5))))
def test_damage_is_read_or_refused_and_nothing_else(saved, sample, edits):
    data = bytearray(sample)
    for place, removed, added in edits[:3]:
        data[place : place + (len(added) if removed < 3 else 1)] = added
    with suppress(InputError):
        assert 1 <= summarize_demo(saved(data))["steps"] <= 3


def huge_png():
    data = png_of(np.zeros((2, 2, 3)))
    return data[:16] + (60_000).to_bytes(4, "big") * 2 + data[24:]


SMALL = png_of(np.zeros((2, 2, 3)))
BLANK = png_of(np.zeros((2000, 2000, 3)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (demo([], steps=1) + varint(2**40) + b"x", "passes the limit of 256 MiB"),
        (demo(numbered([0]), steps=2) + b"\x80" * 20, "is damaged"),
        (demo([], steps=1) + varint(2**28) + b"x", "no whole record"),
        (demo([])[:33] + varint(2**28) + b"x", "inside its header"),
        (demo([record(observation([2**31 - 1] * 3, []))]), "shape would pass the limit"),
        (demo([record(observation([0, 2**31 - 1, 2**31 - 1], []))]), "shape would pass the limit"),
        (demo([record(observation([2**25], [1]))]), "1 values for shape"),
        (demo([record(observation([-1, -1], [1]))]), "negative size"),
        (demo([record(observation([1] * 5, [1]))]), "rank 5"),
        (demo(numbered([0]), brain(2**31 - 1)), "actions would pass the limit"),
        (demo(numbered([0]), brain(0, [2**31 - 1])), "actions would pass the limit"),
        (demo(numbered([0]), brain(-1)), "negative"),
        (demo([record(observation([3, 2, 2], png=huge_png()))]), "a PNG is 60000x60000"),
        (
            demo([record(observation([3, 60_000, 60_000], png=huge_png()))]),
            "shape would pass the limit",
        ),
        (demo([record(observation([3, 2, 2], png=SMALL + huge_png()))]), "a PNG is 60000x60000"),
        (demo([record(observation([3, 2, 2], png=SMALL[:33] + huge_png()[8:]))]), "second header"),
        (demo([record(observation([3, 2000, 2000], png=BLANK))] * 200), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_absurd_sizes_are_refused_before_allocating(saved, data, message):
    path = saved(data)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_demo(path)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
