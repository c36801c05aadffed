"""Generated samples have sizes that the graph accepts, found in few runs."""

import onnx
import pytest

from registry.errors import InputError
from tests.helpers.generating import Samples, parse

DECODER = """
    g (float[batch, new, 4] x, float[batch, {past}, 4] past_key, int64[batch, {total}] mask)
    => (float[?, ?, 4] y) <int64[1] last = {{2}}> {{
    keys = Concat<axis=1>(past_key, x)
    kept = Cast<to=1>(mask)
    column = Unsqueeze(kept, last)
    y = Mul(keys, column)
}}"""
UNET = """g (float{shape} x) => (float[] y) <float[4] twice = {{1, 1, 2, 2}}> {{
    near = Conv<strides=[20, 20]>(x, w1)
    far = Conv<strides=[2, 2]>(near, w2)
    up = Resize(far, , twice)
    y = Concat<axis=1>(near, up)
}}"""
SUM = "g (float[batch, rows] a, float[batch, rows] b) => (float[] y) { y = Add(a, b) }"


def decoder(past="old", total='"old + new"'):
    return parse(DECODER.format(past=past, total=total))


@pytest.mark.parametrize(
    ("past", "total"),
    [("old", '"old + new"'), ("old", '"old + 1"'), ("old", "total_length"), ("?", "?")],
)
def test_a_decoder_gets_one_token_an_empty_cache_and_a_mask_over_both(past, total):
    samples = Samples(decoder(past, total))
    steps = []
    for sample in samples.ordinary:
        new, old = sample["x"].shape[1], sample["past_key"].shape[1]
        assert sample["mask"].shape[1] == old + new
        steps.append((new > 1, old > 0))
    assert set(steps) == {(False, True), (True, False), (True, True)}
    assert samples.refusals == 0


def test_a_cache_is_known_by_being_appended_to_and_handed_back():
    graph = """g (float[n, a, 4] x, float[n, c, 4] kept) => (float[] y, float[] grown) {
        grown = Concat<axis=1>(kept, x)
        y = Relu(grown)
    }"""
    assert 0 in [shape[1] for shape in Samples(parse(graph)).shapes("kept")]


def test_a_merged_decoder_uses_its_cache_only_when_it_has_one():
    graph = """g (float[1, new, 4] x, float[1, past, 4] past_key, bool[1] use_cache_branch)
        => (float[] y) {
        y = If(use_cache_branch) <
            then_branch = a () => (float[] z) { z = Concat<axis=1>(past_key, x) },
            else_branch = b () => (float[] z) { z = Identity(x) }>
    }"""
    samples = Samples(parse(graph))
    has_cache = [shape[1] > 0 for shape in samples.shapes("past_key")]
    assert samples.values("use_cache_branch").tolist() == has_cache
    assert set(has_cache) == {True, False}


def test_grouped_attention_gets_a_prompt_or_one_token_but_never_both():
    graph = """g (float[batch, seq, 16] x, float[batch, 1, past, 16] past_key,
        float[batch, 1, past, 16] past_value, int32[batch] last, int32 total) => (float[] y) {
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(
            x, x, x, past_key, past_value, last, total)
    }"""
    for sizes in ({}, {"seq": 5}):
        samples = Samples(parse(graph), **sizes)
        assert samples.refusals == 0
        for sample in samples.ordinary:
            new, old = sample["x"].shape[1], sample["past_key"].shape[2]
            assert new == 1 or old == 0
            assert sample["total"] == old + new
            assert (sample["last"] == old + new - 1).all()


@pytest.mark.parametrize(("query", "key"), [("q_len", "kv_len"), ("s1", "s2"), ("?", "?")])
def test_one_query_meets_several_keys(query, key):
    graph = f"""g (float[n, 2, {query}, 8] a, float[n, 2, {key}, 8] b, float[n, 2, {key}, 8] c)
        => (float[] y) {{ y = Attention<is_causal=1>(a, b, c) }}"""
    samples = Samples(parse(graph, opset=23))
    pairs = zip(samples.shapes("a"), samples.shapes("b"), strict=True)
    assert any(queries[2] == 1 and keys[2] > 1 for queries, keys in pairs)


