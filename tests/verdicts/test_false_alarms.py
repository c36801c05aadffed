"""Right answers that are easy to take for faults."""

import numpy as np
import onnx
import pytest

from registry import load_backend, load_model
from registry.errors import MismatchError, RunError, UnavailableError
from registry.execution.worker import Worker
from registry.formats.onnx.measuring import measure
from registry.oracles.inner import _common
from registry.worker.model import TensorSpec
from registry.worker.noise import JUMPED
from tests.helpers.graphs import save_text_model, session
from tests.helpers.kernels import Single
from tests.verdicts.test_noise import measured
from tests.verdicts.test_running import check


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_the_terms_of_a_support_vector_machine_may_cancel(tmp_path, kernel):
    random = np.random.default_rng(0)
    # Points of two classes that overlap get equal and opposite weights.
    vectors = np.tile(random.standard_normal((50, 4)), (2, 1)) + random.normal(0, 0.001, (100, 4))
    text = "(float[64,4] x) => (float[64,1] y) { y = ai.onnx.ml.SVMRegressor<n_supports=100>(x) }"
    path = save_text_model(tmp_path / "m.onnx", text)
    model = onnx.load(path)
    attributes = {
        "kernel_type": kernel,
        "kernel_params": [0.25, 0.0, 3.0],
        "support_vectors": vectors.ravel().tolist(),
        "coefficients": [100.0] * 50 + [-100.0] * 50,
        "rho": [0.5],
    }
    for name, value in attributes.items():
        model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, value))
    onnx.save(model, path)
    inputs = {"x": random.standard_normal((64, 4), "f")}
    sample = measured(path, inputs)
    sample.compare(session("onnx", path).run(inputs))
    with pytest.raises(MismatchError):
        sample.compare({"y": sample.expected["y"] * np.float32(1.02)})


def test_a_loss_that_is_nearly_zero_may_be_zero(tmp_path):
    text = """(float[2,2] x, int64[2] label) => (float[2] y)
        { y = SoftmaxCrossEntropyLoss<reduction="none">(x, label) }"""
    inputs = {"x": np.float32([[20, 0], [30, 0]]), "label": np.int64([0, 0])}
    sample = measured(save_text_model(tmp_path / "m.onnx", text), inputs)
    sample.compare({"y": np.float32([0, 0])})
    with pytest.raises(MismatchError):
        sample.compare({"y": np.float32([0, 1e-3])})


def top_three(folder, before, x, largest=1):
    text = f"""(float[1,6] x) => (int64[1,3] places) <int64[1] k = {{3}}>
        {{ p = {before}(x) best, places = TopK<largest={largest}>(p, k) }}"""
    model = load_model(save_text_model(folder / "m.onnx", text), "reference")
    return measure(load_backend("reference"), model, {"x": np.float32([x])}, True, True, True)


def test_probabilities_that_underflow_may_come_in_any_order(tmp_path):
    noise = top_three(tmp_path, "Softmax", [0, 900, 1, 2, 3, 4])["noise"]["places"]
    assert noise["kind"] == JUMPED
    assert noise["bound"].tolist() == [[0, np.inf, np.inf]]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_copy_is_not_fed_the_ties_that_rounding_made(tmp_path, sign):
    found = top_three(tmp_path, "Tanh", np.array([0, 50, 60, 1, 70, 80]) * sign, int(sign > 0))
    fed = found["cuts"]["p"][0] * sign
    assert found["outputs"]["places"].tolist() == [[1, 2, 4]]
    assert fed[1] > fed[2] > fed[4] > fed[5] == 1
    assert np.allclose(fed, np.tanh([0, 50, 60, 1, 70, 80]))


@pytest.mark.parametrize(
    ("step", "precision", "verdict"),
    [
        ("c = QuantizeLinear(t, half) y = DequantizeLinear(c, half)", None, "mismatch"),
        ("c = QuantizeLinear(t, half) y = DequantizeLinear(c, half)", "bfloat16", "unavailable"),
        ("y = ThresholdedRelu<alpha=2.0>(t)", None, "mismatch"),
        ("y = ThresholdedRelu<alpha=2.0>(t)", "bfloat16", "unavailable"),
        ("y = Relu(t)", "bfloat16", "mismatch"),
    ],
)
def test_a_step_that_goes_another_way_is_in_doubt_only_in_a_narrow_type(
    toy, monkeypatch, step, precision, verdict
):
    toy.release("1.0", 'y = outputs["y"] = outputs["y"].copy(); y.flat[y.argmin()] += 0.5')
    monkeypatch.setattr(Worker, "precision", property(lambda _: precision, lambda *_: None), False)
    text = f"""(float[8,8] x) => (float[8,8] y) <float two = {{2}}, float half = {{0.5}}>
        {{ s = Tanh(x) t = Add(s, two) {step} }}"""
    assert check(save_text_model("m.onnx", text)).results[0].verdict == verdict


