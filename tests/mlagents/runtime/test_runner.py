import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry import load_backend, load_model
from registry.errors import BoundsError, PolicyError, ShapeError, TensorTypeError
from registry.mlagents.suites.small_policy import SmallPolicy
from registry.runtime import ArraySensor, Runner
from tests.helpers.backends import Device
from tests.helpers.decisions import make_decisions

HYBRID = SmallPolicy(continuous=2, branches=(2, 3))
RECURRENT = replace(HYBRID, memory=4)
LEGACY = SmallPolicy(branches=(2, 3), era="api2")
TF = SmallPolicy(branches=(2, 3), memory=4, era="tf")


@pytest.fixture
def model(tmp_path):
    def build(policy, *edits):
        proto = onnx.load_from_string(policy.model())
        for edit in edits:
            edit(proto.graph)
        onnx.save(proto, tmp_path / "policy.onnx")
        return load_model(tmp_path / "policy.onnx", "onnx")

    return build


def test_an_old_exports_entities_are_laid_out_for_it_without_being_asked(model):
    def act(policy):
        runner = Runner(load_backend("onnx"), model(policy), deterministic=True)
        runner.request(1, [ArraySensor("entities", np.arange(8, dtype="f").reshape(2, 4) / 8)])
        return runner.decide().continuous

    entities = SmallPolicy(continuous=2, sensors=((2, 4),))
    np.testing.assert_array_equal(act(replace(entities, old_layout=True)), act(entities))


def named(items, name):
    return next(item for item in items if item.name == name)


def without(*names):
    return lambda graph: [graph.output.remove(named(graph.output, name)) for name in names]


def constant(name, values):
    def edit(graph):
        tensor = numpy_helper.from_array(np.array(values, np.float32), f"{name}.value")
        named(graph.initializer, tensor.name).CopyFrom(tensor)
        named(graph.output, name).type.tensor_type.ClearField("shape")

    return edit


def with_input(name, *shape, dtype=TensorProto.FLOAT):
    def edit(graph):
        if any(value.name == name for value in graph.input):
            graph.input.remove(named(graph.input, name))
        graph.input.append(helper.make_tensor_value_info(name, dtype, shape))

    return edit


def with_weight(shape, values):
    def edit(graph):
        tensor = next(each for each in graph.initializer if tuple(each.dims) == shape)
        tensor.CopyFrom(numpy_helper.from_array(np.array(values, np.float32), tensor.name))

    return edit


def ones(agents, *shape):
    return np.ones((agents, *shape), np.float32)


ACTIONS = ("continuous_actions", "deterministic_continuous_actions")


@pytest.mark.parametrize(
    ("policy", "edits", "options", "reason"),
    [
        (HYBRID, [without("version_number")], {}, "no output version_number"),
        (HYBRID, [without("memory_size")], {}, "no output memory_size"),
        (SmallPolicy(continuous=1), [without(*ACTIONS)], {}, "no action output"),
        (HYBRID, [constant("version_number", [1])], {}, "API 1 is too old"),
        (HYBRID, [constant("version_number", [4])], {}, "API 4 is too new"),
        (HYBRID, [constant("version_number", [np.nan])], {}, "[nan], not whole numbers"),
        (HYBRID, [constant("version_number", [3, 3])], {}, "holds 2 values"),
        (HYBRID, [constant("memory_size", [8])], {}, "memory_size is 8, but"),
        (RECURRENT, [constant("memory_size", [-1])], {}, "memory_size is -1, which is negative"),
        (replace(LEGACY, memory=4), [], {}, "API 2 with memory"),
        (RECURRENT, [without("recurrent_out")], {}, "no output recurrent_out"),
        (HYBRID, [without(ACTIONS[1])], {"deterministic": True}, f"no output {ACTIONS[1]}"),
        (HYBRID, [without(ACTIONS[0])], {}, f"no output {ACTIONS[0]}"),
        (TF, [], {"deterministic": True}, "not deterministic"),
        (HYBRID, [constant("discrete_action_output_shape", [[5]])], {}, "2 wide, but"),
        (HYBRID, [constant("discrete_action_output_shape", [[2, 2]])], {}, "action_masks is 5"),
        (HYBRID, [], {"branches": [3, 2]}, "are [2, 3], not [3, 2]"),
        (LEGACY, [], {"branches": [2, 2]}, "do not fit discrete_actions, 5 wide"),
        (LEGACY, [constant("version_number", [3])], {}, "float32, not int32 or int64"),
        (SmallPolicy(continuous=2, era="deprecated"), [], {"branches": [2]}, "are [], not [2]"),
        (HYBRID, [], {"old_layout": ["obs_0"]}, "no rank-2 input obs_0"),
        (HYBRID, [with_input("obs_0", "batch", "n")], {}, "open sizes"),
        (HYBRID, [with_input("obs_1", "batch", 1, 1, 1, 1)], {}, "rank 5"),
        (HYBRID, [with_input("obs_1", 1, 1, dtype=TensorProto.DOUBLE)], {}, "float64, not"),
    ],
)
def test_faulty_policy_is_refused_with_its_reason(model, policy, edits, options, reason):
    with pytest.raises(PolicyError, match=rf"policy\.onnx: .*{re.escape(reason)}"):
        Runner(Device(), model(policy, *edits), **options)


