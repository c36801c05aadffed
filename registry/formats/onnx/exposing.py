"""Change a model so that inner tensors become outputs, and so that inputs stand in for them."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from registry.formats.model_format import FED
from registry.formats.onnx import graphs
from registry.formats.onnx.places import step_names
from registry.formats.onnx.reading import subgraphs
from registry.worker.model import TensorSpec


def expose(graph: onnx.GraphProto, spec: TensorSpec) -> None:
    """Make a tensor an output, unless it is an output or an input already."""
    if all(value.name != spec.name for value in (*graph.output, *graph.input)):
        graph.output.append(declared(spec.name, spec))


def cut_at(graph: onnx.GraphProto, specs: Mapping[str, TensorSpec]) -> None:
    """Make each tensor an output, and have whatever read it read a new input in its place."""
    exposed = divert(graph, {name: name + FED for name in specs})
    for name, spec in specs.items():
        expose(graph, TensorSpec(exposed[name], spec.dtype, spec.shape))
        graph.input.append(declared(name + FED, spec))


def divert(graph: onnx.GraphProto, fed: Mapping[str, str]) -> dict[str, str]:
    """Have each tensor's readers read its ``fed`` one, and name the tensor to compare for each.

    A QuantizeLinear is cut after a DequantizeLinear, with the same pair on the other side too.
    Backends then still fuse the operators between two pairs, as they do in the whole model.
    """
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type == "DynamicQuantizeLSTM" and step_names(node)[0] in fed:
            nodes += _one_more_step(node)
    stand_ins, exposed = dict(fed), {name: name for name in fed}
    for node in nodes:
        if node.op_type == "QuantizeLinear" and (codes := node.output[0]) in fed:
            stand_ins[codes], exposed[codes] = f"{codes}/again", f"{codes}/dequantized"
    diverted = []
    for node in nodes:
        _rename_reads(node, stand_ins)
        diverted.append(node)
        if node.op_type == "QuantizeLinear" and (codes := node.output[0]) in fed:
            diverted += _second_pair(node, exposed[codes], fed[codes], stand_ins[codes])
    graphs.replace_nodes(graph, diverted)
    return exposed


def take_branches(graph: onnx.GraphProto, branches: Mapping[str, bool]) -> None:
    """Replace each If by the branch that it takes, so that the tensors there can be reached."""
    pending, nodes = list(reversed(graph.node)), []
    while pending:
        node = pending.pop()
        if node.op_type != "If" or node.output[0] not in branches:
            nodes.append(node)
            continue
        wanted = "then_branch" if branches[node.output[0]] else "else_branch"
        branch = next(field.g for field in node.attribute if field.name == wanted)
        graph.initializer.extend(branch.initializer)
        inner = list(branch.node)
        for value, name in zip(branch.output, node.output, strict=True):
            if value.name != name:
                inner.append(helper.make_node("Identity", [value.name], [name]))
        pending += reversed(inner)
    graphs.replace_nodes(graph, nodes)


def _one_more_step(lstm: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Make the nodes that take a single step of a quantised LSTM, from a state that it gave."""
    x, state, result = step_names(lstm)
    inputs = [x, *lstm.input[1:4], "", state, state, *lstm.input[7:]]
    step = helper.make_node(lstm.op_type, inputs, [result], domain=lstm.domain)
    step.attribute.extend(lstm.attribute)
    nodes = [
        constant(f"{x}/time", [0]),
        helper.make_node("Gather", [lstm.input[0], f"{x}/time"], [x]),
    ]
    if lstm.output[0]:
        nodes.append(constant(f"{state}/time", 0))
        nodes.append(helper.make_node("Gather", [lstm.output[0], f"{state}/time"], [state]))
    else:
        nodes.append(helper.make_node("Identity", [next(filter(None, lstm.output))], [state]))
    return [*nodes, step]


def constant(name: str, integers: int | Sequence[int]) -> onnx.NodeProto:
    """Make a node that gives those as int64."""
    value = numpy_helper.from_array(np.array(integers, np.int64))
    return helper.make_node("Constant", [], [name], value=value)


def _second_pair(
    quantizer: onnx.NodeProto, exposed: str, fed: str, stand_in: str
) -> list[onnx.NodeProto]:
    codes, (_, *parameters) = quantizer.output[0], quantizer.input
    closing = helper.make_node(
        "DequantizeLinear", [codes, *parameters], [exposed], domain=quantizer.domain
    )
    closing.attribute.extend(
        field for field in quantizer.attribute if field.name in ("axis", "block_size")
    )
    opening = helper.make_node(
        "QuantizeLinear", [fed, *parameters], [stand_in], domain=quantizer.domain
    )
    opening.attribute.extend(quantizer.attribute)
    return [closing, opening]


def _rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for position, name in enumerate(node.input):
        node.input[position] = names.get(name, name)
    for graph in subgraphs(node):
        for inner in graph.node:
            _rename_reads(inner, names)


def declared(name: str, spec: TensorSpec) -> onnx.ValueInfoProto:
    """Declare a tensor that has that name, and the type and shape of ``spec``."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype))
    return helper.make_tensor_value_info(name, element, spec.shape)
