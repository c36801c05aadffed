"""Stand in for the evaluator where it is known to be wrong, so that it raises no false alarm.

The ``operators`` suite found these. Each is common enough to spoil an ordinary model's check.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx.reference.op_run import OpRun

from registry.errors import UnsupportedError
from registry.models.formulas import FORMULAS
from registry.models.graphs import STANDARD_DOMAINS
from registry.models.reading import all_nodes, subgraphs
from registry_plugins.reference.grid_sample import cubic_with_border

_FORMULAS = FORMULAS | {"GridSample": cubic_with_border}
_DOMAIN = "registry.corrected"
_EVERY_OPSET = range(1, 1000)
_WRONG_IN = {
    "AveragePool": _EVERY_OPSET,  # It drops NaN, and miscounts padding with ceil_mode.
    "BatchNormalization": range(7, 14),  # It mixes in the batch's own statistics.
    "ConvTranspose": _EVERY_OPSET,  # With groups.
    "GridSample": _EVERY_OPSET,  # Cubic, near a border.
    "Hardmax": range(1, 13),  # These three do not flatten their input.
    "LogSoftmax": range(1, 13),
    "Softmax": range(1, 13),
    "MaxPool": _EVERY_OPSET,  # With SAME_LOWER.
    "ReduceSumSquare": _EVERY_OPSET,  # It widens int32.
}
# The formulas do not take these attributes, so a node that has one stays with the evaluator.
_BEYOND_FORMULAS = {("storage_order", 1), ("spatial", 0)}
_WITHOUT_EFFECT = ("momentum", "spatial", "storage_order")
_ACTIVATIONS = {"LSTM": [b"sigmoid", b"tanh", b"tanh"], "GRU": [b"sigmoid", b"tanh"], "RNN": []}


def refuse_ignored_features(proto: onnx.ModelProto) -> None:
    """The evaluator runs recurrent layers as if these were not there."""
    for node in all_nodes(proto):
        if (usual := _ACTIVATIONS.get(node.op_type)) is None:
            continue
        given = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        activations = [name.lower() for name in given.get("activations", usual)]
        features = {
            "sequence_lens": any(node.input[4:5]),
            "clip": given.get("clip"),
            "input_forget": given.get("input_forget"),
            "activations": usual and activations not in (usual, usual * 2),
        }
        if used := [name for name, is_used in features.items() if is_used]:
            raise UnsupportedError(f"it ignores the {used[0]} of {node.op_type}")


def correct(proto: onnx.ModelProto) -> list[type[OpRun]]:
    """Move such nodes to a domain of our own, and return the operators that serve it."""
    opset = next((x.version for x in proto.opset_import if x.domain in STANDARD_DOMAINS), 0)
    pending, moved = list(proto.graph.node), set()
    while pending:
        node = pending.pop()
        pending += [inner for graph in subgraphs(node) for inner in graph.node]
        if opset in _WRONG_IN.get(node.op_type, ()) and _fits_formula(node):
            node.domain = _DOMAIN
            moved.add(node.op_type)
    if moved:
        proto.opset_import.add(domain=_DOMAIN, version=1)
    return [type(name, (_Formula,), {"opset": opset}) for name in sorted(moved)]


def _fits_formula(node: onnx.NodeProto) -> bool:
    texts = {each.s for each in node.attribute}
    if node.op_type == "GridSample" and not (b"border" in texts and texts & {b"cubic", b"bicubic"}):
        return False
    return (
        node.domain in STANDARD_DOMAINS
        and (len(node.output) == 1 or node.op_type == "MaxPool")
        and not any(
            (each.name, each.i) in _BEYOND_FORMULAS or each.name == "output_shape"
            for each in node.attribute
        )
    )


class _Formula(OpRun):
    op_domain = _DOMAIN
    opset: int

    def _run(self, x: Any, *operands: Any, **_: Any) -> tuple[Any, ...]:
        node = self.onnx_node
        attributes: dict[str, Any] = {}
        for each in node.attribute:
            value = onnx.helper.get_attribute_value(each)
            if each.name not in _WITHOUT_EFFECT and value not in (b"NOTSET", b"VALID"):
                attributes[each.name] = value.decode() if isinstance(value, bytes) else value
        wide = x.astype(np.float32) if x.dtype == np.float16 else x
        result = _FORMULAS[node.op_type](self.opset, wide, *operands, **attributes)
        first, *others = result if isinstance(result, tuple) else (result,)
        return (np.asarray(first, x.dtype), *others)[: len(node.output)]
