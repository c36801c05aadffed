"""Normalisations and activations, whole and spelt out as exporters write them.

The spelt-out ones come with near misses, which a fusion must leave alone.
"""

import math
from itertools import product

from registry.suites.operators.families import CHAIN, Graph, family
from registry.suites.operators.terms import (
    Attributes,
    Numbers,
    Shape,
    Term,
    batch_norm,
    cast,
    const,
    fed,
    op,
)

_CUBE = (2, 4, 4)
_NUMBERS = [("float32", "mixed"), ("float16", "mixed"), ("float64", "mixed"), ("float32", [2.5])]


@family(
    "layernormalization/axis={axis}",
    axis=[-1, 1, 0],
    numbers=_NUMBERS,
    bias=[True, False],
    epsilon=[0.25, None],
    atol=2e-3,
)
def layer_norm(axis: int, numbers: Numbers, bias: bool, epsilon: float | None) -> Graph:
    scale, shift = (const(_CUBE[axis:], numbers[0]) for _ in range(2))
    return op.LayerNormalization(
        fed(_CUBE, *numbers), scale, B=shift if bias else None, axis=axis, epsilon=epsilon
    )


@family(
    "{name}/whole",
    name=["InstanceNormalization", "GroupNormalization", "BatchNormalization"],
    shape=[(2, 4, 3, 3), (2, 4, 5), (1, 4, 2, 2, 2)],
    numbers=_NUMBERS,
    form=["plain", "dynamic", "fed"],
    atol=2e-3,
)
def channel_norm(name: str, shape: Shape, numbers: Numbers) -> Graph:
    x, dtype = fed(shape, *numbers), numbers[0]
    if name == "BatchNormalization":
        return batch_norm(x, 4, dtype, epsilon=0.25)
    # Opset 21 gave GroupNormalization both its stash_type and a scale for each channel.
    groups = {"num_groups": 2, "stash_type": 1} if name == "GroupNormalization" else {}
    return op[name](x, const((4,), dtype), const((4,), dtype), epsilon=0.25, **groups)


# Centring first loses about 1e-4 here in float32. Subtracting the squared mean loses 1e-1.
@family(
    "{name}/large-mean",
    name=["LayerNormalization", "InstanceNormalization", "Add-LayerNormalization", "layernorm"],
    atol=5e-3,
)
def large_mean(name: str) -> Graph:
    x = fed((2, 4, 64), values="offset")
    scale, bias = (const((4 if name == "InstanceNormalization" else 64,)) for _ in range(2))
    if name == "layernorm":
        return _normalised(x - op.ReduceMean(x, axes=[-1])) * scale + bias
    if name == "Add-LayerNormalization":
        return op.LayerNormalization(x + fed((2, 4, 64)), scale, bias)
    return op[name](x, scale, bias)


@family(
    "{use}",
    use=[
        *(
            ("LpNormalization", {"axis": axis, "p": order})
            for axis, order in product((1, -1), (1, 2))
        ),
        ("LRN", {"size": 3, "alpha": 0.5}),
        ("LRN", {"size": 5, "alpha": 0.5, "beta": 0.5, "bias": 2.0}),
        ("MeanVarianceNormalization", {"axes": [0, 2, 3]}),
        ("MeanVarianceNormalization", {"axes": [2, 3]}),
    ],
)
def other_norms(use: tuple[str, Attributes]) -> Graph:
    return op[use[0]](fed((2, 6, 3, 3), values="nonzero"), **use[1])


@family("{name}/float16-overflow", name=["LayerNormalization", "RMSNormalization"])
def squares_past_half(name: str) -> Graph:
    # The squares do not fit float16, and ONNX has them worked out in float32.
    return op[name](fed((2, 8), "float16", [300, -400, 20, 1000, -7]), const((8,), "float16"))


@family("rotaryembedding/interleaved={interleaved}", interleaved=[0, 1])
def rotary(interleaved: int) -> Graph:
    cosines, sines = (const((5, 2), values="small") for _ in range(2))
    positions = fed((2, 3), "int64", [0, 4, 2, 1])
    return op.RotaryEmbedding(fed((2, 2, 3, 4)), cosines, sines, positions, interleaved=interleaved)


@family("rmsnormalization/axis={axis}", axis=[-1, 1], dtype=["float32", "float16"])
def rms_norm(axis: int, dtype: str) -> Graph:
    return op.RMSNormalization(
        fed(_CUBE, dtype), const(_CUBE[axis:], dtype), axis=axis, epsilon=0.25
    )


def _normalised(
    x: Term, axes: list[int] | None = None, power: int = 2, epsilon: float = 0.25, keepdims: int = 1
) -> Term:
    variance = op.ReduceMean(op.Pow(x, power), axes=axes or [-1], keepdims=keepdims)
    return x / op.Sqrt(variance + epsilon)


