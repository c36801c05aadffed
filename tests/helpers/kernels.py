"""Run one node on the reference and on onnxruntime, and compare them."""

import itertools
import random
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from registry.errors import RunError
from registry_plugins.reference.evaluator import Evaluator

DOMAINS = {"ms": "com.microsoft", "ml": "ai.onnx.ml", "": ""}
_values = np.random.RandomState()


def crossed(limit=150, **tables):
    """Run a test on the combinations of its arguments' values, or on a seeded sample of them."""

    def decorate(test):
        def run_all():
            combinations = list(itertools.product(*tables.values()))
            random.Random(0).shuffle(combinations)
            failures = []
            for combination in combinations[:limit]:
                arguments = dict(zip(tables, combination, strict=True))
                _values.seed(zlib.crc32(repr(arguments).encode()))
                try:
                    test(**arguments)
                except Exception as error:
                    failures.append(f"{arguments}: {' '.join(repr(error).split())}")
            assert not failures, "\n".join([f"{len(failures)} fail:", *failures])

        return run_all

    return decorate


def floats(*shape, dtype="f4"):
    return np.asarray(_values.standard_normal(shape), dtype)


def positives(*shape, dtype="f4"):
    return np.asarray(_values.uniform(0.5, 1.5, shape), dtype)


def integers(low, high, *shape, dtype="i8"):
    return np.asarray(_values.randint(low, high, shape), dtype)


def codes(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def permutation(count):
    return _values.permutation(count)


class Single:
    """A model of one node, such as ``Single("ms.Gelu", x)``. Attributes of None are left out.

    The inputs at the positions in ``constants`` become initializers.
    """

    def __init__(self, operator, *inputs, outputs=1, version=None, constants=(), **attributes):
        prefix, _, op_type = operator.rpartition(".")
        names = ["" if value is None else f"x{place}" for place, value in enumerate(inputs)]
        results = [f"y{place}" for place in range(outputs)] if type(outputs) is int else outputs
        node = helper.make_node(op_type, names, results, domain=DOMAINS[prefix], **attributes)
        graph = helper.make_graph([node], "single", [], [])
        self.feed = {}
        for place, (name, value) in enumerate(zip(names, inputs, strict=True)):
            if name and place in constants:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
            elif name:
                self.feed[name] = np.asarray(value)
                element_type = helper.np_dtype_to_tensor_dtype(self.feed[name].dtype)
                graph.input.append(helper.make_tensor_value_info(name, element_type, None))
        graph.output.extend(map(helper.make_empty_tensor_value_info, filter(None, results)))
        versions = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}
        versions[node.domain] = version or versions[node.domain]
        opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def reference(self, saturation=""):
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(self.model, Path(folder, "m.onnx"))
            return list(Evaluator(Path(folder, "m.onnx")).run(self.feed, None, saturation).values())

    def runtime(self):
        return open_session(self.model.SerializeToString()).run(None, self.feed)

    def agrees(self, tolerance=1e-5, steps=0):
        assert_close(self.reference(), self.runtime(), tolerance, steps)

    def is_refused(self):
        with pytest.raises(RunError):
            self.reference()
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            self.runtime()


def open_session(model, level="ORT_DISABLE_ALL", save_to=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def assert_close(actual, expected, tolerance=1e-5, steps=0):
    """Compare values of any kind. A few codes may differ by ``steps``, where they nearly tie."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert list(actual.values()) == pytest.approx(list(expected.values()), abs=tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance, steps)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            tolerance = max(tolerance, 4 * np.finfo(expected.dtype).eps)
            size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, tolerance, tolerance * size)
        elif steps and expected.size:
            errors = abs(actual.astype(int) - expected)
            assert errors.max() <= steps
            assert np.count_nonzero(errors) <= 1 + errors.size // 20
        else:
            np.testing.assert_array_equal(actual, expected)
