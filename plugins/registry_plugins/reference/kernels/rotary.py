"""Rotary position embeddings, and the split of a hidden axis into heads."""

from typing import Literal

import numpy as np

from registry_plugins.reference.kernels.common import require, widen
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact


def split_heads(x: Array, count: int) -> Array:
    """Turn (batch, time, hidden) into (batch, heads, time, size). Leave rank 4 as it is."""
    if x.ndim == 4:
        return x
    require(x.ndim == 3 and count > 0 and x.shape[2] % count == 0, "the heads do not fit")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, time, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, time, heads * size)


def look_up(table: Array, positions: Array) -> Array:
    require(positions.min(initial=0) >= 0, "a position is negative")
    return table[positions]


def rotate(heads: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """Rotate the first pairs of each head. ``cos`` and ``sin`` are (batch, time, pairs)."""
    count = cos.shape[-1]
    is_valid = cos.shape == sin.shape == (len(heads), heads.shape[2], count)
    require(is_valid and 2 * count <= heads.shape[3], "the angles do not fit the input")
    first, second = (..., slice(0, count, 1)), (..., slice(count, 2 * count, 1))
    if interleaved:
        first, second = (..., slice(0, 2 * count, 2)), (..., slice(1, 2 * count, 2))
    x, cos, sin = widen(heads), widen(cos)[:, None], widen(sin)[:, None]
    y = heads.copy()
    y[first] = x[first] * cos - x[second] * sin
    y[second] = x[first] * sin + x[second] * cos
    return y


@exact("RotaryEmbedding")
def rotary_embedding(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = split_heads(x, num_heads)
    if positions is not None:
        cos, sin = look_up(cos, positions), look_up(sin, positions)
    count = (rotary_embedding_dim or heads.shape[3]) // 2
    require(cos.shape[-1] >= count, "the caches are too narrow")
    y = rotate(heads, cos[..., :count], sin[..., :count], interleaved)
    return join_heads(y) if x.ndim == 3 else y


@exact("RotaryEmbedding", MICROSOFT)
def microsoft_rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
    is_packed_batching: Literal[0] = 0,
) -> Array:
    if positions.ndim < 2:  # It is the first token's position.
        positions = np.tile(positions.item() + np.arange(x.shape[-2]), (len(x), 1))
    return rotary_embedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cos.shape[1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )
