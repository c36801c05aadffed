"""Generated inputs, removed randomness and ties, each judged by running the model."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

from registry.errors import InputError
from registry.models.building import build_model, node
from registry.models.choices import Choice, find_choices, rival_picks
from registry.models.generating import generate_inputs
from registry.models.randomness import RANDOM_OPERATORS, derandomize
from registry.models.reading import all_nodes, describe_model
from registry.models.samples import read_arrays

ROW = ("float32", ["batch", 3])
ANY = ("float32", None)


def parse(*arguments, **options):
    return onnx.load_from_string(build_model(*arguments, **options))


def generate(proto, tmp_path, seed=0, **sizes):
    model = describe_model(proto, tmp_path / "m.onnx")
    return list(generate_inputs(proto, model, count=4, seed=seed, sizes=sizes))


def text_model():
    nodes = [
        node("Cast", "ids", "wide", to=7),
        node("Gather", "table wide", "y"),
        node("Log", "variance", "z"),
    ]
    tokens = ("int32", ["batch", "sequence"])
    inputs = {"ids": tokens, "attention_mask": tokens, "variance": ROW, "image": ("f4", [None] * 4)}
    return parse(nodes, inputs, {"y": ANY, "z": ANY}, {"table": np.ones((7, 2), "f4")})


@given(st.integers(0, 2**32))
def test_generated_indices_masks_and_domains_are_valid(tmp_path, seed):
    for sample in generate(text_model(), tmp_path, seed):
        mask = sample["attention_mask"]
        assert sample["ids"].shape == mask.shape
        assert mask.shape[1] > 1
        assert 0 <= sample["ids"].min() < sample["ids"].max() < 7
        assert mask[:, 0].all()
        assert (np.diff(mask) <= 0).all()
        assert sample["variance"].min() > 0
        assert sample["image"].min() < 0 < sample["image"].max()
        assert sample["image"].shape[1:3] in ((3, 32), (3, 64), (3, 96))


def test_the_seed_decides_the_values_and_sizes_can_be_fixed(tmp_path):
    one, same, other = (generate(text_model(), tmp_path, seed)[0]["ids"] for seed in (1, 1, 2))
    assert (one == same).all()
    assert (one != other).any()
    for sizes in ({"batch": 9, "sequence": 4}, {"ids": [9, 4]}):
        samples = generate(text_model(), tmp_path, **sizes)
        assert {sample["attention_mask"].shape for sample in samples} == {(9, 4)}


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"bach": 1}, "neither an input"),
        ({"variance": [2, 4]}, "takes"),
        ({"batch": 10**12}, "limit"),
    ],
)
def test_impossible_sizes_are_refused(tmp_path, sizes, cause):
    with pytest.raises(InputError, match=cause):
        generate(text_model(), tmp_path, **sizes)


@pytest.mark.parametrize(
    ("operator", "attributes", "x", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0}, [0, 0, 0], 2, 3),
        ("RandomUniform", {"low": 1.0, "high": 4.0, "shape": [1, 3]}, None, 2.5, 0.87),
        ("Bernoulli", {}, [0.2, 0.2, 0.2], 0.2, 0.4),
        ("Multinomial", {"sample_size": 3}, [np.log(0.25), -np.inf, np.log(0.75)], 1.5, 0.87),
    ],
)
def test_noise_as_input_keeps_the_distribution(operator, attributes, x, mean, deviation):
    inputs = {} if x is None else {"x": np.float32([x])}
    draw = node(operator, list(inputs), "y", **attributes)
    fixed = derandomize(parse([draw], dict.fromkeys(inputs, ROW), {"y": ANY}, opset=15))
    evaluator = ReferenceEvaluator(fixed.proto)
    draws = [evaluator.run(None, inputs | fixed.draw(0, n))[0] for n in range(600)]
    assert draws[0].shape == (1, 3)
    assert (np.mean(draws), np.std(draws)) == pytest.approx((mean, deviation), rel=0.12)


def test_randomness_inside_a_branch_is_removed_and_traced_to_its_output():
    result = [helper.make_tensor_value_info("r", 1, None)]
    drawn, plain = (
        helper.make_graph([node(operator, "x", "r")], operator, [], result)
        for operator in ("RandomUniformLike", "Neg")
    )
    nodes = [node("If", "c", "y", then_branch=drawn, else_branch=plain), node("Abs", "x", "z")]
    fixed = derandomize(parse(nodes, {"x": ROW, "c": ("bool", [])}, {"y": ANY, "z": ANY}))
    assert RANDOM_OPERATORS.isdisjoint(each.op_type for each in all_nodes(fixed.proto))
    assert fixed.outputs == ("y",)


def test_only_tied_scores_give_rival_picks():
    scores = np.float32([[5, 1, 1 + 1e-6, 0], [4, 3, 2, 1]])
    top = np.int64([[0, 2], [0, 1]])
    rivals = rival_picks([Choice("s", "i", -1, True)], {"s": scores, "i": top}, None, None)
    assert [x["i"].tolist() for x in rivals] == [[[0, 1], [0, 1]]]
    given_scores = parse([node("ArgMax", "x", "y")], {"x": ROW}, {"y": ("int64", None)})
    assert find_choices(given_scores.graph) == []


@given(st.data())
def test_a_damaged_npz_is_read_or_refused_but_never_a_traceback(tmp_path, data):
    np.savez(path := tmp_path / "a.npz", x=np.arange(4.0), words=np.array(["a", "b"]))
    content = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    try:
        arrays = read_arrays(path)
    except InputError as error:
        refused = error.file
    else:
        refused = None
        assert arrays.get("x", np.arange(4.0)).tolist() == [0, 1, 2, 3]
    assert refused in (None, str(path))


def test_dropout_is_random_only_in_training_mode():
    def dropout(training):
        nodes = [node("Dropout", "x ratio training", "y mask")]
        weights = {"ratio": np.float32(0.75), "training": training}
        return parse(nodes, {"x": ("f4", [999])}, {"y": ANY, "mask": ("bool", None)}, weights)

    assert derandomize(dropout(False)) is None
    fixed = derandomize(dropout(True))
    feed = {"x": np.ones(999, "f4"), **fixed.draw(0, 0)}
    y, mask = ReferenceEvaluator(fixed.proto).run(None, feed)
    assert np.array_equal(y, 4 * mask)
    assert 0.2 < mask.mean() < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_flags_take_both_values_whatever_the_seed(tmp_path, seed):
    flags = {"a": ("bool", []), "b": ("bool", [1])}
    samples = generate(
        parse([node("And", "a b", "y")], flags, {"y": ("bool", [1])}), tmp_path, seed
    )
    assert len({(x["a"].item(), x["b"].item()) for x in samples}) == 4
