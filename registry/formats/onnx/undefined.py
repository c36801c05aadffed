"""Notice when a run does something whose result ONNX leaves to the backend."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from registry.errors import RunError
from registry.formats.onnx import operators
from registry.formats.onnx.jitter import is_float
from registry.formats.onnx.node_kinds import is_quantizer
from registry.worker.backend import Node

_ORDERING = {"Clip", "GlobalMaxPool", "Max", "MaxPool", "Min", "ReduceMax", "ReduceMin", "Relu"}
_ORDERING |= {"ArgMax", "ArgMin", "Hardmax", "NonMaxSuppression", "Sign", "TopK", "Unique"}
_ORDERING |= {"Elu", "HardSigmoid", "LeakyRelu", "LogSoftmax", "PRelu", "Softmax"}
# These have no answer for nothing at all.
_NEED_VALUES = {"ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "GlobalAveragePool"}
_ELEMENTWISE = {"Abs", "Add", "Cast", "Clip", "Identity", "Max", "Min", "Mul", "Neg", "Sub"}
# If one of these totals overflows, a backend may wrap it, saturate it or hold it in a wider type.
_TOTALS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, axes: np.abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.square(x).sum(axes),
    "ReduceMean": np.sum,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes: np.square(x).sum(axes),
}
_BAD_CAST = "a float is cast to an integer that cannot hold it"


class UndefinedFinder:
    """Watches a run, and raises ``RunError`` if its outputs depend on something undefined.

    A graph may cast a float that no integer holds, and then drop that element with a Where, as
    T5's position buckets do with the logarithm of zero. So such elements are followed.
    """

    def __init__(self, inputs: Iterable[Any] = ()) -> None:
        self._has_infinities = any(is_float(value) and np.isinf(value).any() for value in inputs)
        self._undefined: dict[str, Any] = {}
        """By tensor, where it has undefined elements."""
        self._ever_undefined: set[str] = set()
        """The tensors that have had such elements, in any turn of a loop."""

    def check_node(self, node: Node, inputs: list[Any], outputs: list[Any]) -> None:
        cause = _undefined_behaviour(node, inputs, outputs)
        if cause:
            raise _refusal(cause)
        # A formula such as x * sigmoid(x) gives NaN where a fused one may give the limit.
        if self._has_infinities and is_float(outputs[0]) and np.isnan(outputs[0]).any():
            raise _refusal(f"{node.op_type} has no value at infinity")
        for field in node.proto.attribute:
            self.check_outputs(value.name for value in field.g.output)
        places = self._undefined_places(node, inputs, outputs)
        name = node.outputs[0]
        if np.any(places):
            self._undefined[name] = np.broadcast_to(places, outputs[0].shape)
            self._ever_undefined.add(name)
        else:
            self._undefined.pop(name, None)

    def check_outputs(self, names: Iterable[str]) -> None:
        if not self._ever_undefined.isdisjoint(names):
            raise _refusal(_BAD_CAST)

    def _undefined_places(self, node: Node, inputs: list[Any], outputs: list[Any]) -> Any:
        places = False
        if node.op_type in ("Cast", "CastLike"):
            places = _out_of_range(inputs[0], outputs[0])
        if node.op_type in operators.SIZES or self._undefined.keys().isdisjoint(node.inputs):
            return places
        given = [self._undefined.get(name, False) for name in node.inputs]
        if node.op_type == "Where":
            return given[0] | np.where(inputs[0], given[1], given[2])
        if node.op_type not in _ELEMENTWISE:
            raise _refusal(_BAD_CAST)
        for input_places in given:
            places = places | input_places
        return places


def _refusal(cause: str) -> RunError:
    return RunError(f"{cause}, which ONNX leaves undefined")


def _undefined_behaviour(node: Node, inputs: list[Any], outputs: list[Any]) -> str | None:
    """Say what is undefined about one node's run, if anything."""
    op_type, floats = node.op_type, [value for value in inputs if is_float(value)]
    if (op_type in _ORDERING or is_quantizer(node)) and any(np.isnan(v).any() for v in floats):
        return f"{op_type} is given NaN"
    if op_type in _NEED_VALUES and outputs[0].size and not inputs[0].size:
        return f"{op_type} is given nothing"
    if op_type in ("Div", "Mod") and not floats and not np.all(inputs[1]):
        return "an integer is divided by zero"
    if op_type == "Loop" and _stacks_unknown_shapes(node, outputs):
        return "a Loop with no turns has an output of unknown shape"
    if op_type in _TOTALS and _total_overflows(node, inputs, outputs[0]):
        return f"{op_type} overflows"
    if op_type in operators.SCATTERS and _writes_twice(node, inputs):
        return f"{op_type} writes twice to one place"
    if is_float(outputs[0]) and _overflows(op_type, floats, outputs[0]):
        return f"{op_type} overflows"
    return None


def _out_of_range(source: Any, result: Any) -> Any:
    """Return where a cast is given a float that its integer type cannot hold."""
    if not is_float(source) or result.dtype.kind not in "iu":
        return False
    limits, whole = np.iinfo(result.dtype), np.trunc(source.astype(np.float64))
    return ~((whole >= limits.min) & (whole < limits.max + 1))


def _stacks_unknown_shapes(node: Node, outputs: list[Any]) -> bool:
    """Return True if a Loop has stacked nothing, and its body does not give the shape of a row."""
    body = next(field.g for field in node.proto.attribute if field.name == "body")
    carried = len(body.input) - 2
    for value, stack in zip(body.output[1 + carried :], outputs[carried:], strict=False):
        tensor = value.type.tensor_type
        is_known = tensor.HasField("shape") and all(size.dim_value for size in tensor.shape.dim)
        if not len(stack) and not is_known:
            return True
    return False


def _total_overflows(node: Node, inputs: list[Any], result: Any) -> bool:
    """Return True if a reduction has a finite result, but a total that its type cannot hold."""
    data, *rest = inputs
    if data.dtype.kind not in "iu" and data.dtype != np.float32:
        return False
    axes = node.attributes.get("axes", ())
    if rest and rest[0] is not None:
        axes = rest[0].ravel().tolist()
    is_all = not axes and not node.attributes.get("noop_with_empty_axes")
    with np.errstate(all="ignore"):
        totals = _TOTALS[node.op_type](data.astype(np.float64), None if is_all else tuple(axes))
    limits: Any = np.finfo(data.dtype) if is_float(data) else np.iinfo(data.dtype)
    is_outside = (totals < limits.min) | (totals > limits.max)
    return bool(np.any(is_outside.ravel() & np.isfinite(result).ravel()))


def _writes_twice(node: Node, inputs: list[Any]) -> bool:
    data, indices = inputs[:2]
    if node.attributes.get("reduction", "none") != "none" or not indices.size:
        return False
    if node.op_type == "ScatterND":
        places = indices.reshape(-1, indices.shape[-1]) % data.shape[: indices.shape[-1]]
        return len(np.unique(places, axis=0)) < len(places)
    axis = node.attributes.get("axis", 0)
    return bool((np.diff(np.sort(indices % data.shape[axis], axis), axis=axis) == 0).any())


def _overflows(op_type: str, inputs: list[Any], result: Any) -> bool:
    """Return True for a new +inf, which a backend that computes more widely would not have.

    Attention masks reach -inf by design, so that does not count.
    """
    if result.dtype != np.float16 and op_type not in ("Exp", "Mul", "Pow"):
        return False
    if op_type in operators.MOVES or op_type in ("Div", "Reciprocal"):
        return False
    return bool((result == np.inf).any()) and all(np.isfinite(value).all() for value in inputs)
