"""Find the node at which a policy's own sizes disagree, so that no backend can run it."""

import math
from collections.abc import Mapping, Sequence

import onnx

from registry.formats.onnx import graphs
from registry.support.wording import shape_text

_Shapes = Mapping[str, Sequence[int]]


def find_contradiction(proto: onnx.ModelProto) -> str | None:
    """Describe the first disagreement for one agent. Declared shapes, often wrong, are ignored."""
    bare = _for_one_agent(proto)
    shapes = {}
    for name, spec in graphs.inferred_specs(bare).items():
        sizes = [size for size in spec.shape or () if isinstance(size, int)]
        if spec.shape is not None and len(sizes) == len(spec.shape):
            shapes[name] = sizes
    for node in bare.graph.node:
        if _disagrees(node, shapes):
            tensors = list(node.input[:2])
            if node.op_type == "Reshape":
                tensors = [node.input[0], node.output[0]]
            listed = " and ".join(f"{name} is {shape_text(shapes[name])}" for name in tensors)
            label = repr(node.name) if node.name else f"that gives {node.output[0]!r}"
            return f"the sizes at the {node.op_type} node {label} disagree: {listed}"
    return graphs.structural_fault(bare)


def _for_one_agent(proto: onnx.ModelProto) -> onnx.ModelProto:
    bare = graphs.copy_of(proto)
    del bare.graph.value_info[:]
    for output in bare.graph.output:
        output.type.tensor_type.ClearField("shape")
    for item in bare.graph.input:
        for batch in item.type.tensor_type.shape.dim[:1]:
            if not batch.HasField("dim_value"):
                batch.dim_value = 1
    return bare


def _disagrees(node: onnx.NodeProto, shapes: _Shapes) -> bool:
    """Check the sizes that onnx's own shape inference does not."""
    if not graphs.is_standard(node, ("Gemm", "Conv", "Reshape")):
        return False
    if len(node.input) < 2 or not node.output or node.input[0] not in shapes:
        return False
    data = shapes[node.input[0]]
    if node.op_type == "Reshape":
        return math.prod(data) != math.prod(shapes.get(node.output[0], data))
    weights = shapes.get(node.input[1], ())
    if len(data) < 2 or len(weights) != len(data):
        return False
    numbers = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type == "Conv":
        return data[1] != weights[1] * numbers.get("group", 1)
    data_axis = 0 if numbers.get("transA") else 1
    weight_axis = 1 if numbers.get("transB") else 0
    return data[data_axis] != weights[weight_axis]
