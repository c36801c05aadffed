"""Publicly reported faults that only an edge of the inputs shows, found from the model alone."""

import pytest

import registry
from tests.helpers.graphs import save_text_model

pytestmark = pytest.mark.releases

OLD, NEW = "onnx==1.18.1", "onnx==1.32.0"
OLD_OPENVINO, NEW_OPENVINO = "openvino==2024.0.0", "openvino==2026.5.1"
# By name: a graph, a release that gets it wrong, one that does not, and the sample that shows it.
CASES = {
    "a window that starts in the padding": (
        """(float[1,2,t] x) => (float[1,2,u] y)
        { y = MaxPool<kernel_shape=[3], strides=[3], pads=[1,1], ceil_mode=1>(x) }""",
        (OLD, NEW, "sizes of 2 or 3"),
    ),
    "a tie between pixels": (
        """(float[1,1,1,20] x) => (float[1,1,1,6] y) <int64[4] sizes = {1,1,1,6}>
        { y = Resize<nearest_mode="round_prefer_ceil">(x, "", "", sizes) }""",
        (OLD, NEW, None),
    ),
    "nothing to reverse": (
        "(float[5,3] x, int64[3] lens) => (float[5,3] y) { y = ReverseSequence(x, lens) }",
        (OLD, NEW, "sequences of length 0"),
    ),
    "a slope at infinity": (
        "(float[2,4] x) => (float[2,4] y) <float[1] slope = {0.25}> { y = PRelu(x, slope) }",
        (OLD, NEW, "infinities"),
    ),
    "a class counted from the end": (
        """(int64[9] i) => (float[9,5] y) <int64 depth = {5}, float[2] values = {0,1}>
        { y = OneHot(i, depth, values) }""",
        (OLD_OPENVINO, NEW_OPENVINO, "negative indices"),
    ),
    "integers compared as floats": (
        "(int32[32] a, int32[32] b) => (bool[32] y) { y = Equal(a, b) }",
        (OLD_OPENVINO, NEW_OPENVINO, "the largest integers that fit"),
    ),
    "a plain sum of exponentials": (
        "(float[4,3] x) => (float[4,1] y) { y = ReduceLogSumExp<axes=[1]>(x) }",
        (OLD_OPENVINO, NEW_OPENVINO, ...),  # The sample depends on the processor's precision.
    ),
    "integers divided as floats": (
        "(int32[32] x) => (int32[32] y) <int32 by = {11}> { y = Div(x, by) }",
        (NEW_OPENVINO, NEW, "the largest integers that fit"),
    ),
    "floats cast through 32 bits": (
        "(float[8] x) => (int64[8] y) { y = Cast<to=7>(x) }",
        (NEW_OPENVINO, NEW, "integers past 32 bits"),
    ),
    "nothing to normalise": (
        "(float[2,n] x) => (float[2,n] y) { y = LpNormalization(x) }",
        (OLD, NEW, "an empty axis"),
    ),
    "a quick square root": (
        "(float[32] x) => (float[32] y) { y = Sqrt(x) }",
        (OLD, NEW, "infinities"),
    ),
    "integers added as doubles": (
        "(int64[32] x) => (int64[1] y) { y = ReduceSum(x) }",
        (NEW, OLD, "the largest integers that fit"),
    ),
    "three comparisons in 32 bits": (
        "(int64[3] a, int64[3] b) => (bool[3] y) { y = Greater(a, b) }",
        (OLD_OPENVINO, NEW, ...),
    ),
    "doubles held as floats": (
        "(double[8] x) => (double[8] y) { y = Abs(x) }",
        (NEW_OPENVINO, NEW, None),
    ),
}


def test_each_fault_is_found_and_its_fix_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checks = []
    for number, (name, (text, (bad, good, _))) in enumerate(CASES.items()):
        path = save_text_model(f"{number}.onnx", text)
        checks.append(registry.ModelCheck(path, backends=[bad, good], name=name))
    results = {}
    for result in registry.check_model(checks).results:
        results[result.subject, f"{result.backend}=={result.version}"] = result
    for name, (_, (bad, good, sample)) in CASES.items():
        verdicts = results[name, bad].verdict, results[name, good].verdict
        assert verdicts in (("mismatch", "pass"), ("crash", "pass")), name
        assert sample in (..., results[name, bad].detail.get("unusual")), name
