"""What each of OpenVINO's operations means in ONNX, by the text of its operation sets."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from registry.formats.ir.building import Step
from registry.formats.ir.products import add_product
from registry.formats.ir.quantised import fake_quantize, normal_floats
from registry.formats.ir.reading import dtype_name

Rule = Callable[[Step], str | list[str]]
_END = 2**31 - 1
_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Floor IsNaN Log Sigmoid Sign Sin Sinh "
    "Sqrt Tan Tanh"
)
_UNARY = {name: name for name in _SAME_NAME.split()} | {
    "Ceiling": "Ceil",
    "HSwish": "HardSwish",
    "Identity": "Identity",
    "LogicalNot": "Not",
    "Negative": "Neg",
    "ReLU": "Relu",
    "Relu": "Relu",
    "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
}
_BROADCASTING = {
    "Add": "Add",
    "Equal": "Equal",
    "Greater": "Greater",
    "GreaterEqual": "GreaterOrEqual",
    "Less": "Less",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Power": "Pow",
    "Select": "Where",
    "Subtract": "Sub",
}
_REDUCTIONS = ("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd")


def _unary(operator: str, step: Step, **attributes: Any) -> str:
    return step.add(operator, step.inputs[0], **attributes)


def _broadcasting(operator: str, step: Step) -> str:
    step.choice("auto_broadcast", "numpy", "none")
    return step.add(operator, *step.inputs)


def _const(step: Step) -> str:
    step.ignore("element_type", "shape")
    offset, size = int(step.text("offset")), int(step.text("size"))
    return step.builder.add_stored(step.layer.outputs[0], offset, size)


def _convert(step: Step) -> str:
    source, dtype = step.layer.inputs[0], dtype_name(step.text("destination_type"))
    if source.dtype == "nf4":
        return step.cast(normal_floats(step), dtype)
    if source in step.builder.values:
        step.builder.values[step.layer.outputs[0]] = step.value(0).astype(dtype)
    return step.cast(step.inputs[0], dtype)


def _divide(step: Step) -> str:
    is_floored = step.flag("m_pythondiv", True) and "int" in step.dtype
    if is_floored:
        remainder = step.add("Mod", *step.inputs)
        step.inputs[0] = step.add("Sub", step.inputs[0], remainder)
    return _broadcasting("Div", step)


def _remainder(step: Step) -> str:
    """Translate ``Mod``, which takes the dividend's sign, or ``FloorMod``, the divisor's."""
    if "int" not in step.dtype:
        raise step.refusal("floats")
    step.choice("auto_broadcast", "numpy", "none")
    return step.add("Mod", *step.inputs, fmod=int(step.layer.kind == "Mod"))


def _on_truths(operator: str, step: Step) -> str:
    if step.dtype != "bool":
        raise step.refusal("integers")
    return _broadcasting(operator, step)


def _squared_difference(step: Step) -> str:
    difference = _broadcasting("Sub", step)
    return step.add("Mul", difference, difference)


def _round(step: Step) -> str:
    step.choice("mode", "half_to_even")
    return step.inputs[0] if "int" in step.dtype else _unary("Round", step)


def _hard_sigmoid(step: Step) -> str:
    return _unary("HardSigmoid", step, alpha=step.value(1).item(), beta=step.value(2).item())


def _mish(step: Step) -> str:
    return step.add("Mul", step.inputs[0], step.add("Tanh", _unary("Softplus", step)))


def _clamp(step: Step) -> str:
    low, high = float(step.text("min")), float(step.text("max"))
    limits: Any = np.iinfo(step.dtype) if "int" in step.dtype else np.finfo(step.dtype)
    low, high = max(low, limits.min), min(high, limits.max)
    if "int" in step.dtype:
        low, high = math.ceil(low), math.floor(high)
    return step.add("Clip", step.inputs[0], step.constant(low), step.constant(high))


def _gelu(step: Step) -> str:
    data = step.inputs[0]
    if step.choice("approximation_mode", "erf", "tanh") == "erf":
        gate = step.add("Erf", step.add("Div", data, step.constant(math.sqrt(2))))
    else:
        cube = step.add("Mul", data, step.add("Mul", data, data))
        inner = step.add("Add", data, step.add("Mul", cube, step.constant(0.044715)))
        gate = step.add("Tanh", step.add("Mul", inner, step.constant(math.sqrt(2 / math.pi))))
    half = step.add("Mul", data, step.constant(0.5))
    return step.add("Mul", half, step.add("Add", gate, step.constant(1)))


def _swish(step: Step) -> str:
    scaled = step.add("Mul", *step.inputs) if step.inputs[1:] else step.inputs[0]
    return step.add("Mul", step.inputs[0], step.add("Sigmoid", scaled))


def _prelu(step: Step) -> str:
    data, slope = step.inputs
    shape, slopes = (port.shape for port in step.layer.inputs)
    if not shape and slopes not in ((), (1,)):
        raise step.refusal("an unknown rank")
    if len(slopes) == 1 and len(shape) > 2 and slopes[0] != 1:
        if shape[1] is None:
            raise step.refusal("an unknown number of channels")
        if shape[1] == slopes[0]:
            slope = step.add("Unsqueeze", slope, step.constant(range(1, len(shape) - 1), "int64"))
    return step.add("PRelu", data, slope)


def _softmax(operator: str, step: Step) -> str:
    return step.add(operator, step.inputs[0], axis=int(step.text("axis", "1")))


def _axes(step: Step, position: int) -> list[int]:
    axes: list[int] = step.value(position).reshape(-1).tolist()
    if not axes:
        raise step.refusal("no axes")
    return axes


def _reduce(operator: str, step: Step) -> str:
    axes, keeps = _axes(step, 1), int(step.flag("keep_dims"))
    if operator == "ReduceSum":
        return step.add(operator, step.inputs[0], step.indices(1), keepdims=keeps)
    return step.add(operator, step.inputs[0], axes=axes, keepdims=keeps)


def _reduce_truths(operator: str, step: Step) -> str:
    step.inputs[0] = step.cast(step.inputs[0], "uint8")
    return step.cast(_reduce(operator, step), "bool")


def _cumulative_sum(step: Step) -> str:
    axis = step.constant(step.value(1).item() if step.inputs[1:] else 0, "int64")
    flags = {name: int(step.flag(name)) for name in ("exclusive", "reverse")}
    return step.add("CumSum", step.inputs[0], axis, **flags)


def _mvn(step: Step) -> str:
    axes, epsilon = _axes(step, 1), step.constant(float(step.text("eps")))
    is_inside = step.choice("eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"
    centred = step.add("Sub", step.inputs[0], step.add("ReduceMean", step.inputs[0], axes=axes))
    if not step.flag("normalize_variance"):
        return centred
    variance = step.add("ReduceMean", step.add("Mul", centred, centred), axes=axes)
    if is_inside:
        return step.add("Div", centred, step.add("Sqrt", step.add("Add", variance, epsilon)))
    return step.add("Div", centred, step.add("Add", step.add("Sqrt", variance), epsilon))


def _normalize(step: Step) -> str:
    epsilon = step.constant(float(step.text("eps")))
    joining = "Add" if step.choice("eps_mode", "add", "max") == "add" else "Max"
    squares = step.add("ReduceSumSquare", step.inputs[0], axes=_axes(step, 1))
    return step.add("Div", step.inputs[0], step.add("Sqrt", step.add(joining, squares, epsilon)))


def _batch_norm(step: Step) -> str:
    if step.layer.opset != "opset5":
        raise step.refusal("its inputs in the old order")
    return step.add("BatchNormalization", *step.inputs, epsilon=float(step.text("epsilon")))


def _group_norm(step: Step) -> str:
    data, scale, bias = step.inputs
    groups, rank = int(step.text("num_groups")), step.rank(0)
    if rank < 3:
        raise step.refusal("no spatial axes")
    rows = step.add("Reshape", data, step.constant([0, groups, -1], "int64"))
    ones, zeros = step.constant([1] * groups), step.constant([0] * groups)
    rows = step.add("InstanceNormalization", rows, ones, zeros, epsilon=float(step.text("epsilon")))
    by_channel = step.constant([-1] + [1] * (rank - 2), "int64")
    result = step.add("Reshape", rows, step.add("Shape", data))
    result = step.add("Mul", result, step.add("Reshape", scale, by_channel))
    return step.add("Add", result, step.add("Reshape", bias, by_channel))


def _swapped(step: Step, position: int) -> str:
    """Swap an input's last two axes, unless it is a vector."""
    rank = step.rank(position)
    if rank == 1:
        return step.inputs[position]
    if not rank:
        raise step.refusal("an unknown rank")
    order = [*range(rank - 2), rank - 1, rank - 2]
    return step.add("Transpose", step.inputs[position], perm=order)


