"""Turn a sketch into a case: a model at the lowest opset that it needs, and what it should give.

A form changes how the same calculation is presented. Several join with ``+``.

    dynamic     every dimension of every input is a symbol
    fed         the weights are inputs
    folded      the inputs are weights, which leaves it all to constant folding
    inner       another node follows, since many rewrites skip a node that writes an output
    exposed     every intermediate is also an output
    shared      every intermediate has a second consumer
    weights     every weight is also an output
    branch      the nodes are inside an If
"""

import zlib
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper

from registry.formats.onnx.building import build_model, node
from registry.hooks.suites import Case
from registry.suites.operators import oracle
from registry.suites.operators.families import Sketch
from registry.suites.operators.terms import Call, Leaf, Output, Term, cast, op
from registry.suites.operators.values import draw

# The newest that every supported onnx package knows, so that the cases do not depend on which.
_NEWEST_OPSET = 24
_DRIVER = "registry.suites.drivers.operators:run_both_ways"
# (rtol, atol). Backends may work out float64 in float32, and need not round each float16 step.
_TOLERANCES = 1e-3, 1e-4
_HALF_TOLERANCES = 3e-2, 3e-2


class _TooOldError(Exception):
    """The opset lacks an operator, an attribute or an input."""


class _DtypeError(_TooOldError):
    """The operator does not take this dtype in this opset."""


def assemble(sketch: Sketch) -> Case | None:
    """Build a sketch's case, or return None if no opset allows its dtypes."""
    for opset in range(sketch.opset, _NEWEST_OPSET + 1):
        try:
            return _Graph(sketch, opset).case()
        except _TooOldError as error:
            if opset == _NEWEST_OPSET and not isinstance(error, _DtypeError):
                raise ValueError(f"{sketch.name}: no opset has {error}") from None
    return None


