"""A model's measured noise admits any correct arithmetic, and nothing that is a little wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry import load_backend, load_model
from registry.errors import MismatchError, UnavailableError
from registry.execution.sample import Sample, Tolerance
from registry.formats.onnx.building import build_model, node
from registry.formats.onnx.jitter import Jitter
from registry.formats.onnx.measuring import measure
from registry.oracles.tolerance import measured_tolerance
from registry.worker.noise import SMOOTH, Noise, gaps_between, measure_noise
from registry_plugins.reference.graph import Operation
from tests.helpers.graphs import save_text_model, session

WIDTH = 32
LAYERS = {
    "MatMul": "{} weights",
    "Add": "{} bias",
    "Mul": "{} bias",
    "Tanh": "{}",
    "Relu": "{}",
    "Sigmoid": "{}",
    "Softmax": "{}",
    "Erf": "{}",
    "LayerNormalization": "{} bias",
}


def chain(folder, operators, seed):
    random = np.random.default_rng(seed)
    weights = {
        "weights": random.standard_normal((WIDTH, WIDTH), "f") / WIDTH**0.5,
        "bias": random.standard_normal(WIDTH, "f"),
    }
    names = ["x", *(f"t{n}" for n in range(len(operators))), "y"]
    nodes = [
        node(operator, LAYERS[operator].format(names[n]), names[n + 1])
        for n, operator in enumerate(["MatMul", *operators])
    ]
    row = ("float32", [8, WIDTH])
    path = folder / f"{'-'.join(operators)}{seed}.onnx"
    path.write_bytes(build_model(nodes, {"x": row}, {"y": row}, weights, 17))
    return path, random.standard_normal((8, WIDTH), "f")


def measured(path, inputs):
    model = load_model(path, "reference")
    found = measure(load_backend("reference"), model, inputs, False, False, True)
    found |= found["with_saturation"]
    tolerances = {name: measured_tolerance(noise) for name, noise in found["noise"].items()}
    return Sample("", inputs, found["outputs"], tolerances)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(list(LAYERS)), max_size=6),
    st.integers(0, 99),
    st.sampled_from([1e-6, 1, 255]),
)
def test_a_real_backend_stays_within_the_noise_at_any_scale(tmp_path, operators, seed, scale):
    path, x = chain(tmp_path, operators, seed)
    inputs = {"x": x * np.float32(scale)}
    measured(path, inputs).compare(session("onnx", path).run(inputs))


@given(st.lists(st.sampled_from(["MatMul", "Add", "Tanh"]), max_size=4), st.integers(0, 99))
def test_a_fault_of_a_thousandth_stands_out_in_one_element_or_in_all(tmp_path, operators, seed):
    path, x = chain(tmp_path, operators, seed)
    sample = measured(path, {"x": x})
    right = sample.expected["y"]
    one = right.copy()
    one.flat[seed] += 1e-3 * np.abs(right).max()
    for wrong in (one, right * np.float32(1.001)):
        with pytest.raises(MismatchError):
            sample.compare({"y": wrong})


def test_what_only_moves_values_must_be_exact(tmp_path):
    row = ("float32", [2, 2])
    path = tmp_path / "m.onnx"
    path.write_bytes(build_model([node("Transpose", "x", "y")], {"x": row}, {"y": row}))
    x = np.float32([[1, 2], [3, 4]])
    sample = measured(path, {"x": x})
    assert sample.compare({"y": x.T})["exact"]
    with pytest.raises(MismatchError):
        sample.compare({"y": np.nextafter(x.T, np.float32(9))})


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_linear_resize_of_codes_may_be_one_code_off_and_no_more(tmp_path, dtype):
    text = f"""({dtype}[1,2,8,8] x) => ({dtype}[1,2,16,16] y) <float[4] s = {{1, 1, 2, 2}}>
        {{ y = Resize<mode="linear">(x, , s) }}"""
    path = save_text_model(tmp_path / "m.onnx", text)
    inputs = {"x": np.random.default_rng(0).integers(0, 256, (1, 2, 8, 8)).astype(dtype)}
    sample = measured(path, inputs)
    sample.compare(session("onnx", path).run(inputs))
    wrong = sample.expected["y"].copy()
    wrong.flat[wrong.argmax()] -= 2
    with pytest.raises(MismatchError):
        sample.compare({"y": wrong})


@pytest.mark.parametrize("absolute", [None, 0.01, np.full((700, 1), 0.01, "f")])
def test_every_part_of_a_large_array_is_disturbed_alike(absolute):
    ones = np.ones((1000, 700), "f").T
    errors = Jitter(0).disturb(ones, 0.01, absolute) - ones
    wanted = 0.01 if absolute is None else 0.01 * 2**0.5
    assert np.allclose(errors.std(axis=1), wanted, rtol=0.15)


@pytest.fixture
def computed(monkeypatch):
    """List the operators that the reference computes."""
    operators, compute = [], Operation.compute

    def counted(operation, inputs):
        operators.append(operation.node.op_type)
        return compute(operation, inputs)

    monkeypatch.setattr(Operation, "compute", counted)
    return operators


def test_sizes_are_worked_out_once(tmp_path, computed):
    text = """(float[N] x) => (float[N] y)
        { s = Shape(x) n = Cast<to=1>(s) e = Exp(x) y = Div(e, n) }"""
    measured(save_text_model(tmp_path / "m.onnx", text), {"x": np.float32([1, 2, 3])})
    assert (computed.count("Cast"), computed.count("Exp")) == (1, 13)


# Exp gives exactly 1 for 0, so that rounding decides how many are chosen.
TIED = """<float one = {1}> { e = Exp(x) big = Greater(e, one) chosen = Compress(x, big)
    s = Shape(chosen) count = Cast<to=1>(s) }"""


def test_a_size_that_a_choice_changes_is_worked_out_again(tmp_path):
    path = save_text_model(tmp_path / "m.onnx", "(float[9] x) => (float[1] count)" + TIED)
    measured(path, {"x": np.zeros(9, "f")}).compare({"count": np.float32([4])})


def test_runs_stop_once_every_output_has_changed_its_shape(tmp_path, computed):
    path = save_text_model(tmp_path / "m.onnx", "(float[9] x) => (float[N] chosen)" + TIED)
    assert measured(path, {"x": np.zeros(9, "f")}).tolerance("chosen").is_skipped
    assert computed.count("Exp") == 2


@pytest.mark.parametrize(
    "softmax",
    [
        "a = DequantizeLinear(x, step, zero) b = Softmax(a) y = QuantizeLinear(b, share, zero)",
        "y = com.microsoft.QLinearSoftmax<axis=-1, opset=13>(x, step, zero, share, zero)",
    ],
)
def test_a_quantised_softmax_may_lose_one_of_its_levels_and_no_more(tmp_path, softmax):
    text = f"(uint8[64,4] x) => (uint8[64,4] y) {{ {softmax} }}"
    weights = {"step": np.float32(0.02), "share": np.float32(1 / 255), "zero": np.uint8(0)}
    path = save_text_model(tmp_path / "m.onnx", text, **weights)
    inputs = {"x": np.random.default_rng(0).integers(0, 256, (64, 4), "uint8")}
    sample = measured(path, inputs)
    right = sample.expected["y"]
    sample.compare({"y": right})
    sample.compare(session("onnx", path).run(inputs))
    for factor in (0.99, 1.01):
        with pytest.raises(MismatchError):
            sample.compare({"y": np.rint(right * factor).clip(0, 255).astype("uint8")})


def test_a_small_bias_in_every_element_adds_up():
    plain = np.ones(1000, "f")
    runs = [
        plain + np.random.default_rng(n).uniform(-1e-4, 1e-4, 1000).astype("f") for n in range(8)
    ]
    noise = measure_noise(plain, runs, SMOOTH, 2.0**-23)
    biased = gaps_between(plain + np.float32(5e-5), plain)
    assert (biased <= noise.bound).mean() > 0.99
    assert noise.wrong(biased).any()
    assert not noise.wrong(biased / 10).any()


def test_integers_that_floats_cannot_tell_apart_still_differ():
    assert gaps_between(np.int64([2**60 + 1]), np.int64([2**60])) > 0


def test_an_output_that_cannot_be_compared_is_not_called_exact():
    sample = Sample("", {}, {"y": np.float32([1, 2])}, {"y": Tolerance(is_skipped=True)})
    assert [sample.compare({"y": np.float32(y)})["exact"] for y in ([1, 2], [3])] == [True, False]


@pytest.mark.parametrize(("kind", "code"), [("float16", 10), ("float", 1)])
def test_a_float16_model_gets_the_noise_of_bfloat16_and_no_more(tmp_path, kind, code):
    text = f"""(float[8,8] x) => ({kind}[8,8] y)
        {{ half = Cast<to=10>(x) t = Tanh(half) y = Cast<to={code}>(t) }}"""
    x = np.random.default_rng(0).standard_normal((8, 8), "f")
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    right = sample.expected["y"]
    coarse = np.tanh(x.astype("bfloat16")).astype(right.dtype)
    with pytest.raises(MismatchError):
        sample.compare({"y": coarse * right.dtype.type(1.01)})
    narrow = sample.in_precision("bfloat16")
    narrow.compare({"y": coarse * right.dtype.type(1.01)})
    with pytest.raises(UnavailableError, match="precision=f32"):
        narrow.compare({"y": right * right.dtype.type(1.2)})


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Shape(x) c = ConstantOfShape<value=float[1] {2}>(s) h = Cast<to=10>(c) y = Tanh(h)",
        "half = Cast<to=10>(x) t = Tanh(half) y = SequenceConstruct(t)",
    ],
)
def test_no_float16_output_is_allowed_the_noise_of_float32_in_bfloat16(tmp_path, nodes):
    kind = "seq(float16[8,8])" if nodes.endswith("SequenceConstruct(t)") else "float16[8,8]"
    text = f"(float[8,8] x) => ({kind} y) {{ {nodes} }}"
    x = np.random.default_rng(0).standard_normal((8, 8), "f")
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    wrong = {}
    for name, array in sample.expected.items():
        wrong[name] = array * np.float16(2) if array.dtype == np.float16 else array
    with pytest.raises((MismatchError, UnavailableError)):
        sample.in_precision("bfloat16").compare(wrong)


@pytest.mark.parametrize(
    ("x", "unusual", "precision", "is_skipped"),
    [
        (999, "large", "bfloat16", True),
        (255, "large", "bfloat16", True),
        (9, "large", "bfloat16", False),
        (999, "", "bfloat16", False),
        (999, "large", None, False),
    ],
)
def test_a_narrow_type_is_excused_only_large_made_up_floats(x, unusual, precision, is_skipped):
    outputs = {"rounded": np.float32([1]), "moved": np.float32([1])}
    tolerances = {"rounded": Tolerance(Noise(1e-7)), "moved": Tolerance(Noise())}
    sample = Sample("", {"x": np.float32([x])}, outputs, tolerances, unusual).in_precision(
        precision
    )
    assert [sample.tolerance(name).is_skipped for name in outputs] == [is_skipped, False]
    with pytest.raises(MismatchError):
        sample.compare(outputs | {"rounded": np.float32([np.inf])})
