"""Infer a graph's shapes from those of its inputs, and see without a run whether they fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx

from registry.formats.onnx.generating.wiring import Node, Wiring
from registry.formats.onnx.graphs import copy_of
from registry.formats.onnx.reading import subgraphs, tensor_spec
from registry.worker.model import TensorSpec

Size = int | str | None
Shapes = Mapping[str, tuple[int, ...]]

CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
"""The position of each one's weights."""
POOLS = {"AveragePool", "LpPool", "MaxPool", "QLinearAveragePool"}
RECURRENT = {"GRU", "LSTM", "RNN"}
SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3, "DynamicQuantizeMatMul": 1}
_BY_CHANNEL = {"BatchNormalization", "ConvTranspose", "InstanceNormalization"}
_BY_FEATURE = {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}
_CONTROL_FLOW = {"If", "Loop", "Scan"}


@dataclass(frozen=True)
class Inferred:
    """What is known of each tensor."""

    specs: Mapping[str, TensorSpec]
    is_consistent: bool

    def shape(self, tensor: str) -> tuple[Size, ...]:
        """Return a tensor's shape. It is empty if even the rank is unknown."""
        spec = self.specs.get(tensor)
        return (spec and spec.shape) or ()

    def size(self, tensor: str, axis: int) -> Size:
        shape = self.shape(tensor)
        return shape[axis] if -len(shape) <= axis < len(shape) else None

    def count(self, tensor: str) -> int | None:
        """Count a tensor's values, if all its sizes are known."""
        shape = self.shape(tensor)
        sizes = [size for size in shape if isinstance(size, int)]
        return math.prod(sizes) if shape and len(sizes) == len(shape) else None

    def dtype(self, tensor: str) -> str:
        return self.specs[tensor].dtype if tensor in self.specs else ""


def infer(wiring: Wiring, shapes: Mapping[str, Sequence[Size]]) -> Inferred:
    """Infer what follows if the inputs have those shapes."""
    proto = copy_of(wiring.skeleton)
    for value in proto.graph.input:
        if value.name in shapes:
            element = value.type.tensor_type.elem_type
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, shapes[value.name]))
    # A branch that is not taken need not fit.
    is_straight = wiring.operators.isdisjoint(_CONTROL_FLOW)
    is_strict = is_straight and wiring.passes_inference
    try:
        proto = onnx.shape_inference.infer_shapes(proto, strict_mode=is_strict, data_prop=True)
    except Exception:  # It raises whatever its C++ core does.
        return Inferred(_specs(_leniently_inferred(proto).graph), is_consistent=False)
    inferred = Inferred(_specs(proto.graph), is_consistent=True)
    if is_straight and not all(_fits(node, inferred) for node in wiring.nodes):
        return Inferred(inferred.specs, is_consistent=False)
    return inferred


def required_sizes(node: Node, inferred: Inferred) -> Iterator[tuple[int, Size]]:
    """Yield each axis of a node's first input that its weights decide, with the size needed."""
    operator = node.operator
    if operator in CONVOLUTIONS:
        channels = inferred.size(node.input(CONVOLUTIONS[operator]), 1)
        if isinstance(channels, int):
            yield 1, channels * node.integer("group", 1)
    elif operator in PRODUCTS:
        weights = node.input(PRODUCTS[operator])
        yield -1, inferred.size(weights, -2 if len(inferred.shape(weights)) > 1 else 0)
    elif operator == "Gemm":
        axis = 0 if node.integer("transA") else 1
        yield axis, inferred.size(node.input(1), node.integer("transB"))
    elif operator in _BY_CHANNEL:
        yield 1, inferred.size(node.input(1), 0)
    elif (operator in _BY_FEATURE and inferred.count(node.input(1)) != 1) or operator in RECURRENT:
        yield -1, inferred.size(node.input(1), -1)
    else:
        yield -1, _feature_count(node)


def has_reduction(scatter: Node) -> bool:
    return scatter.values("reduction") not in ([], ["none"])


def _feature_count(node: Node) -> int | None:
    """Return how many features an operator's attributes are for."""
    match node.operator:
        case "MatMulNBits":
            return node.integer("K")
        case "Scaler" if len(node.values("scale")) > 1:
            return len(node.values("scale"))
        case "LinearClassifier" | "LinearRegressor" if node.values("intercepts"):
            return len(node.values("coefficients")) // len(node.values("intercepts"))
    return None


def _fits(node: Node, inferred: Inferred) -> bool:
    """Make the checks that ONNX's shape inference leaves out."""
    for axis, needed in required_sizes(node, inferred):
        size = inferred.size(node.input(0), axis)
        if isinstance(size, int) and isinstance(needed, int) and size != needed:
            return False
    if node.operator == "Reshape":
        counts = {inferred.count(node.input(0)), inferred.count(node.outputs[0])}
        return len(counts - {None}) < 2
    if node.operator in CONVOLUTIONS or node.operator in POOLS:
        return _window_fits(node, inferred)
    if node.operator in SCATTERS and not has_reduction(node):
        # With more updates than places, two would name the same place, which is undefined.
        places, updates = inferred.count(node.input(0)), inferred.count(node.input(2))
        return places is None or updates is None or updates <= places
    return True


def _window_fits(node: Node, inferred: Inferred) -> bool:
    """Return False if a kernel is larger than its padded input. Backends differ on that."""
    if node.values("auto_pad") in (["SAME_UPPER"], ["SAME_LOWER"]):
        return True
    weights = node.input(CONVOLUTIONS.get(node.operator, 1))
    kernel = node.values("kernel_shape") or inferred.shape(weights)[2:]
    pads = node.values("pads")
    dilations = node.values("dilations") or [1] * len(kernel)
    # With ceil_mode, the last window may reach past the end by less than a stride.
    overhang = (min(node.values("strides"), default=1) - 1) * node.integer("ceil_mode")
    sizes = inferred.shape(node.input(0))[2:]
    for axis, (size, width, dilation) in enumerate(zip(sizes, kernel, dilations, strict=False)):
        if not isinstance(size, int) or not isinstance(width, int):
            continue
        if size + sum(pads[axis :: len(kernel)]) + overhang <= (width - 1) * dilation:
            return False
    return True


def _leniently_inferred(proto: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(proto)
    except Exception:  # It raises whatever its C++ core does.
        return proto


def _specs(graph: onnx.GraphProto) -> dict[str, TensorSpec]:
    specs = {}
    for node in graph.node:
        for inner in subgraphs(node):
            specs.update(_specs(inner))
    for value in (*graph.value_info, *graph.output, *graph.input):
        specs[value.name] = tensor_spec(value)
    for tensor in graph.initializer:
        value = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        specs[tensor.name] = tensor_spec(value)
    return specs