def test_a_copy_for_an_empty_batch_is_not_always_empty():
    assert _common([TensorSpec("x", "float16", (0, 8))]).shape == (None, 8)


def test_a_locale_that_the_machine_lacks_is_not_the_releases_fault(tmp_path):
    text = """(string[2] x) => (string[2] y)
        { y = StringNormalizer<case_change_action="LOWER", locale="xx_XX.UTF-8">(x) }"""
    with pytest.raises(UnavailableError, match=r"lacks the locale xx_XX\.UTF-8"):
        session("onnx", save_text_model(tmp_path / "m.onnx", text))


def run(folder, text, **inputs):
    model = load_model(save_text_model(folder / "m.onnx", text), "reference")
    return measure(load_backend("reference"), model, inputs, True, 0, 1)["outputs"]["y"]


def test_a_loop_with_no_turns_needs_the_shape_of_its_rows(tmp_path):
    text = """(int64 n, float[2] x) => (float[N,2] y) { y = Loop(n, ) <body = b (int64 i, bool go)
        => (bool again, float[%s] row) { again = Identity(go) row = Neg(x) }> }"""
    x = np.float32([1, 2])
    assert run(tmp_path, text % "2", n=np.array(0), x=x).shape == (0, 2)
    assert run(tmp_path, text % "W", n=np.array(1), x=x).shape == (1, 2)
    with pytest.raises(RunError, match="no turns"):
        run(tmp_path, text % "W", n=np.array(0), x=x)


@pytest.mark.parametrize(
    ("operator", "fits", "overflows"),
    [("L1", 2**30 - 1, 2**30), ("L2", 2**15 - 1, 2**15), ("Prod", 2**15, 2**16)],
)
def test_a_reduction_of_integers_must_not_overflow(tmp_path, operator, fits, overflows):
    text = f"(int32[3,2] x) => (int32[3,1] y) {{ y = Reduce{operator}<axes=[1]>(x) }}"
    assert run(tmp_path, text, x=np.full((3, 2), fits, "i")).min() > 0
    with pytest.raises(RunError, match="overflows"):
        run(tmp_path, text, x=np.full((3, 2), overflows, "i"))


@pytest.mark.parametrize(("operator", "large"), [("L2", 1e23), ("Mean", 3e38)])
def test_a_finite_result_must_not_need_a_total_past_float32(tmp_path, operator, large):
    text = f"(float[2] x) => (float[1] y) {{ y = Reduce{operator}(x) }}"
    assert run(tmp_path, text, x=np.float32([np.inf, large])) == np.inf
    with pytest.raises(RunError, match="overflows"):
        run(tmp_path, text, x=np.float32([large, large]))


SATURATED = """(float[37,32] x) => (float[37,32] y) { h = MatMul(x, w) t = Tanh(h)
    q, s, z = DynamicQuantizeLinear(t) i = MatMulInteger(q, v, z)
    f = Cast<to=1>(i) y = Mul(f, s) }"""


def saturated(path):
    random = np.random.default_rng(0)
    w, v = random.standard_normal((32, 32), "f") * 4, random.integers(-60, 60, (32, 32), "i1")
    return save_text_model(path, SATURATED, w=w, v=v), w, v


@pytest.mark.parametrize("codes", [(-127, 127), (-128, 127), (-127, 128)])
@pytest.mark.parametrize("seed", range(5))
def test_saturated_values_may_all_take_the_next_code(tmp_path, codes, seed):
    path, w, v = saturated(tmp_path / "m.onnx")
    x = np.random.default_rng(seed).standard_normal((37, 32), "f")
    t = np.tanh(x @ w)
    q = np.where(abs(t) == 1, np.where(t < 0, *codes), np.rint(t * 127.5).clip(-127, 127))
    measured(path, {"x": x}).compare({"y": (q @ v / 127.5).astype("f")})


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.001, "mismatch")])
def test_a_small_fault_behind_saturated_values_is_still_caught(toy, factor, verdict):
    toy.release("1.0", f'if "y" in outputs: outputs["y"] = outputs["y"] * np.float32({factor})')
    assert check(saturated("m.onnx")[0]).results[0].verdict == verdict


