"""Quantised operators, and the quantise-dequantise pairs that get fused into them.

Weights keep to 7 bits, since processors without VNNI saturate on sums of full 8-bit products.
"""

from collections.abc import Callable
from functools import partial

from registry.suites.operators.families import CHAIN, Graph, family
from registry.suites.operators.terms import Attributes, Shape, Term, cast, const, fed, op

Point = tuple[str, int]
"""A dtype and its zero point."""

_STEP = 1 / 16
# A fused kernel may round a result to the other side of a step.
_ONE_STEP = 1.1 * _STEP
_POINTS = [("uint8", 128), ("int8", 0), ("uint8", 0), ("int8", -20)]
_WIDE_POINTS = [*_POINTS, ("int16", 0), ("uint16", 30000)]
_IMAGE = (1, 4, 4, 4)


def _pair(x: Term, point: Point, step: float = _STEP) -> Term:
    scale, zero = const((), values=step), const((), *point)
    return op.DequantizeLinear(op.QuantizeLinear(x, scale, zero), scale, zero)


def _weights(shape: Shape, axis: int | None = None, dtype: str = "int8") -> Term:
    scale_shape = () if axis is None else (shape[axis],)
    scale = const(scale_shape, values=[1 / 64, 1 / 32, 1 / 128])
    zero = const(scale_shape, dtype, 0 if dtype == "int8" else 9)
    return op.DequantizeLinear(const(shape, dtype), scale, zero, axis=axis)


@family(
    "quantizelinear/{point}",
    point=_WIDE_POINTS,
    values=["halves", "wide"],
    axis=[None, 0, -1],
    form=["plain", "weights", "folded"],
)
def quantise(point: Point, values: str, axis: int | None) -> Graph:
    scale_shape = () if axis is None else ((3, 19)[axis],)
    scale = const(scale_shape, values=[1, 0.5] if values == "halves" else 0.25)
    zero = const(scale_shape, *point)
    return op.QuantizeLinear(fed((3, 19), values=values), scale, zero, axis=axis)


@family(
    "dequantizelinear/{point}",
    point=[*_WIDE_POINTS, ("int32", 0)],
    axis=[None, 0, -1],
    form=["plain", "folded"],
)
def dequantise(point: Point, axis: int | None) -> Graph:
    scale_shape = () if axis is None else ((3, 19)[axis],)
    scale, zero = const(scale_shape, values="positive"), const(scale_shape, *point)
    return op.DequantizeLinear(fed((3, 19), point[0], "limits"), scale, zero, axis=axis)


@family("{name}/blocks", name=["QuantizeLinear", "DequantizeLinear"], columns=[8, 7])
def blocked(name: str, columns: int) -> Graph:
    x = fed((3, columns), "float32" if name == "QuantizeLinear" else "int8")
    return op[name](
        x, const((3, 2), values=[0.125, 0.0625]), const((3, 2), "int8"), axis=1, block_size=4
    )


@family(
    "quantizelinear-dequantizelinear/{shape}",
    shape=[(2, 9), (), (0, 3)],
    point=_POINTS[:2],
    form=["plain", "dynamic"],
)
def round_trip(shape: Shape, point: Point) -> Graph:
    return _pair(fed(shape), point, 0.375)


@family(
    "quantizelinear-dequantizelinear/twice={second}",
    second=[
        (_POINTS[0], 1 / 16),
        (_POINTS[0], 1 / 64),
        (_POINTS[1], 1 / 16),
        (_POINTS[2], 1 / 16),
        (_POINTS[0], 0.75),
    ],
    form=CHAIN[:5],
    atol=_ONE_STEP,
)
def double_pair(second: tuple[Point, float]) -> Graph:
    return _pair(_pair(fed((2, 19)), _POINTS[0]), *second)


