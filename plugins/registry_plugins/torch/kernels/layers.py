"""Kernels for convolution, pooling and normalisation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Sizes = Sequence[int]


class _Axis(NamedTuple):
    """How a window slides along one axis."""

    span: int
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int
    """How far ``ceil_mode`` lets the last window reach past the padding."""


def _axes(
    x: Tensor,
    kernel: Sizes,
    strides: Sizes,
    dilations: Sizes,
    pads: Sizes,
    auto_pad: str,
    ceil_mode: int = 0,
) -> list[_Axis]:
    axes = []
    for i, size in enumerate(x.shape[2:]):
        stride, dilation = strides[i] if strides else 1, dilations[i] if dilations else 1
        span = (kernel[i] - 1) * dilation + 1
        before, after = pads[i :: len(kernel)] if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            needed = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
            before = (needed + (auto_pad == "SAME_LOWER")) // 2
            after = needed - before
        last_start = size + before + after - span
        overhang = -last_start % stride if ceil_mode and auto_pad != "VALID" else 0
        if ceil_mode and last_start + overhang >= before + size:
            overhang -= stride  # a window that would start in the padding is dropped
        axes.append(_Axis(span, stride, dilation, before, after, overhang))
    return axes


def _padded(x: Tensor, axes: Sequence[_Axis], value: float = 0) -> Tensor:
    sides = [side for axis in reversed(axes) for side in (axis.before, axis.after)]
    return functional.pad(x, sides, value=value)


def _windows(padded: Tensor, axes: Sequence[_Axis], beyond: float = 0) -> Tensor:
    """Every window's elements, along a new last axis."""
    sides = [side for axis in reversed(axes) for side in (0, axis.overhang)]
    x = functional.pad(padded, sides, value=beyond)
    for index, axis in enumerate(axes, 2):
        x = x.unfold(index, axis.span, axis.stride)[..., :: axis.dilation]
    return x.flatten(padded.ndim)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    axes = _axes(x, kernel_shape or weight.shape[2:], strides, dilations, pads, auto_pad)
    if len(axes) > 3:
        raise NotImplementedError("torch convolves over at most three axes")
    convolve = getattr(functional, f"conv{len(axes)}d")
    return convolve(_padded(x, axes), weight, bias, strides or 1, 0, dilations or 1, group)


def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    wide = torch.promote_types(x.dtype, torch.float32)
    counted = _padded(x.new_ones(1, 1, *x.shape[2:]), axes, count_include_pad)
    total, count = (
        _windows(each, axes).sum(-1, dtype=wide) for each in (_padded(x, axes), counted)
    )
    return (total / count).to(x.dtype)


def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
) -> Tensor:
    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    return _windows(_padded(x, axes, lowest), axes, lowest).amax(-1)


def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    if training_mode:
        raise NotImplementedError("the torch executor has no training mode")
    scale, bias, mean, variance = (
        each.reshape(-1, *[1] * (x.ndim - 2)) for each in (scale, bias, mean, variance)
    )
    return ((x - mean) * (variance + epsilon).rsqrt() * scale + bias).to(x.dtype)


def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    if stash_type != 1:
        raise NotImplementedError("the torch executor has no stash_type but float32")
    axes = list(range(x.ndim)[axis:])
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes, keepdim=True)
    inverse = ((wide - mean).square().mean(axes, keepdim=True) + epsilon).rsqrt()
    y = ((wide - mean) * inverse).to(x.dtype) * scale
    return y if bias is None else y + bias, mean.float(), inverse.float()