def _matmul(step: Step) -> str:
    left = _swapped(step, 0) if step.flag("transpose_a") else step.inputs[0]
    right = _swapped(step, 1) if step.flag("transpose_b") else step.inputs[1]
    return add_product(step, "MatMul", left, right)


def _attention(step: Step) -> str:
    is_causal = step.flag("causal")
    if step.inputs[5:]:
        raise step.refusal("a sink")
    if step.inputs[4:]:
        scale = step.inputs[4]
    else:
        width = step.add("Shape", step.inputs[0], start=-1)
        scale = step.add("Reciprocal", step.add("Sqrt", step.cast(width, step.dtype)))
    scores = step.add("Mul", add_product(step, "MatMul", step.inputs[0], _swapped(step, 1)), scale)
    lowest = step.constant(np.finfo(step.dtype).min)
    if is_causal:
        square = step.add("Expand", lowest, step.add("Shape", scores, start=-2))
        scores = step.add("Add", scores, step.add("Trilu", square, step.constant(1, "int64")))
    elif step.inputs[3:] and (step.rank(3) or step.value(3).any()):  # A lone zero stands for none.
        mask = step.inputs[3]
        if step.layer.inputs[3].dtype == "bool":
            mask = step.add("Where", mask, step.constant(0), lowest)
        scores = step.add("Add", scores, mask)
    return step.add("MatMul", step.add("Softmax", scores, axis=-1), step.inputs[2])


