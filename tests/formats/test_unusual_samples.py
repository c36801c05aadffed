"""Unusual samples go to the models that could be given them, and to no others."""

import numpy as np
import pytest

from tests.helpers.generating import Samples, parse

EMPTY = "an empty batch"
EXACT = "the largest integers that fit"
INFINITIES = "infinities"
INTEGERS = "integers past 32 bits"
MEAN = "floats with a large mean"
NEGATIVE = "negative indices"
ONE = "sizes of 1"
PIXELS = "pixel values from 0 to 255"
THRESHOLDS = "values past the graph's thresholds"
TIES = "zeros, halves and ties"
WIDE = "floats of very different sizes"
CONSTANTS = """<int64 zero = {0}, int64 day = {86400000}, int64[1] three = {3},
    int64[2] flat = {0, -1}, int64[1] first = {0}, float far = {900}>"""


def unusual(inputs, body, output="float", **weights):
    """Return the unusual samples that the rules alone give, with no run to refuse any."""
    graph = f"g ({inputs}) => ({output}[] y) {CONSTANTS} {{ {body} }}"
    return Samples(parse(graph, **weights), accepts=lambda inputs: True).unusual


@pytest.mark.parametrize(
    "body", ["y, i = TopK(x, three)", "y = ReduceSum(x, first)", "y = MatMul(x, w)"]
)
def test_a_free_batch_is_once_empty(body):
    assert unusual("float[n, 8] x", body, w=(8, 2))[EMPTY]["x"].shape == (0, 8)


@pytest.mark.parametrize("axes", ["a, b", "rows, n", "?, ?"])
def test_the_first_axis_is_the_batch(axes):
    rows, columns = unusual(f"float[{axes}] x", "y, i = TopK(x, three)")[EMPTY]["x"].shape
    assert rows == 0 < columns


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[2, n] x", "y = Relu(x)"),
        ("float[n, 8] x", "y = ReduceMean(x, first)"),
        ("float[n, 2, 4] x", "y = Reshape(x, flat)"),
        ("float[n, 8] x", "q, y, z = DynamicQuantizeLinear(x)"),
        ("float[t, n, 2] x", "y = GRU<hidden_size=2>(x, w, w)"),
        ("float[n, past, 2] past_key", "y = Relu(past_key)"),
        ("float[n, 2] action_masks", "y = Relu(action_masks)"),
    ],
)
def test_no_empty_batch_where_the_graph_cannot_mean_one(inputs, body):
    assert EMPTY not in unusual(inputs, body, w=(1, 6, 2))


@pytest.mark.parametrize(
    "body", ["y = Clip(x, zero, day)", "y = Add(x, day)", "y = Mod(x, day)", "y = Mul(x, three)"]
)
def test_free_integers_pass_32_bits(body):
    values = unusual("int64[64] x", body, "int64")[INTEGERS]["x"]
    assert values.min() < -(2**31)
    assert values.max() > 2**40
    assert ((values >= 2**31) & (values < 2**32)).any()


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("int64[8] x", "y = Gather(w, x)"),
        ("int64[8] x", "z = Clip(x, zero, day) y = Gather(w, z)"),
        ("int64[1] x", "y = ConstantOfShape(x)"),
        ("int64[8] x", "z = Mul(x, x) y = Cast<to=1>(z)"),
        ("int64[8] x", "z = Mul(x, day) y = Cast<to=1>(z)"),
        ("int64[8] x", "z = Cast<to=6>(x) y = Cast<to=1>(z)"),
        ("int64[8] x", "z = Cast<to=1>(x) y = Sin(z)"),
        ("int64[2, 8] x", "z = Cast<to=9>(x) y = Cast<to=1>(z)"),
        ("int64[2, 8] mask", "y = Cast<to=1>(mask)"),
    ],
)
def test_no_large_integers_for_an_index_a_size_a_mask_or_an_overflow(inputs, body):
    assert INTEGERS not in unusual(inputs, body, w=(5, 2))


