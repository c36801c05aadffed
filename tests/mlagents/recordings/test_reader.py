import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from registry.errors import InputError
from registry.recordings import ActionSpec, DemoReader, read_demo
from tests.helpers.demos import (
    SPEC,
    assert_arrays,
    brain,
    demo,
    field,
    floats,
    ints,
    observation,
    record,
    sample_arrays,
    write_sample,
)

ONE = observation([1], [1])


def test_the_stored_sample_reads_as_it_always_has():
    reader = DemoReader(Path(__file__).with_name("samples") / "format-1.demo")
    arrays = reader.read().arrays()
    assert (reader.name, reader.actions, len(reader), reader.warnings) == ("sample", SPEC, 7, ())
    assert [x.name for x in reader.observations] == ["camera", "entities", "gray", "vector"]
    assert_arrays(arrays, sample_arrays())
    assert {name: array.dtype.name for name, array in arrays.items()} == {
        **dict.fromkeys(sample_arrays(), "float32"),
        **dict.fromkeys(["dones", "max_step_reached", "masks", "has_action"], "bool"),
        **dict.fromkeys(["ids", "group_ids"], "int32"),
        "discrete_actions": "int64",
    }


@pytest.mark.parametrize("size", [1, 3, 7, 100])
def test_batches_are_the_records_in_order(tmp_path, size):
    batches = list(DemoReader(write_sample(tmp_path / "a.demo")).batches(size))
    assert len(batches) == -(-7 // size)
    for number, batch in enumerate(batches):
        assert_arrays(batch.arrays(), sample_arrays(), slice(number * size, (number + 1) * size))


def test_streaming_ten_times_as_much_takes_no_more_memory(saved):
    def peak(count):
        path = saved(demo([record(observation([1000], np.ones(1000)))] * count))
        tracemalloc.start()
        assert sum(map(len, DemoReader(path).batches())) == count
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(10_000) < 1.1 * peak(1000)


@pytest.mark.parametrize(
    ("parameters", "action", "spec", "expected"),
    [
        (ints(3, [2]) + field(6, 1), floats(1, [0.5, 2]), ActionSpec(2), [0.5, 2]),
        (ints(3, [3, 2]), floats(1, [2.9, 1]), ActionSpec(0, [3, 2]), [2, 1]),
        (ints(3, [9]) + brain(1, [4]), floats(1, [0.5, 3]), ActionSpec(1, [4]), [0.5, 3]),
        (brain(1, [4]), floats(1, [9]) + floats(6, [2]) + ints(7, [3]), ActionSpec(1, [4]), [2, 3]),
        (brain(0, [500, 2]), ints(7, [300, -1]), ActionSpec(0, [500, 2]), [300, -1]),
        (brain(2, [4]), field(6, 1.0) + field(6, 2.0) + field(7, 3), ActionSpec(2, [4]), [1, 2, 3]),
    ],
    ids=["old continuous", "old discrete", "old hybrid", "new wins", "wide", "unpacked"],
)
def test_actions_of_every_era(saved, parameters, action, spec, expected):
    reader = DemoReader(saved(demo([record(ONE, action=action), record(ONE)], parameters)))
    records = reader.read()
    assert reader.actions == spec
    rows = np.hstack([records.continuous_actions, records.discrete_actions])
    assert rows.tolist() == [expected, [0] * len(expected)]
    assert records.has_action.tolist() == [True, False]


def test_a_mask_of_another_length_forbids_nothing(saved):
    masks = [ints(11, [0, 1, 1]), ints(11, [1, 1]), b"", field(11, 1) * 3]
    records = read_demo(saved(demo([record(ONE, agent=x) for x in masks], brain(0, [3]))))
    assert records.masks.astype(int).tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    "data",
    [
        lambda a, b: field(4, field(1, a) + field(1, b)),
        lambda a, b: field(4, floats(1, [a]) + floats(1, [b])),
        lambda a, b: field(4, floats(1, [a, b]) + field(9, b"12345678")),
        lambda a, b: field(8, floats(1, [1, 2])) + field(4, floats(1, [a, b])),
        lambda a, b: field(4, floats(1, [a, b])) + field(8, floats(1, [1, 2])),
        lambda a, b: field(4, floats(1, [a, b])) + field(99, int(a)),
    ],
    ids=["unpacked", "two runs", "unknown inside", "name before", "name after", "unknown beside"],
)
def test_any_valid_encoding_of_floats(saved, data):
    rows = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    records = [record(ints(1, [2]) + data(*row)) + field(50, b"new") for row in rows]
    assert read_demo(saved(demo(records))).observations[0].tolist() == rows