def test_dimensions_that_meet_are_equal_and_never_merely_broadcast():
    graph = """g (float[?, ?] a, float[other, more] b, float[steps] c) => (float[] y)
        <int64[1] last = {1}> {
        sum = Add(a, b)
        column = Unsqueeze(c, last)
        y = Mul(sum, column)
    }"""
    samples = Samples(parse(graph))
    assert samples.shapes("a") == samples.shapes("b")
    assert samples.shapes("c") == [shape[:1] for shape in samples.shapes("a")]
    assert len(set(samples.shapes("a"))) == 4


@pytest.mark.parametrize(
    ("formula", "size"), [("2*n", 10), ("n - 1", 4), ("floor(n/2) + 1", 3), ("n*n", 25)]
)
def test_a_formula_is_computed(formula, size):
    graph = f'g (float[n] a, float["{formula}"] b) => (float[] y) {{ y = Concat<axis=0>(a, b) }}'
    assert set(Samples(parse(graph), n=5).shapes("b")) == {(size,)}


@pytest.mark.parametrize("name", ["batch-size", "1 / 0", "a +", "-1", "2 ** 99"])
def test_any_other_name_is_a_plain_dimension(name):
    graph = f'g (float["{name}", 3] x) => (float[] y) {{ y = Relu(x) }}'
    assert Samples(parse(graph)).shapes("x")[0] == (2, 3)


@pytest.mark.parametrize("shape", ["[n, c, h, w]", "[?, ?, ?, ?]", "[]"])
def test_an_image_gets_the_channels_and_the_multiples_that_the_graph_needs(shape):
    samples = Samples(parse(UNET.format(shape=shape), w1=(2, 5, 1, 1), w2=(2, 2, 1, 1)))
    shapes = samples.shapes("x")
    assert samples.refusals == 0
    assert {(shape[1], shape[2] % 40, shape[3] % 40) for shape in shapes} == {(5, 0, 0)}
    assert shapes[1][2:] == shapes[2][2:][::-1] != shapes[2][2:]


def test_a_signal_is_long_enough_for_its_strides():
    graph = """g (float[batch, 1, samples] x) => (float[] y) {
        frames = Conv<strides=[160]>(x, w1)
        y = Conv<strides=[2]>(frames, w2)
    }"""
    samples = Samples(parse(graph, w1=(2, 1, 400), w2=(2, 2, 3)))
    assert samples.refusals == 0
    assert len(set(samples.shapes("x"))) == 4


def test_the_one_side_that_a_dense_layer_fits_is_found_without_a_run():
    graph = """g (float[n, 1, h, w] x) => (float[] y) {
        features = Conv(x, kernel)
        flat = Flatten(features)
        y = Gemm(flat, dense)
    }"""
    samples = Samples(parse(graph, kernel=(2, 1, 5, 5), dense=(2 * 71 * 71, 2)))
    assert {shape[2:] for shape in samples.shapes("x")} == {(75, 75)}
    assert samples.refusals == 0


def test_a_position_table_suggests_the_side_where_inference_cannot_tell():
    graph = """g (float[n, 3, h, w] x) => (float[] y)
        <int64[3] rows = {0, 4, -1}, int64 one = {1}> {
        patches = Conv<strides=[6, 6]>(x, kernel)
        hidden = Div(rows, one)
        flat = Reshape(patches, hidden)
        tokens = Transpose<perm=[0, 2, 1]>(flat)
        y = Add(tokens, table)
    }"""
    samples = Samples(parse(graph, kernel=(4, 3, 6, 6), table=(1, 169, 4)))
    assert {shape[2:] for shape in samples.shapes("x")} == {(78, 78)}
    assert samples.refusals <= 6


