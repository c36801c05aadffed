"""The corners that ONNX's node tests leave out, with onnxruntime or literals as the oracle."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from registry.formats.onnx.building import node
from registry.worker.compare import compare
from tests.helpers.graphs import session, write_graph

pytestmark = pytest.mark.torch

BIG = 2**53 + 1


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


@pytest.fixture
def agree(tmp_path):
    def check(operator, inputs, opset, **attributes):
        nodes = [node(operator, list(inputs), "y", **attributes)]
        path = write_graph(tmp_path, nodes, inputs, {"y": inputs["x"].dtype}, opset=opset)
        compare(session("torch", path).run(inputs), session("onnx", path).run(inputs))

    return check


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [9, 11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
def test_softmax_changed_its_meaning_in_opset_13(agree, operator, opset, attributes):
    agree(operator, {"x": noise(2, 3, 4)}, opset, **attributes)


BOUNDS = st.integers(-7, 7) | st.just(-(2**63))


@given(start=BOUNDS | st.just(2**63 - 1), end=BOUNDS, step=st.sampled_from([-3, -1, 1, 2]))
def test_slice(agree, start, end, step):
    inputs = {"starts": ints(start), "ends": ints(end), "axes": ints(-1), "steps": ints(step)}
    agree("Slice", {"x": noise(2, 5), **inputs}, 13)


@given(
    pads=st.lists(st.integers(-1, 2), min_size=4, max_size=4),
    mode=st.sampled_from(["constant", "edge", "reflect"]),
)
def test_pad(agree, pads, mode):
    agree("Pad", {"x": noise(5, 6), "pads": ints(*pads)}, 13, mode=mode)


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 3))
    sizes = {"kernel_shape": (2, 3), "strides": (1, 3), "dilations": (1, 2)}
    window = {key: [draw(st.integers(*span)) for _ in range(rank)] for key, span in sizes.items()}
    auto_pad = draw(st.sampled_from(["", "", "", "SAME_UPPER", "SAME_LOWER", "VALID"]))
    if auto_pad:
        # onnxruntime does not allow for dilation when it works out the padding.
        window.update(auto_pad=auto_pad, dilations=[1] * rank, strides=[2] * rank)
    else:
        window["pads"] = [draw(st.integers(0, 1)) for _ in range(2 * rank)]
    return noise(2, 4, *(draw(st.integers(5, 8)) for _ in range(rank))), window


@given(windows(), st.sampled_from([1, 2]))
def test_conv(agree, case, group):
    x, window = case
    weight = noise(6, 4 // group, *window["kernel_shape"])
    agree("Conv", {"x": x, "w": weight, "b": noise(6)}, 11, group=group, **window)


@given(windows(), st.booleans(), st.booleans())
def test_pools(agree, case, ceil_mode, count_pad):
    x, window = case
    assume(not (ceil_mode and "auto_pad" in window))
    agree("MaxPool", {"x": x}, 22, ceil_mode=ceil_mode, **window)
    agree("AveragePool", {"x": x}, 22, ceil_mode=ceil_mode, count_include_pad=count_pad, **window)


@given(
    direction=st.sampled_from(["forward", "reverse", "bidirectional"]),
    present=st.sets(st.sampled_from(["b", "lengths", "h", "c", "p"])),
    lengths=st.lists(st.integers(1, 4), min_size=2, max_size=2),
    attributes=st.fixed_dictionaries(
        {}, optional={"clip": st.just(0.5), "input_forget": st.just(1)}
    ),
    activations=st.permutations(["Sigmoid", "Tanh", "Tanh"]),
)
def test_lstm(tmp_path, direction, present, lengths, attributes, activations):
    ways = 1 + (direction == "bidirectional")
    optional = {
        "b": noise(ways, 24),
        "lengths": np.array(lengths, np.int32),
        "h": noise(ways, 2, 3),
        "c": -noise(ways, 2, 3) / 2,
        "p": noise(ways, 9),
    }
    inputs = {"x": noise(4, 2, 5), "w": noise(ways, 12, 5), "r": noise(ways, 12, 3)}
    names = [*inputs, *(name if name in present else "" for name in optional)]
    inputs |= {name: optional[name] for name in present}
    attributes |= {"direction": direction, "hidden_size": 3, "activations": activations * ways}
    outputs = dict.fromkeys(["y", "y_h", "y_c"], np.float32)
    path = write_graph(tmp_path, [node("LSTM", names, outputs, **attributes)], inputs, outputs)
    compare(session("torch", path).run(inputs), session("onnx", path).run(inputs))


@pytest.mark.parametrize(
    ("operator", "attributes", "inputs", "expected"),
    [
        ("Add", {}, [ints(BIG), ints(2)], ints(BIG + 2)),
        ("Clip", {}, [ints(0, 2 * BIG), np.array(BIG)], ints(BIG, 2 * BIG)),
        ("Div", {}, [ints(-11, 3 * BIG), ints(3)], ints(-3, BIG)),
        ("Gemm", {}, [ints(BIG)[None], ints(1)[None], ints(2)], ints(BIG + 2)[None]),
        ("Pad", {}, [ints(1), ints(1, 0), np.array(BIG)], ints(BIG, 1)),
        ("Pow", {}, [ints(3), np.array([39], np.int32)], ints(3**39)),
        ("ReduceMean", {}, [ints(-BIG, -BIG - 1)], ints(-BIG)),
        ("ReduceSum", {}, [np.array(2, np.int32)], np.array(2, np.int32)),
        ("ReduceSumSquare", {"noop_with_empty_axes": 1}, [ints(2, -3)], ints(4, 9)),
        ("Expand", {}, [ints(7), ints(0, 1)], np.zeros((0, 1), np.int64)),
        ("Gather", {}, [ints(4, 5), np.array(-1)], np.array(5)),
        ("Transpose", {}, [np.array(3)], np.array(3)),
        ("Constant", {"value_int": 0}, [], np.array(0)),
        ("Constant", {"value_floats": [0.5]}, [], np.array([0.5], np.float32)),
    ],
)
def test_large_integers_scalars_and_empty_tensors(tmp_path, operator, attributes, inputs, expected):
    inputs = {f"x{index}": x for index, x in enumerate(inputs)}
    nodes = [node(operator, list(inputs), "y", **attributes)]
    path = write_graph(tmp_path, nodes, inputs, {"y": expected.dtype}, opset=18)
    assert compare(session("torch", path).run(inputs), {"y": expected})["exact"]
