"""ONNX's Attention, and the steps that every kind of attention shares.

Queries, keys and values have the shape (batch, heads, time, size).
"""

import math
from typing import Literal

import numpy as np

from registry_plugins.reference.kernels.common import add_up, broadcast_onto, require
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.rotary import join_heads, split_heads
from registry_plugins.reference.kernels.table import Array, rounded


def grouped_product(a: Array, b: Array) -> Array:
    """Multiply each head of ``a`` by the head of ``b`` that its group shares."""
    batch, heads, time, size = a.shape
    require(len(b) == batch and heads % b.shape[1] == 0, "the batches or the heads do not fit")
    groups = a.reshape(batch, b.shape[1], heads // b.shape[1] * time, size)
    return matmul(groups, b).reshape(batch, heads, time, b.shape[3])


def score(query: Array, key: Array, scale: float) -> Array:
    return grouped_product(query * (scale or 1 / math.sqrt(query.shape[3])), key.swapaxes(2, 3))


def cap(scores: Array, softcap: float) -> Array:
    return softcap * np.tanh(scores / softcap) if softcap > 0 else scores


def hide(scores: Array, is_visible: Array) -> Array:
    bias = np.where(is_visible, 0, -np.inf).astype(scores.dtype)
    return scores + broadcast_onto(bias, scores.shape)


def distances(scores: Array, first_position: Array) -> Array:
    """Return how far each key lies before each query, given each item's first query's position."""
    positions = np.reshape(first_position, (-1, 1, 1, 1)) + np.arange(scores.shape[2])[:, None]
    return positions - np.arange(scores.shape[3])


def weigh(scores: Array, sinks: Array = -np.inf) -> Array:
    """Take the softmax, with each head's sink as one more score. A hidden row gives zeros."""
    floor = np.maximum(np.asarray(sinks, scores.dtype), np.finfo(scores.dtype).min)
    peaks = np.maximum(scores.max(3, keepdims=True, initial=-np.inf), floor)
    weights = scores - peaks
    np.exp(weights, out=weights)
    totals = add_up(weights, 3) + np.exp(sinks - peaks)
    weights /= np.where(totals == 0, 1, totals).astype(scores.dtype)
    return weights


def extend(past: Array, new: Array) -> Array:
    return new if past is None else np.concatenate([past, new], 2)


@rounded("Attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    key_counts: Array = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Array, ...]:
    """Take the softmax in float32 or wider, whatever ``softmax_precision`` allows."""
    keys = extend(past_key, split_heads(key, kv_num_heads))
    values = extend(past_value, split_heads(value, kv_num_heads))
    raw = score(split_heads(query, q_num_heads), keys, scale)
    scores = capped = cap(raw, softcap)
    if mask is not None:
        is_boolean = mask.dtype.kind == "b"
        widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys.shape[2] - mask.shape[-1])]
        mask = np.pad(mask, widths, constant_values=False if is_boolean else -np.inf)
        scores = hide(scores, mask) if is_boolean else scores + broadcast_onto(mask, raw.shape)
    first_position = 0 if past_key is None else past_key.shape[2]
    if key_counts is not None:
        is_valid = np.all((key_counts >= 0) & (key_counts <= keys.shape[2]))
        require(is_valid and key_counts.shape == raw.shape[:1], "nonpad_kv_seqlen is not valid")
        first_position = key_counts - raw.shape[2]
        scores = hide(scores, np.arange(keys.shape[2]) < key_counts.reshape(-1, 1, 1, 1))
    if is_causal or right_window_size >= 0:
        reach = 0 if is_causal else right_window_size
        scores = hide(scores, distances(raw, first_position) >= -reach)
    if left_window_size >= 0:
        scores = hide(scores, distances(raw, first_position) <= left_window_size)
    weights = weigh(scores)
    y = grouped_product(weights, values)
    stage = (raw, capped, scores, weights)[qk_matmul_output_mode]
    return join_heads(y) if query.ndim == 3 else y, keys, values, stage