_BETWEEN: dict[str, Callable[[Term, Point], Term]] = {
    "Add": lambda x, point: x + _pair(fed((4, 1, 1)), point),
    "Mul": lambda x, point: x * _pair(fed(_IMAGE, values="small"), point),
    "Concat": lambda x, point: op.Concat(x, _pair(fed(_IMAGE), point, 0.125), axis=1),
    "MatMul": lambda x, point: x @ _pair(fed((4, 3), values="small"), (point[0], 0)),
    "Where": lambda x, point: op.Where(fed(_IMAGE, "bool"), x, _pair(fed(_IMAGE), point, 0.125)),
}
_ALONE: dict[str, Callable[[Term], Term]] = {
    **{
        name: op[name]
        for name in ("Relu", "Sigmoid", "Softmax", "GlobalAveragePool", "Transpose", "Abs")
    },
    "AveragePool": partial(
        op.AveragePool, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], ceil_mode=1
    ),
    "Clip": partial(op.Clip, min=-1, max=2),
    "Gather": partial(op.Gather, indices=[2, 0], axis=1),
    "LeakyRelu": partial(op.LeakyRelu, alpha=0.25),
    "MaxPool": partial(op.MaxPool, kernel_shape=[2, 2], pads=[1] * 4),
    "Pad": partial(op.Pad, pads=[0, 0, 1, 1] * 2),
    "ReduceMax": partial(op.ReduceMax, axes=[1]),
    "Reshape": partial(op.Reshape, shape=[4, -1]),
    "Resize": partial(op.Resize, scales=[1.0, 1.0, 2.0, 2.0], mode="linear"),
    "Slice": partial(op.Slice, starts=[1], ends=[3], axes=[2]),
    "Split": lambda x: op.Split(x, split=[1, 3], axis=1, outputs=2).output(1),
}


@family(
    "qdq-{name}/{point}",
    name=[*_BETWEEN, *_ALONE],
    point=_POINTS[:2],
    step=[_STEP, _STEP / 4],
    opset=[13, 21],
    atol=_ONE_STEP,
)
def unit(name: str, point: Point, step: float) -> Graph:
    x = _pair(fed(_IMAGE), point)
    y = _ALONE[name](x) if name in _ALONE else _BETWEEN[name](x, point)
    return _pair(y, point, step)


@family(
    "{name}-quantizelinear/{point}",
    name=["Relu", "Clip"],
    point=[*_WIDE_POINTS, ("int8", -128)],
    step=[_STEP, 1 / 128],
    form=["plain", "fed"],
)
def clamped(name: str, point: Point, step: float) -> Graph:
    return _pair(_ALONE[name](fed((2, 19))), point, step)


@family(
    "dequantizelinear-{name}/propagated",
    name=["Transpose", "Reshape", "MaxPool", "Slice"],
    axis=[None, 1],
    form=["inner", "exposed"],
    opset=[13, 21],
)
def propagated(name: str, axis: int | None) -> Graph:
    scale_shape = () if axis is None else (4,)
    scale, zero = const(scale_shape, values="positive"), const(scale_shape, "int8")
    return _ALONE[name](op.DequantizeLinear(fed(_IMAGE, "int8"), scale, zero, axis=axis))


@family(
    "qdq-{name}/weights+{point}",
    name=["Conv", "ConvTranspose", "MatMul", "Gemm"],
    point=_POINTS[:2],
    weights=["int8", "uint8", "per-channel", "float32"],
    bias=[None, "float32", "int32"],
    then=["pair", "relu", None],
    form=["plain", "exposed"],
    atol=_ONE_STEP,
)
def layer(name: str, point: Point, weights: str, bias: str | None, then: str | None) -> Graph:
    is_conv = "Conv" in name
    x = _pair(fed(_IMAGE if is_conv else (3, 4)), point)
    shape = (4, 4, 2, 2) if is_conv else (4, 4)
    w = {
        "int8": _weights(shape),
        "uint8": _weights(shape, dtype="uint8"),
        "per-channel": _weights(shape, axis=int(name != "Conv")),
        "float32": _pair(const(shape, values="small"), ("int8", 0), 1 / 32),
    }[weights]
    biases: list[Term] = []
    if bias == "int32":
        biases.append(op.DequantizeLinear(const((4,), "int32", [900, -2000, 35]), _STEP / 64))
    elif bias:
        biases.append(const((4,)))
    y = op.Add(x @ w, *biases) if name == "MatMul" and biases else op[name](x, w, *biases)
    if then == "relu":
        y = op.Relu(y)
    return _pair(y, point) if then else y


