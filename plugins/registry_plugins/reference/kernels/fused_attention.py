"""onnxruntime's attention operators."""

from typing import Any, Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.attention import (
    cap,
    distances,
    extend,
    grouped_product,
    hide,
    score,
    weigh,
)
from registry_plugins.reference.kernels.common import broadcast_onto, convert, require, widen
from registry_plugins.reference.kernels.integer_products import scaled_product
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.rotary import join_heads, look_up, rotate, split_heads
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded


def _unpadded(mask: Array, shape: tuple[int, ...]) -> Array:
    """Turn any form of padding mask into booleans that broadcast to the scores' shape."""
    batch, _, time, total = shape
    if mask.shape in ((batch, total), (batch, time, total)):
        return (mask > 0).reshape(batch, 1, time if mask.ndim == 3 else 1, total)
    if mask.shape in ((batch,), (2 * batch,)):  # Each item's end, and then perhaps its start.
        bounds, places = mask.reshape(-1, batch, 1, 1, 1), np.arange(total)
        require(np.all((mask >= 0) & (mask <= total)), "the mask's positions are out of range")
        return (places < bounds[0]) & (places >= (bounds[1] if len(bounds) > 1 else 0))
    if mask.ndim == 4 or mask.shape in ((3 * batch + 2,), (batch, 1), (1, 1)):
        raise UnsupportedError(f"an attention mask of shape {mask.shape} is not implemented")
    raise ValueError("the mask does not fit the keys")


