"""Convolutions and pools, and the neighbours that get folded into them."""

from typing import Any

from registry.suites.operators.families import CHAIN, SHAPED, Graph, family
from registry.suites.operators.terms import (
    Attributes,
    Call,
    Shape,
    Term,
    activation,
    batch_norm,
    cast,
    const,
    fed,
    op,
)

_IMAGE = (2, 4, 6, 7)
_GEOMETRIES: list[Attributes] = [
    {},
    {"pads": [1, 1, 1, 1]},
    {"pads": [0, 2, 1, 0], "strides": [2, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
    {"dilations": [2, 1], "pads": [1, 0, 1, 0]},
]
_CEILINGS: list[Attributes] = [
    {"ceil_mode": 1, "strides": [2, 2]},
    {"ceil_mode": 1, "strides": [2, 2], "pads": [1, 1, 1, 1]},
]


def _conv(
    x: Term,
    sizes: Shape = (4, 4, 3, 3),
    dtype: str = "float32",
    bias: bool = True,
    **attributes: Any,
) -> Call:
    weights = const(sizes, dtype, "small")
    return op.Conv(x, weights, B=const(sizes[:1], dtype) if bias else None, **attributes)


def _window(name: str, x: Term, **attributes: Any) -> Call:
    if name == "Conv":
        return _conv(x, **attributes)
    return op[name](x, kernel_shape=[3, 3], **attributes)


# Backends pick a kernel and a memory layout by the number of channels.
@family(
    "conv/channels={channels}+group={group}",
    channels=[4, 16],
    group=[1, 2, "all"],
    attributes=_GEOMETRIES,
    kernel=[(3, 3), (1, 1)],
    form=[*SHAPED, "fed"],
)
def convolution(channels: int, group: int | str, attributes: Attributes, kernel: Shape) -> Graph:
    groups = group if isinstance(group, int) else channels
    sizes = (channels, channels // groups, *kernel)
    return _conv(fed((2, channels, 6, 7)), sizes, group=groups, **attributes)


@family(
    "{name}/rank={rank}",
    name=["Conv", "ConvTranspose", "MaxPool", "AveragePool"],
    rank=[1, 2, 3],
    dtype=["float32", "float16"],
    opset=[13, 22],
)
def other_ranks(name: str, rank: int, dtype: str) -> Graph:
    x = fed((1, 2, *[5] * rank), dtype, "small")
    weights = [const((2, 2, *[2] * rank), dtype, "small")] if "Conv" in name else []
    return op[name](
        x, *weights, kernel_shape=[2] * rank, strides=[2] * rank, pads=[1] * rank + [0] * rank
    )


@family(
    "convtranspose/group={group}",
    group=[1, 2, 4],
    attributes=[*_GEOMETRIES, {"strides": [2, 3], "output_padding": [1, 2]}],
    form=["plain", "fed"],
)
def transposed(group: int, attributes: Attributes) -> Graph:
    return op.ConvTranspose(
        fed((2, 4, 3, 4)), const((4, 2, 3, 3)), const((2 * group,)), group=group, **attributes
    )


@family(
    "{pool}/channels={channels}",
    pool=[("MaxPool",), ("AveragePool",), ("AveragePool", "padded"), ("LpPool",)],
    channels=[3, 16],
    attributes=[*_GEOMETRIES, *_CEILINGS],
)
def pooling(pool: tuple[str, ...], channels: int, attributes: Attributes) -> Graph:
    x = fed((2, channels, 6, 7), values="negative")
    return _window(pool[0], x, count_include_pad=1 if pool[1:] else None, **attributes)


@family(
    "averagepool/ceil_mode+count_include_pad={padded}", padded=[0, 1], opset=[19, 22], size=[6, 5]
)
def overhang(padded: int, size: int) -> Graph:
    return _window("AveragePool", fed((1, 2, size, size)), count_include_pad=padded, **_CEILINGS[1])


@family("{name}/window-past-the-end", name=["MaxPool", "AveragePool"], opset=[22])
def dropped_window(name: str) -> Graph:
    return op[name](
        fed((1, 2, 2, 2)), kernel_shape=[3, 3], strides=[3, 3], pads=[1] * 4, ceil_mode=1
    )


@family("maxpool/indices", attributes=_GEOMETRIES[:3], dtype=["float32", "int8"])
def max_indices(attributes: Attributes, dtype: str) -> Graph:
    distinct = [place * 37 % 101 - 90 for place in range(100)]
    return op.MaxPool(
        fed((2, 2, 5, 5), dtype, distinct), kernel_shape=[3, 3], outputs=2, **attributes
    )


@family(
    "{name}/{shape}",
    name=["GlobalAveragePool", "GlobalMaxPool"],
    shape=[(2, 3, 5), (2, 16, 3, 3), (1, 2, 2, 3, 4)],
)
def global_pool(name: str, shape: Shape) -> Graph:
    return op[name](fed(shape, values="negative"))


@family(
    "pad-{name}/fused",
    name=["Conv", "MaxPool", "AveragePool"],
    padding=[
        {},
        {"constant_value": 1.5},
        {"constant_value": 0},
        {"mode": "reflect"},
        {"mode": "edge"},
    ],
    pads=[
        [0, 0, 1, 1, 0, 0, 1, 1],
        [0, 0, 0, 2, 0, 0, 1, 0],
        [0, 0, 3, 3, 0, 0, 3, 3],
        [0, 0, -1, 1, 0, 0, 1, -1],
        [1, 0, 1, 1, 0, 0, 1, 1],
    ],
    attributes=[
        *_GEOMETRIES[:4],
        {"auto_pad": "VALID"},
        _CEILINGS[0],
        {"count_include_pad": 1},
        {"count_include_pad": 1, "pads": [1] * 4},
    ],
    between=[None, "Cast"],
    opset=[13, 11, 19],
    form=[*CHAIN, "branch"],
)
def padded(
    name: str, padding: Attributes, pads: list[int], attributes: Attributes, between: str | None
) -> Graph:
    if "count_include_pad" in attributes and name != "AveragePool":
        return None
    if "ceil_mode" in attributes and name == "Conv":
        return None
    x = op.Pad(fed(_IMAGE, "float64" if between else "float32", "negative"), pads, **padding)
    return _window(name, cast(x, "float32") if between else x, **attributes)


@family(
    "conv-{then}/operand={operand}",
    then=["Add", "Mul"],
    operand=[
        (4, 1, 1),
        (1, 4, 1, 1),
        (),
        (1,),
        (4,),
        (4, 1),
        (1, 4, 4, 4),
        (2, 1, 1, 1),
        (1, 1, 4, 1, 1),
    ],
    bias=[True, False],
    form=["plain", "fed"],
)
def conv_arithmetic(then: str, operand: Shape, bias: bool) -> Graph:
    return op[then](_conv(fed((1, 4, 6, 6)), bias=bias), const(operand))


@family("{then}-conv/operand={operand}", then=["Add", "Mul"], operand=[(4, 1, 1), (), (7,)])
def arithmetic_conv(then: str, operand: Shape) -> Graph:
    return _conv(op[then](fed(_IMAGE), const(operand)), pads=[1] * 4)


@family(
    "conv-{then}/fused",
    then=["BatchNormalization", "Add", "Mul", "Relu", "Clip"],
    dtype=["float32", "float16"],
    group=[1, 4],
    opset=[13, 11, 22],
    form=[*CHAIN, "weights", "branch"],
)
def conv_then(then: str, dtype: str, group: int) -> Graph:
    y = _conv(fed(_IMAGE, dtype, "small"), (4, 4 // group, 2, 2), dtype, group=group)
    if then == "BatchNormalization":
        return batch_norm(y, 4, dtype, epsilon=0.5)
    if then in ("Add", "Mul"):
        return op[then](y, const((4, 1, 1), dtype))
    return activation(then, y)


@family("convtranspose-batchnormalization/group={group}", group=[1, 2])
def transposed_batch_norm(group: int) -> Graph:
    return batch_norm(op.ConvTranspose(fed(_IMAGE), const((4, 4 // group, 2, 2)), group=group), 4)


@family("conv-batchnormalization/shared-weights")
def shared_weights() -> Graph:
    x, weights = fed(_IMAGE), const((4, 4, 3, 3), values="small")
    return [batch_norm(op.Conv(x, weights), 4), op.Conv(x, weights) * const((4, 1, 1))]


@family(
    "conv-{name}/channels={channels}",
    name=["Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"],
    channels=[3, 16],
    residual=[None, "same", "broadcast"],
    form=["inner"],
)
def conv_activation(name: str, channels: int, residual: str | None) -> Graph:
    x, sizes = fed((1, channels, 4, 4), values="small"), (channels, channels, 1, 1)
    y = _conv(x, sizes)
    if residual:
        y = y + _conv(x if residual == "same" else op.GlobalAveragePool(x), sizes)
    return activation(name, y)


@family(
    "conv-{then}/blocked={channels}",
    then=[
        "Concat",
        "Mul",
        "Add",
        "MaxPool",
        "GlobalAveragePool",
        "Transpose",
        "BatchNormalization",
        "nearest",
        "linear",
    ],
    channels=[16, 20],
    form=SHAPED,
)
def blocked_layout(then: str, channels: int) -> Graph:
    x = fed((2, 16, 4, 4), values="small")
    a, b = (_conv(x, (channels, 16, 1, 1)) for _ in range(2))
    followers = {
        "Concat": op.Concat(a, b, axis=1),
        "Mul": a * op.GlobalAveragePool(b),
        "Add": a + fed((2, channels, 4, 4)),
        "MaxPool": _window("MaxPool", a, **_CEILINGS[0]),
        "GlobalAveragePool": op.GlobalAveragePool(a),
        "Transpose": op.Transpose(a, perm=[0, 2, 3, 1]),
        "BatchNormalization": batch_norm(a + b, channels),
    }
    return followers.get(then) or op.Resize(a, scales=[1.0, 1.0, 2.0, 3.0], mode=then)