@family(
    "dequantizelinear-matmul/weights-only",
    axis=[None, 0, 1],
    dtype=["int8", "uint8"],
    opset=[13, 21],
    atol=_ONE_STEP,
)
def weights_only(axis: int | None, dtype: str) -> Graph:
    return fed((3, 32), values=[1, -1, 0, 1, 1, -1, 0]) @ _weights((32, 16), axis, dtype)


@family(
    "matmulinteger/{dtypes}",
    dtypes=[["uint8", "uint8"], ["uint8", "int8"], ["int8", "int8"]],
    shapes=[((3, 19), (19, 4)), ((2, 3, 4), (4, 4)), ((4,), (4, 4))],
    zero=[(), (4,)],
    form=["plain", "fed"],
)
def integer_matmul(dtypes: list[str], shapes: tuple[Shape, Shape], zero: Shape) -> Graph:
    a, b = fed(shapes[0], dtypes[0], "limits"), const(shapes[1], dtypes[1])
    return op.MatMulInteger(a, b, const((), dtypes[0], 3), const(zero, dtypes[1]))


@family("{name}/{point}", name=["QLinearMatMul", "QLinearConv"], point=_POINTS[:2], atol=_ONE_STEP)
def integer_layer(name: str, point: Point) -> Graph:
    scale, zero = const((), values=_STEP), const((), *point)
    x = op.QuantizeLinear(fed(_IMAGE), scale, zero)
    w = const((4, 4, 2, 2) if name == "QLinearConv" else (4, 3), "int8")
    y = op[name](x, scale, zero, w, const((), values=1 / 64), const((), "int8", 0), scale, zero)
    return op.DequantizeLinear(y, scale, zero)


# Backends may quantise the other operand too, so its values survive that exactly.
@family(
    "dequantizelinear-matmul/{dtype}-blocks",
    dtype=["int4", "uint4", "int8"],
    rows=[32, 24],
    zero=[None, 3],
    form=["plain", "exposed"],
    atol=_ONE_STEP,
)
def blocked_weights(dtype: str, rows: int, zero: int | None) -> Graph:
    w = const((rows, 5), dtype, [0, 7, 2, 5, 1, 3, 6])
    scale = const((2, 5), values=[0.125, 0.25, 0.5])
    zeros = None if zero is None else const((2, 5), dtype, zero)
    weights = op.DequantizeLinear(w, scale, x_zero_point=zeros, axis=0, block_size=16)
    return fed((3, rows), values=[1, -1, 0, 1, 1, -1, 0]) @ weights


@family("convinteger/padded", attributes=[{"pads": [1] * 4}, {"group": 2, "strides": [2, 2]}])
def integer_conv(attributes: Attributes) -> Graph:
    w = const((4, 4 // attributes.get("group", 1), 2, 2), "uint8")
    return op.ConvInteger(fed(_IMAGE, "uint8", "limits"), w, 5, 2, **attributes)


# From -4 to 11.9375 is 255 steps of 1/16, so that the dynamic scale is exact.
_SPAN = [-4, 11.9375, 0.5, -1.25, 3, 0, 7.125]


@family("dynamicquantizelinear/{values}", values=[_SPAN, [15.9375, 1, 2.5], [-15.9375, -1, -2.5]])
def dynamic(values: list[float]) -> Graph:
    return op.DynamicQuantizeLinear(fed((2, 7), values=values), outputs=3)


@family(
    "dynamicquantizelinear-matmulinteger/{dtype}",
    dtype=["int8", "uint8"],
    shape=[(4, 4), (2, 4, 4), (4,)],
    scale=[(), (4,), (4, 1)],
    bias=[(4,), None, (4, 1), (1,), (4, 4)],
    form=CHAIN,
)
def dynamic_layer(dtype: str, shape: Shape, scale: Shape, bias: Shape | None) -> Graph:
    x = op.DynamicQuantizeLinear(fed(shape, values=_SPAN), outputs=3)
    product = op.MatMulInteger(x, const((4, 4), dtype), x.output(2), const((), dtype, 2))
    y = cast(product, "float32") * (x.output(1) * const(scale, values="positive"))
    return y + const(bias) if bias else y
