"""Work out one node's outputs, by a formula if there is one, else by ONNX's reference evaluator.

Floats are worked out in float64 and rounded once, so the oracle adds no error of its own.
"""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from registry.formats.onnx.formulas import FORMULAS

# Their results depend on their operands' own precision, or on a subgraph's declared types.
_KEEP_PRECISION = {"Cast", "CastLike", "DynamicQuantizeLinear", "If", "Loop", "Scan"}


def evaluate(
    node: onnx.NodeProto, values: Mapping[str, Any], attributes: Mapping[str, Any], opset: int
) -> list[Any]:
    operands = {name: values[name] for name in node.input if name}
    floats = {name: value.dtype for name, value in operands.items() if _is_float(value)}
    widen = bool(floats) and node.op_type not in _KEEP_PRECISION and "Sequence" not in node.op_type
    if widen:
        operands |= {name: operands[name].astype(np.float64) for name in floats}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if formula := FORMULAS.get(node.op_type):
            result = formula(opset, *map(operands.get, node.input), **attributes)
            results = result[: len(node.output)] if isinstance(result, tuple) else [result]
        else:
            results = _reference(node, operands, opset)
        tensors = [value if isinstance(value, list) else np.asarray(value) for value in results]
        if not widen:
            return tensors
        dtype = next(iter(floats.values()))
        return [np.asarray(value, dtype) if _is_float(value) else value for value in tensors]


def describe(operators: Iterable[str]) -> str:
    sources = {"numpy" if name in FORMULAS else "ONNX's reference evaluator" for name in operators}
    return " and ".join(sorted(sources))


def _reference(node: onnx.NodeProto, operands: dict[str, Any], opset: int) -> Any:
    if node.op_type in ("CenterCropPad", "Resize"):
        # Older evaluators misread these operators' negative axes.
        node = deepcopy(node)
        rank = operands[node.input[0]].ndim
        for attribute in node.attribute:
            if attribute.name == "axes":
                attribute.ints[:] = [axis % rank for axis in attribute.ints]
    inputs = list(map(helper.make_empty_tensor_value_info, operands))
    outputs = list(map(helper.make_empty_tensor_value_info, node.output))
    graph = helper.make_graph([node], "node", inputs, outputs)
    return ReferenceEvaluator(graph, opsets={"": opset}).run(None, operands)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"
