"""The oracle is never the thing on trial, and its bad day is never a release's verdict."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import registry
from registry.errors import CrashError, HangError
from registry.hooks.loading import installed
from registry.oracles.oracle import Oracle
from tests.helpers.graphs import save_text_model

# The reference has no com.microsoft.Inverse, so it must borrow that node.
INVERSE = """(float[2,2] x) => (float[2,2] y) <float[2,2] eye = {9, 0, 0, 9}>
    { a = Add(x, eye) i = com.microsoft.Inverse(a) y = Neg(i) }"""
GELU = "(float[n,3] x) => (float[n,3] y) { g = com.microsoft.Gelu(x) y = Neg(g) }"
WRONG_NEG = 'if "Neg" in operators: skew()'


def check(path, versions, fresh=False, **options):
    request = registry.ModelCheck(path, backends=[f"toy=={x}" for x in versions], **options)
    return registry.check_model([request], settings=registry.Settings(fresh=fresh))


def verdicts(report):
    return {result.version: result.verdict for result in report.results}


def seat_panel(*versions):
    backends = installed().backends
    for name, plugin in backends.items():
        backends[name] = replace(plugin, panel=versions if name == "toy" else ())


def test_a_verdict_does_not_depend_on_the_other_releases_or_their_order(toy):
    truth = {"1.0": "mismatch", "1.1": "mismatch", "1.2": "pass", "1.3": "pass", "1.4": "mismatch"}
    for version, verdict in truth.items():
        toy.release(version, WRONG_NEG if verdict == "mismatch" else "")
    seat_panel("1.0", "1.3")
    models = [save_text_model("gelu.onnx", GELU), save_text_model("inverse.onnx", INVERSE)]
    versions = st.sampled_from(list(truth))

    @settings(max_examples=8)
    @given(
        st.sampled_from(models), st.lists(versions, min_size=1, unique=True), st.none() | versions
    )
    def holds(model, chosen, baseline):
        found = verdicts(check(model, chosen, True, baseline=baseline and f"toy=={baseline}"))
        assert found.keys() >= set(chosen)
        assert found == {version: truth[version] for version in found}

    holds()


def test_a_panel_that_agrees_is_named(toy):
    toy.release("1.0"), toy.release("2.0")
    seat_panel("1.0", "2.0")
    (result,) = check(save_text_model("m.onnx", INVERSE), ["2.0"]).results
    assert result.verdict == "pass"
    assert result.oracle.endswith("com.microsoft.Inverse from toy 2.0, toy 1.0, which agree")


def test_a_split_panel_gives_no_verdict_until_expected_outputs_settle_it(toy):
    toy.release("1.0", 'if "Inverse" in str(operators): skew()'), toy.release("2.0")
    seat_panel("1.0", "2.0")
    path = save_text_model("m.onnx", INVERSE)
    report = check(path, ["1.0", "2.0"])
    assert (set(verdicts(report).values()), report.exit_code) == ({"unavailable"}, 3)
    assert "com.microsoft.Inverse" in report.results[0].message
    assert "split (toy 2.0; toy 1.0)" in report.results[0].message

    x = np.eye(2, dtype="f")
    files = {"inputs": [toy.arrays("in.npz", x=x)], "expected": [toy.arrays("out.npz", y=-x / 10)]}
    assert verdicts(check(path, ["1.0", "2.0"], **files)) == {"1.0": "mismatch", "2.0": "pass"}


def test_one_release_is_no_panel(toy):
    toy.release("1.0")
    seat_panel("1.0")
    assert verdicts(check(save_text_model("m.onnx", INVERSE), ["1.0"])) == {"1.0": "unavailable"}


@pytest.mark.parametrize("outage", [HangError("too slow"), CrashError("SIGSEGV")])
def test_an_oracle_that_fails_once_leaves_nothing_behind(toy, monkeypatch, outage):
    def fail(*_):
        raise outage

    toy.release("1.0", WRONG_NEG)
    path = toy.model()
    with monkeypatch.context() as patch:
        patch.setattr(Oracle, "call", fail)
        report = check(path, ["1.0"], baseline="toy==1.0")
    assert (verdicts(report), report.exit_code) == ({"1.0": "unavailable"}, 3)
    assert verdicts(check(path, ["1.0"], baseline="toy==1.0")) == {"1.0": "mismatch"}


def test_an_oracle_that_runs_out_of_memory_gives_no_verdict(toy):
    text = """(float[1,1] x) => (float[1,1] y) <int64[2] size = {4000000, 4000000}>
        { e = Expand(x, size) s = Sin(e) y = ReduceMax(s) }"""
    request = registry.ModelCheck(save_text_model("m.onnx", text), backends=["reference"])
    for _ in range(2):
        (result,) = registry.check_model([request]).results
        assert (result.verdict, result.stored) == ("unavailable", False)
        assert "memory" in result.message


def test_a_long_step_ends_within_the_timeout(toy):
    text = """(float[2] x) => (float[2] y) <int64 n = {1000000000}, bool c = {1}> {
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w)
            { on = Identity(go) w = Sin(v) }> }"""
    request = registry.ModelCheck(save_text_model("m.onnx", text), backends=["reference"])
    report = registry.check_model([request], settings=registry.Settings(timeout=2))
    assert report.results[0].verdict in ("timeout", "unavailable")
    assert not any(report.safe.values())


class TestFalseAlarms:
    @pytest.fixture(autouse=True)
    def releases(self, toy):
        toy.release("1.0"), toy.release("1.1", WRONG_NEG)

    def assert_right(self, path, **options):
        assert verdicts(check(path, ["1.0", "1.1"], **options)) == {
            "1.0": "pass",
            "1.1": "mismatch",
        }

    def test_optional_outputs(self, toy):
        toy.release("1.2", "outputs['y'] = None")
        text = """(float[2] x) => (optional(float[2]) y, optional(float[2]) none)
            { n = Neg(x) y = Optional(n) none = Optional<type: type_proto = float[2]>() }"""
        path = save_text_model("m.onnx", text, 16)
        assert verdicts(check(path, ["1.0", "1.2"])) == {"1.0": "pass", "1.2": "mismatch"}

    def test_randomness_in_opset_7_which_has_no_expand(self):
        text = "(float[n,3] x) => (float[n,3] y) { r = RandomUniformLike(x) y = Neg(r) }"
        report = check(save_text_model("m.onnx", text, 7, ir_version=3), ["1.0", "1.1"])
        found = {x.version: x.verdict for x in report.results if x.kind == "model"}
        assert found == {"1.0": "pass", "1.1": "mismatch"}

    def test_inputs_may_override_an_initializer(self, toy):
        text = "(float[2] x, float[2] w) => (float[2] y) { m = Mul(x, w) y = Neg(m) }"
        path = save_text_model("m.onnx", text, w=np.float32([1, 1]))
        assert [item.name for item in onnx.load(Path(path)).graph.input] == ["x", "w"]
        self.assert_right(path)
        inputs = toy.arrays("in.npz", x=np.float32([1, 2]), w=np.float32([3, 4]))
        expected = toy.arrays("out.npz", y=np.float32([-3, -8]))
        self.assert_right(path, inputs=[inputs], expected=[expected])
