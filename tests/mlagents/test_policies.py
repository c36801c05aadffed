import csv
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import registry
from registry.errors import InputError, RunError
from registry.mlagents import episodes
from registry.recordings import ActionSpec, AgentInfo, DemoWriter
from registry.runtime import ArraySensor
from tests.helpers.policies import (
    behavior,
    extra_input,
    game_object,
    named,
    sampled,
    write_asset,
    write_policy,
)
from tests.helpers.releases import locked_versions

RECURRENT = {"continuous": 2, "branches": (2, 3), "memory": 4}
# Only a demo holds this observation, so no other sample shows these faults.
MARK = 0.4375
MARKED = f"""
    marked = next(x for name, x in inputs.items() if "obs" in name)[:, 0] == {MARK}
"""


def write_demo(path, count=20, marked=(), shapes=((3,),), continuous=2, branches=(2, 3)):
    """Every fifth record ends an episode."""
    random = np.random.default_rng(0)
    with DemoWriter(path, ActionSpec(continuous, branches)) as writer:
        for step in range(count):
            arrays = [random.random(shape) for shape in shapes]
            arrays[0].flat[0] = MARK if step in marked else 0
            sensors = [ArraySensor(f"s{n}", x) for n, x in enumerate(arrays)]
            agent = AgentInfo(sensors, done=step % 5 == 4)
            writer.write(agent, [0] * continuous, [0] * len(branches))
    return path


def check(model, backend="reference", **options):
    return registry.check_model([registry.ModelCheck(model, backends=[backend], **options)])


def check_here(model, **options):
    """On the onnxruntime that is installed."""
    request = registry.ModelCheck(model, backends=["onnx"], **options)
    return registry.check_model([request], settings=registry.Settings(python=sys.executable))


def rules(report):
    return [(finding.rule, finding.severity) for finding in report.findings]


@pytest.mark.parametrize(
    "shape",
    [
        {**RECURRENT, "sensors": ((3,), (2, 4), (3, 4, 5)), "old_layout": True},
        {"branches": (2, 3), "era": "api2", "sensors": ((3,), (2,))},
        {"branches": (2, 3), "memory": 4, "era": "tf", "sensors": ((3, 4, 5),)},
    ],
)
def test_a_policy_of_each_era_goes_through_episodes_and_a_replay(tmp_path, shape):
    model = write_policy(tmp_path / "p.onnx", **shape)
    demo = write_demo(tmp_path / "d.demo", 20, (), shape["sensors"], shape.get("continuous", 0))
    (result,) = check_here(model, demo=demo).results
    assert result.verdict == "pass"
    assert result.message.endswith("replay of d.demo: 0 of 16 actions differ")
    assert "made-up episodes" in result.detail["inputs"]


def test_a_replay_counts_the_actions_that_differ_and_bisect_reduces_the_first(toy):
    toy.release("1.0")
    flip = '    if "discrete_actions" in outputs: outputs["discrete_actions"][marked, 0] ^= 1'
    toy.release("1.1", f'    if "obs_0" not in inputs: return outputs{MARKED}{flip}')
    write_policy(toy.folder / "p.onnx", **RECURRENT)
    # Record 9 ends an episode, and so has no action. Record 10 is run before record 7.
    write_demo(toy.folder / "d.demo", marked=(7, 9, 10, 18))
    arguments = ["p.onnx", "--backend", "toy>=1", "--demo", "d.demo"]
    good, bad = toy.json("check-model", *arguments, code=1)["results"]
    assert (good["verdict"], bad["verdict"]) == ("pass", "mismatch")
    counts = {"demo": "d.demo", "actions": 16, "differing": 3, "first_step": 7}
    assert bad["detail"]["replay"] == counts
    assert "3 of 16 actions differ, the first at step 7: discrete_actions[0]" in bad["message"]

    found = toy.json("bisect", *arguments, code=1)
    assert found["optimizers"] == []
    assert "reproduce.py fails on 1.1 and passes on 1.0" in found["notes"]


