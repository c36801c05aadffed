"""Removed randomness and ties, each judged by running the model."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

from registry.errors import InputError
from registry.formats.arrays import read_samples
from registry.formats.onnx.building import build_model, node
from registry.formats.onnx.randomness import RANDOM_OPERATORS, derandomize
from registry.formats.onnx.reading import all_nodes

ROW = ("float32", ["batch", 3])
ANY = ("float32", None)


def parse(*arguments, **options):
    return onnx.load_from_string(build_model(*arguments, **options))


@pytest.mark.parametrize(
    ("operator", "attributes", "x", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0}, [0, 0, 0], 2, 3),
        ("RandomUniform", {"low": 1.0, "high": 4.0, "shape": [1, 3]}, None, 2.5, 0.87),
        ("Bernoulli", {}, [0.2, 0.2, 0.2], 0.2, 0.4),
        ("Multinomial", {"sample_size": 3}, [np.log(0.25), -np.inf, np.log(0.75)], 1.5, 0.87),
    ],
)
def test_noise_as_input_keeps_the_distribution(operator, attributes, x, mean, deviation):
    inputs = {} if x is None else {"x": np.float32([x])}
    draw = node(operator, list(inputs), "y", **attributes)
    fixed = derandomize(parse([draw], dict.fromkeys(inputs, ROW), {"y": ANY}, opset=15))
    evaluator = ReferenceEvaluator(fixed.proto)
    draws = [evaluator.run(None, inputs | fixed.draw(0, n))[0] for n in range(600)]
    assert draws[0].shape == (1, 3)
    assert (np.mean(draws), np.std(draws)) == pytest.approx((mean, deviation), rel=0.12)


def test_randomness_inside_a_branch_is_removed_and_traced_to_its_output():
    result = [helper.make_tensor_value_info("r", 1, None)]
    drawn, plain = (
        helper.make_graph([node(operator, "x", "r")], operator, [], result)
        for operator in ("RandomUniformLike", "Neg")
    )
    nodes = [node("If", "c", "y", then_branch=drawn, else_branch=plain), node("Abs", "x", "z")]
    fixed = derandomize(parse(nodes, {"x": ROW, "c": ("bool", [])}, {"y": ANY, "z": ANY}))
    assert RANDOM_OPERATORS.isdisjoint(each.op_type for each in all_nodes(fixed.proto))
    assert fixed.outputs == ("y",)


@given(st.data())
def test_a_damaged_npz_is_read_or_refused_but_never_a_traceback(tmp_path, data):
    np.savez(path := tmp_path / "a.npz", x=np.arange(4.0), words=np.array(["a", "b"]))
    content = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    try:
        ((_, _, arrays),) = read_samples([path], ())
    except InputError as error:
        refused = error.file
    else:
        refused = None
        assert arrays.get("x", np.arange(4.0)).tolist() == [0, 1, 2, 3]
    assert refused in (None, str(path))


def test_dropout_is_random_only_in_training_mode():
    def dropout(training):
        nodes = [node("Dropout", "x ratio training", "y mask")]
        weights = {"ratio": np.float32(0.75), "training": training}
        return parse(nodes, {"x": ("f4", [999])}, {"y": ANY, "mask": ("bool", None)}, weights)

    assert derandomize(dropout(False)) is None
    fixed = derandomize(dropout(True))
    feed = {"x": np.ones(999, "f4"), **fixed.draw(0, 0)}
    y, mask = ReferenceEvaluator(fixed.proto).run(None, feed)
    assert np.array_equal(y, 4 * mask)
    assert 0.2 < mask.mean() < 0.3
