"""Convolutions and pools in plain numpy, in the manner of ``general.py``."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from registry.formats.onnx.formulas.general import Array, per_channel


def _windows(x: Array, kernel: Any, how: dict[str, Any]) -> tuple[Array, Array]:
    """Each window's values and places, on a last axis. Padding is at -1, and overhang at -2."""
    rank, sizes = len(kernel), np.array(x.shape[2:])
    strides, dilations = (np.array(how.get(key, [1] * rank)) for key in ("strides", "dilations"))
    reach = (np.array(kernel) - 1) * dilations + 1
    before, after = np.reshape(how.get("pads", [0] * 2 * rank), (2, rank))
    if how.get("auto_pad", "").startswith("SAME"):
        total = np.maximum((-(-sizes // strides) - 1) * strides + reach - sizes, 0)
        before = (total + (how["auto_pad"] == "SAME_LOWER")) // 2
        after = total - before
    room = sizes + before + after - reach
    counts = (-(-room // strides) if how.get("ceil_mode") else room // strides) + 1
    counts -= (counts - 1) * strides >= sizes + before if how.get("ceil_mode") else 0
    places: Array = np.arange(x.size).reshape(x.shape)
    places = np.pad(places, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=-1)
    places = np.pad(places, [(0, 0), (0, 0), *((0, s) for s in strides)], constant_values=-2)
    taps = [
        places[(..., *map(slice, start, start + (counts - 1) * strides + 1, strides))]
        for start in np.array(list(np.ndindex(*kernel))) * dilations
    ]
    places = np.stack(taps, axis=-1)
    return np.append(x, np.zeros(2, x.dtype))[places], places


def _average_pool(_: int, x: Array, **how: Any) -> Array:
    values, places = _windows(x, how["kernel_shape"], how)
    return values.sum(-1) / (places >= -how.get("count_include_pad", 0)).sum(-1)


def _max_pool(_: int, x: Array, **how: Any) -> tuple[Array, ...]:
    values, places = _windows(x, how["kernel_shape"], how)
    best = np.where(places >= 0, values, np.nan)
    best = np.nanargmax(best, axis=-1, keepdims=True) if x.size else places[..., :1]
    return tuple(np.take_along_axis(each, best, -1)[..., 0] for each in (values, places))


def _lp_pool(_: int, x: Array, p: int = 2, **how: Any) -> Array:
    return (abs(_windows(x, how["kernel_shape"], how)[0]) ** p).sum(-1) ** (1 / p)


def _conv(_: int, x: Array, w: Array, bias: Array = 0, group: int = 1, **how: Any) -> Array:
    windows = np.split(_windows(x, w.shape[2:], how)[0], group, axis=1)
    filters = np.split(w.reshape(*w.shape[:2], -1), group)
    parts = map(partial(np.einsum, "nc...k,mck->nm..."), windows, filters)
    return np.concatenate(list(parts), axis=1) + per_channel(bias, x.ndim)


def _conv_transpose(_: int, x: Array, w: Array, bias: Array = 0, **how: Any) -> Array:
    rank, sizes, group = x.ndim - 2, np.array(x.shape[2:]), how.get("group", 1)
    strides, dilations = (np.array(how.get(key, [1] * rank)) for key in ("strides", "dilations"))
    span = (sizes - 1) * strides + 1
    full = span + (np.array(w.shape[2:]) - 1) * dilations + how.get("output_padding", 0)
    y: Array = np.zeros((len(x), w.shape[1] * group, *full))
    parts = zip(np.split(x, group, 1), np.split(w, group), np.split(y, group, 1), strict=True)
    for (source, filters, target), tap in product(parts, np.ndindex(w.shape[2:])):
        start = tap * dilations
        share = np.einsum("nc...,cm->nm...", source, filters[(..., *tap)])
        target[(..., *map(slice, start, start + span, strides))] += share
    before, after = np.reshape(how.get("pads", [0] * 2 * rank), (2, rank))
    if "auto_pad" in how:
        total = full - sizes * strides
        before = (total + (how["auto_pad"] == "SAME_LOWER")) // 2
        after = total - before
    return y[(..., *map(slice, before, full - after))] + per_channel(bias, x.ndim)


def _global(pool: Callable[..., Array], _: int, x: Array) -> Array:
    return pool(x, axis=tuple(range(2, x.ndim)), keepdims=True)


FORMULAS: dict[str, Callable[..., Any]] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "GlobalAveragePool": partial(_global, np.mean),
    "GlobalMaxPool": partial(_global, np.max),
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
}