@family(
    "{name}/spelt-out",
    name=["layernorm", "rmsnorm"],
    axes=[[-1], [2], [1], [1, 2], [0, 2], [-2]],
    power=[2, 4],
    epsilon=[0.25, 1e-5],
    keepdims=[1, 0],
    scale=[(4,), (), (4, 1), (4, 4), (1, 1, 4), (3, 1, 1, 4)],
    dtypes=[["float32"] * 2, ["float16"] * 2, ["float16", "float32"], ["float64"] * 2],
    opset=[13, 17, 18],
    form=[*CHAIN, "branch"],
)
def spelt_out(
    name: str,
    axes: list[int],
    power: int,
    epsilon: float,
    keepdims: int,
    scale: Shape,
    dtypes: list[str],
) -> Graph:
    outer, inner = dtypes
    x: Term = fed((4, 4, 4), outer)
    if inner != outer:
        x = cast(x, inner)
    if name == "layernorm":
        x = x - op.ReduceMean(x, axes=axes, keepdims=keepdims)
    y = _normalised(x, axes, power, epsilon, keepdims)
    if inner != outer:
        y = cast(y, outer)
    y = y * const(scale, outer)
    return y + const(scale, outer) if name == "layernorm" else y


@family(
    "add-layernormalization/skip",
    skip=[_CUBE, (4, 4), (1, 4, 4), (2, 1, 4), (4,)],
    bias=[None, (4,), (4, 1)],
    axis=[-1, 1],
    shift=[True, False],
    dtype=["float32", "float16"],
    form=CHAIN,
)
def skip_layer_norm(skip: Shape, bias: Shape | None, axis: int, shift: bool, dtype: str) -> Graph:
    x: Term = fed(_CUBE, dtype)
    if bias:
        x = x + const(bias, dtype)
    total = x + fed(skip, dtype)
    scale, offset = (const(_CUBE[axis:], dtype) for _ in range(2))
    return op.LayerNormalization(total, scale, B=offset if shift else None, axis=axis, epsilon=0.25)


@family(
    "gather-add-layernormalization/embedding",
    positions=[[0, 1, 2], [2, 0, 1]],
    ids=[[1, 4, 0, 2], [-1, 2]],
    form=CHAIN[:4],
)
def embedding(positions: list[int], ids: list[int]) -> Graph:
    words = op.Gather(const((5, 4)), fed((2, 3), "int64", ids))
    total = words + op.Gather(const((3, 4)), const((1, 3), "int64", positions))
    total = total + op.Gather(const((2, 4)), fed((2, 3), "int64", [0, 1]))
    return op.LayerNormalization(total, const((4,)), const((4,)), epsilon=0.25)


@family(
    "gelu/spelt-with-{curve}",
    curve=["erf", "tanh"],
    order=["half-last", "half-first"],
    half=[0.5, 0.25],
    one=[1, 2],
    bias=[None, (4,), (4, 1), (1,)],
    dtype=["float32", "float16", "float64"],
    opset=[13, 20],
    form=CHAIN[:5],
    atol=1e-3,
)
def gelu(curve: str, order: str, half: float, one: int, bias: Shape | None, dtype: str) -> Graph:
    x: Term = fed(_CUBE, dtype)
    if bias:
        x = x + const(bias, dtype)
    if curve == "erf":
        gate = op.Erf(x / math.sqrt(2)) + one
    else:
        gate = op.Tanh((x + op.Pow(x, 3) * 0.044715) * math.sqrt(2 / math.pi)) + one
    return x * gate * half if order == "half-last" else x * half * gate


@family(
    "sigmoid-mul/factor={factor}",
    factor=[None, 1.702, -1.0],
    numbers=[("float32", "mixed"), ("float32", "wide"), *_NUMBERS[1:3]],
    shape=[(), (1, 1, 1, 1)],
    form=["plain", "inner", "exposed"],
)
def swish(factor: float | None, numbers: Numbers, shape: Shape) -> Graph:
    x = fed(_CUBE, *numbers)
    scaled = x * const(shape, numbers[0], factor) if factor else x
    return x * op.Sigmoid(scaled)


@family(
    "{name}/spelt-out",
    name=[
        "hardswish",
        "hardsigmoid",
        "leakyrelu",
        "softplus",
        "mish",
        "softsign",
        "softmax",
        "l2norm",
    ],
    miss=[0, 1],
    form=["plain", "dynamic"],
)
def small_activations(name: str, miss: int) -> Graph:
    x = fed(_CUBE, values="nonzero")
    ramp, powers = op.Clip(x + 3, 0, 6 - miss), op.Exp(x)
    return {
        "hardswish": x * ramp / 6,
        "hardsigmoid": ramp / 6,
        "leakyrelu": op.Max(x, x * (0.25 + miss)),
        "softplus": op.Log(powers + (1 + miss)),
        "mish": x * op.Tanh(op.Log(powers + (1 + miss))),
        "softsign": x / (op.Abs(x) + (1 + miss)),
        "softmax": powers / op.ReduceSum(powers, axes=[1, 2][miss:]),
        "l2norm": x / op.Sqrt(op.ReduceSum(op.Pow(x, 2 + 2 * miss), axes=[1]) + 0.25),
    }[name]