def test_an_empty_observation_and_a_name_that_is_not_utf8(saved):
    reader = DemoReader(saved(demo([record(ints(1, [0]), ONE)] * 2, name=b"caf\xe9", version=0)))
    assert reader.name == "caf\ufffd"
    assert [array.shape for array in reader.read().observations] == [(2, 0), (2, 1)]


@pytest.mark.parametrize(
    ("shape", "properties", "last", "guessed"),
    [
        ([2, 8, 9], [2, 2, 1], True, False),
        ([8, 9, 3], [1, 2, 2], False, False),
        ([8, 9, 3], [], True, True),
        ([5, 5, 20], [], True, True),
        ([3, 8, 9], [], False, True),
    ],
)
def test_channel_order_of_float_images(saved, shape, properties, last, guessed):
    image = np.arange(np.prod(shape)).reshape(shape)
    reader = DemoReader(saved(demo([record(observation(shape, image, properties=properties))])))
    (spec,), (array,) = reader.observations, reader.read().observations
    assert (spec.channels_last, spec.order_guessed) == (last, guessed)
    assert (array[0] == image).all()
    assert (spec.channels_first(array)[0] == (image.transpose(2, 0, 1) if last else image)).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (record(ONE, ONE), "2 observations, not 1"),
        (record(observation([2], [1])), r"observation 0: its shape is \[2\], not \[1\]"),
        (record(observation([1], [1, 2])), "2 values for shape"),
        (record(ONE + field(2, 7)), "compression type 7"),
        (record(ONE, action=ints(7, [1, 2])), "0 continuous and 2 discrete actions, not 0 and 1"),
        (record(ONE, action=floats(1, [np.nan])), "not a 32-bit integer"),
        (b"\x0a\x7f\x01", "not a valid message"),
    ],
)
def test_a_bad_record_is_named(saved, bad, message):
    path = saved(demo([record(ONE)] * 3 + [bad, record(ONE)], brain(0, [2])))
    for size in (2, 5):
        with pytest.raises(InputError, match=f"test.demo: record 3: .*{message}"):
            list(DemoReader(path).batches(size))


@pytest.mark.parametrize("start", [floats(1, [0.25, 7]), field(2, b"\x89PNG"), b""])
def test_the_old_layout_is_refused_with_its_date(saved, start):
    with pytest.raises(InputError, match="before November 2019"):
        DemoReader(saved(demo([start + floats(4, [1]) + field(10, 5)])))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a demo"),
        (b"some text that is long enough to hold a header", "not a demo"),
        (b"version https://git-lfs.example/spec/v1\n", "Git LFS pointer"),
        (demo([record(ONE)], version=2), "format version is 2"),
        (demo([record(ONE)], steps=-1), "count of records is -1"),
        (demo([]), "no whole record"),
        (demo([record(ONE), b"", record(ONE)]), "is empty"),
    ],
)
def test_what_is_no_demo(saved, data, message):
    with pytest.raises(InputError, match=f"test.demo: .*{message}"):
        DemoReader(saved(data))


def test_paths_that_are_no_file(tmp_path):
    for path, message in ((tmp_path, "not a regular file"), (tmp_path / "x", "cannot be read")):
        with pytest.raises(InputError, match=message):
            read_demo(path)


def test_a_file_that_changes_between_opening_and_reading(tmp_path):
    reader = DemoReader(write_sample(tmp_path / "a.demo"))
    os.truncate(reader.path, 1000)
    with pytest.raises(InputError, match="cut short while being read"):
        reader.read()
    write_sample(tmp_path / "b.demo").replace(reader.path)
    with pytest.raises(InputError, match="replaced"):
        reader.read()


@pytest.mark.corpus
def test_every_demo_of_the_corpus(corpus):
    expected = json.loads((corpus / "agents/demos.json").read_text())
    assert set(expected) == {path.name for path in (corpus / "agents/demos").iterdir()}
    for name, facts in expected.items():
        if "layout" in facts:
            with pytest.raises(InputError, match=facts["layout"]):
                DemoReader(corpus / "agents/demos" / name)
            continue
        reader = DemoReader(corpus / "agents/demos" / name)
        records = reader.read()
        sensors = [
            {"shape": list(spec.shape), "sum": pytest.approx(array.sum(dtype=float), rel=1e-6)}
            | ({"png": True} if spec.png else {})
            for spec, array in zip(reader.observations, records.observations, strict=True)
        ]
        assert reader.warnings == ()
        assert facts == {
            "steps": len(records),
            "continuous": reader.actions.continuous,
            "branches": list(reader.actions.branches),
            "dones": records.dones.sum(),
            "reward_sum": pytest.approx(records.rewards.sum(dtype=float)),
            "observations": sensors,
        }, name
