"""Recurrent layers, normalisation, activations and products, against onnxruntime."""

import math

import numpy as np

from tests.helpers.kernels import Single, codes, crossed, floats, integers, positives

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL = {"RNN": [], "GRU": ["Sigmoid"], "LSTM": ["Sigmoid", "Tanh"]}


@crossed(
    limit=250,
    name=GATES,
    direction=["forward", "reverse", "bidirectional"],
    lengths=[None, [4, 1, 3], [2, 0, 3]],
    clip=[None, 0.4],
    has_extras=[False, True],
    variant=[0, 1],
    activation=[None, "Relu", "Softsign", "HardSigmoid", "LeakyRelu", "ScaledTanh"],
)
def test_recurrent_layers(name, direction, lengths, clip, has_extras, variant, activation):
    ways, rows = 1 + (direction == "bidirectional"), 5 * GATES[name]
    inputs = [floats(4, 3, 2), floats(ways, rows, 2), floats(ways, rows, 5) / 2]
    inputs += [floats(ways, 2 * rows) if has_extras else None, lengths and np.int32(lengths)]
    how = {"direction": direction, "clip": clip, "hidden_size": 5, "outputs": 2}
    if has_extras:
        inputs.append(floats(ways, 3, 5))
    if name == "LSTM":
        inputs += [floats(ways, 3, 5), floats(ways, 15)] if has_extras else []
        how |= {"outputs": 3, "input_forget": variant}
    elif name == "GRU":
        how["linear_before_reset"] = variant
    if activation:
        how["activations"] = [*USUAL[name], activation] * ways
        how |= {"activation_alpha": [0.3, 0.6][:ways], "activation_beta": [0.4, 0.7][:ways]}
    Single(name, *inputs, **how).agrees()


@crossed(direction=["forward", "reverse", "bidirectional"], dtype=["i1", "u1"], columns=[(), (20,)])
def test_dynamically_quantised_lstm(direction, dtype, columns):
    ways = 1 + (direction == "bidirectional")
    middle = 0 if dtype == "i1" else 128
    weights = [integers(middle - 60, middle + 60, ways, size, 20, dtype=dtype) for size in (6, 5)]
    states = [floats(ways, 2, 5), floats(ways, 2, 5), floats(ways, 15)]
    inputs = [floats(4, 2, 6), *weights, floats(ways, 40), None, *states]
    for _ in weights:
        inputs += [positives(ways, *columns) / 60, np.full((ways, *columns), middle, dtype)]
    how = {"direction": direction, "hidden_size": 5, "outputs": 3}
    Single("ms.DynamicQuantizeLSTM", *inputs, **how).agrees()
    # A padded batch may be quantised over another range, so it agrees only to 8 bits.
    inputs[4] = np.int32([4, 2])
    Single("ms.DynamicQuantizeLSTM", *inputs, **how).agrees(tolerance=0.03)


@crossed(
    name=["LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization"],
    axis=[-1, 1, 0],
    dtype=["f2", "f4", "f8"],
)
def test_layer_norms(name, axis, dtype):
    x = floats(2, 3, 8, dtype=dtype)
    inputs = [x, floats(*x.shape[axis:], dtype=dtype)]
    outputs = 1
    if name == "LayerNormalization":
        inputs, outputs = [*inputs, floats(*x.shape[axis:], dtype=dtype)], 3
    Single(name, *inputs, axis=axis, epsilon=0.01, outputs=outputs, version=23).agrees()


def test_a_large_mean_costs_a_layer_norm_no_digits():
    x = floats(4, 768) + np.float32(1e4)
    (y,) = Single("LayerNormalization", x, np.ones(768, "f4"), epsilon=0.0).reference()
    wide = x.astype("f8")
    exact = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    assert abs(y - exact).max() < 1e-6


