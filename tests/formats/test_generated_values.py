"""Ordinary samples hold values that the graph means, and that reach its branches."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.generating import Samples, parse

TEXT = """g (int32[batch, sequence] ids, int64[batch, sequence] attention_mask, string[batch] tag)
    => (float[] y, int64[] z) {
    wide = Cast<to=7>(ids)
    y = Gather(table, wide)
    z = ai.onnx.ml.LabelEncoder<keys_strings=["a", "b", "c"], values_int64s=[1, 2, 3]>(tag)
}"""
TREE = """ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0, 0, 0, 0, 0],
    nodes_nodeids=[0, 1, 2, 3, 4], nodes_featureids=[3, 0, 2, 0, 0],
    nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
    nodes_values=[7.0, 0.0, -900.0, 0.0, 0.0], nodes_truenodeids=[1, 0, 3, 0, 0],
    nodes_falsenodeids=[2, 0, 4, 0, 0], target_treeids=[0, 0, 0], target_nodeids=[1, 3, 4],
    target_ids=[0, 0, 0], target_weights=[1.0, 2.0, 3.0]>"""
seeds = given(st.integers(0, 2**32))


def outputs(samples):
    return np.concatenate([samples.run(sample)[0].ravel() for sample in samples.ordinary])


@seeds
def test_indices_masks_and_categories_are_valid(seed):
    samples = Samples(parse(TEXT, table=(7, 2)), seed=seed)
    assert samples.refusals == 0
    assert set(samples.values("ids")) == set(range(7))
    assert set(samples.values("tag")) == {"a", "b", "c"}
    assert set(samples.values("attention_mask")) == {0, 1}
    for sample in samples.ordinary:
        assert sample["attention_mask"][:, 0].all()
        assert (np.diff(sample["attention_mask"]) <= 0).all()


def test_the_seed_alone_decides_the_samples():
    script = f"""if True:
        from tests.helpers.generating import Samples, parse
        import sys
        samples = Samples(parse({TEXT!r}, table=(7, 2)), seed=int(sys.argv[1]), accepts=bool)
        print(samples.ordinary, samples.unusual)
    """
    printed = []
    for seed, hash_seed in (("1", "1"), ("1", "2"), ("2", "1")):
        command = [sys.executable, "-c", script, seed]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        printed.append(subprocess.check_output(command, env=environment, cwd=root))
    assert printed[0] == printed[1] != printed[2]


def test_each_column_is_an_index_into_its_own_table():
    graph = """g (int64[n, 2] x) => (float[] y) <int64 first = {0}, int64 second = {1}> {
        users = Gather<axis=1>(x, first)
        items = Gather<axis=1>(x, second)
        shifted = Add(items, second)
        a = Gather(large, users)
        b = Gather(small, shifted)
        y = Mul(a, b)
    }"""
    samples = Samples(parse(graph, large=(5000, 2), small=(4, 2)))
    users, items = samples.values("x").reshape(-1, 2).T
    assert (users.max() > 1000, set(items), samples.refusals) == (True, {0, 1, 2}, 0)


def test_two_branches_may_use_one_name_for_different_tables():
    graph = """g (int64[n] a, int64[n] b, bool flag) => (float[] y) {
        y = If(flag) <
            then_branch = p () => (float[] z) { i = Identity(a) z = Gather(large, i) },
            else_branch = q () => (float[] z) { i = Identity(b) z = Gather(small, i) }>
    }"""
    samples = Samples(parse(graph, large=(500, 2), small=(3, 2)))
    assert (samples.values("a").max() > 100, samples.values("b").max()) == (True, 2)


@pytest.mark.parametrize(
    ("indices", "updates", "node"),
    [
        ("[n, 2]", "[n]", "ScatterND(base, i, u)"),
        ("[n, 3]", "[n, 3]", "ScatterElements(base, i, u)"),
    ],
)
@seeds
def test_a_scatter_without_reduction_names_no_place_twice(indices, updates, node, seed):
    graph = f"g (int64{indices} i, float{updates} u) => (float[] y) {{ y = {node} }}"
    samples = Samples(parse(graph, base=(4, 3)), seed=seed)
    assert len(samples.ordinary) == 4
    for sample in samples.ordinary:
        assert np.isin(sample["u"], samples.run(sample)[0]).all()


@pytest.mark.parametrize(
    "body",
    [
        "y = Log(x)",
        "y = Asin(x)",
        "y = Acosh(x)",
        "y = Pow(x, half)",
        "z = Sub(x, far) y = Sqrt(z)",
        "z = Sub(half, x) a = Log(z) b = Log(x) y = Add(a, b)",
    ],
)
def test_floats_stay_where_operators_have_real_results(body):
    graph = (
        f"g (float[n, 9] x) => (float[] y) <float half = {{0.5}}, float far = {{700}}> {{{body}}}"
    )
    samples = Samples(parse(graph))
    samples.unusual.pop("infinities", None)
    for sample in [*samples.ordinary, *samples.unusual.values()]:
        assert np.isfinite(samples.run(sample)[0]).all()


def test_a_square_has_no_domain():
    graph = "g (float[9] x) => (float[] y) <float two = {2}> { y = Pow(x, two) }"
    assert Samples(parse(graph)).values("x").min() < 0


@seeds
def test_a_single_number_has_both_signs(seed):
    values = Samples(parse("g (float x) => (float y) { y = Relu(x) }"), seed=seed).values("x")
    assert values.min() < 0 < values.max()


@pytest.mark.parametrize("seed", range(4))
def test_flags_take_both_values_whatever_the_seed(seed):
    samples = Samples(parse("g (bool a, bool[1] b) => (bool[] y) { y = And(a, b) }"), seed=seed)
    assert len(set(zip(samples.values("a"), samples.values("b"), strict=True))) == 4


def test_floats_have_the_range_that_the_graph_normalises():
    graph = """g (float[n, 2] x) => (float[] y)
        <float[2] mean = {1000, -3}, float[2] deviation = {50, 0.01}> {
        centred = Sub(x, mean)
        scaled = Div(centred, deviation)
        y = MatMul(scaled, w)
    }"""
    rows = Samples(parse(graph, w=(2, 2))).values("x").reshape(-1, 2)
    assert rows.mean(0) == pytest.approx([1000, -3], rel=0.05)
    assert rows.std(0) == pytest.approx([70, 0.014], rel=0.5)


def test_floats_fill_the_range_of_a_quantiser():
    graph = """g (float[n, 64] x) => (uint8[] y) <float step = {4}, uint8 zero = {0}>
        { y = QuantizeLinear(x, step, zero) }"""
    assert len(set(outputs(Samples(parse(graph))))) > 200


def test_every_leaf_is_reached_through_encoders_and_scalers():
    graph = f"""g (string[n, 1] plan, float[n, 2] x) => (float[] y) <int64[2] rows = {{-1, 2}}> {{
        hot = ai.onnx.ml.OneHotEncoder<cats_strings=["free", "pro"], zeros=0>(plan)
        flat = Reshape(hot, rows)
        scaled = ai.onnx.ml.Scaler<offset=[50.0, 3000.0], scale=[0.1, 2.0]>(x)
        features = Concat<axis=1>(flat, scaled)
        y = {TREE}(features)
    }}"""
    samples = Samples(parse(graph))
    assert (set(outputs(samples)), samples.refusals) == ({1, 2, 3}, 0)


def test_numbers_are_the_categories_that_an_encoder_holds():
    graph = """g (float[n, 2] x) => (float[] y) <int64[1] second = {1}> {
        column = ai.onnx.ml.ArrayFeatureExtractor(x, second)
        whole = Cast<to=7>(column)
        y = ai.onnx.ml.OneHotEncoder<cats_int64s=[10115, 80331], zeros=0>(whole)
    }"""
    assert set(Samples(parse(graph)).values("x")[1::2]) == {10115, 80331}


def test_text_is_made_of_the_vocabulary_and_its_phrases():
    graph = """g (string[n] text) => (float[] y) {
        words = com.microsoft.Tokenizer<mark=0, mincharnum=1, pad_value="#", separators=[" "]>(text)
        y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=0,
            pool_strings=["good", "dull", "very", "long"], ngram_counts=[0, 2],
            ngram_indexes=[0, 1, 2]>(words)
    }"""
    counts = outputs(Samples(parse(graph))).reshape(-1, 3)
    assert counts.any(0).all()
    assert counts.any(1).all()


def test_a_value_that_the_graph_tests_for_comes_up_among_others():
    graph = "g (int64[n] x) => (bool[] y) <int64 code = {40404}> { y = Equal(x, code) }"
    assert set(outputs(Samples(parse(graph)))) == {True, False}


def test_positions_go_on_from_the_cache():
    graph = """g (int64[batch, seq] position_ids, float[batch, past, 2] past_key) => (float[] y) {
        new = Gather(table, position_ids)
        y = Concat<axis=1>(past_key, new)
    }"""
    for sample in Samples(parse(graph, table=(99, 2))).ordinary:
        old, new = sample["past_key"].shape[1], sample["position_ids"].shape[1]
        assert (sample["position_ids"] == np.arange(old, old + new)).all()


def test_lengths_are_known_by_their_comparison_with_a_range():
    graph = """g (float[n, t] x, int64[n] valid) => (bool[] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
        shape = Shape(x)
        width = Gather(shape, one)
        steps = Range(zero, width, one)
        column = Unsqueeze(valid, last)
        y = Less(steps, column)
    }"""
    for sample in Samples(parse(graph)).ordinary:
        assert 0 < sample["valid"].min() <= sample["valid"].max() == sample["x"].shape[1]


@pytest.mark.parametrize("branches", ["hidden, x", "x, hidden"])
def test_a_mask_never_hides_a_whole_row_whichever_way_round_it_is(branches):
    graph = f"""g (float[n, t] x, bool[n, t] m) => (float[] y) <float hidden = {{-1e30}}>
        {{ y = Where(m, {branches}) }}"""
    samples = Samples(parse(graph))
    assert outputs(samples).min() < -1e29
    for sample in samples.ordinary:
        assert (samples.run(sample)[0][:, 0] > -1e29).all()


def test_one_action_is_forbidden():
    graph = "g (float[n, 5] action_masks) => (float[] y) { y = Neg(action_masks) }"
    assert set(Samples(parse(graph)).values("action_masks").reshape(-1, 5).sum(1)) == {4}


@pytest.mark.parametrize(
    ("control", "low", "high"),
    [
        ("float[1] speed", 0.8, 1.2),
        ("float temperature", 0.8, 1.2),
        ("float[1] top_p", 0.1, 0.9),
        ("int64 sr", 16000, 16000),
        ("int64[n] timestep", 1, 20),
        ("int64[1] maxLength", 7, 33),
    ],
)
def test_a_control_makes_sense_in_every_sample(control, low, high):
    name = control.split()[1]
    graph = f"""g (float[n, t] x, {control}) => (float[] y, float[] z)
        {{ y = Relu(x) z = Cast<to=1>({name}) }}"""
    samples = Samples(parse(graph))
    same_sizes = [sample for sample in samples.unusual.values() if sample["x"].shape[1] > 3]
    for sample in [*samples.ordinary, *same_sizes]:
        assert ((low <= sample[name]) & (sample[name] <= high)).all()


def test_a_float_that_decides_a_size_is_near_one_whatever_its_name():
    graph = """g (float[n] x, float[1] a) => (float[] y) <float ten = {10}> {
        scaled = Mul(a, ten)
        rounded = Ceil(scaled)
        repeats = Cast<to=7>(rounded)
        y = Tile(x, repeats)
    }"""
    assert Samples(parse(graph)).values("a") == pytest.approx(np.ones(4), abs=0.2)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("int64[1] a", "y, i = TopK(x, a)"),
        ("int64[2] a", "y = Tile(x, a)"),
        ("int64[3] a", "y = Reshape(x, a)"),
        ("int64[1] a", "y = ReduceSum(x, a)"),
        ("int64[2] a, int64[2] b", "y = Slice(x, a, b)"),
        ("int64[4] a, int64[4] b", "i = Add(a, b) y = Gather<axis=1>(x, i)"),
    ],
)
def test_counts_axes_and_computed_indices_give_live_outputs(inputs, body):
    samples = Samples(parse(f"g (float[4, 9] x, {inputs}) => (float[] y) {{ {body} }}"))
    assert (len(samples.ordinary), samples.refusals) == (4, 0)
    assert all(samples.run(sample)[0].size for sample in samples.ordinary)
    assert "integers past 32 bits" not in samples.unusual


@pytest.mark.parametrize(("body", "largest"), [("Mul(x, x)", 10), ("Identity(x)", 127)])
def test_narrow_integers_fill_their_type_unless_they_would_overflow(body, largest):
    graph = f"g (int8[999] x) => (int8[] y) {{ y = {body} }}"
    assert Samples(parse(graph), accepts=bool).values("x").max() == largest


def test_timid_values_are_tried_when_others_are_refused():
    graph = "g (int64[9] x) => (int64[] y) { y = Neg(x) }"
    samples = Samples(parse(graph), accepts=lambda inputs: abs(inputs["x"]).max() < 2)
    assert (len(samples.ordinary), set(samples.values("x"))) == (4, {0, 1})