@pytest.mark.parametrize(
    "body", ["y = LayerNormalization(x, w)", "z = Add(x, w) y = ReduceMean(z)", "y = Softmax(x)"]
)
def test_an_input_that_is_normalised_gets_a_large_mean(body):
    values = unusual("float[2, 64] x", body, w=(64,))[MEAN]["x"]
    assert 2000 < values.mean() / values.std() < 5000


def test_no_large_mean_where_weights_mix_the_values_first():
    assert MEAN not in unusual("float[2, 8] x", "z = MatMul(x, w) y = Softmax(z)", w=(8, 8))


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[1, 2, 4, 4] x", "y = Exp(x)"),
        ("float[1, 2, 4, 4] x", "z = Cast<to=10>(x) s = Softmax(z) y = Cast<to=1>(s)"),
        ("float16[1, 2, 4, 4] x", "z = Softmax(x) y = Cast<to=1>(z)"),
        ("float[1, 2, 4, 4] x", "z = Cast<to=3>(x) y = Cast<to=1>(z)"),
        ("float[1, 2, 4, 4] past_key", "y = Softmax(past_key)"),
    ],
)
def test_no_large_floats_that_overflow_or_stand_for_a_state(inputs, body):
    assert not unusual(inputs, f"{body} layer = MatMul(w, w)", w=(2, 2)).keys() - {TIES}


def test_an_image_gets_pixels_and_only_a_small_model_gets_a_wide_range():
    small = unusual("float[1, 3, 8, 8] x", "y = Conv(x, w)", w=(2, 3, 3, 3))
    assert 0 <= small[PIXELS]["x"].min() < 250 < small[PIXELS]["x"].max() <= 255
    assert abs(small[WIDE]["x"]).min() < 0.01 < 100 < abs(small[WIDE]["x"]).max()
    large = unusual("float[1, 3, 8, 8] x", "y = Conv(x, w)", w=(6000, 3, 8, 8))
    assert list(large) == [PIXELS]


@pytest.mark.parametrize(
    "ending", ["z = Sub(b, far) y = Relu(z)", "z = Greater(b, far) y = Cast<to=1>(z)"]
)
@pytest.mark.parametrize("seed", range(5))
def test_a_far_threshold_behind_a_pool_is_passed(ending, seed):
    graph = f"""g (float[1, 1, 6, 6] x) => (float[] y) <float far = {{900}}>
        {{ b = GlobalAveragePool(x) {ending} }}"""
    samples = Samples(parse(graph), seed=seed)
    assert not any(samples.run(sample)[0].any() for sample in samples.ordinary)
    assert samples.run(samples.unusual[THRESHOLDS])[0].all()


def test_no_threshold_is_chased_into_an_overflow():
    body = "a = Min(x, far) b = Exp(x) y = Add(a, b)"
    assert THRESHOLDS not in unusual("float[8] x", body)


@pytest.mark.parametrize("rows", ["edges", "?"])
def test_a_scatter_that_adds_gets_many_repeated_indices(rows):
    graph = f"""g (int64[{rows}, 1] i, float[{rows}, 8] u) => (float[] y)
        {{ y = ScatterND<reduction="add">(base, i, u) }}"""
    indices = Samples(parse(graph, base=(4, 8))).unusual["many repeated indices"]["i"]
    assert np.bincount(indices.ravel()).min() > 1000


@pytest.mark.parametrize("zeros", [0, 1])
def test_an_unknown_category_goes_only_to_an_encoder_that_allows_one(zeros):
    body = f'y = ai.onnx.ml.OneHotEncoder<cats_strings=["a", "b"], zeros={zeros}>(x)'
    sample = unusual("string[9] x", body).get("values outside the graph's categories")
    assert bool(sample and set(sample["x"]) - {"a", "b"}) == bool(zeros)


def test_an_imputer_gets_the_value_that_it_replaces():
    body = "y = ai.onnx.ml.Imputer<imputed_value_floats=[1.0], replaced_value_float=-99.0>(x)"
    assert -99 in unusual("float[9, 4] x", body)["missing values"]["x"]