@crossed(
    name=["ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization"],
    skip=[(2, 3, 8), (1, 3, 8), (3, 8)],
    vectors=[1, 2, 3],
    dtype=["f2", "f4"],
)
def test_skip_layer_norms(name, skip, vectors, dtype):
    count = min(vectors, 2) if "Simplified" in name else vectors
    inputs = [floats(*shape, dtype=dtype) for shape in [(2, 3, 8), skip] + [(8,)] * count]
    Single(name, *inputs, epsilon=0.01, outputs=["y", "", "", "sum"]).agrees()


@crossed(has_segments=[False, True], has_mask=[False, True], positions=[None, (2, 5), (1, 5)])
def test_embed_layer_norm(has_segments, has_mask, positions):
    ids = integers(0, 9, 2, 5, dtype="i4")
    segment_ids, segments = (ids % 2, floats(2, 8)) if has_segments else (None, None)
    mask = np.int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]]) if has_mask else None
    inputs = [ids, segment_ids, floats(9, 8), floats(6, 8), segments, floats(8), floats(8), mask]
    inputs.append(positions and integers(0, 6, *positions, dtype="i4"))
    Single("ms.EmbedLayerNormalization", *inputs, outputs=3).agrees()


def test_quantised_embed_layer_norm():
    ids = integers(0, 9, 2, 5, dtype="i4")
    tables = [codes("u1", *shape) for shape in [(9, 8), (6, 8), (2, 8), (8,), (8,)]]
    scales, zeros = positives(5) / 100, codes("u1", 5)
    inputs = [ids, ids % 2, *tables, np.ones_like(ids), *scales, *zeros]
    Single("ms.QEmbedLayerNormalization", *inputs, outputs=2).agrees()


@crossed(shape=[(2, 4, 5), (3, 4, 2, 3), (1, 4, 2, 3, 2)], dtype=["f2", "f4"])
def test_channel_norms(shape, dtype):
    x, (scale, bias, mean) = floats(*shape, dtype=dtype), floats(3, 4, dtype=dtype)
    for version in (7, 9, 15):
        statistics = scale, bias, mean, positives(4, dtype=dtype)
        Single("BatchNormalization", x, *statistics, version=version).agrees()
    Single("BatchNormalization", x, *statistics, training_mode=1, outputs=3).agrees()
    Single("InstanceNormalization", x, scale, bias, epsilon=0.1).agrees()
    Single("GroupNormalization", x, scale, bias, num_groups=2).agrees()
    Single("LpNormalization", x, axis=1, p=1).agrees()
    Single("MeanVarianceNormalization", x, axes=[0, 2]).agrees()


def test_batch_norm_with_statistics_for_each_place():
    statistics = *floats(3, 4, 5), positives(4, 5)
    Single("BatchNormalization", floats(2, 4, 5), *statistics, spatial=0, version=7).agrees()


def test_the_fused_operators_that_only_accelerators_have_match_their_parts():
    x, gamma, beta, w = floats(2, 4, 3, 5), floats(4), floats(4), floats(6, 4, 2, 2)
    last = (0, 2, 3, 1)
    (plain,) = Single("GroupNormalization", x, gamma, beta, num_groups=2).runtime()
    (y,) = Single(
        "ms.GroupNorm", x.transpose(last), gamma, beta, groups=2, activation=1
    ).reference()
    np.testing.assert_allclose(y, (plain / (1 + np.exp(-plain))).transpose(last), atol=1e-5)
    (y,) = Single("ms.NhwcConv", x.transpose(last), w.transpose(last)).reference()
    np.testing.assert_allclose(y, Single("Conv", x, w).runtime()[0].transpose(last), atol=1e-5)
    x, w, bias = floats(2, 3, 4), floats(4, 6), floats(6)
    (y,) = Single("ms.GemmFastGelu", x, w, bias).reference()
    np.testing.assert_allclose(y, Single("ms.FastGelu", x @ w, bias).runtime()[0], atol=1e-5)
    assert Single("ms.BiasAdd", x, x[0, 0], x).reference()[0].tolist() == (x + x[0, 0] + x).tolist()
    (y,) = Single("ms.BiasSplitGelu", x @ w, bias).reference()
    left, right = np.split(x @ w + bias, 2, -1)
    np.testing.assert_allclose(y, left * Single("Gelu", right).runtime()[0], atol=1e-5)


