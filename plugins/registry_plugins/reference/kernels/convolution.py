"""Convolutions, as matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from registry_plugins.reference.kernels.activations import find_activation
from registry_plugins.reference.kernels.common import per_channel, require
from registry_plugins.reference.kernels.table import MICROSOFT, Array, rounded
from registry_plugins.reference.kernels.windows import AutoPad, Windows

# Patches are copied out this many values at a time, which bounds the memory of a large image.
_PATCH_VALUES = 2**20


@rounded("Conv")
def conv(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: AutoPad = "NOTSET",
) -> Array:
    require(x.shape[1] == w.shape[1] * group, "the input and the filters differ in channels")
    require(tuple(kernel_shape) in ((), w.shape[2:]), "kernel_shape is not that of the filters")
    windows = Windows(
        x.shape,
        kernel_shape=w.shape[2:],
        strides=strides,
        dilations=dilations,
        pads=pads,
        auto_pad=auto_pad,
    )
    view = windows.view(x)
    depth, row_length = math.prod(w.shape[1:]), math.prod(windows.counts[1:])
    filters = w.reshape(group, len(w) // group, depth)
    y = np.empty((len(x), group, len(w) // group, math.prod(windows.counts)), x.dtype)
    row_count = max(_PATCH_VALUES // max(group * depth * row_length, 1), 1)
    item_count = max(row_count // windows.counts[0], 1)
    whole = [slice(None)] * (x.ndim - 1)
    for item in range(0, len(x), item_count):
        items = slice(item, item + item_count)
        for row in range(0, windows.counts[0], row_count):
            target = y[items, ..., row * row_length : (row + row_count) * row_length]
            patches = np.ascontiguousarray(view[(items, *whole, slice(row, row + row_count))])
            np.matmul(filters, patches.reshape(len(target), group, depth, -1), out=target)
    result = y.reshape(len(x), len(w), *windows.counts)
    if bias is not None:
        result += per_channel(bias, result)
    return result


@rounded("ConvTranspose")
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: AutoPad = "NOTSET",
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
) -> Array:
    require(x.ndim == w.ndim and x.shape[1] == len(w), "the input does not fit the filters")
    require(tuple(kernel_shape) in ((), w.shape[2:]), "kernel_shape is not that of the filters")
    rank, sizes, kernel = x.ndim - 2, np.array(x.shape[2:]), w.shape[2:]
    steps, gaps = np.array(strides or [1] * rank), np.array(dilations or [1] * rank)
    span = (sizes - 1) * steps + 1
    full = span + (np.array(kernel) - 1) * gaps + np.array(output_padding or 0)
    before, after = np.reshape(pads or [0] * 2 * rank, (2, rank))
    wanted = full - before - after
    if output_shape or auto_pad.startswith("SAME"):
        wanted = np.array(output_shape[-rank:]) if output_shape else sizes * steps
        before = (np.maximum(full - wanted, 0) + (auto_pad != "SAME_UPPER")) // 2
    require(all(wanted > 0) and all(sizes > 0), "the input is too small for the padding")

    channels = w.shape[1] * group
    filters = w.reshape(group, len(w) // group, -1).swapaxes(1, 2)
    sources = np.ascontiguousarray(x).reshape(len(x), group, len(w) // group, math.prod(sizes))
    shares = (filters @ sources).reshape(len(x), channels, *kernel, *sizes)
    y: Any = np.zeros((len(x), channels, *np.maximum(full, before + wanted)), x.dtype)
    for cell in np.ndindex(*kernel):
        start = cell * gaps
        y[(..., *map(slice, start, start + span, steps))] += shares[(*np.s_[:, :], *cell)]
    y = y[(..., *map(slice, before, before + wanted))]
    return y if bias is None else y + per_channel(bias, y)


@rounded("FusedConv", MICROSOFT, forwards_to=conv)
def fused_conv(
    x: Array,
    w: Array,
    bias: Array = None,
    residual: Array = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Array:
    y = conv(x, w, bias, **options)
    if residual is not None:
        require(residual.shape == y.shape, "the residual does not fit the output")
        y += residual
    return find_activation(activation)[0](y, *activation_params) if activation else y


@rounded("NhwcConv", MICROSOFT, forwards_to=conv)
def nhwc_conv(x: Array, w: Array, bias: Array = None, **options: Any) -> Array:
    return np.moveaxis(conv(np.moveaxis(x, -1, 1), np.moveaxis(w, -1, 1), bias, **options), 1, -1)
