"""Operators worked out from ONNX's text, where some release of its reference evaluator is wrong.

Each takes the opset, then the node's operands and attributes.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

Array = Any
_erf = np.vectorize(math.erf, otypes=[np.float64])


def _extreme(dtype: np.dtype[Any], sign: int) -> Any:
    if dtype.kind in "fb":
        return sign * np.inf if dtype.kind == "f" else sign > 0
    return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": lambda x, **how: np.max(x, initial=_extreme(x.dtype, -1), **how),
    "ReduceMin": lambda x, **how: np.min(x, initial=_extreme(x.dtype, 1), **how),
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}
REDUCTIONS = list(_REDUCTIONS)


def _reduce(
    name: str, _: int, x: Array, axes: Array = (), keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Array:
    axis = tuple(axes) if len(axes) or noop_with_empty_axes else None
    return np.asarray(_REDUCTIONS[name](x, axis=axis, keepdims=bool(keepdims))).astype(x.dtype)


def _softmax(name: str, opset: int, x: Array, axis: int | None = None) -> Array:
    shape = x.shape
    if opset < 13:
        x, axis = x.reshape(math.prod(shape[: 1 if axis is None else axis]), -1), 1
    axis = -1 if axis is None else axis
    if name == "Hardmax":
        result = np.zeros_like(x)
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
        return result.reshape(shape)
    x = x - x.max(axis, keepdims=True, initial=-np.inf)
    logs = x - np.log(np.exp(x).sum(axis, keepdims=True))
    return (np.exp(logs) if name == "Softmax" else logs).reshape(shape)


def per_channel(values: Array, rank: int) -> Array:
    return np.reshape(values, (-1, *[1] * (rank - 2)))


def _pad(
    _: int, x: Array, pads: Array, value: Array = None, axes: Array = None, mode: Any = "constant"
) -> Array:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    crops = np.maximum(-widths, 0)
    x = x[tuple(map(slice, crops[:, 0], x.shape - crops[:, 1]))]
    fill: dict[str, Any] = {} if value is None else {"constant_values": value}
    return np.pad(x, np.maximum(widths, 0), mode, **fill)


def _standardise(x: Array, axes: Any, epsilon: float) -> Array:
    return (x - x.mean(tuple(axes), keepdims=True)) / np.sqrt(
        x.var(tuple(axes), keepdims=True) + epsilon
    )


def _group_norm(
    _: int, x: Array, scale: Array, bias: Array, num_groups: int, epsilon: float, **_how: Any
) -> Array:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    y = _standardise(groups, [2], epsilon).reshape(x.shape)
    return y * per_channel(scale, x.ndim) + per_channel(bias, x.ndim)


def _batch_norm(_: int, x: Array, *statistics: Array, epsilon: float = 1e-5) -> Array:
    scale, bias, mean, variance = (per_channel(each, x.ndim) for each in statistics)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def _layer_norm(
    _: int, x: Array, scale: Array, bias: Array = 0, axis: int = -1, epsilon: float = 1e-5
) -> Array:
    return _standardise(x, range(axis % x.ndim, x.ndim), epsilon) * scale + bias


def _rms_norm(_: int, x: Array, scale: Array, axis: int = -1, epsilon: float = 1e-5) -> Array:
    squares = (x * x).mean(tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
    return x / np.sqrt(squares + epsilon) * scale


def _lrn(_: int, x: Array, size: int, alpha: float, beta: float = 0.75, bias: float = 1) -> Array:
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), (0, 0), (0, 0)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return x / (bias + alpha / size * total) ** beta


def _gelu(_: int, x: Array, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + _erf(x / math.sqrt(2)))


def _divide(_: int, a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _slice(
    _: int, x: Array, starts: Array, ends: Array, axes: Any = None, steps: Any = None
) -> Any:
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        # Unlike Python, ONNX clamps a start that is before the first element onto it.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def _dequantise(
    _: int, x: Array, scale: Array, zero: Array = 0, axis: int = 1, block_size: int = 0
) -> Array:
    def spread(values: Array) -> Array:
        if np.ndim(values) == 0:
            return values
        if block_size:
            return np.take(values, np.arange(x.shape[axis]) // block_size, axis)
        return np.reshape(values, (-1, *[1] * (x.ndim - 1 - axis % x.ndim)))

    return (x.astype(np.float64) - spread(zero)) * spread(scale)


def _scatter(
    _: int, x: Array, indices: Array, updates: Array, axis: int, reduction: str = ""
) -> Array:
    y, places = x.copy(), list(np.indices(indices.shape))
    places[axis] = indices
    if reduction:
        ufunc = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction]
        ufunc.at(y, tuple(places), updates)
    else:
        y[tuple(places)] = updates
    return y


def _one_hot(_: int, indices: Array, depth: Array, values: Array, axis: int = -1) -> Array:
    places = np.where(indices < 0, indices + depth, indices)
    return np.moveaxis(
        np.where(places[..., None] == np.arange(depth), values[1], values[0]), -1, axis
    )


FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: partial(_reduce, name) for name in REDUCTIONS},
    **{name: partial(_softmax, name) for name in ("Softmax", "LogSoftmax", "Hardmax")},
    "BatchNormalization": _batch_norm,
    "DequantizeLinear": _dequantise,
    "Div": _divide,
    "Erf": lambda _, x: _erf(x),
    "Gather": lambda _, x, indices, axis=0: np.take(x, indices, axis),
    "GatherElements": lambda _, x, indices, axis: np.take_along_axis(x, indices, axis),
    "Gelu": _gelu,
    "GroupNormalization": _group_norm,
    "HardSwish": lambda _, x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LayerNormalization": _layer_norm,
    "LpNormalization": lambda _, x, axis, p: x / np.linalg.norm(x, p, axis, keepdims=True),
    "LRN": _lrn,
    "Mean": lambda _, *xs: reduce(np.add, xs) / len(xs),
    "MeanVarianceNormalization": lambda _, x, axes=(0, 2, 3): _standardise(x, axes, 0),
    "Mish": lambda _, x: x * np.tanh(np.logaddexp(0, x)),
    "OneHot": _one_hot,
    "Pad": _pad,
    "Pow": lambda _, x, power: np.power(x, power).astype(x.dtype),
    "RMSNormalization": _rms_norm,
    "ScatterElements": _scatter,
    "Slice": _slice,
    "Softsign": lambda _, x: x / (1 + abs(x)),
}