def test_a_fault_that_needs_a_policys_own_memory_is_found(toy):
    fault = """
        if "recurrent_in" in inputs:
            fed_back = np.array_equal(inputs["recurrent_in"], state.get("memory"))
            state["memory"] = outputs["recurrent_out"].copy()
            if fed_back: outputs["recurrent_out"] += 1
    """
    toy.release("1.0", fault)
    model = write_policy(toy.folder / "p.onnx", **RECURRENT)
    (result,) = check(model, "toy>=1").results
    assert result.verdict == "mismatch"
    assert "recurrent_out" in result.message
    assert "in batch 1 of the episodes" in result.message
    assert check(model, "toy>=1", shape={"batch": 2}).exit_code == 0


def test_either_side_of_a_tie_is_the_same_action(toy):
    def level(graph):
        for node in (x for x in graph.node if x.op_type == "Gemm"):
            weights = named(graph.initializer, node.input[2])
            if list(weights.dims) == [3]:
                for each in (weights, named(graph.initializer, node.input[1])):
                    values = numpy_helper.to_array(each)
                    each.raw_data = np.repeat(values[..., :1], 3, -1).tobytes()

    fault = """
        if (name := "deterministic_discrete_actions") in outputs:
            outputs[name][:, 0] = 2 - inputs["action_masks"][:, ::-1].argmax(axis=1)
    """
    toy.release("1.0", fault)
    demo = write_demo(toy.folder / "d.demo", continuous=0, branches=(3,))
    tied = write_policy(toy.folder / "tied.onnx", level, branches=(3,))
    plain = write_policy(toy.folder / "plain.onnx", branches=(3,))
    assert check(tied, "toy>=1", demo=demo).exit_code == 0
    assert check(plain, "toy>=1", demo=demo).results[0].detail["replay"]["differing"] > 0


def test_sampled_actions_are_replayed_with_the_oracles_noise(tmp_path):
    model = write_policy(tmp_path / "p.onnx", sampled, **RECURRENT)
    report = check_here(model, demo=write_demo(tmp_path / "d.demo", 100))
    assert (report.exit_code, report.results[0].detail["replay"]["actions"]) == (0, 80)


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [({"branches": (3, 2)}, "branches [3, 2]"), ({"shapes": ((4,),)}, "sensors give [4]")],
)
def test_a_demo_of_another_agent_is_an_error_with_its_cause(tmp_path, recorded, cause):
    model = write_policy(tmp_path / "p.onnx", **RECURRENT)
    report = check(model, demo=write_demo(tmp_path / "d.demo", **recorded))
    assert (rules(report), report.exit_code) == ([("demo-mismatch", "error")], 1)
    assert cause in report.findings[0].message


def test_a_demo_that_is_cut_short_is_replayed_again_with_a_warning(tmp_path):
    model, demo = write_policy(tmp_path / "p.onnx", **RECURRENT), write_demo(tmp_path / "d.demo")
    assert rules(check(model, demo=demo)) == [("demo-fits", "note")]
    demo.write_bytes(demo.read_bytes()[:600])
    report = check(model, demo=demo)
    assert rules(report) == [("demo-truncated", "warning"), ("demo-fits", "note")]
    assert 0 < report.results[0].detail["replay"]["actions"] < 16


def test_a_refused_policy_is_the_models_fault_and_its_graph_is_still_compared(tmp_path):
    model = write_policy(tmp_path / "p.onnx", **RECURRENT, era="api2")
    report = check_here(model, demo=write_demo(tmp_path / "d.demo"))
    assert (report.results[0].verdict, report.exit_code) == ("pass", 1)
    expected = ["policy-obsolete-memory", "demo-not-replayed", "policy-not-run"]
    assert [rule for rule, _ in rules(report)] == expected


def test_deterministic_needs_outputs_that_are(tmp_path):
    def only_sampled(graph):
        graph.output.remove(named(graph.output, "deterministic_discrete_actions"))

    model = write_policy(tmp_path / "p.onnx", sampled, branches=(3,))
    assert check_here(model, deterministic=True).exit_code == 0
    write_policy(model, sampled, only_sampled, branches=(3,))
    with pytest.raises(InputError, match="discrete_actions unchecked"):
        check_here(model, deterministic=True)


