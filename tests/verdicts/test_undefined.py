"""A generated sample is refused only if something undefined reaches an output."""

import numpy as np
import pytest

from registry import load_backend, load_model
from registry.errors import RunError
from registry.formats.onnx.measuring import measure
from tests.helpers.graphs import save_text_model

BUCKETS = """(float[3] x) => (int64[3] y) <float two = {2}, int64 one = {1}, bool yes = {1}> {
    near = Less(x, two) l = Log(x) c = Cast<to=7>(l) far = Add(c, one) %s }"""
BRANCH = """y = If(yes) <then_branch = t () => (int64[3] a) { a = %s },
    else_branch = e () => (int64[3] b) { b = Cast<to=7>(x) }>"""


def buckets(folder, ending):
    model = load_model(save_text_model(folder / "m.onnx", BUCKETS % ending), "reference")
    found = measure(load_backend("reference"), model, {"x": np.float32([0, 1, 9])}, True, 0, 1)
    return found["outputs"]["y"].tolist()


@pytest.mark.parametrize("ending", ["y = Where(near, one, far)", BRANCH % "Where(near, one, far)"])
def test_a_cast_of_infinity_that_is_dropped_does_no_harm(tmp_path, ending):
    assert buckets(tmp_path, ending) == [1, 1, 3]


@pytest.mark.parametrize(
    "ending",
    [
        "y = Where(near, far, one)",
        "y = Min(far, one)",
        "t = Transpose(far) y = Where(near, one, t)",
        "b = Cast<to=9>(c) y = Where(b, one, one)",
        BRANCH % "Identity(far)",
    ],
)
def test_a_cast_of_infinity_that_may_be_kept_is_refused(tmp_path, ending):
    with pytest.raises(RunError, match="undefined"):
        buckets(tmp_path, ending)


def test_an_infinite_input_is_refused_where_a_formula_makes_nan_of_it(tmp_path):
    text = "(float[2] x) => (float[2] y) { s = Sigmoid(x) y = Mul(x, s) }"
    model = load_model(save_text_model(tmp_path / "m.onnx", text), "reference")

    def run(value):
        return measure(load_backend("reference"), model, {"x": np.float32([0, value])}, True, 0, 1)

    assert run(np.inf)["outputs"]["y"].tolist() == [0, np.inf]
    with pytest.raises(RunError, match="no value at infinity"):
        run(-np.inf)
