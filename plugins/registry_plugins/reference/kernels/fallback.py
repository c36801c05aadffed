"""Use ONNX's own evaluator for a standard operator that has no kernel here."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.table import Kernel
from registry_plugins.reference.node import Node


def onnx_kernel(node: Node, opsets: Mapping[str, int]) -> Kernel:
    """Wrap ONNX's implementation of a node, or raise ``UnsupportedError``."""
    try:
        schema = onnx.defs.get_schema(node.op_type, opsets.get(node.domain, 0), node.domain)
    except onnx.defs.SchemaError:
        raise UnsupportedError(f"{node.operator} is not implemented") from None
    for name in node.attributes:
        if name not in schema.attributes:
            raise UnsupportedError(f"the attribute {name} of {node.operator} is not implemented")
    from onnx.reference import ReferenceEvaluator  # Slow to import, and most models never need it.

    graph = _single_node_graph(node)
    names = list(graph.node[0].input)
    try:
        evaluator = ReferenceEvaluator(graph, opsets=dict(opsets))
    except RuntimeError as error:
        raise UnsupportedError(f"{node.operator} is not implemented") from error

    def run(*inputs: Any) -> tuple[Any, ...]:
        results = evaluator.run(None, dict(zip(names, inputs, strict=False)))
        return tuple(_with_object_strings(result) for result in results)

    input_types = {parameter.type_str for parameter in schema.inputs}
    output_types = {parameter.type_str for parameter in schema.outputs}
    return Kernel(run, is_rounded=len(output_types) == 1 and output_types <= input_types)


def _single_node_graph(node: Node) -> onnx.GraphProto:
    """Name the values by position, since a node may read one name twice or omit an output."""
    inputs = [name and f"input_{position}" for position, name in enumerate(node.inputs)]
    outputs = [f"output_{position}" for position in range(len(node.outputs))]
    while not node.outputs[len(outputs) - 1]:
        outputs.pop()
    copy = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    copy.attribute.extend(node.proto.attribute)
    declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph([copy], "node", [], declared)


def _with_object_strings(value: Any) -> Any:
    if hasattr(value, "dtype") and value.dtype.kind == "U":
        return value.astype(object)
    return value