def test_a_divisor_that_is_lost_in_its_noise_may_be_zero(tmp_path):
    text = "(float[3,3] x) => (float[3,1] y) { m = ReduceMean<axes=[1]>(x) y = Reciprocal(m) }"
    x = np.float32([[0.1, 0.6, -0.7], [0.1, 0.6, 0.8], [0.1, 0.6, -0.8]])
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    right = sample.expected["y"]
    assert np.isfinite(right).all()
    sample.compare({"y": np.where([[1], [0], [0]], np.float32("inf"), right)})
    for row in (1, 2):
        with pytest.raises(MismatchError):
            sample.compare({"y": right * np.where(np.c_[0:3] == row, 1.01, 1).astype("f")})


def test_a_divisor_with_an_epsilon_never_excuses_nan(tmp_path):
    text = """(float[2,8] x) => (float[2,8] y) <float epsilon = {1e-12}> {
        m = ReduceMean<axes=[1]>(x) c = Sub(x, m) s = Mul(c, c) v = ReduceMean<axes=[1]>(s)
        e = Add(v, epsilon) d = Sqrt(e) y = Div(c, d) }"""
    x = np.full((2, 8), 3000.1, "f")
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    sample.compare({"y": np.zeros_like(x)})
    with pytest.raises(MismatchError):
        sample.compare({"y": np.full_like(x, np.nan)})


def test_signed_codes_may_be_counted_from_their_lowest(tmp_path):
    text = """(int8[1,64] x) => (float[1,64] y) <float step = {0.0123}>
        { y = DequantizeLinear(x, step) }"""
    x, step = np.int8([range(-32, 32)]), np.float32(0.0123)
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    sample.compare({"y": (x.astype("f") + 128) * step - 128 * step + np.float32(1e-7)})
    with pytest.raises(MismatchError):
        sample.compare({"y": x * step * np.float32(1.0001)})
    small = x % 3
    sample = measured(tmp_path / "m.onnx", {"x": small})
    sample.compare({"y": small * step + np.float32(1e-7)})


def test_a_divisor_near_zero_does_not_excuse_what_levels_off(tmp_path):
    text = """(float[32,3] x) => (float[32,3] y) { m = ReduceMean<axes=[1]>(x) r = Div(x, m)
        u = Softsign(r) g = ReduceMean(u) y = Add(x, g) }"""
    x = np.random.default_rng(0).standard_normal((32, 3), "f")
    x[0] = 0.1, 0.6, -0.7
    sample = measured(save_text_model(tmp_path / "m.onnx", text), {"x": x})
    with pytest.raises(MismatchError):
        sample.compare({"y": sample.expected["y"] + 1})


def test_a_large_scale_does_not_excuse_a_channel_with_a_small_one(tmp_path):
    text = "(int8[16,2] x) => (float[16,2] y) { y = DequantizeLinear<axis=1>(x, steps) }"
    path = save_text_model(tmp_path / "m.onnx", text, steps=np.float32([1, 1e-4]))
    sample = measured(path, {"x": np.full((16, 2), 100, "i1")})
    with pytest.raises(MismatchError):
        sample.compare({"y": sample.expected["y"] * np.float32([1, 1.01])})


def test_the_terms_of_a_quantised_embedding_may_cancel(tmp_path):
    random = np.random.default_rng(0)
    tables = [*random.integers(0, 256, (3, 99, 32), "u1"), *np.uint8([[228] * 32, [128] * 32])]
    ids = random.integers(0, 99, (37, 33), "i4")
    scales, zeros = [np.float32(0.01)] * 5, [np.uint8(128)] * 5
    inputs = ids, ids, *tables, None, *scales, *zeros
    layer = Single("ms.QEmbedLayerNormalization", *inputs, outputs=2, constants=range(2, 18))
    for output, kind in zip(layer.model.graph.output, ("FLOAT", "INT32"), strict=True):
        output.type.tensor_type.elem_type = getattr(onnx.TensorProto, kind)
    onnx.save(layer.model, tmp_path / "m.onnx")
    sample, (y, lengths) = measured(tmp_path / "m.onnx", layer.feed), layer.runtime()
    for other_mean in (0, 2e-7):
        sample.compare({"y0": y - np.float32(other_mean), "y1": lengths})
    with pytest.raises(MismatchError):
        sample.compare({"y0": y * np.float32(1.001), "y1": lengths})
