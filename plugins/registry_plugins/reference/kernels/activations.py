"""Activation functions."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.common import add_up, axis_of, broadcast_onto, per_channel
from registry_plugins.reference.kernels.table import MICROSOFT, Array, rounded

# erf(x) is tanh(x * P(x * x)) on [-4, 4], past which it rounds to 1. This P, with its highest power
# first, is a minimax fit. In float32 the result is within about 3 units in the last place.
_ERF_POLYNOMIAL = (
    *(5.4216547e-09, 2.7574798e-08, -4.7945937e-06, 8.459653e-05),
    *(-0.00061483815, -0.00019528826, 0.10276987, 1.1283792),
)
_ERF_BLOCK = 2**15  # Few enough values to stay in the processor's cache between the passes.


@rounded("Erf")
def erf(x: Array) -> Array:
    if x.dtype != np.float32:
        values = np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size)
        return values.reshape(x.shape).astype(x.dtype)
    source = x.ravel()
    y = np.empty_like(source)
    for start in range(0, len(source), _ERF_BLOCK):
        block = source[start : start + _ERF_BLOCK]
        squares = block * block
        squares.clip(0, 16, out=squares)
        total = squares * _ERF_POLYNOMIAL[0]
        for coefficient in _ERF_POLYNOMIAL[1:-1]:
            total += coefficient
            total *= squares
        total += _ERF_POLYNOMIAL[-1]
        total *= block
        np.tanh(total, out=y[start : start + _ERF_BLOCK])
    return y.reshape(x.shape)


@rounded("Gelu")
@rounded("Gelu", MICROSOFT)
def gelu(x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    if approximate == "tanh":
        y = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        y = erf(x * math.sqrt(0.5))
    y += 1
    y *= 0.5
    y *= x
    return y


@rounded("BiasGelu", MICROSOFT)
def bias_gelu(x: Array, bias: Array) -> Array:
    return gelu(x + broadcast_onto(bias, x.shape))


@rounded("FastGelu", MICROSOFT)
def fast_gelu(x: Array, bias: Array = None) -> Array:
    return gelu(x if bias is None else x + broadcast_onto(bias, x.shape), approximate="tanh")


@rounded("BiasSplitGelu", MICROSOFT)
def bias_split_gelu(x: Array, bias: Array) -> Array:
    left, right = np.split(x + broadcast_onto(bias, x.shape), 2, axis=-1)
    return left * gelu(right)


@rounded("QuickGelu", MICROSOFT)
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return x * sigmoid(alpha * x)


@rounded("Sigmoid")
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


@rounded("Relu")
def relu(x: Array) -> Array:
    return x.clip(0, np.inf) if x.dtype.kind == "f" else np.maximum(x, x.dtype.type(0))


@rounded("LeakyRelu")
def leaky_relu(x: Array, alpha: float = 0.01) -> Array:
    if 0 < alpha <= 1:  # Much quicker than a choice for each element.
        return np.maximum(x, x * alpha)
    return np.where(x < 0, x * alpha, x)


@rounded("PRelu")
def prelu(x: Array, slope: Array, *, opset: int) -> Array:
    if opset < 7 and slope.ndim == 1 and slope.size > 1:
        slope = per_channel(slope, x)
    return np.where(x < 0, x * broadcast_onto(slope, x.shape), x)


@rounded("ThresholdedRelu")
def thresholded_relu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@rounded("Elu")
def elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@rounded("Selu")
def selu(x: Array, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return gamma * elu(x, alpha)


@rounded("Celu")
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


@rounded("HardSigmoid")
def hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@rounded("HardSwish")
def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, 1 / 6)


@rounded("Softplus")
def softplus(x: Array) -> Array:
    return relu(x) + np.log1p(np.exp(-abs(x)))


@rounded("Softsign")
def softsign(x: Array) -> Array:
    return x / (1 + abs(x))


@rounded("Mish")
def mish(x: Array) -> Array:
    return x * np.tanh(softplus(x))


@rounded("Affine")
def affine(x: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
    return alpha * x + beta


@rounded("ScaledTanh")
def scaled_tanh(x: Array, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * np.tanh(beta * x)


# Recurrent layers and fused operators name these. Each has the number of parameters that it takes.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], int]] = {
    "affine": (affine, 2),
    "clip": (np.clip, 2),
    "elu": (elu, 1),
    "hardsigmoid": (hard_sigmoid, 2),
    "hardswish": (hard_swish, 0),
    "leakyrelu": (leaky_relu, 1),
    "relu": (relu, 0),
    "scaledtanh": (scaled_tanh, 2),
    "selu": (selu, 2),
    "sigmoid": (sigmoid, 0),
    "softplus": (softplus, 0),
    "softsign": (softsign, 0),
    "tanh": (np.tanh, 0),
    "thresholdedrelu": (thresholded_relu, 1),
}


def find_activation(name: str) -> tuple[Callable[..., Array], int]:
    if name.lower() not in ACTIVATIONS:
        raise UnsupportedError(f"the activation {name} is not implemented")
    return ACTIVATIONS[name.lower()]


def _as_rows(x: Array, axis: int | None, opset: int) -> tuple[Array, int]:
    """Find the axis to normalise. Before opset 13, it is all the axes from ``axis`` on."""
    if opset >= 13:
        return x, axis_of(-1 if axis is None else axis, x.ndim)
    first = axis_of(1 if axis is None else axis, x.ndim)
    return x.reshape(math.prod(x.shape[:first]), math.prod(x.shape[first:])), 1


@rounded("Softmax")
def softmax(x: Array, *, opset: int = 13, axis: int | None = None) -> Array:
    rows, axis = _as_rows(x, axis, opset)
    y = rows - rows.max(axis, keepdims=True, initial=-np.inf)
    np.exp(y, out=y)
    y /= add_up(y, axis).astype(y.dtype)
    return y.reshape(x.shape)


@rounded("LogSoftmax")
def log_softmax(x: Array, *, opset: int, axis: int | None = None) -> Array:
    rows, axis = _as_rows(x, axis, opset)
    y = rows - rows.max(axis, keepdims=True, initial=-np.inf)
    y -= np.log(add_up(np.exp(y), axis)).astype(y.dtype)
    return y.reshape(x.shape)


@rounded("Hardmax")
def hardmax(x: Array, *, opset: int, axis: int | None = None) -> Array:
    rows, axis = _as_rows(x, axis, opset)
    y = np.zeros_like(rows)
    if y.size:
        np.put_along_axis(y, rows.argmax(axis, keepdims=True), 1, axis)
    return y.reshape(x.shape)