def _window(step: Step) -> dict[str, Any]:
    """Return the attributes that convolutions and pools share."""
    padding = step.choice("auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower")
    pads = step.integers("pads_begin") + step.integers("pads_end")
    window: dict[str, Any] = {"strides": step.integers("strides")}
    dilations = step.integers("dilations")
    if set(dilations) - {1}:
        window["dilations"] = dilations
    if padding in ("explicit", "notset"):
        return window | {"pads": pads}
    return window | {"auto_pad": padding.upper()}


def _group_convolution(step: Step) -> str:
    groups, outputs, *rest = step.layer.inputs[1].shape
    if groups is None or outputs is None:
        raise step.refusal("weights of unknown shape")
    weights = step.add("Reshape", step.inputs[1], step.constant([groups * outputs, *rest], "int64"))
    return add_product(step, "Conv", step.inputs[0], weights, group=groups, **_window(step))


def _transposed_convolution(step: Step) -> str:
    window, extra = _window(step), step.integers("output_padding")
    if step.inputs[2:] or "pads" not in window:
        raise step.refusal("padding that is worked out")
    return step.add("ConvTranspose", *step.inputs, output_padding=extra or None, **window)


def _pool(operator: str, step: Step) -> str:
    window = _window(step) | {"kernel_shape": step.integers("kernel")}
    # OpenVINO's `ceil` keeps a last window that starts in the padding, and ONNX's does not.
    if step.choice("rounding_type", "floor", "ceil", "ceil_torch") != "floor":
        sizes, strides = window["kernel_shape"], window["strides"]
        is_covered = all(size >= stride for size, stride in zip(sizes, strides, strict=True))
        if operator != "MaxPool" or any(window.get("pads", [1])) or not is_covered:
            raise step.refusal("sizes that are rounded up")
        window["ceil_mode"] = 1
    if operator == "MaxPool":
        step.ignore("index_element_type", "axis")  # These are for the indices.
    elif "dilations" in window:
        raise step.refusal("dilations")
    else:
        window["count_include_pad"] = int(not step.flag("exclude-pad"))
    return step.add(operator, step.inputs[0], **window)


def _adaptive_pool(step: Step) -> str:
    if set(step.value(1).tolist()) != {1}:
        raise step.refusal("more than one window")
    return step.add("GlobalAveragePool", step.inputs[0])


def _interpolate(step: Step) -> str:
    mode = step.choice("mode", "nearest", "linear_onnx").removesuffix("_onnx")
    is_sized = step.choice("shape_calculation_mode", "sizes", "scales") == "sizes"
    places = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    attributes = {
        "coordinate_transformation_mode": step.choice("coordinate_transformation_mode", *places),
        "nearest_mode": step.choice("nearest_mode", *roundings),
    }
    step.choice("antialias", "false")
    step.ignore("cube_coeff")
    if any(step.integers("pads_begin") + step.integers("pads_end")):
        raise step.refusal("padding")
    # Before opset 11 it took both sizes and scales.
    last = 2 if step.layer.opset == "opset4" else 1
    if is_sized:
        wanted, whole = step.indices(1), step.add("Shape", step.inputs[0])
    else:
        wanted = step.cast(step.inputs[last], "float32")
        whole = step.constant([1] * step.rank(0), "float32")
    if step.inputs[last + 1 :]:
        wanted = step.add("ScatterElements", whole, step.indices(last + 1), wanted)
    targets = ["", "", wanted] if is_sized else ["", wanted]
    return step.add("Resize", step.inputs[0], *targets, mode=mode, **attributes)


