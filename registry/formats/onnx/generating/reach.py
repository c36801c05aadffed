"""See how far an input's values carry through the graph, and what large ones would upset."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import onnx

from registry.formats.onnx.generating.facts import COMPARISONS, TREES, WEIGHTED, table_of
from registry.formats.onnx.generating.inference import PRODUCTS, Inferred, has_reduction
from registry.formats.onnx.generating.wiring import Node, Wiring
from registry.formats.onnx.graphs import STANDARD_DOMAINS
from registry.formats.onnx.operators import BLENDS

_SIZES = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Loop": (0,),
    "NonMaxSuppression": (2,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "TensorScatter": (2,),
    "Tile": (1,),
    "TopK": (1,),
    "Trilu": (1,),
}
_NORMALISING = {"GroupNorm", "GroupNormalization", "InstanceNormalization", "LayerNormalization"}
_NORMALISING |= {"MeanVarianceNormalization", "SkipLayerNormalization", "Softmax"}
_STATISTICS = _NORMALISING | {"LogSoftmax", "ReduceLogSumExp", "ReduceMean"}
_BOUNDING = _NORMALISING | COMPARISONS | TREES
_BOUNDING |= {"ArgMax", "ArgMin", "Binarizer", "CategoryMapper", "Equal", "Erf", "HardSigmoid"}
_BOUNDING |= {"IsNaN", "LabelEncoder", "Mod", "NonZero", "Normalizer", "OneHotEncoder"}
_BOUNDING |= {"QuantizeLinear", "RMSNormalization", "Sigmoid", "Sign", "Tanh", "TfIdfVectorizer"}
_EXPLODING = {"Cosh", "CumProd", "Exp", "ReduceProd", "Sinh", "Tan"}
_EXPLODING |= {"Attention", "GroupQueryAttention", "MultiHeadAttention", "GridSample", "RoiAlign"}
_MULTIPLYING = {"BitShift", "Einsum", "Gemm", "MatMul", "Mul", "Pow", "ReduceL2", "ReduceSumSquare"}
_WIDE_TYPES = {onnx.TensorProto.BOOL, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT}
_WIDE_TYPES |= {onnx.TensorProto.INT64, onnx.TensorProto.STRING}
_LARGEST_FACTOR = 1024
_MOVING = {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"}
_MOVING |= {"Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"}
_COUNTING = {"ArgMax", "ArgMin", "NonZero", "Shape", "Size"}
_SUMMING = {"CumSum", "ReduceL1", "ReduceMean", "ReduceSum"}
_GROWING = _MULTIPLYING | {"CumProd", "PRelu", "Range", "ReduceProd", "Shrink"}
_LAYERS = WEIGHTED | TREES | {"Einsum", "QGemm", "SVMClassifier", "SVMRegressor", *PRODUCTS}
# A max pool may pad with the lowest finite number, as every backend's does.
_MIXING = _LAYERS | BLENDS | {"GlobalMaxPool", "MaxPool", "CDist", "LRN", "Loop", "Scan"}
_LARGEST_CAST_TO_FLOAT = 2**31
_WRAPPING = {"Gather", "GatherElements", "GatherND", "OneHot", "ScatterElements", "ScatterND"}
_FIRST_WRAPPING_OPSET = 11


def is_size(node: Node, position: int) -> bool:
    """Return True if that input of a node says how large its output is, or how often it loops."""
    return position in _SIZES.get(node.operator, ())


def steers_sizes(wiring: Wiring, name: str) -> bool:
    """Return True if an input's values decide the size of anything, however far on."""
    return any(is_size(*place) for place in wiring.follow(name, lambda node: False))


def steers_indices(wiring: Wiring, inferred: Inferred, name: str) -> bool:
    """Return True if integer arithmetic turns an input into an index or a size."""

    def stops(node: Node) -> bool:
        return _bounds(node) or "float" in inferred.dtype(node.outputs[0])

    for node, position in wiring.follow(name, stops):
        if is_size(node, position) or table_of(node, position):
            return True
    return False


def is_multiplied_or_summed(wiring: Wiring, name: str) -> bool:
    """Return True if arithmetic is done on an input in its own type, where it could overflow."""
    growing = _MULTIPLYING | {"Abs", "Add", "CumSum", "Neg", "ReduceProd", "ReduceSum", "Sub"}
    widening = {"Cast", "ConvInteger", "DequantizeLinear", "MatMulInteger", "QLinearConv"}
    places = wiring.follow(name, lambda node: node.operator in widening or _bounds(node))
    return any(node.operator in growing for node, _ in places)


def is_normalised(wiring: Wiring, name: str) -> bool:
    """Return True if the graph takes statistics of an input before any weights mix its values."""
    places = wiring.follow(name, lambda node: node.operator in WEIGHTED or _bounds(node))
    return any(node.operator in _STATISTICS and position == 0 for node, position in places)


def bears_large_floats(wiring: Wiring, inferred: Inferred, name: str) -> bool:
    """Return True if values in the thousands neither overflow nor become an index or a size."""
    for node, position in wiring.follow(name, _bounds):
        if is_size(node, position) or table_of(node, position) or node.operator in _EXPLODING:
            return False
        if node.operator == "Cast" and node.integer("to") not in _WIDE_TYPES:
            return False
        is_power = node.operator == "Pow" and "int" not in inferred.dtype(node.input(0))
        if is_power and not 0 <= (wiring.number(node, 1) or -1) <= 3:
            return False
        if "float16" in inferred.dtype(node.inputs[position]):
            return False
    return True


