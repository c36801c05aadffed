"""Operators that reduce or accumulate along axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from registry_plugins.reference.kernels.common import add_up, axis_of, integers, lowest
from registry_plugins.reference.kernels.table import Array, rounded

Axes = tuple[int, ...]


def _largest(x: Array, axes: Axes) -> Array:
    return x.max(axes, keepdims=True, initial=lowest(x.dtype))


def _smallest(x: Array, axes: Axes) -> Array:
    highest = np.inf if x.dtype.kind == "f" else ~np.array(lowest(x.dtype), x.dtype)
    return x.min(axes, keepdims=True, initial=highest)


def _mean(x: Array, axes: Axes) -> Array:
    return x.sum(axes, np.float64, keepdims=True) / math.prod(x.shape[axis] for axis in axes)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    wide = x.astype(np.float64)
    peak = np.nan_to_num(_largest(wide, axes), posinf=0, neginf=0)
    return np.log(add_up(np.exp(wide - peak), axes)) + peak


_REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "ReduceL1": lambda x, axes: add_up(abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(add_up(np.square(x, dtype=np.float64), axes)),
    "ReduceLogSum": lambda x, axes: np.log(add_up(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _largest,
    "ReduceMean": _mean,
    "ReduceMin": _smallest,
    "ReduceProd": lambda x, axes: x.prod(axes, x.dtype, keepdims=True),
    "ReduceSum": add_up,
    "ReduceSumSquare": lambda x, axes: add_up(x * x, axes),
}


def _reduce(
    function: Callable[[Array, Axes], Array],
    x: Array,
    axes: Any = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Array:
    chosen = tuple({axis_of(axis, x.ndim) for axis in integers(axes)})
    if not chosen and not noop_with_empty_axes:
        chosen = tuple(range(x.ndim))
    y = np.asarray(function(x, chosen), x.dtype)
    return y if keepdims else y.squeeze(chosen)


def _position(
    find: Callable[..., Array],
    x: Array,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Array:
    size = x.shape[axis_of(axis, x.ndim)]
    if select_last_index:
        return np.int64(size - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims)))
    return np.int64(find(x, axis, keepdims=bool(keepdims)))


for _name, _function in _REDUCTIONS.items():
    rounded(_name)(functools.partial(_reduce, _function))
rounded("ArgMax")(functools.partial(_position, np.argmax))
rounded("ArgMin")(functools.partial(_position, np.argmin))


@rounded("CumSum")
def cum_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    rows = np.moveaxis(x, axis.item(), -1)[..., order]
    sums = rows.cumsum(-1, np.float64 if x.dtype.kind == "f" else x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[..., :1]), sums[..., :-1]], -1)
    return np.moveaxis(sums[..., order], -1, axis.item())
