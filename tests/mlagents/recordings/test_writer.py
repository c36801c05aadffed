import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from registry.errors import BoundsError, InputError, ShapeError, TensorTypeError
from registry.recordings import ActionSpec, AgentInfo, DemoReader, DemoWriter, read_demo
from registry.runtime import ArraySensor
from registry.support.observer import SILENT
from tests.helpers.demos import (
    SPEC,
    action_at,
    agent_at,
    assert_arrays,
    sample_arrays,
    write_sample,
)


@pytest.mark.parametrize("png", [False, True])
@pytest.mark.parametrize("last", [False, True])
def test_what_is_written_is_read(tmp_path, png, last):
    reader = DemoReader(
        write_sample(tmp_path / "a.demo", png=png, channels_last=last, goals="gray")
    )
    arrays = reader.read().arrays()
    for place, spec in enumerate(reader.observations):
        is_image = len(spec.shape) == 3
        assert (spec.png, spec.channels_last) == (png and is_image, last and is_image)
        assert (spec.goal, spec.order_guessed) == (spec.name == "gray", False)
        arrays[f"obs_{place}"] = spec.channels_first(arrays[f"obs_{place}"])
    assert_arrays(arrays, sample_arrays())


def test_every_state_that_a_kill_could_leave(tmp_path, saved):
    with DemoWriter(tmp_path / "a.demo", SPEC) as writer:
        for step in range(3):
            before = writer.path.read_bytes()
            writer.write(agent_at(step), *action_at(step))
            added = writer.path.read_bytes()[len(before) :]
            for size in (0, 1, 2, 3, len(added) - 1, len(added)):
                if count := step + (size == len(added)):
                    records = DemoReader(saved(before + added[:size]), observer=SILENT).read()
                    assert_arrays(records.arrays(), sample_arrays(count))


def test_a_real_kill(tmp_path):
    path = tmp_path / "a.demo"
    script = "import sys, tests.helpers.demos as demos; demos.write_sample(sys.argv[1], 10**6)"
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=Path(__file__).parents[3]) as p:
        while p.poll() is None and not (path.exists() and path.stat().st_size > 30_000):
            time.sleep(0.005)
        p.kill()
    records = DemoReader(path, observer=SILENT).read()
    assert len(records) > 30
    assert_arrays(records.arrays(), sample_arrays(len(records)))


@pytest.mark.filterwarnings("error")
def test_a_full_disk_leaves_a_clean_file(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"a\.demo: cannot be written"):
            write_sample(tmp_path / "a.demo")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_arrays(read_demo(tmp_path / "a.demo").arrays(), sample_arrays(3))


@pytest.mark.parametrize(
    ("changes", "actions", "error"),
    [
        ({"sensors": [ArraySensor("a", [1])]}, action_at(1), ShapeError),
        ({"mask": [True]}, action_at(1), ShapeError),
        ({"mask": [1] * 203}, action_at(1), TensorTypeError),
        ({"id": 2**31}, action_at(1), InputError),
        ({"reward": None}, action_at(1), InputError),
        ({}, ([1], [0, 0]), ShapeError),
        ({}, ([1, 2], [3, 0]), BoundsError),
        ({}, ([1, 2], [0.5, 0]), BoundsError),
        ({}, (["1", "2"], [0, 0]), TensorTypeError),
    ],
)
def test_a_refused_record_changes_nothing(tmp_path, changes, actions, error):
    with DemoWriter(tmp_path / "a.demo", SPEC) as writer:
        writer.write(agent_at(0), *action_at(0))
        before = writer.path.read_bytes()
        with pytest.raises(error):
            writer.write(replace(agent_at(1), **changes), *actions)
        assert writer.path.read_bytes() == before
        writer.write(agent_at(1), *action_at(1))
    assert_arrays(read_demo(writer.path).arrays(), sample_arrays(2))


@pytest.mark.parametrize(
    ("name", "stored"), [(None, "a"), ("x" * 40, "x" * 16), ("演示" * 8, "演示演示演")]
)
def test_a_name_is_cut_to_fit_the_header(tmp_path, name, stored):
    with DemoWriter(tmp_path / "a.demo", ActionSpec(), name=name) as writer:
        writer.write(AgentInfo([]))
    reader = DemoReader(writer.path)
    assert (reader.name, reader.behavior, len(reader.read())) == (stored, name or "a", 1)


def test_a_recording_is_never_overwritten_unasked(tmp_path):
    path = write_sample(tmp_path / "a.demo")
    with pytest.raises(InputError, match="exists"):
        DemoWriter(path, SPEC)
    assert len(read_demo(path)) == 7
    with DemoWriter(path, SPEC, overwrite=True) as writer:
        writer.write(agent_at(0), *action_at(0))
    assert len(read_demo(path)) == 1
    with pytest.raises(InputError, match="closed"):
        writer.write(agent_at(0), *action_at(0))