class _Graph:
    """Builds a sketch at one opset, and evaluates each node as it is added."""

    def __init__(self, sketch: Sketch, opset: int) -> None:
        self.sketch, self.opset, self.forms = sketch, opset, sketch.form.split("+")
        self.random = np.random.default_rng(zlib.crc32(sketch.name.encode()))
        self.nodes: list[onnx.NodeProto] = []
        self.names: dict[Term, list[str]] = {}
        self.values: dict[str, Any] = {}
        self.inputs: dict[str, Any] = {}
        self.weights: dict[str, Any] = {}

    def case(self) -> Case:
        expected = {name: self.values[name] for name in self._output_names()}
        if "branch" in self.forms:
            expected = self._move_into_branch(expected)
        inputs = {}
        for name, array in self.inputs.items():
            symbols = [f"{name}_{axis}" for axis in range(array.ndim)]
            inputs[name] = array.dtype, symbols if "dynamic" in self.forms else array.shape
        outputs = {name: (array.dtype, [None] * array.ndim) for name, array in expected.items()}
        is_half = any(getattr(value, "dtype", None) == np.float16 for value in self.values.values())
        rtol, atol = _HALF_TOLERANCES if is_half else _TOLERANCES
        atol = max(atol, self.sketch.atol)
        return Case(
            name=self.sketch.name,
            models={"model": build_model(self.nodes, inputs, outputs, self.weights, self.opset)},
            expected=expected,
            arguments={"inputs": self.inputs, "expected": expected, "rtol": rtol, "atol": atol},
            driver=_DRIVER,
            oracle=oracle.describe(added.op_type for added in self.nodes),
            rtol=rtol,
            atol=atol,
        )

    def _output_names(self) -> list[str]:
        results: list[Term] = []
        for term in self.sketch.outputs:
            results += _outputs_of(term)
        for term in results:
            self._add(term)
        inner = [
            term
            for term in self.names
            if isinstance(term, Call) and term not in self.sketch.outputs
        ]
        if "inner" in self.forms:
            results = [self._consumer(term) for term in results]
        if "exposed" in self.forms:
            results += inner
        if "shared" in self.forms:
            results += [self._consumer(term) for term in inner]
        names = [self._add(term)[0] for term in results]
        if "weights" in self.forms:
            names += self.weights
        return names

    def _consumer(self, term: Term) -> Term:
        dtype = self.values[self._add(term)[0]].dtype
        return op.Neg(term) if dtype.kind == "f" else cast(term, "float32")

    def _add(self, term: Term) -> list[str]:
        if isinstance(term, Output):
            return [self._add(term.call)[term.index]]
        if term not in self.names:
            if isinstance(term, Leaf):
                self.names[term] = [self._add_leaf(draw(term, self.random), term.constant)]
            elif isinstance(term, Call):
                self.names[term] = self._add_call(term)
        return self.names[term]

    def _add_leaf(self, value: Any, constant: bool) -> str:
        is_weight = "folded" in self.forms or (constant and "fed" not in self.forms)
        store = self.weights if is_weight else self.inputs
        name = f"{'w' if is_weight else 'x'}{len(store)}"
        store[name] = self.values[name] = value
        return name

    def _add_call(self, call: Call) -> list[str]:
        slots, attribute_names, allowed = _signature(call.operator, self.opset)
        operands = dict(enumerate(call.operands))
        attributes = {}
        for key, value in call.options.items():
            if key in attribute_names:
                attributes[key] = value
            elif key in slots:
                operands[list(slots).index(key)] = value
            else:
                raise _TooOldError(f"{call.operator}'s {key}")
        types = list(slots.values())
        bound: dict[str, Any] = {}
        reads = [""] * (max(operands, default=-1) + 1)
        # Terms come first, since they settle the types of the plain numbers.
        ordered = sorted(operands.items(), key=lambda item: not isinstance(item[1], Term))
        for index, operand in ordered:
            variable = types[min(index, len(types) - 1)]
            if isinstance(operand, Term):
                reads[index] = self._add(operand)[0]
            else:
                reads[index] = self._add_leaf(_literal(operand, bound.get(variable)), constant=True)
            value = self.values[reads[index]]
            if isinstance(value, np.ndarray):
                bound[variable] = value.dtype
                if _type_name(value.dtype) not in allowed.get(variable, [variable]):
                    raise _DtypeError(f"{call.operator} on {value.dtype}")
        writes = [f"{call.operator.lower()}{len(self.values) + i}" for i in range(call.outputs)]
        self.nodes.append(node(call.operator, reads, writes, **attributes))
        results = oracle.evaluate(self.nodes[-1], self.values, attributes, self.opset)
        self.values.update(zip(writes, results, strict=True))
        return writes

    def _move_into_branch(self, expected: dict[str, Any]) -> dict[str, Any]:
        results = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in expected.items()
        ]
        body = helper.make_graph(self.nodes, "branch", [], results)
        outer = {f"if_{name}": array for name, array in expected.items()}
        condition = self._add_leaf(np.array(True), constant=False)
        self.nodes = [node("If", [condition], list(outer), then_branch=body, else_branch=body)]
        return outer


def _outputs_of(term: Term) -> Iterable[Term]:
    return map(term.output, range(term.outputs)) if isinstance(term, Call) else [term]


def _literal(value: Any, dtype: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)) or dtype is not None:
        return np.asarray(value, getattr(value, "dtype", dtype))
    array = np.asarray(value)
    if array.dtype.kind == "b":
        return array
    return array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int64)


@cache
def _signature(operator: str, opset: int) -> tuple[dict[str, str], set[str], dict[str, list[str]]]:
    """Return the inputs' type variables by name, the attributes, and each variable's types."""
    try:
        schema = defs.get_schema(operator, opset)
    except defs.SchemaError:
        raise _TooOldError(operator) from None
    if schema.deprecated:
        raise _TooOldError(operator)
    return (
        {slot.name: slot.type_str for slot in schema.inputs},
        set(schema.attributes),
        {rule.type_param_str: list(rule.allowed_type_strs) for rule in schema.type_constraints},
    )


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype))
    return f"tensor({name.lower()})"