def _attend(
    query: Array,
    keys: Array,
    values: Array,
    past_length: int,
    mask: Array,
    bias: Array,
    *,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> Array:
    scores = score(query, keys, scale)
    if bias is not None:
        require(bias.shape[2:] == scores.shape[2:], "the attention bias does not fit the scores")
        scores += broadcast_onto(bias, scores.shape)
    if mask is not None:
        scores += np.where(_unpadded(mask, scores.shape), 0, mask_filter_value).astype(scores.dtype)
    if unidirectional and query.shape[2] > 1:
        if past_length + query.shape[2] != keys.shape[2]:
            raise UnsupportedError("causal attention needs a key for each query")
        scores = hide(scores, distances(scores, past_length) >= 0)
    return join_heads(grouped_product(weigh(scores), values))


def _attend_to_self(
    projected: Array,
    sizes: list[int] | None,
    past: Array,
    mask: Array,
    bias: Array,
    num_heads: int,
    options: dict[str, Any],
) -> tuple[Array, Array]:
    """Attend with queries, keys and values that lie side by side, and return the new state too."""
    parts = np.split(projected, np.cumsum(sizes[:2]) if sizes else 3, axis=2)
    query, keys, values = (split_heads(part, num_heads) for part in parts)
    if past is not None:
        keys, values = extend(past[0], keys), extend(past[1], values)
    y = _attend(query, keys, values, keys.shape[2] - query.shape[2], mask, bias, **options)
    return y, np.stack([keys, values]) if keys.shape == values.shape else None


@rounded("Attention", MICROSOFT, forwards_to=_attend)
def self_attention(
    x: Array,
    weights: Array,
    bias: Array = None,
    mask: Array = None,
    past: Array = None,
    attention_bias: Array = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: list[int] | None = None,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    **options: Any,
) -> tuple[Array, Array]:
    projected = matmul(x, weights)
    if bias is not None:
        projected += bias
    sizes = qkv_hidden_sizes
    return _attend_to_self(projected, sizes, past, mask, attention_bias, num_heads, options)


@exact("QAttention", MICROSOFT, forwards_to=_attend)
def quantised_attention(
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array = None,
    x_zero: Array = None,
    weight_zero: Array = None,
    past: Array = None,
    *,
    cache: Cache,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    **options: Any,
) -> tuple[Array, ...]:
    projected = scaled_product(x, weights, x_scale, weight_scale, x_zero, weight_zero, cache)
    projected += widen(bias)
    outputs = _attend_to_self(projected, None, past, mask, None, num_heads, options)
    return tuple(convert(output, bias.dtype) for output in outputs)


@rounded("MultiHeadAttention", MICROSOFT, forwards_to=_attend)
def multi_head_attention(
    query: Array,
    key: Array = None,
    value: Array = None,
    bias: Array = None,
    mask: Array = None,
    attention_bias: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    *,
    num_heads: int,
    **options: Any,
) -> tuple[Array, ...]:
    if key is None:  # These two forms are packed as (batch, time, heads, 3 or 2, size).
        query, key, value = map(join_heads, query.transpose(3, 0, 2, 1, 4))
    elif value is None:
        key, value = map(join_heads, key.transpose(3, 0, 2, 1, 4))
    if bias is not None:
        query_bias, key_bias, value_bias = np.split(bias, [query.shape[2], 2 * query.shape[2]])
        query = query + query_bias
        if key.ndim == 3:  # Keys that come split into heads have had their bias.
            key, value = key + key_bias, value + value_bias
    keys = extend(past_key, split_heads(key, num_heads))
    values = extend(past_value, split_heads(value, num_heads))
    past_length = 0 if past_key is None else past_key.shape[2]
    heads = split_heads(query, num_heads)
    return _attend(heads, keys, values, past_length, mask, attention_bias, **options), keys, values


@rounded("GroupQueryAttention", MICROSOFT)
def group_query_attention(
    query: Array,
    key: Array,
    value: Array,
    past_key: Array,
    past_value: Array,
    last_positions: Array,
    total_length: Array,
    cos: Array = None,
    sin: Array = None,
    position_ids: Array = None,
    attention_bias: Array = None,
    head_sink: Array = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    causal: int = 1,
    qk_output: Literal[0] = 0,
    sliding_window_cache: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Array, ...]:
    if key is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = np.split(packed, [num_heads, num_heads + kv_num_heads], axis=1)
    query = split_heads(query, num_heads)
    key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    time, total = query.shape[2], total_length.item()
    if key.shape[2] != time:
        raise UnsupportedError(
            "GroupQueryAttention without a key for each query is not implemented"
        )
    ends = last_positions.reshape(len(query)) + 1
    starts = _cached_lengths(ends, time, total)
    if do_rotary:
        positions = starts[:, None] + np.arange(time)
        if position_ids is not None:  # Of a prompt's positions, only the first counts.
            positions = positions + position_ids.flat[0] if time == total else position_ids
        angles = look_up(cos, positions), look_up(sin, positions)
        query, key = (rotate(heads, *angles, rotary_interleaved) for heads in (query, key))
    keys, values = _append(past_key, key, starts, total), _append(past_value, value, starts, total)

    scores = cap(score(query, keys[:, :, :total], scale), softcap)
    if attention_bias is not None:
        scores += broadcast_onto(attention_bias[..., :total], scores.shape)
    is_visible = np.arange(total) < ends.reshape(-1, 1, 1, 1)
    if causal:
        is_visible = is_visible & (distances(scores, starts) >= 0)
    if local_window_size >= 0:  # Before 1.24, onnxruntime's window held one token more.
        is_visible = is_visible & (distances(scores, starts) < local_window_size)
    sinks: Array = 0.0 if smooth_softmax == 1 else -np.inf
    if head_sink is not None:
        sinks = head_sink.reshape(num_heads, 1, 1)
    weights = weigh(hide(scores, is_visible), sinks)
    return join_heads(grouped_product(weights, values[:, :, :total])), keys, values


def _cached_lengths(ends: Array, time: int, total: int) -> Array:
    """Work out how many tokens each item has in its cache.

    A padded prompt is refused. Its last rows are unspecified, and onnxruntime 1.28 changed them.
    """
    require(np.all((ends >= time) & (ends <= total)), "seqlens_k does not fit the tokens")
    is_allowed = time in (1, total) or len(ends) == 1
    require(is_allowed, "several tokens after a past need a batch of one")
    return ends - time


def _append(past: Array, new: Array, starts: Array, total: int) -> Array:
    """Write the new tokens after each item's cached ones. A longer buffer keeps its length."""
    batch, heads, time, size = new.shape
    past = new[:, :, :0] if past is None else past
    is_valid = past.shape == (batch, heads, past.shape[2], size) and all(starts <= past.shape[2])
    require(is_valid, "the past does not fit the lengths")
    present = np.zeros((batch, heads, max(total, past.shape[2]), size), new.dtype)
    for item, start in enumerate(starts):
        present[item, :, :start] = past[item, :, :start]
        present[item, :, start : start + time] = new[item]
    return present
