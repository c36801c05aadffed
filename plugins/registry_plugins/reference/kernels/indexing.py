"""Operators that gather, scatter and select by index."""

from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.common import axis_of, require
from registry_plugins.reference.kernels.table import Array, exact, rounded

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "mean": np.add}


@exact("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    size = x.shape[axis_of(axis, x.ndim)]
    if not x.size:  # Only then does numpy skip this check.
        require(np.all((indices >= -size) & (indices < size)), "an index is out of range")
    return np.asarray(x[(slice(None),) * (axis % x.ndim) + (indices,)], x.dtype)


def _element_places(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    require(indices.ndim == x.ndim, "the indices and the data differ in rank")
    places = list(np.indices(indices.shape, sparse=True))
    places[axis_of(axis, x.ndim)] = indices
    return tuple(places)


@exact("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_element_places(x, indices, axis)]


@exact("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "the batches differ in shape")
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(x[(*batches, *np.moveaxis(indices, -1, 0))], x.dtype)


def _scatter(x: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    y = x.copy()
    if reduction == "none":
        y[places] = updates
        return y
    _COMBINE[reduction].at(y, places, updates)
    if reduction != "mean":
        return y
    counts = np.ones(x.shape, np.int64)
    np.add.at(counts, places, 1)
    return y / counts if x.dtype.kind == "f" else (y // counts).astype(x.dtype)


@rounded("Scatter")
@rounded("ScatterElements")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    require(updates.shape == indices.shape, "the updates and the indices differ in shape")
    return _scatter(x, _element_places(x, indices, axis), updates, reduction)


@rounded("ScatterND")
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    expected = indices.shape[:-1] + x.shape[indices.shape[-1] :]
    require(updates.shape == expected, "the updates do not fit the indices")
    # An extra axis in front lets an empty index address the whole tensor.
    places = (np.zeros(indices.shape[:-1], np.int64), *np.moveaxis(indices, -1, 0))
    return _scatter(x[None], places, updates, reduction)[0]


@exact("NonZero")
def non_zero(x: Array) -> Array:
    return np.argwhere(x).T.astype(np.int64)


@exact("OneHot")
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, places = int(depth.item()), indices.astype(np.int64)
    require(count > 0 and values.shape == (2,), "the depth or the values are not valid")
    places = np.where(places < 0, places + count, places)
    is_hot = np.moveaxis(places[..., None] == np.arange(count), -1, axis)
    return values[is_hot.astype(np.int64)]


@rounded("TopK")
def top_k(
    x: Array, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """Put the lower index first among equal values. With ``sorted=0``, any order is right."""
    rows, count = np.moveaxis(x, axis, -1), int(np.reshape(k, ()))
    require(0 <= count <= rows.shape[-1], "k is out of range")
    if largest:
        order = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(rows, kind="stable")
    indices = np.moveaxis(order[..., :count], -1, axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


@exact("NonMaxSuppression")
def non_max_suppression(
    boxes: Array,
    scores: Array,
    limit: Array = None,
    iou_threshold: Array = None,
    score_threshold: Array = None,
    *,
    center_point_box: int = 0,
) -> Array:
    require(boxes.shape == (len(scores), scores.shape[2], 4), "the boxes do not fit the scores")
    most = 0 if limit is None else limit.item()
    overlap_limit = 0 if iou_threshold is None else iou_threshold.item()
    require(0 <= overlap_limit <= 1, "iou_threshold is out of range")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        lows, highs = first - second / 2, first + second / 2
    else:
        lows, highs = np.minimum(first, second), np.maximum(first, second)
    selected = []
    for item, label in np.ndindex(scores.shape[:2]):
        order = np.argsort(-scores[item, label], kind="stable")
        if score_threshold is not None:
            order = order[scores[item, label, order] > score_threshold.item()]
        for _ in range(most):
            if not order.size:
                break
            selected.append((item, label, order[0]))
            overlaps = _overlaps_with_first(lows[item, order], highs[item, order])
            order = order[1:][~(overlaps[1:] > overlap_limit)]
    return np.array(selected, np.int64).reshape(-1, 3)


def _overlaps_with_first(lows: Array, highs: Array) -> Array:
    """Work out each box's intersection over union with the first box."""
    areas = (highs - lows).prod(1)
    shared = np.maximum(np.minimum(highs, highs[0]) - np.maximum(lows, lows[0]), 0).prod(1)
    return shared / (areas[0] + areas - shared)


@exact("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    require(np.all((lengths >= 0) & (lengths <= x.shape[time_axis])), "a length is out of range")
    y = x.copy()
    for row, length in zip(np.moveaxis(y, batch_axis, 0), lengths, strict=True):
        row[:length] = row[:length][::-1]
    return y
