"""Operators that reshape, join, cut and fill tensors."""

import math
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.common import axis_of, integers, require
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded


@exact("Shape")
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@exact("Size")
def size_of(x: Array) -> Array:
    return np.int64(x.size)


@exact("Reshape")
def reshape(x: Array, shape: Any, *, allowzero: int = 0) -> Array:
    sizes = integers(shape)
    require(min(sizes, default=0) >= -1, "a size is negative")
    if not allowzero:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


@exact("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    require(abs(axis) <= x.ndim, "the axis is out of range")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@exact("Squeeze")
def squeeze(x: Array, axes: Any = ()) -> Array:
    return x.squeeze(tuple({axis_of(axis, x.ndim) for axis in integers(axes)}) or None)


@exact("Unsqueeze")
def unsqueeze(x: Array, axes: Any) -> Array:
    return np.expand_dims(x, integers(axes))


@exact("Transpose")
def transpose(x: Array, *, perm: list[int] | None = None) -> Array:
    return x.transpose(perm or None)


@exact("Expand")
def expand(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(integers(shape))))


@exact("Tile")
def tile(x: Array, repeats: Array) -> Array:
    require(repeats.shape == (x.ndim,), "there must be one count for each axis")
    return np.tile(x, integers(repeats))


@exact("Concat")
def concat(*inputs: Array, axis: int = 1) -> Array:
    return np.concatenate(inputs, axis, casting="no")


@exact("Split")
def split_(
    x: Array, split: Any = (), *, output_count: int, axis: int = 0, num_outputs: int = 0
) -> tuple[Array, ...]:
    length, sizes = x.shape[axis_of(axis, x.ndim)], integers(split)
    if not sizes:
        sizes = [-(-length // output_count)] * output_count
        if num_outputs:  # Only then may the last part be smaller.
            sizes[-1] = length - sum(sizes[:-1])
    is_valid = len(sizes) == output_count and sum(sizes) == length and min(sizes) >= 0
    require(is_valid, "the parts do not fill the axis")
    return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=np.int64), axis))


@exact("Slice")
@exact("DynamicSlice")
def slice_(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    starts = integers(starts)
    axes = range(len(starts)) if axes is None else integers(axes)
    steps = [1] * len(starts) if steps is None else integers(steps)
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, integers(ends), axes, steps, strict=True):
        # Unlike Python, ONNX clamps a start that is before the first element onto it.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[(*index, ...)]


@exact("Pad")
def pad(
    x: Array,
    pads: Any,
    value: Any = None,
    axes: Array = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Array:
    chosen = list(range(x.ndim)) if axes is None else integers(axes)
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[chosen] = np.reshape(pads, (2, len(chosen))).T
    shape = x.shape + widths.sum(1)
    require(all(shape >= 0), "the pads remove more than there is")
    crops, widths = np.maximum(-widths, 0), np.maximum(widths, 0)
    x = x[(*map(slice, crops[:, 0], np.maximum(x.shape - crops[:, 1], 0)), ...)]
    require(mode != "reflect" or all(widths.max(1) < np.maximum(x.shape, 1)), "a pad is too wide")
    if mode != "constant":
        return np.pad(x, widths, mode) if widths.any() else x
    if value is None or not np.size(value):
        value = "" if x.dtype.kind == "O" else 0
    y: Array = np.full(shape, np.reshape(value, ()), x.dtype)
    if x.size:
        y[(*map(slice, widths[:, 0], widths[:, 0] + x.shape), ...)] = x
    return y


@exact("ConstantOfShape")
def constant_of_shape(shape: Array, *, value: Array = None) -> Array:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return np.full(integers(shape), fill, fill.dtype)


@rounded("Range")
def range_(start: Array, limit: Array, delta: Array, *, stash_type: Literal[1] = 1) -> Array:
    if start.dtype.kind != "f":
        return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)
    count = math.ceil((limit - start).item() / delta.item())
    return start.item() + np.arange(max(count, 0)) * delta.item()


@exact("Trilu")
@exact("Trilu", MICROSOFT)
def trilu(x: Array, k: Array = None, *, upper: int = 1) -> Array:
    require(x.ndim >= 2, "the input must be a matrix")
    diagonals = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    limit = 0 if k is None else k.item()
    return np.where(diagonals >= limit if upper else diagonals <= limit, x, np.zeros((), x.dtype))