def test_a_large_model_gets_at_most_five_and_no_boundaries():
    body = """a = Softmax(x) b = Min(x, far) c = IsNaN(x) d = Cast<to=1>(t)
        e = Where(c, a, b) y = Add(e, d)"""
    inputs = "float[n, 2, s, 4] x, int64[4] t"
    assert len(unusual(inputs, body)) > 5
    large = unusual(inputs, body, w=(1000, 1000))
    assert len(large) == 5
    assert not unusual("float[2, n] x", "y = Abs(x)", w=(1000, 1000))


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, x)",
        "y = Mul(x, x)",
        "y = MatMul(x, x)",
        "y = Pow(x, three)",
        "z = Mul(x, x) y = ReduceSum(z, first)",
        "z = Concat<axis=0>(x, x) y = Mod(z, k)",
    ],
)
def test_integer_arithmetic_nears_the_limit_and_never_overflows(body):
    def run(dtype, inputs):
        graph = f"""g ({dtype}[64] x) => ({dtype}[] y)
            <int64[1] three = {{3}}, int64[1] first = {{0}}, {dtype} k = {{13}}> {{ {body} }}"""
        samples = Samples(parse(graph))
        x = (inputs or samples.unusual[EXACT])["x"].astype(dtype)
        return x, samples.run({"x": x})[0]

    x, y = run("int32", None)
    assert max(abs(x).max(), abs(y).max()) > 2**26
    assert np.array_equal(y, run("int64", {"x": x})[1])


@pytest.mark.parametrize("body", ["y = Gather(w, x)", "z = ReduceProd(x) y = Cast<to=1>(z)"])
def test_no_largest_integers_for_an_index_or_a_product_with_no_known_bound(body):
    assert EXACT not in unusual("int32[8] x", body, w=(5, 2))


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint32", "int64", "uint64"])
def test_compared_integers_reach_the_limit_of_their_type_and_differ_by_one(dtype):
    values = unusual(f"{dtype}[64] x", "y = ArgMax(x)", "int64")[EXACT]["x"].tolist()
    assert {np.iinfo(dtype).max, np.iinfo(dtype).max - 1} <= set(values)


@pytest.mark.parametrize("body", ["y = GatherND(x, i)", "y = GatherElements(x, i)"])
def test_indices_count_from_the_end(body):
    indices = unusual("float[4, 5] x, int64[30, 2] i", body)[NEGATIVE]["i"]
    assert -5 <= indices.min() < 0 <= indices.max() < 5


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather(w, i)",
        "q = Cast<to=3>(w) t = DequantizeLinear(q, far) y = Gather(t, i)",
        "y = ai.onnx.ml.ArrayFeatureExtractor(w, i)",
    ],
)
def test_no_negative_token_ids(body):
    assert NEGATIVE not in unusual("int64[8] i", body, w=(5, 2))


@pytest.mark.parametrize("opset", [9, 11])
def test_no_negative_indices_before_onnx_had_them(opset):
    graph = """g (int64[9] i) => (float[] y) <int64 depth = {5}, float[2] values = {0, 1}>
        { y = OneHot(i, depth, values) }"""
    assert (NEGATIVE in Samples(parse(graph, opset)).unusual) == (opset == 11)


@pytest.mark.parametrize(
    ("body", "is_allowed"),
    [("y = ReverseSequence(x, lens)", True), ('y = GRU<hidden_size=2>(x, w, w, "", lens)', False)],
)
def test_a_length_is_0_only_where_that_has_a_result(body, is_allowed):
    samples = unusual("float[5, 3, 2] x, int64[3] lens", body, w=(1, 6, 2))
    assert ("sequences of length 0" in samples) == is_allowed


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Hardmax(x)", {TIES, INFINITIES}),
        ("z = Transpose(x) y = Softsign(z)", {TIES, INFINITIES}),
        ("z = Relu(x) y = MatMul(z, w)", {TIES}),
        ("z = Transpose(x) y = MatMul(z, w)", set()),
        ("z = MatMul(x, w) y = Round(z)", set()),
    ],
)
def test_ties_go_where_no_layer_comes_first_and_infinities_where_there_is_none(body, expected):
    assert unusual("float[8, 8] x", body, w=(8,)).keys() & {TIES, INFINITIES} == expected


