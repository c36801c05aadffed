"""Small models on real releases, each built so that a careless check gives the wrong answer.

The faults are real: Pad before AveragePool on onnxruntime 1.20, int64 Clip from 1.21 to 1.31,
LayerNormalization of a large mean up to 1.26, and an empty TopK up to 1.30.
"""

from pathlib import Path

import numpy as np
import pytest

import registry
from registry.support.processes import cores
from tests.helpers.cli import registry as run
from tests.helpers.graphs import save_text_model
from tests.helpers.releases import locked_versions

pytestmark = pytest.mark.releases

RANDOM = np.random.default_rng(0)
IMAGE, PADS = "float[1,2,4,4] x", "int64[8] p = {0,0,1,1,0,0,1,1}"
POOL = "a = Pad(x, p) b = AveragePool<kernel_shape=[3,3]>(a)"
AROUND_THE_POOL = {"1.19.2": "pass", "1.20.1": "mismatch", "1.21.0": "pass"}
CLIP = """(int64[4] x) => (float[4] y) <int64 lo = {0}, int64 hi = {100}>
    { c = Clip(x, lo, hi) f = Cast<to=1>(c) y = com.microsoft.Gelu(f) }"""
LARGE = np.array([3_000_000_000, 2**31, 5, -1])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, **arrays):
    np.savez(name, **arrays)
    return [name]


def check(text, versions, backend="onnx", weights=(), opset=13, pin=False, **options):
    path = save_text_model("model.onnx", text, opset, **dict(weights))
    request = registry.ModelCheck(path, backends=[f"{backend}=={x}" for x in versions], **options)
    return registry.check_model([request], pin=pin)


def assert_verdicts(text, truth, **options):
    results = check(text, truth, **options).results
    assert {x.version: x.verdict for x in results} == truth
    return {x.version: x for x in results}


@pytest.mark.parametrize("versions", [["1.26.0"], ["1.21.1", "1.26.0", "1.27.0"], ["1.27.0"]])
def test_no_release_is_its_own_oracle(versions):
    text = """(float[2,64] x) => (float[2,64] y)
        { n = LayerNormalization(x, s) y = com.microsoft.Gelu(n) }"""
    inputs = saved("in.npz", x=np.float32(1000 + RANDOM.standard_normal((2, 64))))
    truth = {x: "pass" if x == "1.27.0" else "mismatch" for x in versions}
    assert_verdicts(text, truth, weights={"s": np.ones(64, "f")}, opset=17, inputs=inputs)


def test_the_gate_does_not_pass_what_check_has_failed():
    save_text_model("model.onnx", CLIP), saved("in.npz", x=LARGE)
    Path("registry.toml").write_text(
        '[backends.onnx]\nversions = ["==1.20.1", "==1.21.1"]\n'
        '[[models]]\npath = "model.onnx"\ninputs = "in.npz"\n'
    )
    Path("requirements.txt").write_text("onnxruntime==1.21.1")
    registry.resolve()
    assert registry.check().safe == {"onnx": "onnxruntime==1.20.1"}
    assert run("check", "-c", "requirements.txt").returncode == 1
    assert registry.report().safe == {"onnx": "onnxruntime==1.20.1"}


@pytest.mark.parametrize("limits", [{}, {"rtol": 1e-3}])
def test_a_bad_baseline_passes_neither_itself_nor_its_like(limits):
    text = f"({IMAGE}) => (float[1,2,4,4] b) <{PADS}> {{ {POOL} }}"
    report = check(
        text, ["1.20.0", "1.20.1", "1.21.0"], baseline="onnx==1.20.1", pin=True, **limits
    )
    found = {(x.version, x.verdict) for x in report.results}
    assert found == {("1.20.0", "mismatch"), ("1.20.1", "mismatch"), ("1.21.0", "pass")}
    assert {x.rule for x in report.findings} == {"baseline-fails"}
    assert Path("constraints.txt").read_text().startswith("onnxruntime==1.21.0 ")


