"""A release runs a model as its users would: many times, on one session."""

import sys

import numpy as np
import pytest

import registry
from registry.execution.worker import Worker
from tests.helpers.graphs import save_text_model


def check(path):
    return registry.check_model([registry.ModelCheck(path, backends=["toy>=1"])])


def on_run(number, period, fault, counter):
    """Commit a fault on one run in ``period``, counted across workers."""
    count = f"open({str(counter)!r}, 'a').write('.') and os.path.getsize({str(counter)!r})"
    return f'if "Neg" in operators and ({count}) % {period} == {number}: {fault}'


@pytest.mark.parametrize(
    ("number", "period", "fault", "verdict"),
    [
        (0, 5, "skew()", "mismatch"),
        (1, 5, "skew()", "mismatch"),
        (6, 1000, "skew()", "mismatch"),
        (1, 5, "crash()", "crash"),
        (1, 1000, "crash()", "crash"),
    ],
)
def test_a_fault_that_is_seen_once_is_a_failure(toy, tmp_path, number, period, fault, verdict):
    toy.release("1.0", on_run(number, period, fault, tmp_path / "runs"))
    report = check(toy.model())
    assert (report.results[0].verdict, report.exit_code) == (verdict, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_a_kill_from_outside_is_no_verdict_and_is_not_stored(toy, tmp_path):
    toy.release("1.0", on_run(1, 1000, "os.kill(os.getpid(), signal.SIGKILL)", tmp_path / "runs"))
    path = toy.model()
    assert [check(path).exit_code for _ in range(2)] == [3, 0]


def test_a_shape_that_is_left_over_from_an_earlier_run_is_caught(toy):
    fault = """
        rows = len(inputs["x"])
        if "Neg" in operators and rows in state and state["last"] != rows:
            outputs["y"] = np.resize(outputs["y"], (state["last"], 3))
        state[rows] = state["last"] = rows
    """
    toy.release("1.0", fault)
    inputs = toy.arrays("in.npz", **{f"{n}/x": np.ones((n + 1, 3), "f") for n in range(3)})
    request = registry.ModelCheck(toy.model(), backends=["toy>=1"], inputs=[inputs])
    (result,) = registry.check_model([request]).results
    assert (result.verdict, result.detail["intermittent"]) == ("mismatch", True)


def test_a_fault_that_an_unusual_sample_shows_only_sometimes_is_caught(toy):
    fault = """
        if "Neg" in operators and not inputs["x"].size:
            state["empty"] = state.get("empty", 0) + 1
            if state["empty"] == 2:
                outputs["y"] = np.zeros((1, 3), "f")
    """
    toy.release("1.0", fault)
    (result,) = check(toy.model()).results
    assert (result.verdict, result.detail["unusual"]) == ("mismatch", "an empty batch")
    assert result.detail["intermittent"]


def test_refusing_an_unusual_sample_is_no_failure(toy):
    toy.release("1.0", 'if not inputs["x"].size: raise ValueError("no rows")')
    (result,) = check(toy.model()).results
    assert (result.verdict, result.detail["refused"]) == ("pass", ["an empty batch"])


@pytest.mark.parametrize(
    ("precision", "fault", "verdict"),
    [(None, "", "mismatch"), ("float16", "", "pass"), ("float16", "skew(0.1)", "mismatch")],
)
def test_a_backend_may_say_that_it_computes_in_a_narrower_type(
    toy, monkeypatch, precision, fault, verdict
):
    toy.release("1.0", f'outputs["y"] = outputs["y"].astype("f2").astype("f4")\n{fault}')
    monkeypatch.setattr(Worker, "precision", property(lambda _: precision, lambda *_: None), False)
    path = save_text_model("m.onnx", "(float[8,8] x) => (float[8,8] y) { y = Tanh(x) }")
    assert check(path).results[0].verdict == verdict


def test_an_optimiser_that_refuses_only_the_cut_copy_is_left_out_of_that(toy):
    refusal = "before_load = lambda model, on: 1 / (len(model.inputs) == 1 or 'Fuse' not in on)"
    toy.release("1.0", on_import=refusal)
    toy.release("1.1", "if 't' in outputs: outputs['t'] += 1e-3", on_import=refusal)
    text = "(float[n,8] x) => (int64[n,1] y) { t = Tanh(x) y = ArgMax<axis=1>(t) }"
    right, wrong = check(save_text_model("m.onnx", text, 17)).results
    assert (right.verdict, wrong.verdict) == ("pass", "mismatch")
    assert "only with Fuse off" in right.detail["notes"][0]
