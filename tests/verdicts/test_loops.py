"""Quantisers and choices inside loops hide no small fault, and raise no false alarm."""

import numpy as np
import onnx
import pytest

import registry
from registry.formats.onnx import steps
from registry.formats.onnx.measuring import measure
from registry.worker.noise import JUMPED
from tests.helpers.graphs import save_text_model
from tests.helpers.looping_models import NAMES, looping_model
from tests.helpers.planting import result_with

pytestmark = pytest.mark.usefixtures("planted")

RANDOM = np.random.default_rng(0)
QUANTISED = """codes, step, zero = DynamicQuantizeLinear(given)
    rounded = DequantizeLinear(codes, step, zero)
    product = MatMul(rounded, weights)"""
WEIGHTS = RANDOM.standard_normal((8, 8), "f") / 2


def measured(path, **inputs):
    model = registry.load_model(path, "reference")
    return measure(registry.load_backend("reference"), model, inputs, False, True, True)


def assert_only_faults_fail(path):
    from planted_backend.faults import places

    result = result_with(path, "")
    assert result.verdict == "pass", result.message
    weights = places(onnx.load(path).graph, "weight")
    verdicts = {place: result_with(path, f"weight:{place}").verdict for place in weights}
    assert set(verdicts.values()) == {"mismatch"}, verdicts


@pytest.mark.parametrize("name", [name for name in NAMES if name != "scored"])
def test_every_weight_that_is_a_hundredth_off_is_caught(tmp_path, name):
    assert_only_faults_fail(looping_model(name, tmp_path))


@pytest.mark.releases
def test_correct_releases_pass(tmp_path):
    targets = [f"onnx=={version}" for version in ("1.18.1", "1.22.1", "1.27.0", "1.32.0")]
    checks = [
        registry.ModelCheck(looping_model(name, tmp_path), backends=targets) for name in NAMES
    ]
    results = registry.check_model(checks).results
    assert [result.message for result in results if result.verdict != "pass"] == []


@pytest.mark.releases
@pytest.mark.parametrize("precision", ["f32", "auto"])
def test_a_backend_that_rounds_in_other_ways_passes(tmp_path, precision):
    path, options = looping_model("greedy", tmp_path, seed=2), {"precision": precision}
    check = registry.ModelCheck(path, backends=["openvino==2026.5.1"], options=options)
    (result,) = registry.check_model([check]).results
    assert result.verdict == "pass", result.message


def test_a_loop_that_gathers_a_sequence_and_starts_with_an_empty_value(tmp_path):
    text = f"""(float[1, 6, 8] x) => (int64[1, 15, 1] y)
        <int64 n = {{6}}, int64[1] start = {{0}}, int64[1] axis = {{1}}> {{
        none = SequenceEmpty<dtype=7>()
        all = Loop(n, , none) <body = b (int64 turn, bool c, seq(int64[1, ?, 1]) before)
            => (bool d, seq(int64[1, ?, 1]) after) {{
            d = Identity(c)
            end = Unsqueeze(turn, start)
            given = Slice(x, start, end, axis)
            {QUANTISED}
            best = ArgMax<axis=2>(product)
            after = SequenceInsert(before, best)
        }}>
        y = ConcatFromSequence<axis=1>(all)
    }}"""
    assert_only_faults_fail(save_text_model(tmp_path / "m.onnx", text, 17, weights=WEIGHTS))


def test_a_quantised_lstm_of_one_feature_that_gives_only_its_last_state(tmp_path):
    text = """(float[9, batch, 1] x) => (float[1, batch, 8] y) <int8[1] zero = {0}> {
        "", y = com.microsoft.DynamicQuantizeLSTM<hidden_size=8>(
            x, w_quantized, r_quantized, , , , , , w_scale, zero, r_scale, zero)
    }"""
    weights = {
        "w_quantized": RANDOM.integers(-64, 64, (1, 1, 32), "int8"),
        "r_quantized": RANDOM.integers(-64, 64, (1, 8, 32), "int8"),
        **dict.fromkeys(["w_scale", "r_scale"], np.float32([0.01])),
    }
    assert_only_faults_fail(save_text_model(tmp_path / "m.onnx", text, **weights))


def test_a_choice_in_a_loop_whose_opset_is_too_old_to_be_cut(tmp_path):
    text = """(float[3, 2, 8] x) => (int64[3, 1, 8] y) {
        y = Scan(x) <num_scan_inputs=1, body = b (float[2, 8] row) => (int64[1, 8] best) {
            product = MatMul(row, weights)
            best = ArgMax(product)
        }>
    }"""
    path = save_text_model(tmp_path / "m.onnx", text, 9, weights=WEIGHTS)
    assert result_with(path, "").verdict == "pass"


def test_a_quantiser_that_cannot_be_cut_gives_no_pass(tmp_path):
    text = f"""(float[4, 8] x) => (float[4, 8] y) {{
        rows = SplitToSequence(x)
        all = SequenceMap(rows) <body = b (float[1, 8] given) => (float[1, 8] product) {{
            {QUANTISED}
        }}>
        y = ConcatFromSequence<axis=0>(all)
    }}"""
    result = result_with(save_text_model(tmp_path / "m.onnx", text, 17, weights=WEIGHTS), "")
    assert result.verdict == "unavailable"
    assert "cannot be cut inside a SequenceMap" in result.message


@pytest.mark.parametrize("limit", ["_MOST_TAPE_BYTES", "_MOST_COPIED_BYTES"])
@pytest.mark.parametrize(
    ("name", "uncut"), [("greedy", "a loop that runs too long"), ("float-greedy", "")]
)
def test_a_loop_that_runs_too_long_is_left_whole(tmp_path, monkeypatch, limit, name, uncut):
    monkeypatch.setattr(steps, limit, 1000)
    found = measured(looping_model(name, tmp_path), x=RANDOM.standard_normal((1, 5, 48), "f"))
    assert found["uncut"] == uncut
    assert not [name for name in found["cuts"] if "Loop" in name]


def test_a_choice_that_goes_another_way_reaches_the_outputs_of_later_turns(tmp_path):
    text = """(float[3, 2] x, int64[1] first) => (int64[1] last, float[3, 1] y) {
        last, y = Scan(first, x) <num_scan_inputs=1, body = b (int64[1] chosen, float[2] row)
            => (int64[1] best, float[1] out) {
            out = Gather(row, chosen)
            scores = Tanh(row)
            best = ArgMax(scores)
        }>
    }"""
    path = save_text_model(tmp_path / "m.onnx", text)
    noise = measured(path, x=np.ones((3, 2), "f"), first=np.int64([0]))["noise"]["y"]
    assert (noise["kind"], noise["follows_a_choice"]) == (JUMPED, True)