def test_small_outputs():
    text = (
        f"({IMAGE}) => (float[1,2,4,4] y) <{PADS}, float s = {{1e-6}}> {{ {POOL} y = Mul(b, s) }}"
    )
    assert_verdicts(text, AROUND_THE_POOL)


def test_a_softmax_over_many_classes():
    text = f"""(float[1,1,3,3] x) => (float[1,50000] y) <{PADS}>
        {{ {POOL} f = Flatten(b) e = MatMul(f, u) l = MatMul(e, w) y = Softmax(l) }}"""
    u, w = RANDOM.standard_normal((9, 2), "f") / 3, RANDOM.standard_normal((2, 50000), "f") / 5
    assert_verdicts(text, AROUND_THE_POOL, weights={"u": u, "w": w})


@pytest.mark.parametrize("target", ["onnx==1.19.2", "onnx==1.32.0", "openvino==2026.5.1"])
@pytest.mark.parametrize(
    ("operator", "weight", "shape"),
    [("Conv", (16, 3, 7, 7), (1, 3, 64, 64)), ("MatMul", (512, 64), (64, 512))],
)
def test_large_outputs_are_no_alarm(target, operator, weight, shape):
    backend, version = target.split("==")
    sizes, free = ",".join(map(str, shape)), ",".join("?" * len(shape))
    text = f"(float[{sizes}] x) => (float[{free}] y) {{ y = {operator}(x, w) }}"
    pixels = {f"{n}/x": np.float32(RANDOM.integers(0, 256, shape)) for n in range(16)}
    weights = {"w": RANDOM.standard_normal(weight, "f")}
    inputs = saved("in.npz", **pixels)
    assert_verdicts(text, {version: "pass"}, backend=backend, weights=weights, inputs=inputs)


def test_wrong_scores_do_not_hide_beside_large_boxes_in_float16():
    text = f"""(float16[1,2,4,4] x) => (float16[1,4,4,4] y) <{PADS}> {{ {POOL} scores = Sigmoid(b)
        s = Sigmoid(x) boxes = Mul(s, size) y = Concat<axis=1>(boxes, scores) }}"""
    assert_verdicts(text, AROUND_THE_POOL, weights={"size": np.float16(640)})


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize(
    ("output", "tail"),
    [
        ("float[1,2,4,4] y", "c = Sub(b, t) y = Relu(c)"),
        ("float[1,2,4,4] y", "c = Sub(b, t) y = Log(c)"),
        ("float[n] y", "c = Greater(b, t) i = NonZero(c) j = Transpose(i) y = GatherND(b, j)"),
        ("float[1,2,4,4] r, float[1,2,4,4] y", "r = Relu(x) c = Sub(b, t) y = Log(c)"),
    ],
)
def test_outputs_that_are_zero_nan_or_empty(output, tail, is_given):
    text = f"({IMAGE}) => ({output}) <{PADS}, float t = {{20}}> {{ {POOL} {tail} }}"
    inputs = saved("in.npz", x=np.zeros((1, 2, 4, 4), "f")) if is_given else []
    assert_verdicts(text, AROUND_THE_POOL, inputs=inputs)


def test_a_wrong_label_on_small_scores_is_no_tie():
    text = f"""({IMAGE}) => (int64[1,1] y) <{PADS}, float s = {{1e-5}}>
        {{ {POOL} c = Mul(b, s) f = Flatten(c) y = ArgMax<axis=1>(f) }}"""
    assert_verdicts(text, AROUND_THE_POOL)


def test_an_output_that_expected_leaves_out_goes_to_the_reference():
    text = f"({IMAGE}) => (float[1,2,4,4] r, float[1,2,4,4] b) <{PADS}> {{ r = Relu(x) {POOL} }}"
    ones = np.ones((1, 2, 4, 4), "f")
    files = {"inputs": saved("in.npz", x=ones), "expected": saved("out.npz", r=ones)}
    assert assert_verdicts(text, AROUND_THE_POOL, **files)["1.20.1"].detail["output"] == "b"


