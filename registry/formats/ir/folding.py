"""Work out a value that layers compute from constants and fixed shapes alone.

OpenVINO's front ends leave axes and sizes in that form, as in ``Range(2, rank)``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from registry.formats.ir.reading import Port


def folded(graph: onnx.GraphProto, tensors: Mapping[Port, str], port: Port, opset: int) -> Any:
    """Return a port's value in a translated graph, or None if it needs inputs or large weights."""
    known = {}
    for source, name in tensors.items():
        shape = source.layer.inputs[0].shape if source.layer.kind == "ShapeOf" else ()
        if shape and None not in shape:  # An unknown rank is written as no dimensions.
            known[name] = np.array(shape, source.dtype)

    needed, nodes = {tensors[port]}, []
    for node in reversed(graph.node):
        if any(name in needed and name not in known for name in node.output):
            nodes.append(node)
            needed.update(filter(None, node.input))
    for tensor in graph.initializer:
        if tensor.name in needed and tensor.data_location != onnx.TensorProto.EXTERNAL:
            known[tensor.name] = onnx.numpy_helper.to_array(tensor)
    for node in nodes:
        needed.difference_update(node.output)
    if not needed <= known.keys() or any(node.domain for node in nodes):
        return None

    from onnx.reference import ReferenceEvaluator

    part = onnx.GraphProto(node=reversed(nodes))
    (value,) = ReferenceEvaluator(part, opsets={"": opset}).run([tensors[port]], known)
    return value