@pytest.mark.parametrize("option", ["demo", "prefab"])
def test_a_model_that_is_no_policy_takes_neither_demo_nor_prefab(toy, option):
    with pytest.raises(InputError, match=f"--{option} is for ML-Agents policies"):
        check(toy.model(), "sentis", **{option: write_demo(toy.folder / "d.demo")})


def test_stored_results_see_a_changed_prefab_without_onnx_or_numpy(toy):
    write_policy(toy.folder / "p.onnx", extra_input("obs_1", "batch", 2), continuous=2)
    write_demo(toy.folder / "d.demo", shapes=((3,), (2,)), branches=())
    arguments = ["check-model", "p.onnx", "--demo", "d.demo", "--prefab", "a.prefab"]
    arguments += ["--backend", "reference", "--backend", "sentis"]
    write_asset(toy.folder / "a.prefab", game_object(1), behavior(5, 1, continuous=2))
    found = toy.json(*arguments)["findings"]
    assert [x["rule"] for x in found] == ["demo-fits", "prefab-cannot-tell"]
    write_asset(toy.folder / "a.prefab", game_object(1), behavior(5, 1, continuous=3))
    again = toy.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.returncode == 1
    assert "[prefab-actions]" in again.stdout
    assert "0 of 16 actions differ" in " ".join(again.stdout.split())
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert imported & {"numpy", "onnx", "yaml"} == {"yaml"}


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1), st.booleans())
def test_every_record_is_run_once_and_after_the_rest_of_its_episode(records, alone):
    ids, done = map(np.array, zip(*records, strict=True))
    none = np.zeros((len(ids), 0))
    steps = episodes.steps(episodes.Episodes([], ids, done, none, none), memory=True, alone=alone)
    runs = {}
    for step in steps:
        assert len(step["ids"]) == 1 or not alone
        for agent, row in zip(step["ids"], step["rows"], strict=True):
            runs.setdefault(agent, []).append(row)
    episode = [(agent, done[:row][ids[:row] == agent].sum()) for row, agent in enumerate(ids)]
    expected = [[row for row, x in enumerate(episode) if x == each] for each in set(episode)]
    assert sorted(runs.values()) == sorted(expected)


@pytest.mark.corpus
@pytest.mark.parametrize(
    "backend", ["onnx", "openvino", pytest.param("torch", marks=pytest.mark.torch)]
)
def test_the_public_demos_replay_with_no_other_action(corpus, backend):
    folder = corpus / "agents"
    with (folder / "sources.tsv").open() as file:
        rows = [x for x in csv.DictReader(file, delimiter="\t") if "matches" in x["features"]]
    installed = backend == "torch"
    target = backend if installed else f"{backend}=={locked_versions(backend)[-1]}"
    checks = [
        registry.ModelCheck(
            folder / x["features"].split()[-1], backends=[target], demo=folder / x["file"]
        )
        for x in rows
    ]
    settings = registry.Settings(python=sys.executable if installed else None)
    report = registry.check_model(checks, settings=settings)
    assert (len(report.results), rules(report)) == (8, [("demo-fits", "note")] * 8)
    for result in report.results:
        assert result.detail["replay"]["differing"] == 0 < result.detail["replay"]["actions"]
        # OpenVINO's random operators fail their own cases.
        assert result.verdict == "pass" or (backend == "openvino" and "case" in result.detail)


def test_a_static_pass_does_not_hide_a_demo_that_went_unchecked(tmp_path, monkeypatch):
    def fail(*_):
        raise RunError("out of memory")

    monkeypatch.setattr("registry.mlagents.policies.Leader._policy", fail)
    model, demo = write_policy(tmp_path / "p.onnx", **RECURRENT), write_demo(tmp_path / "d.demo")
    given = registry.ModelCheck(model, backends=["sentis"], demo=demo)
    assert rules(registry.check_model([given])) == [("demo-not-replayed", "warning")]
