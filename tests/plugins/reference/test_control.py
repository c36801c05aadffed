"""Subgraphs, sequences and local functions, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import parser

from registry_plugins.reference.evaluator import Evaluator
from tests.helpers.kernels import assert_close, open_session

X = np.arange(12, dtype="f4").reshape(2, 3, 2) - 4
SIGNATURE = "g (float[2, 3, 2] x, int64 n) => "
STEP = """b (float[?] s, float[?] r) => (float[?] t, float[?] o) { t = Add(s, r) o = Mul(t, r) }"""
GRAPHS = {
    "loop": """(float[?, ?, ?] y, float[?] z) <float w = {3}, bool yes = {1}> {
        y, z = Loop(n, yes, x) <body = b (int64 i, bool c, float[?, ?, ?] s)
            => (bool d, float[?, ?, ?] t, float top) {
            t = Mul(s, w)
            top = ReduceMax<keepdims = 0>(t)
            limit = Constant<value_float = 50.0>()
            d = Less(top, limit)
        }>
    }""",
    "nested-ifs": """(float[?, ?, ?] y) <int64 one = {1}, float[2] w = {1, 2}> {
        many = Greater(n, one)
        same = Equal(n, one)
        y = If(many) <
            then_branch = a () => (float[?, ?, ?] p) { p = Neg(x) },
            else_branch = b () => (float[?, ?, ?] q) {
                q = If(same) <
                    then_branch = c () => (float[?, ?, ?] r) { v = Exp(w) r = Mul(x, v) },
                    else_branch = d () => (float[?, ?, ?] s) { s = Identity(x) }>
            }>
    }""",
    "scan": f"""(float[?] y, float[?, ?] z) <int64 first = {{0}}, float[2] s0 = {{1, 2}}> {{
        rows = Gather(x, first)
        y, z = Scan(s0, rows) <num_scan_inputs = 1, scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1], body = {STEP}>
    }}""",
    "sequences": """(seq(float[?, ?, ?]) y, float[?, ?, ?] z, int64 count) <int64 last = {-1}> {
        parts = SplitToSequence<axis = 1>(x)
        part = SequenceAt(parts, last)
        longer = SequenceInsert(parts, x, last)
        shorter = SequenceErase(longer)
        y = SequenceMap(shorter, part) <body = b (float[?, ?, ?] a, float[?, ?, ?] c)
            => (float[?, ?, ?] d) { d = Sub(a, c) }>
        z = ConcatFromSequence<axis = 1>(y)
        count = SequenceLength(y)
    }""",
    "functions": """(float[?, ?, ?] y, float[?, ?, ?] z) {
        y, z = local.Outer<along = 1>(x, n)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <along> (v, k) => (a, b) {
        x = local.Inner<axis: int = @along>(v)
        flag = Cast<to = 9>(k)
        a = If(flag) <
            then_branch = t () => (float[?, ?, ?] p) { p = local.Inner(x) },
            else_branch = e () => (float[?, ?, ?] q) { q = Softmax<axis: int = @along>(v) }>
        b = Neg(x)
    }
    <domain: "local", opset_import: ["": 18]>
    Inner <axis: int = 0> (v) => (w) { x = Abs(v) w = Softmax<axis: int = @axis>(x) }""",
}


def check(folder, opset, text, feed):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>'
    onnx.save(parser.parse_model(header + text), folder / "m.onnx")
    actual = Evaluator(folder / "m.onnx").run(feed)
    assert_close(list(actual.values()), open_session(folder / "m.onnx").run(None, feed))


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("count", [0, 1, 5])
def test_it_agrees_with_onnxruntime(tmp_path, name, count):
    check(tmp_path, 18, SIGNATURE + GRAPHS[name], {"x": X, "n": np.array(count)})


def test_scan_in_opset_8_has_a_batch(tmp_path):
    text = f"""g (float[2, 3, 2] x, int64[2] n, float[2, 2] s0)
    => (float[?, ?] y, float[?, ?, ?] z) {{
        y, z = Scan(n, s0, x) <num_scan_inputs = 1, body = {STEP}>
    }}"""
    check(tmp_path, 8, text, {"x": X, "n": np.array([3, 2]), "s0": X[:, 0].copy()})
