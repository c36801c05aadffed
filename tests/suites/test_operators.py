import re
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import load_backend
from registry.checks.check_backend import check_backend
from registry.errors import LoadError, MismatchError, RunError, UnsupportedError
from registry.runtime import Backend
from registry.suites import operators
from registry.suites.operators.assembly import assemble
from registry.suites.operators.families import family
from registry.suites.operators.oracle import FORMULAS
from registry.suites.operators.terms import const, fed, op
from tests.helpers.cases import run_here


@pytest.fixture(scope="module")
def cases():
    built = list(operators.cases())
    by_name = {case.name: case for case in built}
    assert len(by_name) == len(built)
    return by_name


def proto(case):
    return onnx.ModelProto.FromString(case.models["model"])


def case_of(graph, **tables):
    (sketch,) = family("test", **tables)(lambda: graph).sketches()
    return assemble(sketch)


def result_of(graph):
    (value,) = case_of(graph).expected.values()
    return value


def test_every_graph_is_valid_and_onnx_infers_the_expected_types_and_shapes(cases):
    for name, case in cases.items():
        assert re.fullmatch(r"[a-z0-9.+=/_-]+", name)
        onnx.checker.check_model(case.models["model"])
        model = onnx.shape_inference.infer_shapes(proto(case), check_type=True, strict_mode=True)
        assert {x.name for x in model.graph.input} == set(case.arguments["inputs"]), name
        assert [x.name for x in model.graph.output] == list(case.expected), name
        for output in model.graph.output:
            sizes = zip(
                output.type.tensor_type.shape.dim, case.expected[output.name].shape, strict=True
            )
            assert all(x.dim_value == n for x, n in sizes if x.HasField("dim_value")), name


def test_every_family_gives_a_case(cases):
    for each in operators.all_families():
        assert any(sketch.name in cases for sketch in each.sketches()), each.title


def test_a_case_built_alone_is_the_same_as_among_the_others(cases):
    for each in operators.all_families():
        sketch = [x for x in each.sketches() if x.name in cases][-1]
        alone, among = assemble(sketch), cases[sketch.name]
        assert alone.models == among.models
        np.testing.assert_equal(alone.arguments, among.arguments)


def test_every_formula_agrees_with_onnxruntime(cases, tmp_path):
    backend, unchecked = load_backend("onnx"), set(FORMULAS)
    for case in cases.values():
        used = {node.op_type for node in proto(case).graph.node}
        if used & unchecked:
            run_here(case, backend, tmp_path)
            unchecked -= used
    assert not unchecked


def test_tables_in_the_title_are_crossed_and_the_others_vary_alone():
    tables = {"name": ["Abs", "Neg"], "shape": [(2, 3), ()], "form": ["plain", "dynamic"]}
    sketches = family("{name}/x", **tables)(lambda name, shape: op[name](fed(shape))).sketches()
    assert [sketch.name for sketch in sketches] == [
        f"{name}/x{change}"
        for name in ("abs", "neg")
        for change in ("", "/shape=scalar", "/dynamic")
    ]


@pytest.mark.parametrize(
    ("graph", "opset"),
    [
        (op.Relu(fed((2,))), 13),
        (op.Relu(fed((2,), "int32")), 14),
        (op.Shape(fed((2,)), start=1), 15),
        (op.ReduceMax(fed((2,)), noop_with_empty_axes=1), 18),
        (op.Gelu(fed((2,))), 20),
    ],
)
def test_a_graph_gets_the_lowest_opset_that_it_needs(graph, opset):
    assert proto(case_of(graph)).opset_import[0].version == opset


def test_an_option_is_an_attribute_or_an_input_as_the_opset_has_it():
    graph = op.ReduceMean(fed((2, 3)), axes=[1])
    old, new = (proto(case_of(graph, opset=[x])).graph.node[0] for x in (13, 18))
    assert (len(old.attribute), len(old.input)) == (1, 1)
    assert (len(new.attribute), len(new.input)) == (0, 2)


def test_a_dtype_that_no_opset_allows_is_left_out_but_a_misspelling_is_an_error():
    assert case_of(op.Sqrt(fed((2,), "int32"))) is None
    with pytest.raises(ValueError, match="no opset has Softmax's axes"):
        case_of(op.Softmax(fed((2,)), axes=1))


