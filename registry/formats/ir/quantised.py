"""Translate quantisers and compressed weights, and say what OpenVINO may do with them."""

import numpy as np
import onnx

from registry.formats.ir.building import FOUR_BIT_TYPES, Step
from registry.formats.ir.reading import Layer, Network, Port
from registry.formats.onnx import liberties
from registry.formats.onnx.liberties import DOMAIN

# The quantiles of a normal distribution that the codes of nf4 stand for.
_NORMAL_FLOATS = (
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
)
_CODE_TYPES = {"int8", "uint8", "float8_e4m3fn", "float8_e5m2", *FOUR_BIT_TYPES}
_MOVES = {"Broadcast", "Concat", "Reshape", "Slice", "Split", "Squeeze", "StridedSlice"}
_MOVES |= {"Interpolate", "MaxPool", "Pad", "ReLU", "Transpose", "Unsqueeze", "VariadicSplit"}


def fake_quantize(step: Step) -> str:
    step.choice("auto_broadcast", "numpy", "none")
    levels = int(step.text("levels"))
    if levels < 2 or len(step.inputs) != 5 or step.dtype != "float32":
        raise step.refusal(f"{levels} levels of {step.dtype}")
    return step.add("FakeQuantize", *step.inputs, levels=levels, domain=DOMAIN)


def normal_floats(step: Step) -> str:
    """Look up the values of an input of nf4."""
    table = step.constant(_NORMAL_FLOATS, "float32")
    return step.add("Gather", table, step.cast(step.inputs[0], "int32"))


def holds_codes(layer: Layer) -> bool:
    """Return True for a Convert that turns a stored matrix of 8 bits or fewer into floats."""
    if layer.kind != "Convert" or not (layer.inputs and layer.outputs):
        return False
    source = layer.inputs[0]
    is_matrix = source.layer.kind == "Const" and len(source.shape) > 1
    return is_matrix and source.dtype in _CODE_TYPES and "float" in layer.outputs[0].dtype


class LibertyFinder:
    """Follows compressed weights to the layers that use them, and quantisers to residual sums."""

    def __init__(self, network: Network) -> None:
        self._constant: set[Port] = set()
        self._compressed: set[Port] = set()
        self._halved: set[Port] = set()
        """The compressed weights that are scaled in float16."""
        self._summed: set[Port] = set()
        for layer in network.running_order:
            if layer.kind == "Const" or (layer.inputs and self._constant.issuperset(layer.inputs)):
                self._follow(layer)
            elif layer.kind == "Add" and self._constant.isdisjoint(layer.inputs):
                self._summed.update(layer.inputs)

    def _follow(self, layer: Layer) -> None:
        self._constant.update(layer.outputs)
        if layer.kind == "ShapeOf":
            return
        if holds_codes(layer) or not self._compressed.isdisjoint(layer.inputs):
            self._compressed.update(layer.outputs)
            is_half = any(port.dtype == "float16" for port in layer.outputs)
            if is_half or not self._halved.isdisjoint(layer.inputs):
                self._halved.update(layer.outputs)

    def liberties_of(self, layer: Layer) -> list[str]:
        """List the ways in which OpenVINO may depart from a layer's plain arithmetic."""
        found: list[str] = []
        if self._constant.issuperset(layer.inputs):
            return found
        if not self._halved.isdisjoint(layer.inputs):
            found.append(liberties.HALF_WEIGHTS)
        is_dense = layer.kind == "MatMul" and not self._compressed.isdisjoint(layer.inputs[1:])
        if is_dense and quantizer_of(layer.inputs[0]) is None:
            found.append(liberties.QUANTISED_ROWS)
        is_summed = layer.kind == "FakeQuantize" and not self._summed.isdisjoint(layer.outputs)
        if is_summed and layer.inputs[0].layer.kind != "Parameter":
            found.append(liberties.UNROUNDED)
        return found


def quantizer_of(port: Port) -> Layer | None:
    """Return the FakeQuantize whose values a tensor holds, if it treats all channels alike."""
    layer = port.layer
    while layer.kind in _MOVES and layer.inputs:
        layer = layer.inputs[0].layer
    is_uniform = all(set(limit.shape) <= {1} for limit in layer.inputs[3:])
    return layer if layer.kind == "FakeQuantize" and is_uniform else None


def with_standard_quantizers(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy for generating inputs, whose quantisers shape inference can see through.

    A quantiser with one range becomes a QuantizeLinear over about that range, and any other is
    left out.
    """
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    del copy.graph.node[:]
    numbers = {}
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.raw_data) == 4:
            numbers[tensor.name] = onnx.numpy_helper.to_array(tensor).item()
    for node in proto.graph.node:
        if node.domain != DOMAIN:
            copy.graph.node.append(node)
            continue
        if node.op_type in ("Conv", "MatMul"):
            plain = copy.graph.node.add(
                op_type=node.op_type, input=node.input[:2], output=node.output
            )
            plain.attribute.extend(node.attribute)
            continue
        low, high = (numbers.get(name, np.nan) for name in node.input[1:3])
        if -np.inf < low <= 0 < high < np.inf:
            _add_standard_pair(copy.graph, node, low, high)
        else:
            copy.graph.node.add(op_type="Identity", input=node.input[:1], output=node.output)
    return copy


def _add_standard_pair(
    graph: onnx.GraphProto, node: onnx.NodeProto, low: float, high: float
) -> None:
    step = (high - low) / 255
    scale, zero, codes = (f"{node.output[0]}/{part}" for part in ("scale", "zero", "codes"))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(step, np.float32), scale))
    zero_point = np.array(round(-low / step), np.uint8)
    graph.initializer.append(onnx.numpy_helper.from_array(zero_point, zero))
    graph.node.add(op_type="QuantizeLinear", input=[node.input[0], scale, zero], output=[codes])
    graph.node.add(op_type="DequantizeLinear", input=[codes, scale, zero], output=node.output)
