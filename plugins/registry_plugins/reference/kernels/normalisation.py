"""Normalisation layers. Each subtracts the mean before it squares, so a large mean costs little."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from registry_plugins.reference.kernels.activations import sigmoid
from registry_plugins.reference.kernels.common import (
    add_up,
    axis_of,
    broadcast_onto,
    convert,
    dtype_of,
    per_channel,
    require,
    widen,
)
from registry_plugins.reference.kernels.indexing import gather
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded


def _mean(x: Array, axes: Iterable[int]) -> Array:
    chosen = tuple(axes)
    return add_up(x, chosen) / math.prod(x.shape[axis] for axis in chosen)


def _centre(x: Array, axes: Iterable[int]) -> tuple[Array, Array]:
    """Subtract the mean, and return the differences and the mean."""
    mean = _mean(x, axes)
    rounded_mean = mean.astype(x.dtype)
    centred = x - rounded_mean
    centred -= (mean - rounded_mean).astype(x.dtype)
    return centred, rounded_mean


def _inverse_root(x: Array, axes: Iterable[int], epsilon: float) -> Array:
    """Return one over the root of the mean square."""
    return (1 / np.sqrt(_mean(x * x, axes) + epsilon)).astype(x.dtype)


def _standardise(x: Array, axes: Iterable[int], epsilon: float) -> tuple[Array, Array, Array]:
    """Return the standardised values, their mean, and one over their deviation."""
    y, mean = _centre(x, axes)
    inverse = _inverse_root(y, axes, epsilon)
    y *= inverse
    return y, mean, inverse


@exact("LayerNormalization")
def layer_norm(
    x: Array,
    scale: Array,
    bias: Array = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, ...]:
    y, mean, inverse = _standardise(widen(x), range(axis_of(axis, x.ndim), x.ndim), epsilon)
    y *= broadcast_onto(widen(scale), x.shape)
    if bias is not None:
        y += broadcast_onto(widen(bias), x.shape)
    stash = dtype_of(stash_type)
    return convert(y, scale.dtype), mean.astype(stash), inverse.astype(stash)


@exact("RMSNormalization")
@exact("SimplifiedLayerNormalization")
def rms_norm(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, ...]:
    wide = widen(x)
    inverse = _inverse_root(wide, range(axis_of(axis, x.ndim), x.ndim), epsilon)
    y = wide * inverse
    y *= broadcast_onto(widen(scale), x.shape)
    return convert(y, scale.dtype), inverse.astype(dtype_of(stash_type))


def _skip_sum(x: Array, skip: Array, bias: Array) -> Array:
    require(skip.shape[-2:] == x.shape[-2:], "the skip does not fit the input")
    total = widen(x) + broadcast_onto(widen(skip), x.shape)
    if bias is not None:
        total += broadcast_onto(widen(bias), x.shape)
    return total


@exact("SkipLayerNormalization", MICROSOFT)
def skip_layer_norm(
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array = None,
    bias: Array = None,
    *,
    output_count: int,
    epsilon: float = 1e-12,
) -> tuple[Array, ...]:
    total = _skip_sum(x, skip, bias)
    outputs = layer_norm(total, gamma, beta, epsilon=epsilon)
    return (*outputs, convert(total, x.dtype)) if output_count > 3 else outputs


@exact("SkipSimplifiedLayerNormalization", MICROSOFT)
def skip_rms_norm(
    x: Array, skip: Array, gamma: Array, bias: Array = None, *, epsilon: float = 1e-12
) -> tuple[Array, ...]:
    total = _skip_sum(x, skip, bias)
    y, inverse = rms_norm(total, gamma, epsilon=epsilon)
    return y, np.zeros_like(inverse), inverse, convert(total, x.dtype)


@exact("EmbedLayerNormalization", MICROSOFT)
def embed_layer_norm(
    ids: Array,
    segment_ids: Array,
    words: Array,
    positions: Array,
    segments: Array,
    gamma: Array,
    beta: Array,
    mask: Array = None,
    position_ids: Array = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    require(ids.ndim == 2, "the ids must have rank 2")
    for other in (segment_ids, mask):
        require(other is None or other.shape == ids.shape, "the inputs differ in shape")
    if position_ids is None:
        position_ids = np.arange(ids.shape[1])
    total: Array = 0
    for table, indices in ((words, ids), (positions, position_ids), (segments, segment_ids)):
        if indices is not None:
            require(indices.min(initial=0) >= 0, "an id is negative")
            total = total + widen(gather(table, broadcast_onto(indices, ids.shape)))
    lengths = np.zeros(len(ids)) if mask is None else (mask == 1).sum(1)
    y = layer_norm(total, gamma, beta, epsilon=epsilon)[0]
    return y, lengths.astype(np.int32), convert(total, words.dtype)


@exact("QEmbedLayerNormalization", MICROSOFT)
def quantised_embed_layer_norm(
    ids: Array, segment_ids: Array, *inputs: Array, epsilon: float = 1e-12
) -> tuple[Array, ...]:
    """Take five tables of codes, then the mask, five scales and five zero points."""
    tables = []
    for codes, scale, zero in zip(inputs[:5], inputs[6:11], inputs[11:], strict=True):
        tables.append(None if codes is None else (codes.astype(np.float32) - zero) * scale)
    words, positions, segments, gamma, beta = tables
    return embed_layer_norm(
        ids, segment_ids, words, positions, segments, gamma, beta, inputs[5], epsilon=epsilon
    )


@rounded("BatchNormalization")
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: Literal[1] = 1,
) -> tuple[Array, ...]:
    running: tuple[Array, ...] = ()
    if training_mode:
        axes = (0, *range(2, x.ndim))
        centred, seen_mean = _centre(x, axes)
        seen = seen_mean.ravel(), _mean(centred * centred, axes).ravel()
        running = tuple(momentum * np.stack([mean, variance]) + (1 - momentum) * np.stack(seen))
        mean, variance = seen
    statistics = [mean, scale / np.sqrt(variance.astype(np.float64) + epsilon), bias]
    if spatial:
        statistics = [per_channel(values, x[:, None] if x.ndim < 2 else x) for values in statistics]
    mean, factor, bias = (values.astype(x.dtype) for values in statistics)
    y = x - mean
    y *= factor
    y += bias
    return y, *running


@rounded("InstanceNormalization")
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    require(x.ndim > 2, "the input has no image axes")
    return group_norm(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@rounded("GroupNormalization")
def group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    opset: int = 21,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    size, rest = divmod(x.shape[1], num_groups)
    require(not rest, "the groups do not divide the channels")
    if opset < 21:  # There was one scale and bias for each group.
        scale, bias = scale.repeat(size), bias.repeat(size)
    groups = x.reshape(len(x), num_groups, size * math.prod(x.shape[2:]))
    y = _standardise(groups, [2], epsilon)[0].reshape(x.shape)
    y *= per_channel(scale, x)
    y += per_channel(bias, x)
    return y


@rounded("GroupNorm", MICROSOFT)
def fused_group_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    *,
    groups: int,
    activation: Literal[0, 1],
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Array:
    axis = -1 if channels_last else 1
    y = group_norm(np.moveaxis(x, axis, 1), gamma, beta, num_groups=groups, epsilon=epsilon)
    return np.moveaxis(y * sigmoid(y) if activation else y, 1, axis)


@rounded("MeanVarianceNormalization")
def mean_variance_norm(
    x: Array, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Array:
    chosen = axes or range(x.ndim)
    centred = _centre(x, chosen)[0]
    return centred / (np.sqrt(_mean(centred * centred, chosen)) + epsilon)


@rounded("LpNormalization")
def lp_norm(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    norms = add_up(abs(x.astype(np.float64)) ** p, axis) ** (1 / p)
    return x / np.where(norms == 0, 1, norms)


@rounded("LRN")
def local_response_norm(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    widths = [(0, 0), ((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2)
    squares = np.pad(x * x, widths)
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return x / (bias + alpha / size * total) ** beta


@rounded("ImageScaler")
def image_scaler(x: Array, *, bias: Sequence[float], scale: float = 1.0) -> Array:
    return x * scale + per_channel(np.array(bias, x.dtype), x)
