"""The reference against ONNX's node tests, the ``operators`` suite and the public corpus."""

import json
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from registry import load_backend
from registry.suites import operators
from registry_plugins.reference.evaluator import Evaluator
from tests.helpers.cases import run_here

LEFT_OUT = (
    r"bernoulli"  # Its draws are not specified.
    r"|3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"  # It counts the overhang too.
    r"|logsoftmax_small.*float16.*expanded"  # It needs more digits than float16 has between nodes.
)


def as_value(value):
    if isinstance(value, list):
        return [as_value(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def is_close(actual, expected, rtol, atol):
    if expected is None:
        return actual is None
    if isinstance(expected, list):
        return all(is_close(*pair, rtol, atol) for pair in zip(actual, expected, strict=True))
    dtype = np.dtype(object) if expected.dtype.kind == "U" else expected.dtype
    if (actual.dtype, actual.shape) != (dtype, expected.shape):
        return False
    if "float" not in dtype.name:
        return np.array_equal(actual, expected)
    return np.allclose(actual.astype("f8"), expected.astype("f8"), rtol, atol, equal_nan=True)


@pytest.mark.thorough
def test_onnxs_node_tests(tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = [test for test in collect_testcases(None) if not re.search(LEFT_OUT, test.name)]
    assert len(tests) > 1500
    failures = []
    for test in tests:
        onnx.save(test.model, tmp_path / "m.onnx")
        evaluator = Evaluator(tmp_path / "m.onnx")
        names = [value.name for value in test.model.graph.input]
        for inputs, outputs in test.data_sets:
            actual = evaluator.run(dict(zip(names, as_value(list(inputs)), strict=False)))
            for value, expected in zip(actual.values(), as_value(list(outputs)), strict=True):
                # Some tests compute in 16 bits throughout.
                rounding = {"float16": 2**-9, "bfloat16": 2**-6}.get(
                    str(getattr(value, "dtype", "")), 0
                )
                if not is_close(value, expected, max(test.rtol, rounding), max(test.atol, 1e-6)):
                    failures.append(test.name)
    assert failures == []


@pytest.mark.thorough
def test_the_operators_suite(tmp_path):
    backend, cases = load_backend("reference"), list(operators.cases())
    assert len(cases) > 4000
    for case in cases:
        run_here(case, backend, tmp_path)


@pytest.mark.corpus
def test_the_corpus(corpus):
    folders = sorted(path.parent for path in corpus.glob("*/*/expected.npz"))
    assert len(folders) > 20
    for folder in folders:
        truth = json.loads((folder / "truth.json").read_text())
        evaluator = Evaluator(folder / "model.onnx")
        inputs, expected = np.load(folder / "inputs.npz"), np.load(folder / "expected.npz")
        for key in expected:
            sample, slash, name = key.rpartition("/")
            feed = {item.removeprefix(sample + slash): inputs[item] for item in inputs}
            actual = evaluator.run(feed)[name]
            assert is_close(actual, expected[key], truth["rtol"], truth["atol"]), folder.name