@pytest.mark.parametrize(
    ("policy", "shapes", "reason"),
    [
        (HYBRID, [(4,)], "obs_0 takes [3]; sensors give [4]"),
        (HYBRID, [], "no sensor feeds the input obs_0"),
        (HYBRID, [(3,), (2,)], "sensor 1, of shape [2], has no input obs_1"),
        (LEGACY, [(2,), (2,)], "vector_observation takes [3]; sensors give [4]"),
        (LEGACY, [(3,), (1, 2, 2)], "has no input visual_observation_0"),
    ],
)
def test_sensors_that_do_not_fit_are_refused(model, policy, shapes, reason):
    runner = Runner(Device(), model(policy))
    with pytest.raises(PolicyError, match=re.escape(reason)):
        runner.decide_batch([1], [ones(1, *shape) for shape in shapes])
    with pytest.raises(PolicyError, match=re.escape(reason)):
        runner.request(1, [ArraySensor(str(n), np.ones(shape)) for n, shape in enumerate(shapes)])
    assert runner.decide().ids.size == 0


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"observations": [ones(3, 3)]}, ShapeError),
        ({"observations": [np.ones((2, 3), np.uint8)]}, TensorTypeError),
        ({"masks": np.zeros((2, 4), bool)}, BoundsError),
        ({"masks": np.zeros((2, 6), bool)}, ShapeError),
        ({"masks": ones(2, 5)}, TensorTypeError),
        ({"extra": {"nowhere": ones(2, 1)}}, PolicyError),
        ({"extra": {"obs_0": np.ones((2, 3))}}, TensorTypeError),
    ],
)
def test_refused_step_loses_no_memory(model, changes, error):
    step = {"ids": [1, 2], "observations": [ones(2, 3)]}
    disturbed, calm = (Runner(Device(), model(RECURRENT)) for _ in range(2))
    first = [runner.decide_batch(**step).continuous for runner in (disturbed, calm)]
    with pytest.raises(error):
        disturbed.decide_batch(**{**step, "done": [True, False], **changes})
    second = [runner.decide_batch(**step).continuous for runner in (disturbed, calm)]
    assert np.array_equal(*second)
    assert not np.array_equal(first[0], second[0])


def test_bad_request_keeps_the_others_queued(model):
    runner = Runner(Device(), model(HYBRID))
    runner.request(1, [ArraySensor("a", [1, 2, 3])])
    with pytest.raises(ShapeError, match=r"'a' has shape \[2\] where other agents have \[3\]"):
        runner.request(2, [ArraySensor("a", [1, 2])])
    with pytest.raises(ShapeError, match="0 sensors where others have 1"):
        runner.request(3)
    with pytest.raises(TensorTypeError, match="integers"):
        runner.request("four", done=True)
    runner.request(5, [ArraySensor("a", [1, 2, 3])], done=0)
    assert runner.decide().ids.tolist() == [1, 5]


def test_each_tensor_is_converted_once_and_an_empty_step_runs_nothing(model):
    device, loaded = Device(), model(RECURRENT)
    runner = Runner(device, loaded)
    device.uploads = device.downloads = device.runs = 0
    assert runner.decide().continuous.shape == runner.decide_batch([], []).discrete.shape == (0, 2)
    for agent in range(5):
        runner.request(agent, [ArraySensor("a", [1, 2, 3])])
    runner.decide()
    assert (device.runs, device.uploads) == (1, len(loaded.inputs))
    assert device.downloads == len(loaded.outputs)


