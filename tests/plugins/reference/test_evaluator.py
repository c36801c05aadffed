"""The reference's loop: watching, borrowing, folding, freeing and errors."""

import weakref

import numpy as np
import onnx
import pytest
from onnx import parser

from registry.errors import LoadError, RunError, UnsupportedError
from registry_plugins.reference import cache
from registry_plugins.reference.evaluator import Evaluator

X = np.array([1, -2], np.float32)
HEADER = '<ir_version: 9, opset_import: ["": 18, "local": 1, "other": 1]>\n'


@pytest.fixture
def load(tmp_path):
    def load(text, borrow=None):
        onnx.save(parser.parse_model(HEADER + text), tmp_path / "m.onnx")
        return Evaluator(tmp_path / "m.onnx", borrow)

    return load


def watched(evaluator, inputs):
    """Run a model, and return its outputs and the nodes that were watched."""
    nodes = []

    def watch(node, values, compute):
        nodes.append(node)
        return compute(values)

    return evaluator.run(inputs, watch), nodes


LOOP = """g (float[2] x) => (float[2] y) <int64 n = {3}, float[2] w = {1, 2}> {
    outer = Neg(x)
    y = Loop(n, , x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t) {
        d = Identity(c)
        twice = Add(w, w)
        scaled = Mul(outer, twice)
        t = Add(s, scaled)
    }>
}"""


def test_every_node_but_the_constant_ones_is_watched(load):
    outputs, nodes = watched(load(LOOP), {"x": X})
    assert outputs["y"].tolist() == [-5, 22]
    assert [node.op_type for node in nodes] == ["Neg", "Loop"] + ["Identity", "Mul", "Add"] * 3
    assert [node.is_nested for node in nodes] == [False] * 2 + [True] * 9
    assert len(set(nodes)) == 5


def test_a_watcher_may_compute_twice_and_change_values(load):
    def watch(node, values, compute):
        if node.op_type == "Loop":
            return [compute(values)[0] + compute([np.array(1), *values[1:]])[0]]
        return compute(values)

    assert load(LOOP).run({"x": X}, watch)["y"].tolist() == [-6, 28]


def test_a_watcher_may_pass_on_numpys_scalars(load):
    evaluator = load("g (float16 x) => (float16 y) { a = Neg(x) y = Exp(a) }")
    outputs = evaluator.run({"x": np.float16(0)}, lambda _, values, run: run([values[0][()]]))
    assert (outputs["y"].dtype, outputs["y"].shape, outputs["y"]) == (np.float16, (), 1)


def test_an_initializer_that_is_an_input_is_folded_until_it_is_overridden(load):
    evaluator = load("""g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        v = Neg(w)
        y = Mul(x, v)
    }""")
    outputs, nodes = watched(evaluator, {"x": X})
    assert (outputs["y"].tolist(), len(nodes)) == ([-1, 4], 1)
    assert evaluator.run({"x": X, "w": X})["y"].tolist() == [-1, -4]
    assert evaluator.run({"x": X})["y"].tolist() == [-1, 4]


def test_constants_past_the_budget_are_computed_in_each_run_and_not_watched(load, monkeypatch):
    monkeypatch.setattr(cache, "BUDGET_BYTES", 0)
    outputs, nodes = watched(load(LOOP), {"x": X})
    assert (outputs["y"].tolist(), len(nodes)) == ([-5, 22], 11)


def test_a_random_node_is_not_folded(load):
    evaluator = load("g () => (float[9] y) { y = RandomUniform<shape = [9]>() }")
    assert evaluator.run({})["y"].tolist() != evaluator.run({})["y"].tolist()


def test_a_value_is_freed_after_its_last_use(load):
    evaluator = load("g (float[2] x) => (float[2] y) { a = Neg(x) b = Exp(a) y = Neg(b) }")
    references, alive = [], []

    def watch(node, values, compute):
        alive.append([reference() is not None for reference in references])
        outputs = compute(values)
        references.append(weakref.ref(outputs[0]))
        return outputs

    evaluator.run({"x": X}, watch)
    assert alive == [[], [True], [False, True]]


def test_outputs_share_no_memory_with_inputs_or_weights(load):
    evaluator = load("""g (float[2] x) => (float[2] y, float[2] z) <float[2] w = {1, 2}> {
        y = Identity(x)
        z = Neg(w)
    }""")
    for output in evaluator.run({"x": X}).values():
        output[:] = 0
    assert [output.tolist() for output in evaluator.run({"x": X}).values()] == [[1, -2], [-1, -2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [("other.Twice(x)", "other.Twice is not"), ("Softmax<warmth = 2>(x)", "warmth of Softmax")],
)
def test_a_node_without_an_implementation_is_borrowed_or_refused(load, call, message):
    text = f"g (float[2] x) => (float[2] y) {{ y = {call} }}"
    with pytest.raises(UnsupportedError, match=message):
        load(text)
    evaluator = load(text, lambda node, values: [values[0] * 2])
    assert evaluator.run({"x": X})["y"].tolist() == [2, -4]


def test_local_functions_are_inlined(load):
    evaluator = load("""g (float[2] x) => (float[2] y) {
        a = local.Leak(x)
        y = local.Leak<slope = 0.25>(a)
    }
    <domain: "local", opset_import: ["": 17]>
    Leak <slope: float = 0.5> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }""")
    assert evaluator.run({"x": X})["y"].tolist() == [1, -0.25]
    assert [node.op_type for node in evaluator.proto.graph.node] == ["LeakyRelu"] * 2


def test_nodes_may_be_out_of_order_but_not_in_a_cycle(load):
    evaluator = load("g (float[2] x) => (float[2] y) { y = Neg(a) a = Abs(x) }")
    assert evaluator.run({"x": X})["y"].tolist() == [-1, -2]
    with pytest.raises(LoadError, match="cycle"):
        load("g (float[2] x) => (float[2] y) { y = Neg(a) a = Abs(y) }")


def test_a_failure_names_its_node_but_lack_of_memory_is_not_wrapped(load):
    evaluator = load("g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }")
    with pytest.raises(RunError, match="ConstantOfShape 'y'"):
        evaluator.run({"n": np.array([-1])})
    with pytest.raises(MemoryError):
        evaluator.run({"n": np.array([2**58])})


def test_halves_are_computed_in_float32_and_rounded_after_each_node(load):
    evaluator = load("""g (float16[3] x) => (float16 y, float16[3] z) {
        y = ReduceMean<keepdims = 0>(x)
        z = Add(x, x)
    }""")
    outputs = evaluator.run({"x": np.full(3, 60000, np.float16)})
    assert (outputs["y"].dtype, outputs["y"], outputs["z"][0]) == (np.float16, 60000, np.inf)


def test_an_empty_optional_value_is_none(load):
    evaluator = load("g (optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }")
    assert evaluator.run({}) == {"y": None}
    assert evaluator.run({"x": X})["y"].tolist() == [1, -2]