def bears_large_integers(wiring: Wiring, inferred: Inferred, name: str) -> bool:
    """Return True if values past 32 bits stay within 64, and mean something."""
    for node, position in wiring.follow(name, _bounds):
        if node.operator in ("Sin", "Cos"):
            return False
        is_float = "float" in inferred.dtype(node.inputs[position])
        if node.operator == "Mul" and not is_float:
            factor = wiring.number(node, abs(1 - position))
            if factor is None or abs(factor) > _LARGEST_FACTOR:
                return False
        elif node.operator in _MULTIPLYING and (not is_float or node.operator == "Pow"):
            return False
    return bears_large_floats(wiring, inferred, name)


def integers_fit(wiring: Wiring, inferred: Inferred, largest: Mapping[str, int]) -> bool:
    """Return True if no integer can overflow, given the largest value of each integer input."""
    bounds: dict[str, float] = dict(largest)
    if not wiring.operators.isdisjoint({"Cos", "Loop", "Scan", "Sin"}):
        return False
    for node in wiring.nodes:
        if bounds.keys().isdisjoint(node.inputs) or node.operator in _COUNTING:
            continue
        bound, dtype = (
            _result_bound(wiring, inferred, node, bounds),
            inferred.dtype(node.outputs[0]),
        )
        if dtype.startswith(("int", "uint")):
            if bound > np.iinfo(dtype).max:
                return False
            bounds.update(dict.fromkeys(node.outputs, bound))
        elif dtype != "bool" and bound > _LARGEST_CAST_TO_FLOAT:
            return False
    return True


def has_layers(wiring: Wiring, inputs: Iterable[str]) -> bool:
    """Return True for a trained model, as against a formula that could be given anything."""
    variable = set(inputs)
    for node in wiring.nodes:
        if node.operator in _LAYERS and not {node.input(0), node.input(1)} <= variable:
            return True
        if not variable.isdisjoint(node.inputs):
            variable.update(node.outputs)
    return False


def is_read_exactly(wiring: Wiring, name: str) -> bool:
    """Return True if anything works on an input's own values, before a layer mixes them."""
    places = wiring.follow(name, lambda node: node.operator in _LAYERS - TREES)
    met = {node.operator for node, _ in places}
    return bool(met - _MOVING - (_LAYERS - TREES))


def is_never_mixed(wiring: Wiring, name: str) -> bool:
    """Return True if an input decides no size or index, and meets no sum with weights.

    A backend may skip a weight of 0, which makes a difference at infinity.
    """
    for node, position in wiring.follow(name, lambda node: False):
        if node.operator in _MIXING or is_size(node, position) or table_of(node, position):
            return False
    return True


def may_count_from_the_end(wiring: Wiring, name: str) -> bool:
    """Return True for indices that may be negative. The ids of an embedding never are."""
    for opset in wiring.skeleton.opset_import:
        if opset.domain in STANDARD_DOMAINS and opset.version < _FIRST_WRAPPING_OPSET:
            return False
    for node, position in wiring.follow(name, lambda node: node.operator in _WRAPPING):
        source = wiring.producers.get(node.input(0))
        is_quantised = source is not None and source.operator == "DequantizeLinear"
        is_weight = node.input(0) in wiring.stored or is_quantised
        if (node.operator, position) == ("Gather", 1) and is_weight:
            return False
    return _meets_only(wiring, name, _WRAPPING, ends=_WRAPPING)


def may_be_no_length(wiring: Wiring, name: str) -> bool:
    """Return True for lengths that may be 0. ONNX gives a recurrent layer no result for that."""
    return _meets_only(wiring, name, {"ReverseSequence"}, ends={"ReverseSequence"})


def _meets_only(
    wiring: Wiring, name: str, operators: Collection[str], *, ends: Collection[str]
) -> bool:
    """Return True if, until it ``ends``, an input meets those operators and is otherwise moved."""
    met = {node.operator for node, _ in wiring.follow(name, lambda node: node.operator in ends)}
    return not met.isdisjoint(operators) and met <= {*operators, *_MOVING}


def _result_bound(
    wiring: Wiring, inferred: Inferred, node: Node, bounds: Mapping[str, float]
) -> float:
    operands: list[float] = []
    for position, name in enumerate(node.inputs):
        stored = wiring.numbers(node, position)
        operands.append(bounds.get(name, math.inf if stored is None else int(abs(stored).max())))
    terms = inferred.count(node.input(0)) or math.inf
    match node.operator:
        case "Add" | "Sub" | "Sum":
            return sum(operands)
        case "Mul":
            return math.prod(operands)
        case "MatMul":
            return math.prod(operands) * terms
        case "Pow" if operands[1] < 32:
            return int(min(operands[0], 2**64) ** operands[1])
        case operator if operator in _SUMMING:
            return operands[0] * terms
        case operator if operator in _GROWING or has_reduction(node):
            return math.inf
    return max(bounds.get(name, 0) for name in node.inputs)


def _bounds(node: Node) -> bool:
    """Return True if a node's outputs are small whatever its inputs are."""
    if node.operator == "Clip":
        return bool(node.input(1) and node.input(2)) or len(node.values("min", "max")) == 2
    return node.operator in _BOUNDING