def test_both_branches_are_run():
    text = """(float[2,3] x, bool c) => (float[2,3] y) {
        z = If(c) <then_branch = t () => (float[2,3] a) { a = Relu(x) },
            else_branch = e () => (float[2,3] b) { b = ReduceSumSquare<noop_with_empty_axes=1>(x) }>
        y = com.microsoft.Gelu(z) }"""
    assert_verdicts(text, {"1.21.1": "run-error", "1.26.0": "pass"}, opset=18)


def test_generated_integers_pass_32_bits():
    results = assert_verdicts(CLIP, {"1.20.1": "pass", "1.21.1": "mismatch", "1.32.0": "pass"})
    assert "32 bits" in results["1.21.1"].detail["unusual"]
    assert "give real ones" in results["1.21.1"].detail["notes"][0]
    text = "(int64[4] t) => (int64[4] y) <int64 day = {86400000}> { y = Add(t, day) }"
    assert_verdicts(text, {"2026.5.1": "mismatch"}, backend="openvino")


def test_a_generated_batch_is_empty():
    text = "(float[a,b] x) => (float[a,3] y) <int64[1] k = {3}> { y, i = TopK(x, k) }"
    assert_verdicts(text, {"1.30.0": "crash", "1.32.0": "pass"}, opset=17)


@pytest.mark.skipif(cores() < 2, reason="a race needs two cores")
def test_a_sample_that_the_model_is_refused_on_does_not_fail_its_cut_copy():
    text = """(float[n,4] x) => (float[n,4] y) <float step = {0.00390625}, uint8 zero = {0}> {
        a = QuantizeLinear(x, step, zero)
        b = com.microsoft.QLinearSoftmax<axis=-1, opset=13>(a, step, zero, step, zero)
        y = DequantizeLinear(b, step, zero) }"""
    assert_verdicts(text, {"1.27.0": "pass", "1.32.0": "pass"})


def test_a_race_on_the_default_threads():
    text = """(float[8,64] x, int64[20000,1] i, float[20000,64] u) => (float[8,64] y)
        { y = ScatterND<reduction="add">(x, i, u) }"""
    arrays = {"x": np.zeros((8, 64), "f"), "u": np.ones((20000, 64), "f")}
    inputs = saved("in.npz", **arrays, i=RANDOM.integers(0, 8, (20000, 1)))
    path = save_text_model("model.onnx", text, 16)
    request = registry.ModelCheck(path, backends=["onnx==1.32.0"], inputs=inputs)
    # Other tests share the cores, and a busy machine hides a race, so it gets some tries.
    tries = (
        registry.check_model([request], settings=registry.Settings(fresh=True)) for _ in range(10)
    )
    assert any(report.results[0].verdict == "mismatch" for report in tries)
    alone = registry.Settings(options={"threads": 1})
    assert registry.check_model([request], settings=alone).results[0].verdict == "pass"


def test_a_node_that_the_reference_lacks_is_borrowed_from_the_panel():
    text = f"""({IMAGE}) => (float[1,2,4,4] y) <{PADS}>
        {{ {POOL} c = Add(b, eye) y = com.microsoft.Inverse(c) }}"""
    results = assert_verdicts(text, AROUND_THE_POOL, weights={"eye": 9 * np.eye(4, dtype="f")})
    assert "com.microsoft.Inverse from onnx 1.32.0, onnx 1.18.1" in results["1.21.0"].oracle


def test_a_model_alone_is_checked_on_the_bundled_releases():
    path = save_text_model("model.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    results = registry.check_model([path]).results
    assert {(x.backend, x.verdict) for x in results} == {("onnx", "pass")}
    assert [x.version for x in results] == locked_versions("onnx")