def _pad(step: Step) -> str:
    mode = step.choice("pad_mode", "constant", "edge", "reflect")
    pads = [*step.value(1), *step.value(2)]
    if min(pads) < 0:
        raise step.refusal("negative padding")
    return step.add(
        "Pad", step.inputs[0], step.constant(pads, "int64"), *step.inputs[3:], mode=mode
    )


def _gather(step: Step) -> str:
    step.choice("batch_dims", "0")
    return step.add("Gather", *step.inputs[:2], axis=step.value(2).item())


def _gather_elements(step: Step) -> str:
    return step.add("GatherElements", *step.inputs, axis=int(step.text("axis")))


def _gather_nd(step: Step) -> str:
    step.choice("batch_dims", "0")
    return step.add("GatherND", step.inputs[0], step.cast(step.inputs[1], "int64"))


def _scatter_nd(step: Step) -> str:
    step.choice("reduction", "none")
    data, indices, updates = step.inputs
    return step.add("ScatterND", data, step.cast(indices, "int64"), updates)


def _depth_to_space(step: Step) -> str:
    if step.rank(0) != 4:
        raise step.refusal("other than two spatial axes")
    mode = "DCR" if step.choice("mode", "blocks_first", "depth_first") == "blocks_first" else "CRD"
    return _unary("DepthToSpace", step, blocksize=int(step.text("block_size", "1")), mode=mode)


def _shape_of(step: Step) -> str:
    dtype = dtype_name(step.text("output_type", "i64"))
    return step.cast(step.add("Shape", step.inputs[0]), dtype)


def _range(step: Step) -> str:
    step.ignore("output_type")
    scalar = step.constant([], "int64")
    bounds = [step.add("Reshape", step.cast(bound, step.dtype), scalar) for bound in step.inputs]
    return step.add("Range", *bounds)


def _reshape(step: Step) -> str:
    keeps_zero = int(not step.flag("special_zero"))
    return step.add("Reshape", step.inputs[0], step.indices(1), allowzero=keeps_zero)


def _squeeze(step: Step) -> str:
    step.choice("allow_axis_skip", "false")
    if not step.inputs[1:] or not step.value(1).size:
        return step.add("Squeeze", step.inputs[0])
    # An axis whose size is known, and is not 1, is left alone.
    shape = step.layer.inputs[0].shape
    axes = [axis for axis in _axes(step, 1) if not shape or shape[axis] in (1, None)]
    if not axes:
        return step.inputs[0]
    return step.add("Squeeze", step.inputs[0], step.constant(axes, "int64"))


def _broadcast(step: Step) -> str:
    step.choice("mode", "numpy", "bidirectional")
    return step.add("Expand", step.inputs[0], step.indices(1))


def _slice(step: Step) -> str:
    axes = step.indices(4) if step.inputs[4:] else ""
    starts, ends, strides = map(step.indices, (1, 2, 3))
    return step.add("Slice", step.inputs[0], starts, ends, axes, strides)


def _strided_slice(step: Step) -> str:
    if any(step.integers("new_axis_mask") + step.integers("ellipsis_mask")):
        raise step.refusal("new axes or an ellipsis")
    count = step.layer.inputs[1].shape[0] or 0
    strides = step.value(3) if step.inputs[3:] else np.ones(count, np.int64)
    from_start, to_end, shrunk = (
        np.array((step.integers(name) + [0] * count)[:count], bool)
        for name in ("begin_mask", "end_mask", "shrink_axis_mask")
    )
    # A shrunk axis takes the first element from its start on, whatever its end and stride.
    strides = np.where(shrunk, 1, strides)

    def bound(position: int, is_open: Any, widest: Any) -> str:
        mask = step.constant(is_open, "bool")
        return step.add("Where", mask, step.constant(widest, "int64"), step.indices(position))

    starts = bound(1, from_start, np.where(strides > 0, 0, -1))
    ends = bound(2, to_end | shrunk, np.where(strides > 0, _END, -_END))
    axes, steps = step.constant(range(count), "int64"), step.constant(strides, "int64")
    result = step.add("Slice", step.inputs[0], starts, ends, axes, steps)
    for axis in reversed(np.flatnonzero(shrunk).tolist()):
        result = step.add("Gather", result, step.constant(0, "int64"), axis=axis)
    return result