@pytest.mark.parametrize(
    ("form", "nodes", "inputs", "outputs"),
    [
        ("plain", "Add Relu", 1, 1),
        ("fed", "Add Relu", 2, 1),
        ("folded", "Add Relu", 0, 1),
        ("inner", "Add Relu Neg", 1, 1),
        ("exposed", "Add Relu", 1, 2),
        ("shared", "Add Relu Neg", 1, 2),
        ("weights", "Add Relu", 1, 2),
        ("branch", "If", 2, 1),
    ],
)
def test_forms(form, nodes, inputs, outputs):
    graph = proto(case_of(op.Relu(fed((2,)) + const((2,))), form=[form])).graph
    assert [node.op_type for node in graph.node] == nodes.split()
    assert (len(graph.input), len(graph.output)) == (inputs, outputs)


def test_the_dynamic_form_fixes_no_size():
    (x,) = proto(case_of(op.Relu(fed((2, 2))), form=["dynamic"])).graph.input
    assert len({size.dim_param for size in x.type.tensor_type.shape.dim} - {""}) == 2


@given(st.integers(-(2**62), 2**62), st.integers(-(2**40), 2**40).filter(bool))
def test_integer_division_truncates_exactly(a, b):
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    assert result_of(fed((), "int64", a) / b).item() == quotient


def test_an_average_counts_padding_but_not_overhang():
    how = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    pooled = op.AveragePool(fed((1, 1, 4), values=[3, 6, 9, 12]), count_include_pad=1, **how)
    assert result_of(pooled).tolist() == [[[3, 9, 6]]]


@dataclass
class Negating(Backend):
    """Runs Neg. ``on`` and ``off`` are "right", "wrong", "scribbling" or an error to raise."""

    on: object
    off: object = None

    def load(self, model):
        if isinstance(self.on, type):
            raise self.on("no")
        return model.outputs[0].name

    def run(self, loaded, inputs):
        (x,) = inputs.values()
        y = -x + (self.on == "wrong")
        if self.on == "scribbling":
            x[...] = 0
        return {loaded: y}

    def without_optimizers(self, names=None):
        return self.off and replace(self, on=self.off)


@pytest.mark.parametrize(
    ("on", "off", "error", "start"),
    [
        ("wrong", "right", MismatchError, "only with optimisation on: neg1 is"),
        ("right", "wrong", MismatchError, "only with optimisation off: neg1 is"),
        ("wrong", "wrong", MismatchError, "with optimisation on and off: neg1 is"),
        ("wrong", None, MismatchError, "neg1 is"),
        (RuntimeError, "right", LoadError, "only with optimisation on: RuntimeError"),
        ("right", RunError, RunError, "only with optimisation off: no"),
        (UnsupportedError, "right", LoadError, "only with optimisation on: no"),
        (UnsupportedError, "wrong", MismatchError, "with optimisation off: neg1 is"),
        ("wrong", UnsupportedError, MismatchError, "with optimisation on: neg1 is"),
        (UnsupportedError, UnsupportedError, UnsupportedError, "no"),
    ],
)
def test_a_failure_says_which_run_was_wrong(on, off, error, start, tmp_path):
    with pytest.raises(error) as caught:
        run_here(case_of(op.Neg(fed((3,)))), Negating(on, off), tmp_path)
    assert caught.value.message.startswith(start)


def test_two_different_failures_are_both_reported(tmp_path):
    with pytest.raises(MismatchError) as caught:
        run_here(case_of(op.Neg(fed((3,)))), Negating("wrong", RunError), tmp_path)
    assert caught.value.detail["notes"] == ["With it off, run-error: no"]


@pytest.mark.parametrize("off", ["right", "scribbling", UnsupportedError, None])
def test_a_right_backend_passes(off, tmp_path):
    assert run_here(case_of(op.Neg(fed((3,)))), Negating("right", off), tmp_path)["exact"]


@pytest.mark.releases
@pytest.mark.parametrize(
    ("pattern", "good", "bad", "verdict", "words"),
    [
        ("pad-averagepool/fused/dyn*", "1.21.1", "1.20.1", "mismatch", "only with optimisation on"),
        ("clip/int64_large", "1.20.1", "1.21.1", "mismatch", "with optimisation on and off"),
        ("matmul-batchnorm*/3x3x4", "1.21.1", "1.20.1", "load-error", "only with optimisation on"),
        ("transpose-cast-*=1_0_2", "1.18.1", "1.20.1", "crash", "the unoptimised run is right"),
    ],
)
def test_real_boundaries(pattern, good, bad, verdict, words):
    results = check_backend([f"onnx=={good}", f"onnx=={bad}"], suites=[f"operators/{pattern}"])
    assert {(x.version, x.verdict) for x in results} == {(good, "pass"), (bad, verdict)}
    assert all(words in x.message for x in results if x.version == bad)