@crossed(
    name=[
        *("Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Relu"),
        *("Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
        *("ms.Gelu", "ms.FastGelu", "ms.QuickGelu"),
    ],
    form=[((), 1), ((0, 3), 1), ((4, 50), 1), ((4, 50), 30)],
)
def test_activations(name, form):
    shape, spread = form
    if shape or name != "ms.FastGelu":
        Single(name, np.asarray(floats(*shape) * spread, "f4")).agrees()


@crossed(name=["ms.BiasGelu", "ms.FastGelu"])
def test_gelus_with_a_bias(name):
    Single(name, floats(2, 3, 8), floats(8)).agrees()


def test_erf_is_right_to_float32_rounding():
    x = np.concatenate([np.linspace(-7, 7, 100_001), np.geomspace(1e-30, 1e30, 999), [np.inf]])
    x = x.astype("f4")
    (y,) = Single("Erf", x).reference()
    np.testing.assert_allclose(y, [math.erf(value) for value in x.tolist()], rtol=3e-7)
    assert set(abs(y[abs(x) >= 4.1])) == {1}


@crossed(name=["Softmax", "LogSoftmax", "Hardmax"], version=[1, 11, 13], axis=[None, 0, 1, 2])
def test_softmaxes(name, version, axis):
    Single(name, 20 * floats(2, 3, 4), axis=axis, version=version).agrees()


@crossed(
    shapes=[
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 5)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((0, 3, 4), (4, 2)),
        ((2, 3, 0), (0, 2)),
    ],
    dtype=["f4", "f8", "i4", "i8"],
)
def test_matmul(shapes, dtype):
    a, b = (integers(0, 3000, *shape, dtype=dtype) for shape in shapes)
    Single("MatMul", a, b).agrees()


def test_matmul_of_large_integers_is_exact():
    (y,) = Single("MatMul", [[2**40 + 1, 1]], [[2**20 + 1], [1]]).reference()
    assert y.item() == (2**40 + 1) * (2**20 + 1) + 1


@crossed(
    trans_a=[0, 1],
    trans_b=[0, 1],
    c=[None, (), (4,), (4, 1), (4, 4)],
    activation=[
        {},
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.2},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
    ],
)
def test_gemms(trans_a, trans_b, c, activation):
    inputs = floats(4, 4), floats(4, 4), None if c is None else floats(*c)
    how = {"transA": trans_a, "transB": trans_b, "alpha": 0.5, "beta": 2.0, **activation}
    Single("ms.FusedGemm" if activation else "Gemm", *inputs, **how).agrees()


@crossed(trans_a=[0, 1], trans_b=[0, 1], batch_a=[0, 1], batch_b=[0, 1], rank=[3, 4])
def test_fused_matmul(trans_a, trans_b, batch_a, batch_b, rank):
    how = {"transA": trans_a, "transB": trans_b, "transBatchA": batch_a, "transBatchB": batch_b}
    Single("ms.FusedMatMul", floats(*[3] * rank), floats(*[3] * rank), alpha=0.3, **how).agrees()


@crossed(metric=["euclidean", "sqeuclidean"], dtype=["f4", "f8"])
def test_distances(metric, dtype):
    Single("ms.CDist", floats(3, 5, dtype=dtype), floats(4, 5, dtype=dtype), metric=metric).agrees()


@crossed(parts=[1, 2], step=[1, 5], size=[8, 15], has_window=[False, True], onesided=[0, 1])
def test_stft(parts, step, size, has_window, onesided):
    inputs = floats(2, 40, parts), step, positives(size) if has_window else None, size
    Single("STFT", *inputs, onesided=onesided and parts == 1).agrees(1e-4)