def _split(step: Step) -> list[str]:
    step.ignore("num_splits")
    axis, count = step.value(1).item(), len(step.layer.outputs)
    if not step.inputs[2:]:
        return step.add_many("Split", step.inputs[:1], count, axis=axis)
    # One length may be -1, which stands for whatever the others leave.
    lengths, zero = step.indices(2), step.constant(0, "int64")
    size = step.add("Gather", step.add("Shape", step.inputs[0]), step.constant([axis], "int64"))
    rest = step.add("Sub", size, step.add("ReduceSum", step.add("Max", lengths, zero)))
    lengths = step.add("Where", step.add("Less", lengths, zero), rest, lengths)
    return step.add_many("Split", [step.inputs[0], lengths], count, axis=axis)


def _top_k(step: Step) -> list[str]:
    step.choice("sort", "value")
    step.ignore("stable")
    is_largest = step.choice("mode", "max", "min") == "max"
    inputs, axis = [step.inputs[0], step.indices(1)], int(step.text("axis"))
    values, places = step.add_many("TopK", inputs, 2, axis=axis, largest=int(is_largest))
    return [values, step.cast(places, dtype_name(step.text("index_element_type", "i32")))]


RULES: dict[str, Rule] = {
    **{name: partial(_unary, operator) for name, operator in _UNARY.items()},
    **{name: partial(_broadcasting, operator) for name, operator in _BROADCASTING.items()},
    **{name: partial(_reduce, name) for name in (*_REDUCTIONS, "ReduceSum")},
    **{f"Bitwise{name}": partial(_on_truths, name) for name in ("And", "Not", "Or", "Xor")},
    "AdaptiveAvgPool": _adaptive_pool,
    "AvgPool": partial(_pool, "AveragePool"),
    "BatchNormInference": _batch_norm,
    "Broadcast": _broadcast,
    "Clamp": _clamp,
    "Concat": lambda step: step.add("Concat", *step.inputs, axis=int(step.text("axis"))),
    "Const": _const,
    "Convert": _convert,
    "ConvertLike": lambda step: step.cast(step.inputs[0], step.dtype),
    "Convolution": lambda step: add_product(step, "Conv", *step.inputs, **_window(step)),
    "ConvolutionBackpropData": _transposed_convolution,
    "CumSum": _cumulative_sum,
    "DepthToSpace": _depth_to_space,
    "Divide": _divide,
    "Einsum": lambda step: step.add("Einsum", *step.inputs, equation=step.exact_text("equation")),
    "Elu": lambda step: _unary("Elu", step, alpha=float(step.text("alpha"))),
    "FakeQuantize": fake_quantize,
    "FloorMod": _remainder,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Gelu": _gelu,
    "GroupConvolution": _group_convolution,
    "GroupNormalization": _group_norm,
    "HSigmoid": partial(_unary, "HardSigmoid", alpha=1 / 6, beta=0.5),
    "HardSigmoid": _hard_sigmoid,
    "Interpolate": _interpolate,
    "LogSoftmax": partial(_softmax, "LogSoftmax"),
    "MVN": _mvn,
    "MatMul": _matmul,
    "MaxPool": partial(_pool, "MaxPool"),
    "Mish": _mish,
    "Mod": _remainder,
    "NormalizeL2": _normalize,
    "NotEqual": lambda step: step.add("Not", _broadcasting("Equal", step)),
    "PReLU": _prelu,
    "Pad": _pad,
    "Range": _range,
    "ReduceLogicalAnd": partial(_reduce_truths, "ReduceMin"),
    "ReduceLogicalOr": partial(_reduce_truths, "ReduceMax"),
    "Reshape": _reshape,
    "Round": _round,
    "ScaledDotProductAttention": _attention,
    "ScatterNDUpdate": _scatter_nd,
    "ShapeOf": _shape_of,
    "Slice": _slice,
    "SoftMax": partial(_softmax, "Softmax"),
    "Softmax": partial(_softmax, "Softmax"),
    "Split": _split,
    "SquaredDifference": _squared_difference,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Swish": _swish,
    "Tile": lambda step: step.add("Tile", step.inputs[0], step.indices(1)),
    "TopK": _top_k,
    "Transpose": lambda step: _unary("Transpose", step, perm=step.value(1).tolist() or None),
    "Unsqueeze": lambda step: step.add("Unsqueeze", step.inputs[0], step.indices(1)),
    "VariadicSplit": _split,
}
