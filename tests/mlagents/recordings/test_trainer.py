"""mlagents 1.1.0 reads what we write, and we read its files as it does."""

import hashlib

import numpy as np
import pytest

from registry.errors import InputError
from registry.recordings import DemoReader, DemoWriter, Encoder, encode_actions
from tests.helpers.demos import (
    SPEC,
    action_at,
    agent_at,
    assert_arrays,
    sample_arrays,
    write_sample,
)
from tests.helpers.trainer import ask_trainer

pytestmark = pytest.mark.peers
EXPECTED = sample_arrays()


def assert_steps(steps):
    deciding, terminal = steps
    assert_arrays(deciding, EXPECTED, ~EXPECTED["dones"])
    assert_arrays(terminal, EXPECTED, EXPECTED["dones"])


@pytest.mark.parametrize("png", [False, True])
def test_it_reads_our_demo(tmp_path, png):
    path = write_sample(tmp_path / "a.demo", png=png, goals=["vector"])
    demo, (rewards, continuous, discrete) = ask_trainer(("demo", path), ("buffer", path))
    assert demo["actions"] == [2, [3, 200]]
    assert demo["sensors"] == [
        ["camera", [3, 4, 5], [1, 2, 2], "DEFAULT"],
        ["entities", [2, 3], [4, 1], "DEFAULT"],
        ["gray", [1, 4, 5], [1, 2, 2], "DEFAULT"],
        ["vector", [3], [1], "GOAL_SIGNAL"],
    ]
    assert_steps(demo["steps"])
    assert_arrays(demo["taken"], EXPECTED)
    assert_arrays({"rewards": rewards}, EXPECTED, slice(1, None))
    taken = {"continuous_actions": continuous, "discrete_actions": discrete}
    assert_arrays(taken, EXPECTED, slice(-1))


def test_it_reads_our_steps_and_actions():
    steps = [Encoder(png=png).step({"a?team=0": map(agent_at, range(7))}) for png in (False, True)]
    reply = encode_actions({"a": (EXPECTED["continuous_actions"], EXPECTED["discrete_actions"])})
    actions, *found = ask_trainer(
        ("reply", reply.hex()), *(("step", step.hex(), SPEC.branches) for step in steps)
    )
    assert_arrays(actions["a"], EXPECTED)
    for step in found:
        assert_steps(step["a?team=0"])


def test_it_reads_what_a_kill_leaves(tmp_path):
    with DemoWriter(tmp_path / "a.demo", SPEC) as writer:
        for step in range(7):
            writer.write(agent_at(step), *action_at(step))
        before = writer.path.read_bytes()
        writer.write(agent_at(7), *action_at(7))
    added = writer.path.read_bytes()[len(before) :]
    paths = [tmp_path / f"{size}.demo" for size in (0, 1, 100, len(added))]
    for path in paths:
        path.write_bytes(before + added[: int(path.stem)])
    for demo in ask_trainer(*(("demo", path) for path in paths)):
        assert_steps(demo["steps"])


@pytest.mark.corpus
def test_we_read_the_corpus_to_the_same_bits(corpus):
    ours = {}
    for path in sorted((corpus / "agents/demos").iterdir()):
        try:
            reader = DemoReader(path)
        except InputError:
            continue
        if not any(spec.png and spec.channels_last for spec in reader.observations):
            records = reader.read()
            ours[path] = records[np.argsort(records.dones, kind="stable")].arrays()
    assert len(ours) == 16
    for path, theirs in zip(ours, ask_trainer(*(("digests", x) for x in ours)), strict=True):
        assert theirs == {x: hashlib.sha256(ours[path][x].tobytes()).hexdigest() for x in theirs}
