"""A model with weights of 8 bits gets the same verdict with VNNI and without, where it can."""

from pathlib import Path

import numpy as np
import pytest

import registry_plugins
from registry import ModelCheck, check_model, load_backend, load_model
from registry.errors import MismatchError
from registry.formats.onnx.measuring import measure
from registry_plugins.reference.evaluator import Evaluator
from registry_plugins.reference.kernels.saturation import BY_CHANNEL
from tests.helpers.graphs import save_text_model, session
from tests.verdicts.test_noise import measured
from tests.verdicts.test_running import check

LAYER = """{n}q, {n}s, {n}z = DynamicQuantizeLinear({x}) {n}i = MatMulInteger({n}q, w, {n}z)
    {n}f = Cast<to=1>({n}i) {y} = Mul({n}f, {n}s) """


def layers(path, count):
    """Only one pair of weights is large enough to saturate."""
    w = np.random.default_rng(0).integers(-60, 60, (32, 32), "i1")
    w[:2, 0] = 85
    names = ["x", *(f"t{n}" for n in range(1, count)), "y"]
    body = "".join(LAYER.format(n=f"n{n}", x=names[n], y=names[n + 1]) for n in range(count))
    return save_text_model(path, f"(float[37,32] x) => (float[37,32] y) {{ {body} }}", w=w)


def test_either_sum_is_right_and_the_other_elements_stay_close(tmp_path):
    path = layers(tmp_path / "m.onnx", 1)
    inputs = {"x": np.random.default_rng(0).uniform(0, 1, (37, 32)).astype("f")}
    sample, evaluator = measured(path, inputs), Evaluator(tmp_path / "m.onnx")
    saturated = evaluator.run(inputs, None, evaluator.saturations[0])
    assert not np.array_equal(saturated["y"], sample.expected["y"])
    sample.compare(saturated)
    sample.compare(sample.expected)
    with pytest.raises(MismatchError):
        sample.compare({"y": saturated["y"] * np.float32(1.01)})


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.001, "mismatch")])
def test_a_small_fault_is_caught_in_layers_that_saturate(toy, factor, verdict):
    toy.release("1.0", f'if "y" in outputs: outputs["y"] = outputs["y"] * np.float32({factor})')
    (result,) = check(layers("m.onnx", 3)).results
    assert result.verdict == verdict, result.message


def test_onnxruntime_passes_on_whichever_processor_this_is(tmp_path):
    path = layers(tmp_path / "m.onnx", 3)
    for seed in range(5):
        inputs = {"x": np.random.default_rng(seed).uniform(0, 1, (37, 32)).astype("f")}
        measured(path, inputs).compare(session("onnx", path).run(inputs))


def test_saturation_is_measured_in_integer_outputs_too(tmp_path):
    text = "(uint8[1,2] x) => (int32[1,1] y) { y = MatMulInteger(x, w) }"
    model = load_model(
        save_text_model(tmp_path / "m.onnx", text, w=np.int8([[127], [127]])), "reference"
    )
    found = measure(
        load_backend("reference"), model, {"x": np.uint8([[200, 200]])}, False, True, True
    )
    assert found["saturation"] == pytest.approx(1 - 32767 / (400 * 127))


def heavy(ending, output):
    """Save a layer in which nearly every pair saturates, with some inputs for it."""
    w = np.random.default_rng(0).integers(100, 128, (32, 16), "i1")
    np.savez("inputs.npz", x=np.random.default_rng(1).uniform(0.6, 1, (64, 32)).astype("f"))
    text = f"(float[64,32] x) => ({output} y) {{ {LAYER.format(n='n', x='x', y='t')} {ending} }}"
    return save_text_model("m.onnx", text, w=w, k=np.int64([3]), limit=np.float32(2500))


@pytest.fixture
def saturating(toy):
    """Make a release that saturates on any processor."""
    folder = str(Path(registry_plugins.__file__).parents[1])
    imports = f"sys.path.append({folder!r}); from pathlib import Path\n"
    imports += "from registry_plugins.reference.evaluator import Evaluator"
    run = f"Evaluator(Path(session._model_path)).run(inputs, None, {BY_CHANNEL!r})"
    toy.release("1.0", f"outputs = {run}", on_import=imports)


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("y = Identity(t)", "float[64,16]"),
        ("y = ArgMax<axis=1>(t)", "int64[64,1]"),
        ("g = Greater(t, limit) y = NonZero(g)", "int64[2,N]"),
    ],
)
def test_heavy_saturation_is_no_pass_whatever_follows_it(saturating, ending, output):
    request = ModelCheck(heavy(ending, output), backends=["toy>=1"], inputs=["inputs.npz"])
    (result,) = check_model([request]).results
    assert (result.verdict, "without VNNI" in result.message) == ("unavailable", True)


def test_saturation_does_not_widen_the_users_own_limits(saturating):
    path = heavy("y, places = TopK(t, k)", "float[64,3]")
    request = ModelCheck(path, backends=["toy>=1"], inputs=["inputs.npz"], rtol=0, atol=1e-3)
    assert check_model([request]).results[0].verdict == "mismatch"


def test_a_value_between_the_two_answers_is_wrong(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = measured(heavy("y = Identity(t)", "float[64,16]"), dict(np.load("inputs.npz")))
    exact, (saturated,) = sample.expected["y"], sample.tolerance("y").noise.other_answers
    assert (saturated < exact).all()
    sample.compare({"y": saturated})
    for wrong in (exact * np.float32(0.999), saturated * np.float32(1.001)):
        with pytest.raises(MismatchError):
            sample.compare({"y": wrong})


def test_expected_outputs_that_were_saturated_do_not_overrule_the_oracle(toy):
    path = layers("m.onnx", 1)
    inputs = {"x": np.random.default_rng(0).uniform(0, 1, (37, 32)).astype("f")}
    np.savez("inputs.npz", **inputs)
    np.savez("expected.npz", **Evaluator(Path(path)).run(inputs, None, BY_CHANNEL))
    toy.release("1.0")
    toy.release("2.0", 'if "y" in outputs: outputs["y"] = outputs["y"] * np.float32(1.0003)')
    request = ModelCheck(
        path, backends=["toy>=1"], inputs=["inputs.npz"], expected=["expected.npz"]
    )
    assert [result.verdict for result in check_model([request]).results] == ["pass", "mismatch"]
