"""Translate an IR model to ONNX, so that the reference can say what it should compute."""

from dataclasses import dataclass

import onnx

from registry.errors import UnsupportedError
from registry.formats.ir.building import OPSET, UNKNOWN_DOMAIN, Builder, Step, element_type
from registry.formats.ir.layers import RULES
from registry.formats.ir.quantised import LibertyFinder
from registry.formats.ir.reading import Layer, Network, Port
from registry.formats.onnx import liberties
from registry.worker.model import Model, TensorSpec

# A later opset may give an operator another meaning, with no new attribute to show it.
_KNOWN_OPSETS = {f"opset{number}" for number in range(1, 17)}


@dataclass(frozen=True)
class Translation:
    proto: onnx.ModelProto
    gaps: list[str]
    """What has no translation. With any, the model serves only for generating inputs."""
    ports: dict[str, Port]
    """The port that first gives each ONNX tensor. Those inside a layer have none."""


def translate(network: Network, model: Model) -> Translation:
    builder, finder, gaps = Builder(model.side_files), LibertyFinder(network), []
    for layer, spec in zip(network.layers_of("Parameter"), model.inputs, strict=True):
        builder.tensors[layer.outputs[0]] = spec.name
        builder.graph.input.append(_declared(spec))
    for layer in network.running_order:
        if layer.kind not in ("Parameter", "Result"):
            try:
                _translate_layer(builder, layer, finder)
            except UnsupportedError as error:
                gaps.append(error.message)
                builder.add_unknown(layer)
    for layer, spec in zip(network.layers_of("Result"), model.outputs, strict=True):
        source = builder.tensors.get(layer.inputs[0], "")
        if not source:
            gaps.append(f"it lacks an output of {layer.inputs[0].layer.kind}")
        builder.graph.node.append(onnx.helper.make_node("Identity", [source], [spec.name]))
        builder.graph.output.append(_declared(spec))
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    if network.layers_of("FakeQuantize"):
        opsets.append(onnx.helper.make_opsetid(liberties.DOMAIN, 1))
    if gaps:
        opsets.append(onnx.helper.make_opsetid(UNKNOWN_DOMAIN, 1))
    proto = onnx.helper.make_model(builder.graph, opset_imports=opsets, ir_version=9)
    ports: dict[str, Port] = {}
    for port, tensor in builder.tensors.items():
        ports.setdefault(tensor, port)
    return Translation(proto, gaps, ports)


def _translate_layer(builder: Builder, layer: Layer, finder: LibertyFinder) -> None:
    if layer.kind not in RULES or layer.opset not in _KNOWN_OPSETS:
        raise UnsupportedError(f"it has no {layer.kind} of {layer.opset}")
    step, first = Step(builder, layer), len(builder.graph.node)
    try:
        results = RULES[layer.kind](step)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        raise step.refusal("these inputs or attributes") from None
    step.finish([results] if isinstance(results, str) else results)
    if len(builder.graph.node) > first:
        for liberty in finder.liberties_of(layer):
            builder.graph.node[-1].metadata_props.add(key=liberties.KEY, value=liberty)


def _declared(spec: TensorSpec) -> onnx.ValueInfoProto:
    try:
        return onnx.helper.make_tensor_value_info(spec.name, element_type(spec.dtype), spec.shape)
    except UnsupportedError:
        return onnx.ValueInfoProto(name=spec.name)