@pytest.mark.parametrize("policy", [RECURRENT, LEGACY, TF])
def test_python_calls_do_not_grow_with_the_batch(model, policy):
    def calls(agents):
        runner, events = Runner(Device(), model(policy)), []
        ids = np.arange(agents)
        step = {"done": ids % 7 == 0, "masks": np.zeros((agents, 5), bool)}
        runner.decide_batch(ids, [ones(agents, 3)], **step)
        sys.setprofile(lambda *event: events.append(None))
        try:
            runner.decide_batch(ids, [ones(agents, 3)], **step)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(1024) < 1.1 * calls(64)


def test_callers_arrays_are_left_alone(model):
    observations = ones(2, 3)
    runner = Runner(Device(), model(HYBRID))
    for done in (None, [True, False]):
        runner.decide_batch([1, 2], [observations], done=done)
    assert observations.all()


def test_extra_inputs_and_raw_outputs(model):
    def add_noise(graph):
        with_input("noise", "batch", 2)(graph)
        graph.node.append(helper.make_node("Add", ["noise", "continuous_actions"], ["noisy"]))
        graph.output.append(helper.make_tensor_value_info("noisy", TensorProto.FLOAT, None))

    runner = Runner(Device(), model(HYBRID, add_noise))
    with pytest.raises(PolicyError, match="nothing generates the input noise"):
        runner.decide_batch([1], [ones(1, 3)])
    made = runner.decide_batch(
        [1, 2], [ones(2, 3)], done=[True, False], extra={"noise": ones(2, 2)}
    )
    assert np.array_equal(made.outputs["noisy"][1:], made.continuous + 1)


def test_dynamo_export_is_fed_its_empty_inputs(model):
    empty = [with_input("action_masks", "batch", 0), with_input("recurrent_in", "batch", 1, 0)]
    device = Device()
    made = make_decisions(device, model(SmallPolicy(continuous=2), *empty))
    assert (made["memory"], made["branches"]) == (0, ())
    assert device.fed["recurrent_in"].shape == (4, 1, 0)


def test_input_with_a_fixed_batch(model):
    runner = Runner(Device(), model(HYBRID, with_input("obs_0", 1, 3)))
    assert runner.decide_batch([1], [ones(1, 3)]).ids.tolist() == [1]
    with pytest.raises(PolicyError, match="takes a batch of 1, not 2"):
        runner.decide_batch([1, 2], [ones(2, 3)])


def test_memory_is_as_wide_as_the_tensors_whatever_the_constant_says(model):
    assert Runner(Device(), model(RECURRENT, constant("memory_size", [0]))).policy.memory == 4


@pytest.mark.parametrize("bias", [[0, 0, 0, 0, 0], [0, -40, -40, 0, 0], [-40, 0, 0, -40, -40]])
def test_api_2_branches_are_found_even_beside_very_unlikely_actions(model, bias):
    assert Runner(Device(), model(LEGACY, with_weight((5,), bias))).policy.branches == (2, 3)


def test_api_2_branches_are_not_guessed(model):
    broken = model(LEGACY, with_weight((5,), [np.nan] * 5))
    with pytest.raises(PolicyError, match="does not reveal them"):
        Runner(Device(), broken)


@pytest.mark.parametrize("era", ["api3", "api2", "tf"])
def test_sensors_are_derived_from_the_inputs(model, era):
    shapes = ((2, 3), (4,), (3, 2, 4), (1, 2, 2))
    made = make_decisions(Device(), model(SmallPolicy(shapes, branches=(2, 3), era=era)))
    assert made["sensor_shapes"] == shapes
    assert [step["ids"].tolist() for step in made["steps"][:2]] == [[0, 1, 2], [1, 2, 3]]


def test_documented_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "ml-agents.md").read_text()
    (tmp_path / "policy.onnx").write_bytes(replace(RECURRENT, sensors=((8,),)).model())
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, scope)
    assert scope["decisions"].ids.tolist() == [7]
    assert scope["decisions"].discrete[0, 0] == 1
    assert scope["many"].continuous.shape == (1024, 2)
    assert scope["field"].tolist() == [0, 1, 2, 3]
    assert scope["records"].observations[0].shape == (100, 2)
