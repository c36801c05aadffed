"""Turn a sketch into a case: a model at the lowest opset that it needs, and what it should give.

A form changes how the same calculation is presented. Several join with ``+``.

    dynamic     every dimension of every input is a symbol
    fed         the weights are inputs
    folded      the inputs are weights, which leaves it all to constant folding
    inner       another node follows, since many rewrites spare a node that writes an output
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

from registry.hooks.suites import Case
from registry.models.building import build_model, node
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
    """None if no opset allows the sketch's dtypes."""
    for opset in range(sketch.opset, _NEWEST_OPSET + 1):
        try:
            return _Graph(sketch, opset).case()
        except _TooOldError as error:
            if opset == _NEWEST_OPSET and not isinstance(error, _DtypeError):
                raise ValueError(f"{sketch.name}: no opset has {error}") from None
    return None


class _Graph:
    """Each node is evaluated as it is added."""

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
        inputs = {
            name: (x.dtype, _symbols(name, x.ndim) if "dynamic" in self.forms else x.shape)
            for name, x in self.inputs.items()
        }
        outputs = {name: (x.dtype, [None] * x.ndim) for name, x in expected.items()}
        is_half = any(getattr(x, "dtype", None) == np.float16 for x in self.values.values())
        rtol, atol = _HALF_TOLERANCES if is_half else _TOLERANCES
        atol = max(atol, self.sketch.atol)
        return Case(
            name=self.sketch.name,
            models={"model": build_model(self.nodes, inputs, outputs, self.weights, self.opset)},
            expected=expected,
            arguments={"inputs": self.inputs, "expected": expected, "rtol": rtol, "atol": atol},
            driver=_DRIVER,
            oracle=oracle.describe(each.op_type for each in self.nodes),
            rtol=rtol,
            atol=atol,
        )

    def _output_names(self) -> list[str]:
        results = [each for term in self.sketch.outputs for each in _outputs_of(term)]
        for term in results:
            self._add(term)
        inner = [x for x in self.names if isinstance(x, Call) and x not in self.sketch.outputs]
        if "inner" in self.forms:
            results = [self._consumer(term) for term in results]
        if "exposed" in self.forms:
            results += inner
        if "shared" in self.forms:
            results += [self._consumer(term) for term in inner]
        names = [self._add(term)[0] for term in results]
        return [*names, *self.weights] if "weights" in self.forms else names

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
        for index, operand in sorted(operands.items(), key=lambda x: not isinstance(x[1], Term)):
            variable = types[min(index, len(types) - 1)]
            if isinstance(operand, Term):
                reads[index] = self._add(operand)[0]
            else:
                reads[index] = self._add_leaf(_literal(operand, bound.get(variable)), constant=True)
            if isinstance(value := self.values[reads[index]], np.ndarray):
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
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in expected.items()
        ]
        body = helper.make_graph(self.nodes, "branch", [], results)
        outer = {f"if_{name}": x for name, x in expected.items()}
        condition = self._add_leaf(np.array(True), constant=False)
        self.nodes = [node("If", [condition], list(outer), then_branch=body, else_branch=body)]
        return outer


def _outputs_of(term: Term) -> Iterable[Term]:
    return map(term.output, range(term.outputs)) if isinstance(term, Call) else [term]


def _symbols(name: str, rank: int) -> list[str]:
    return [f"{name}_{axis}" for axis in range(rank)]


def _literal(value: Any, dtype: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)) or dtype is not None:
        return np.asarray(value, getattr(value, "dtype", dtype))
    array = np.asarray(value)
    if array.dtype.kind == "b":
        return array
    return array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int64)


@cache
def _signature(operator: str, opset: int) -> tuple[dict[str, str], set[str], dict[str, list[str]]]:
    """The inputs' type variables by name, the attributes, and what each variable may stand for."""
    try:
        schema = defs.get_schema(operator, opset)
    except defs.SchemaError:
        raise _TooOldError(operator) from None
    if schema.deprecated:
        raise _TooOldError(operator)
    return (
        {each.name: each.type_str for each in schema.inputs},
        set(schema.attributes),
        {each.type_param_str: list(each.allowed_type_strs) for each in schema.type_constraints},
    )


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype))
    return f"tensor({name.lower()})"
