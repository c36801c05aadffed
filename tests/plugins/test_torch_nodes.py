"""The torch executor against ONNX's own node tests, in every opset that can express each one."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

from registry import load_backend, load_model
from registry.errors import UnsupportedError, VerdictError
from registry.runtime import Session
from registry.worker import wire
from registry.worker.compare import compare

pytestmark = pytest.mark.torch

# tests/suites/test_sampling.py checks these.
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"}
RANDOM |= {"RandomUniform", "RandomUniformLike"}
# The only reasons for which the executor may decline a node test.
DECLINED = (
    r"has no dtype (bfloat16|float[468]\w+|u?int[24]|string|complex\d+)$"
    r"|has tensors only$"
    r"|not implemented for 'UInt(16|32|64)'$"
    r"|^BatchNormalization .* no training mode$"
    r"|^MaxPool .* no output z$"
)
# It counts cells past the padding. onnxruntime 1.29 and later disagree with it, as torch does.
WRONG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    from registry_plugins.torch.kernels import OPSETS, kernels

    with warnings.catch_warnings(action="ignore"):
        everything = collect_testcases()
    tests = {operator: [] for operator in kernels(OPSETS[-1]).keys() - RANDOM}
    for test in everything:
        first, *others = test.model.graph.node
        if not others and not first.domain and first.op_type in tests and test.name != WRONG:
            tests[first.op_type].append(test)
    return tests


def check(test, model, path):
    onnx.save(model, path)
    session = Session(load_backend("torch"), wire.loads(wire.dumps(load_model(path, "torch"))))
    for inputs, outputs in test.data_sets:
        actual = session.run(by_name(test.model.graph.input, inputs))
        compare(actual, by_name(test.model.graph.output, outputs), test.rtol, max(test.atol, 1e-6))


def by_name(declared, values):
    return {
        each.name: numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for each, x in zip(declared, values, strict=True)
    }


def in_opset(test, opset):
    """The same test in another opset, or None where that opset cannot say the same."""
    (node,) = test.model.graph.node
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    if node.op_type.endswith("Softmax") and opset < 13:
        return None  # another function; see test_torch_kernels.py
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        model.opset_import[0].version = opset
        inputs_to_attributes(model, schema, test)
        onnx.checker.check_model(model)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError):
        return None
    return model


def inputs_to_attributes(model, schema, test):
    (node,) = model.graph.node
    values = dict(zip((each.name for each in model.graph.input), test.data_sets[0][0], strict=True))
    formal = [each.name for each in onnx.defs.get_schema(node.op_type).inputs]
    while len(node.input) > schema.max_input:
        name = formal[len(node.input) - 1].lower().removeprefix("constant_")
        if name not in schema.attributes:
            return
        if given := node.input.pop():
            value, kind = np.asarray(values[given]), int(schema.attributes[name].type)
            convert = {AttributeProto.INT: int, AttributeProto.FLOAT: float}.get(kind)
            value = convert(value.item()) if convert else value.tolist()
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))


def test_every_claimed_operator_passes_in_each_of_its_versions(node_tests, tmp_path):
    from registry_plugins.torch.kernels import OPSETS

    newest = min(OPSETS[-1], onnx.defs.onnx_opset_version())
    failures, untested = [], []
    for operator, tests in sorted(node_tests.items()):
        for opset in opsets_that_change(operator, range(OPSETS[0], newest + 1)):
            outcomes = defaultdict(list)
            for test in tests:
                if model := in_opset(test, opset):
                    outcomes[outcome(test, model, tmp_path / "node.onnx")].append(test.name)
            if not outcomes.pop("pass", None):
                untested.append((operator, opset))
            outcomes.pop("declined", None)
            failures += [(opset, *failure) for failure in outcomes.items()]
    assert failures == []
    assert untested == [(name, opset) for name in ("LogSoftmax", "Softmax") for opset in (9, 11)]


def opsets_that_change(operator, opsets):
    versions = [
        schema.since_version
        for schema in onnx.defs.get_all_schemas_with_history()
        if (schema.name, schema.domain) == (operator, "")
    ]
    return sorted({max(version, opsets[0]) for version in versions if version <= opsets[-1]})


def outcome(test, model, path):
    try:
        check(test, model, path)
    except VerdictError as error:
        declined = isinstance(error, UnsupportedError) and re.search(DECLINED, str(error))
        return "declined" if declined else str(error)
    return "pass"
