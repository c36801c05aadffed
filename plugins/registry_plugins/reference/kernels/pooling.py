"""Pools."""

import functools
import math
from typing import Any

import numpy as np

from registry_plugins.reference.kernels.common import add_up, lowest, require
from registry_plugins.reference.kernels.table import MICROSOFT, Array, rounded
from registry_plugins.reference.kernels.windows import Windows


@rounded("MaxPool", forwards_to=Windows)
def max_pool(x: Array, *, output_count: int, storage_order: int = 0, **geometry: Any) -> Any:
    windows = Windows(x.shape, **geometry)
    # ONNX does not say what NaN does here. onnxruntime and OpenVINO mostly pass over it.
    y = functools.reduce(np.fmax, windows.taps(x, lowest(x.dtype)))
    if output_count == 1:
        return y
    places = np.arange(x.size).reshape(x.shape)
    if storage_order:
        places = places.reshape(*x.shape[:2], *x.shape[:1:-1])
        places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1))
    indices = np.full(y.shape, -1, np.int64)
    for values, place in zip(windows.taps(x), windows.taps(places, -1), strict=True):
        np.copyto(indices, place, where=(indices < 0) & (values == y))
    return y, indices


@rounded("AveragePool", forwards_to=Windows)
def average_pool(x: Array, *, count_include_pad: int = 0, **geometry: Any) -> Array:
    windows = Windows(x.shape, **geometry)
    counts = np.ones(())
    for axis, (before, after) in enumerate(windows.padding):
        starts = np.arange(windows.counts[axis]) * windows.strides[axis] - before
        cells = starts[:, None] + np.arange(windows.kernel[axis]) * windows.dilations[axis]
        if count_include_pad:
            is_counted = cells < x.shape[2 + axis] + after
        else:
            is_counted = (cells >= 0) & (cells < x.shape[2 + axis])
        counts = np.multiply.outer(counts, is_counted.sum(1))
    return _window_sums(x, windows) / counts


@rounded("LpPool", forwards_to=Windows)
def lp_pool(x: Array, *, p: float = 2, **geometry: Any) -> Array:
    return _window_sums(abs(x) ** p, Windows(x.shape, **geometry)) ** (1 / p)


def _window_sums(x: Array, windows: Windows) -> Array:
    total = np.zeros((*x.shape[:2], *windows.counts))
    for values in windows.taps(x):
        total += values
    return total


def _image_axes(x: Array) -> tuple[int, ...]:
    require(x.ndim > 2 and math.prod(x.shape[2:]), "there is nothing to pool")
    return tuple(range(2, x.ndim))


@rounded("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return add_up(x, _image_axes(x)) / math.prod(x.shape[2:])


@rounded("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return x.max(_image_axes(x), keepdims=True)


@rounded("GlobalLpPool")
def global_lp_pool(x: Array, *, p: float = 2) -> Array:
    return add_up(abs(x) ** p, _image_axes(x)) ** (1 / p)


@rounded("MaxRoiPool")
def max_roi_pool(
    x: Array, rois: Array, *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Array:
    y = np.zeros((len(rois), x.shape[1], *pooled_shape), x.dtype)
    scaled = rois[:, 1:] * spatial_scale
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64).tolist()
    for number, (left, top, right, bottom) in enumerate(corners):
        rows, columns = _bins(top, bottom, pooled_shape[0]), _bins(left, right, pooled_shape[1])
        for row, column in np.ndindex(*pooled_shape):
            region = x[int(rois[number, 0]), :, rows[row], columns[column]]
            if region.size:
                y[number, :, row, column] = region.max((1, 2))
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    """Cover a range of pixels with bins of equal size, widened to whole pixels."""
    size = np.float32(max(last - first + 1, 1)) / np.float32(count)
    edges = np.arange(count + 1, dtype=np.float32) * size
    starts = np.maximum(np.floor(edges[:-1]).astype(int) + first, 0)
    ends = np.maximum(np.ceil(edges[1:]).astype(int) + first, 0)
    return list(map(slice, starts, ends))


@rounded("NhwcMaxPool", MICROSOFT, forwards_to=Windows)
def nhwc_max_pool(x: Array, **geometry: Any) -> Array:
    return np.moveaxis(max_pool(np.moveaxis(x, -1, 1), output_count=1, **geometry), 1, -1)
