import json
from unittest.mock import MagicMock

import numpy as np
import pytest

from registry.errors import InputError
from registry.recordings import export_demo, summarize_demo
from registry.reports.demo_text import demo_report
from tests.helpers.demos import (
    assert_arrays,
    brain,
    demo,
    field,
    ints,
    observation,
    record,
    sample_arrays,
    write_sample,
)

REPORT = """\
demo      sample
behavior  sample
steps     7
episodes  3, the last unfinished
reward    10.5 in all, 3.5 an episode
actions   2 continuous, discrete branches [3, 200]

input  shape      range              stored as           sensor
obs_0  [3, 4, 5]  0 to 1             PNG, channel-first  camera
obs_1  [2, 3]     -6 to 5            floats              entities
obs_2  [1, 4, 5]  0.02745 to 0.9569  PNG, channel-first  gray
obs_3  [3]        0 to 3.5           floats              vector (goal)"""


def test_the_summary_and_its_text(tmp_path):
    summary = summarize_demo(write_sample(tmp_path / "a.demo", png=True, goals=["vector"]))
    assert (summary["steps"], summary["continuous"], summary["branches"]) == (7, 2, [3, 200])
    assert [x["shape"] for x in summary["observations"]] == [[3, 4, 5], [2, 3], [1, 4, 5], [3]]
    assert summary["warnings"] == []
    assert demo_report(summary) == REPORT


def test_what_would_spoil_training_is_a_warning_and_the_json_stays_valid(saved):
    blank = observation([1], [np.nan])
    records = [
        record(blank, action=ints(7, [1])),
        record(blank, action=ints(7, [2])),
        record(blank, agent=field(7, np.inf) + field(8, 1)),
    ]
    observer = MagicMock()
    summary = summarize_demo(saved(demo(records, brain(0, [2]), steps=4)), observer=observer)
    assert json.loads(json.dumps(summary, allow_nan=False))["episodes"] == 1
    assert summary["warnings"] == [
        "it is cut short: only 3 of its 4 records are whole",
        "NaN or infinity in obs_0, first in record 0",
        "NaN or infinity in rewards, first in record 2",
        "a discrete action is outside its branch, first in record 1",
    ]
    assert observer.warn.call_count == 4


def test_a_name_cannot_drive_the_terminal(saved):
    text = demo_report(summarize_demo(saved(demo([record()], name=b"\x1b[2J"))))
    assert text.startswith("demo      \\x1b[2J\n")
    assert text.endswith("actions   none\n\nno observations")


def test_export(tmp_path):
    export_demo(write_sample(tmp_path / "a.demo"), tmp_path / "new" / "arrays")
    with np.load(tmp_path / "new" / "arrays") as arrays:
        assert set(arrays) == set(sample_arrays())
        assert_arrays(dict(arrays), sample_arrays())


def test_a_failed_export_loses_nothing(tmp_path, saved):
    path = write_sample(tmp_path / "a.demo")
    before = path.read_bytes()
    with pytest.raises(InputError, match="overwrite the demo itself"):
        export_demo(path, path)
    with pytest.raises(InputError, match="record 1"):
        export_demo(saved(demo([record(), b"\xff"])), path)
    assert path.read_bytes() == before