def test_boundaries_include_the_graphs_thresholds_and_both_zeros():
    values = unusual("float[64] x", "y = Less(x, far)", "bool")[TIES]["x"]
    assert {900, 0, 0.5, -1, 2.5} <= set(values.tolist())
    assert set(np.signbit(values[values == 0])) == {True, False}


@pytest.mark.parametrize("dtype", ["float", "int32", "uint32"])
def test_a_divisor_may_be_negative_but_is_never_zero(dtype):
    values = unusual(f"{dtype}[64] x, {dtype}[64] d", "y = Div(x, d)", dtype)[TIES]["d"]
    assert values.all()
    assert (values.min() < 0) == (dtype != "uint32")


def test_a_scale_stays_positive_and_finite():
    body = "q = QuantizeLinear<axis=0>(x, s) y = Div(x, s)"
    for sample in unusual("float[64] x, float[64] s", body).values():
        assert ((sample["s"] > 0) & np.isfinite(sample["s"])).all()


def test_milder_values_are_tried_where_the_oracle_refuses_bolder_ones():
    def accepts(inputs):
        return inputs["x"].max() < 88

    proto = parse("g (float[64] x) => (float[] y) { y = Exp(x) }")
    samples = Samples(proto, accepts=accepts).unusual
    assert 32 < samples[WIDE]["x"].max() < 88
    assert samples[INFINITIES]["x"].min() == -np.inf


@pytest.mark.parametrize(("size", "count"), [(1, 4), (8, 2), (16, 1)])
def test_an_input_of_few_values_gets_each_kind_several_times(size, count):
    samples = Samples(parse(f"g (float[{size}] x) => (float[] y) {{ y = Abs(x) }}"))
    assert samples.phrases.count(WIDE) == count


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        ("float[n, 2, h, w] x", "y = Abs(x)", {ONE, "sizes of 2 or 3", "an empty axis"}),
        ("float[n, t, 2] x", "y = MatMul(x, k)", {ONE}),
        ("float[n, 2, h, w] x", "y = Conv(x, kernel)", set()),
        ("float[n, 2, t] x", "z = InstanceNormalization(x, k, k) y = MatMul(k, z)", set()),
    ],
)
def test_only_a_formula_gets_tiny_images_and_empty_axes(inputs, body, expected):
    samples = unusual(inputs, body, k=(2,), kernel=(2, 2, 1, 1))
    assert {phrase for phrase in samples if "sizes of" in phrase or "axis" in phrase} == expected


def test_attention_always_has_keys():
    body = "s = MatMul(q, k) y = Softmax(s)"
    for sample in unusual("float[2, s, 4] q, float[2, 4, t] k", body).values():
        assert sample["k"].size


@pytest.mark.parametrize(
    ("window", "expected"),
    [("ceil_mode=1", {0, 1, 2}), ('auto_pad="SAME_UPPER"', {0, 1, 2}), ("ceil_mode=0", {0})],
)
def test_sizes_leave_a_remainder_where_that_changes_the_last_window(window, expected):
    samples = unusual(
        "float[n, 2, t] x", f"y = MaxPool<kernel_shape=[3], strides=[3], {window}>(x)"
    )
    sizes = [sample["x"].shape[-1] for sample in samples.values()]
    assert {size % 3 for size in sizes if size > 3} == expected


def test_scores_overflow_a_plain_exponential_and_are_small_enough_for_bfloat16():
    scores = unusual("float[4, 8] x", "y = ReduceLogSumExp(x)")[THRESHOLDS]["x"]
    assert 89 < scores.max() < 256
