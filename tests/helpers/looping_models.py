"""Small models whose quantisers and choices lie inside loops, quantised by onnxruntime's tools."""

import re

import numpy as np
import onnx

from tests.helpers.graphs import save_text_model

WIDTH, WORDS = 48, 120

# Two layers, the first in both directions.
_LSTM = f"""(float[time, batch, {WIDTH}] x) => (float[time, batch, {WORDS}] y)
    <int64[3] flat = {{0, 0, -1}}, int64[1] one = {{1}}> {{
    both = LSTM<hidden_size={WIDTH // 2}, direction="bidirectional">(x, w_both, r_both)
    turned = Transpose<perm=[0, 2, 1, 3]>(both)
    joined = Reshape(turned, flat)
    states = LSTM<hidden_size={WIDTH}>(joined, w, r, bias)
    top = Squeeze(states, one)
    y = MatMul(top, head)
}}"""

# Greedy decoding, with a cache that grows. It stops at the word 0, and returns only the words.
_GREEDY = f"""(float[1, length, {WIDTH}] x) => (int64[count, 1, 1] words)
    <int64 most = {{24}}, bool yes = {{1}}, int64[1, 1] start = {{1}}, int64 stop = {{0}}> {{
    encoded = MatMul(x, first)
    last, cache, words = Loop(most, yes, start, encoded) <body = decode (
        int64 turn, bool going, int64[1, 1] word, float[1, ?, {WIDTH}] past
    ) => (bool goes_on, int64[1, 1] next, float[1, ?, {WIDTH}] present, int64[1, 1] said) {{
        embedded = Gather(table, word)
        present = Concat<axis=1>(past, embedded)
        keys = MatMul(present, second)
        turned = Transpose<perm=[0, 2, 1]>(keys)
        scores = MatMul(embedded, turned)
        shares = Softmax(scores)
        attended = MatMul(shares, present)
        mixed = MatMul(attended, third)
        hidden = Tanh(mixed)
        logits = MatMul(hidden, head)
        next = ArgMax<axis=2, keepdims=0>(logits)
        said = Identity(next)
        least = ReduceMin<keepdims=0>(next)
        goes_on = Greater(least, stop)
    }}>
}}"""

_SCAN = f"""(float[batch, {WIDTH}] start, float[time, batch, {WIDTH}] x)
    => (float[batch, {WIDTH}] last, float[time, batch, {WIDTH}] y) {{
    last, y = Scan(start, x) <num_scan_inputs=1, body = cell (
        float[batch, {WIDTH}] state, float[batch, {WIDTH}] row
    ) => (float[batch, {WIDTH}] next, float[batch, {WIDTH}] out) {{
        given = MatMul(row, first)
        kept = MatMul(state, second)
        sum = Add(given, kept)
        next = Tanh(sum)
        out = MatMul(next, third)
    }}>
}}"""

# An LSTM and an If in a Loop, and a Loop in a Loop. Both branches use the same names.
_NESTED = f"""(float[1, 2, {WIDTH}] x) => (float[6, 1, 2, {WIDTH}] y)
    <int64 six = {{6}}, int64 two = {{2}}, bool yes = {{1}}> {{
    end, y = Loop(six, yes, x) <body = outer (int64 turn, bool going, float[1, 2, {WIDTH}] state)
        => (bool goes_on, float[1, 2, {WIDTH}] next, float[1, 2, {WIDTH}] out) {{
        goes_on = Identity(going)
        all, h = LSTM<hidden_size={WIDTH}>(x, w, r, bias, , state)
        is_early = Less(turn, two)
        next = If(is_early) <then_branch = early () => (float[1, 2, {WIDTH}] a) {{
            inner = Add(h, x)
            a = MatMul(inner, first)
        }}, else_branch = late () => (float[1, 2, {WIDTH}] b) {{
            inner = Sub(h, x)
            b = Loop(turn, yes, inner) <body = again (int64 n, bool on, float[1, 2, {WIDTH}] u)
                => (bool still, float[1, 2, {WIDTH}] v) {{
                still = Identity(on)
                product = MatMul(u, second)
                v = Tanh(product)
            }}>
        }}>
        out = MatMul(next, third)
    }}>
}}"""

# It returns its scores too, which all change after a word that rounding has changed.
_SCORED = (
    _GREEDY.replace("words)", f"words, float[count, 1, 1, {WORDS}] all)", 1)
    .replace("words = Loop", "words, all = Loop")
    .replace("said)", f"said, float[1, 1, {WORDS}] logits)", 1)
)
_QDQ = _SCAN.replace(
    "kept = MatMul(state, second)",
    """step = Constant<value = float {0.02}>()
    zero = Constant<value = uint8 {128}>()
    codes = QuantizeLinear(state, step, zero)
    rounded = DequantizeLinear(codes, step, zero)
    kept = MatMul(rounded, second)""",
)
_TEXTS = {
    "lstm": _LSTM,
    "greedy": _GREEDY,
    "scored": _SCORED,
    "scan": _SCAN,
    "nested": _NESTED,
    "qdq": _QDQ,
    "float16": _SCAN.replace("float[", "float16["),
    "float-greedy": _SCORED,
}
_NOT_FOR_THE_QUANTISER = ("qdq", "float16", "float-greedy")
_SHAPES = {
    "w_both": (2, 2 * WIDTH, WIDTH),
    "r_both": (2, 2 * WIDTH, WIDTH // 2),
    "w": (1, 4 * WIDTH, WIDTH),
    "r": (1, 4 * WIDTH, WIDTH),
    "bias": (1, 8 * WIDTH),
    "table": (WORDS, WIDTH),
    "head": (WIDTH, WORDS),
    **dict.fromkeys(["first", "second", "third"], (WIDTH, WIDTH)),
}
NAMES = tuple(_TEXTS)


def _written(name, folder, seed=0):
    text, random, weights = _TEXTS[name], np.random.default_rng(seed), {}
    dtype = np.float16 if name == "float16" else np.float32
    for weight, shape in _SHAPES.items():
        if re.search(rf"\b{weight}\b", text):
            spread = 1 if weight == "table" else 1.5 / WIDTH**0.5
            weights[weight] = (random.standard_normal(shape) * spread).astype(dtype)
    path = save_text_model(folder / f"{name}-written.onnx", text, 17, **weights)
    if name == "nested":  # The quantiser looks for an LSTM's weights only in its own graph.
        model = onnx.load(path)
        for tensor in [tensor for tensor in model.graph.initializer if tensor.name in ("w", "r")]:
            model.graph.node[0].attribute[0].g.initializer.append(tensor)
            model.graph.initializer.remove(tensor)
        onnx.save(model, path)
    return path


def looping_model(name, folder, seed=0):
    """Save one of NAMES. Codes keep to 7 bits, since larger ones saturate without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    source, path = _written(name, folder, seed), folder / f"{name}.onnx"
    if name in _NOT_FOR_THE_QUANTISER:
        return source
    quantize_dynamic(
        source,
        path,
        op_types_to_quantize=["LSTM", "MatMul"],
        reduce_range=True,
        extra_options={"EnableSubgraph": True},
    )
    return path