@pytest.mark.parametrize(("target", "unit"), [("11, 3", 11), ("-1, 21", 7)])
def test_a_constant_shape_decides_the_batch(target, unit):
    graph = f"""g (float[n, 3] x) => (float[] y) <int64[2] target = {{{target}}}>
        {{ y = Reshape(x, target) }}"""
    samples = Samples(parse(graph))
    assert (len(samples.ordinary), samples.refusals) == (4, 0)
    assert {rows % unit for rows, _ in samples.shapes("x")} == {0}


def test_a_recurrent_layer_has_its_batch_second_and_lengths_that_fit():
    graph = """g (float[?, ?, ?] x, int32[?] counts, float[1, ?, 2] start) => (float[] y) {
        y = RNN<hidden_size=2>(x, w, r, , counts, start)
    }"""
    samples = Samples(parse(graph, w=(1, 2, 5), r=(1, 2, 2)))
    assert samples.refusals == 0
    for sample in samples.ordinary:
        assert sample["x"].shape[0] == sample["counts"].max() >= 7
        assert sample["counts"].min() > 0


def test_speech_is_made_from_short_sequences():
    graph = """g (int64[batch, phonemes] ids) => (float[] y) {
        embedded = Gather(table, ids)
        channels = Transpose<perm=[0, 2, 1]>(embedded)
        y = ConvTranspose<strides=[256]>(channels, w)
    }"""
    shapes = Samples(parse(graph, table=(9, 2), w=(2, 1, 256))).shapes("ids")
    assert max(rows * length for rows, length in shapes) <= 16


def test_nodes_in_functions_and_out_of_order_are_understood():
    graph = """g (float[n, ?] x) => (float[] y) {
        y = my.Dense(scaled, w)
        scaled = Relu(x)
    }
    <domain: "my", opset_import: ["": 18]> Dense (a, b) => (c) { c = MatMul(a, b) }"""
    assert {shape[1] for shape in Samples(parse(graph, w=(13, 2))).shapes("x")} == {13}


def test_a_graph_that_inference_fails_on_still_gets_varied_sizes():
    proto = parse(SUM)
    wrong = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.INT8, None)
    proto.graph.output[0].CopyFrom(wrong)
    assert len(set(Samples(proto, accepts=lambda inputs: True).shapes("a"))) == 4


def test_only_accepted_samples_are_yielded():
    samples = Samples(parse(SUM), accepts=lambda inputs: inputs["a"].shape == (1, 128))
    assert samples.shapes("a") == [(1, 128)] * 4
    assert "an empty batch" not in samples.unusual


def test_if_nothing_is_accepted_the_search_is_short_and_yields_its_guesses():
    tried = []
    samples = Samples(parse(SUM), count=3, accepts=tried.append)
    assert len(tried) <= 15
    assert (samples.shapes("a"), samples.unusual) == ([(2, 16), (1, 12), (1, 7)], {})


@pytest.mark.parametrize("sizes", [{"batch": 9, "rows": 4}, {"a": [9, 4]}])
def test_given_sizes_hold_for_every_sample(sizes):
    samples = Samples(parse(SUM), count=6, **sizes)
    assert len(samples.ordinary) == 6
    assert {sample["b"].shape for sample in [*samples.ordinary, *samples.unusual.values()]} == {
        (9, 4)
    }


def test_a_given_total_is_shared_out():
    samples = Samples(decoder(), mask=[1, 6])
    assert (set(samples.shapes("mask")), samples.refusals) == ({(1, 6)}, 0)


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [({"bach": 1}, "neither an input"), ({"a": [2]}, "takes"), ({"batch": 10**12}, "limit")],
)
def test_impossible_sizes_are_refused(sizes, cause):
    with pytest.raises(InputError, match=cause):
        Samples(parse(SUM), **sizes)
