"""Sums of 8-bit products, as processors with and without VNNI compute them."""

import numpy as np
import onnx
import pytest

from registry_plugins.reference.evaluator import Evaluator
from registry_plugins.reference.kernels.saturation import BY_CHANNEL, BY_PATCH
from tests.helpers.graphs import save_text_model
from tests.helpers.kernels import Single, codes, crossed, open_session

WAYS = ["", BY_CHANNEL, BY_PATCH]


def dot(pairs, last=0):
    return sum(np.clip(pair, -(2**15), 2**15 - 1) for pair in pairs) + last


@pytest.mark.parametrize("sign", [1, -1])
def test_each_pair_saturates_before_the_zero_point_is_taken_off(sign):
    a, b = np.uint8([[255, 200, 10, 20, 255]]), np.int8([[127], [100], [127], [127], [127]]) * sign
    product = Single("MatMulInteger", a, b, np.uint8(3))
    pairs = [sign * (255 * 127 + 200 * 100), sign * 30 * 127]
    last = sign * (255 * 127 - 3 * 608)
    assert product.reference()[0].item() == sum(pairs) + last
    assert product.reference(BY_CHANNEL)[0].item() == dot(pairs, last) != sum(pairs) + last


def test_the_two_pairings_differ_where_the_channels_are_odd():
    x, w = np.full((1, 3, 2), 255, "u1"), np.full((1, 3, 2), 127, "i1")
    conv, one = Single("ConvInteger", x, w), 255 * 127
    assert [conv.reference(way)[0].item() for way in WAYS] == [
        6 * one,
        dot([2 * one] * 2, 2 * one),
        dot([2 * one] * 3),
    ]


def test_unsigned_weights_do_not_saturate():
    product = Single("MatMulInteger", np.uint8([[255, 255]]), np.uint8([[127], [127]]))
    assert product.reference(BY_CHANNEL)[0].item() == 2 * 255 * 127


@crossed(
    shapes=[
        ((5, 16), (16, 9)),
        ((2, 3, 7), (7, 4)),
        ((2, 3, 8), (2, 8, 5)),
        ((8,), (8, 3)),
        ((8,), (2, 8, 3)),
        ((6, 32), (32,)),
    ]
)
def test_onnxruntime_gives_one_of_the_answers_for_a_product(shapes):
    product = Single("MatMulInteger", codes("u1", *shapes[0]), codes("i1", *shapes[1]), np.uint8(9))
    answers = [product.reference(way)[0].tolist() for way in WAYS]
    assert product.runtime()[0].tolist() in answers


QDQ = """(float{shape} x) => (float y) {{
    a = QuantizeLinear(x, step, zero) b = DequantizeLinear(a, step, zero)
    w = DequantizeLinear<axis={axis}>(codes, steps, zeros) {node}
    q = QuantizeLinear(t, last, zero) y = DequantizeLinear(q, last, zero) }}"""
LAYERS = {
    "MatMul": ("t = MatMul(b, w)", [6, 16], (16, 8), 1),
    "Gemm": ("t = Gemm<transB=1>(b, w)", [6, 16], (8, 16), 0),
    "Conv of 3 channels": ("t = Conv<pads=[1,1,1,1]>(b, w)", [2, 3, 6, 6], (8, 3, 3, 3), 0),
    "Conv of 16": ("t = Conv<pads=[1,1,1,1]>(b, w)", [2, 16, 6, 6], (16, 16, 3, 3), 0),
    "Conv in groups": ("t = Conv<group=2>(b, w)", [2, 8, 6, 6], (8, 4, 3, 3), 0),
    "depthwise Conv": ("t = Conv<group=16>(b, w)", [2, 16, 6, 6], (16, 1, 3, 3), 0),
}


@pytest.mark.parametrize(
    ("zero", "offset"), [(np.uint8(200), 0), (np.int8(-20), 0), (np.uint8(150), 5)]
)
@pytest.mark.parametrize("layer", LAYERS)
def test_onnxruntime_gives_one_of_the_answers_for_dequantised_values(tmp_path, layer, zero, offset):
    node, shape, filters, axis = LAYERS[layer]
    random = np.random.default_rng(0)
    weights = {
        "step": np.float32(1 / 64),
        "zero": zero,
        "codes": random.integers(-127, 128, filters, "i1"),
        "steps": random.choice(np.float32([1 / 128, 1 / 256]), filters[axis]),
        "zeros": np.full(filters[axis], offset, "i1"),
        "last": np.float32(0.1237),
    }
    path = tmp_path / "m.onnx"
    model = onnx.load(
        save_text_model(path, QDQ.format(shape=shape, axis=axis, node=node), **weights)
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    inputs = {"x": random.standard_normal(shape, "f")}
    (actual,) = open_session(model.SerializeToString(), "ORT_ENABLE_ALL").run(None, inputs)
    evaluator = Evaluator(path)
    exact, *saturated = (
        evaluator.run(inputs, None, way)["y"] for way in ["", *evaluator.saturations]
    )
    assert np.array_equal(exact, saturated[-1]) == (layer == "depthwise Conv")
    assert np.array_equal(actual, exact) or np.array_equal(actual, saturated[-1])
