"""Attention and rotary embeddings, against onnxruntime."""

import numpy as np

from tests.helpers.kernels import Single, codes, crossed, floats, integers, positives

MASKS = [None, "ends", "ends and starts", "keys", "queries and keys"]


def padding_mask(form, time, total):
    if form is None:
        return None
    if form.startswith("ends"):
        return np.int32([total, max(total - 1, 1)] + [min(1, total - time), 0] * (form != "ends"))
    mask = integers(0, 2, 2, *[time] * (form != "keys"), total, dtype="i4")
    mask[..., 0] = 1
    return mask


@crossed(
    mask=MASKS,
    time=[1, 4],
    past=[None, 0, 3],
    unidirectional=[0, 1],
    has_bias=[False, True],
    scale=[None, 0.7],
)
def test_self_attention(mask, time, past, unidirectional, has_bias, scale):
    total = time + (past or 0)
    inputs = [floats(2, time, 6), floats(6, 24) / 2, floats(24), padding_mask(mask, time, total)]
    inputs.append(None if past is None else floats(2, 2, 2, past, 4))
    inputs.append(floats(1, 2, time, total) if has_bias and past is None else None)
    how = {"num_heads": 2, "unidirectional": unidirectional, "scale": scale}
    Single("ms.Attention", *inputs, outputs=1 + (past is not None), **how).agrees()


@crossed(filter_value=[None, -2.0])
def test_self_attention_with_wider_values(filter_value):
    inputs = floats(2, 3, 6), floats(6, 28), floats(28), padding_mask("keys", 3, 3)
    how = {"qkv_hidden_sizes": [8, 8, 12], "mask_filter_value": filter_value}
    Single("ms.Attention", *inputs, num_heads=2, **how).agrees()


@crossed(mask=MASKS, past=[None, 3], unidirectional=[0, 1], columns=[(), (24,)], dtype=["u1", "i1"])
def test_quantised_attention(mask, past, unidirectional, columns, dtype):
    weights = integers(0, 60, 6, 24, dtype=dtype)
    inputs = [codes("u1", 2, 4, 6), weights, floats(24), np.float32(positives() / 100)]
    inputs += [
        np.float32(positives(*columns) / 40),
        padding_mask(mask, 4, 4 + (past or 0)),
        np.uint8(120),
    ]
    inputs += [integers(20, 40, *columns, dtype=dtype), past and floats(2, 2, 2, past, 4)]
    how = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 1 + bool(past)}
    Single("ms.QAttention", *inputs, **how).agrees()


@crossed(
    limit=300,
    mask=[None, "ends", "keys", "queries and keys"],
    times=[(1, 1), (4, 4), (1, 5), (3, 5)],
    state=[None, "past", "split"],
    unidirectional=[0, 1],
    has_bias=[False, True],
    has_attention_bias=[False, True],
)
def test_multi_head_attention(mask, times, state, unidirectional, has_bias, has_attention_bias):
    time, count = times
    unidirectional = unidirectional and time in (1, count)
    shape = (2, 2, count, 4) if state == "split" else (2, count, 8)
    total = count + 3 * (state == "past")
    inputs = [floats(2, time, 8), floats(*shape), floats(*shape), floats(24) if has_bias else None]
    inputs.append(padding_mask(mask, time, total))
    inputs.append(floats(2, 1, time, total) if has_attention_bias else None)
    inputs += list(floats(2, 2, 2, 3, 4)) if state == "past" else []
    how = {"num_heads": 2, "unidirectional": unidirectional, "outputs": 3 if state == "past" else 1}
    Single("ms.MultiHeadAttention", *inputs, **how).agrees()


def test_packed_multi_head_attention_matches_the_plain_form():
    packed = floats(2, 5, 2, 3, 4)
    query, key, value = (packed[:, :, :, part].reshape(2, 5, 8) for part in range(3))
    (expected,) = Single("ms.MultiHeadAttention", query, key, value, num_heads=2).runtime()
    for inputs in ([packed], [query, packed[:, :, :, 1:]]):
        (y,) = Single("ms.MultiHeadAttention", *inputs, num_heads=2).reference()
        np.testing.assert_allclose(y, expected, atol=1e-5)


@crossed(
    limit=400,
    step=[  # The new tokens, the past's length, and each item's tokens in all.
        (5, 0, [5, 5]),
        (5, 8, [5, 5]),
        (1, 0, [1, 1]),
        (1, 4, [5, 5]),
        (1, 4, [5, 2]),
        (1, 8, [6, 4]),
        (3, 4, [7]),
    ],
    is_packed=[False, True],
    rotary=[None, "halves", "interleaved", "positions"],
    extra=[{}, {"local_window_size": 2}, {"softcap": 1.5, "scale": 0.4}, {"smooth_softmax": 1}],
    addition=[None, "bias", "sink"],
    dtype=["f4", "f2"],
)
def test_group_query_attention(step, is_packed, rotary, extra, addition, dtype):
    time, past, ends = step
    batch, total = len(ends), max(ends)
    inputs = [floats(batch, time, 16 * heads, dtype=dtype) for heads in (4, 2, 2)]
    if is_packed:
        inputs = [np.concatenate(inputs, 2), None, None]
    inputs += [*floats(2, batch, 2, past, 16, dtype=dtype), np.int32(ends) - 1, np.int32(total)]
    inputs += list(floats(2, 12, 8, dtype=dtype)) if rotary else [None, None]
    inputs.append(np.tile(np.arange(time) + 2, (batch, 1)) if rotary == "positions" else None)
    inputs.append(floats(batch, 1, time, total, dtype=dtype) if addition == "bias" else None)
    inputs.append(floats(4, dtype=dtype) if addition == "sink" else None)
    how = {"do_rotary": bool(rotary), "rotary_interleaved": rotary == "interleaved", **extra}
    Single(
        "ms.GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, outputs=3, **how
    ).agrees()


@crossed(last=[-2, 5, 9])
def test_group_query_attention_refuses_lengths_that_do_not_fit(last):
    inputs = [*floats(3, 1, 1, 16), *floats(2, 1, 2, 4, 8), np.int32([last]), np.int32(5)]
    Single("ms.GroupQueryAttention", *inputs, num_heads=2, kv_num_heads=2, outputs=3).is_refused()


@crossed(
    limit=300,
    rank=[3, 4],
    time=[1, 3],
    past=[None, 2],
    mask=[None, "bool", "float"],
    is_causal=[0, 1],
    softcap=[None, 1.5],
    mode=[0, 1, 3],  # In mode 2, onnxruntime gives the lowest float where ONNX has -inf.
)
def test_standard_attention(rank, time, past, mask, is_causal, softcap, mode):
    count = time if past else 5
    shapes = [(4, time, 4), (2, count, 4), (2, count, 6)]
    how = {"is_causal": is_causal, "softcap": softcap, "qk_matmul_output_mode": mode}
    if rank == 3:
        shapes = [(length, heads * size) for heads, length, size in shapes]
        how |= {"q_num_heads": 4, "kv_num_heads": 2}
    inputs = [floats(2, *shape) for shape in shapes]
    bias = floats(2, 1, time, count + (past or 0))
    bias[..., 0] = 1
    inputs.append({None: None, "bool": bias > 0, "float": bias}[mask])
    inputs += [floats(2, 2, past, 4), floats(2, 2, past, 6)] if past else []
    Single("Attention", *inputs, outputs=4, version=23, **how).agrees()


@crossed(rank=[3, 4], interleaved=[0, 1], width=[0, 4], is_offset=[False, True], dtype=["f4", "f2"])
def test_rotary_embeddings(rank, interleaved, width, is_offset, dtype):
    x = floats(2, 3, 16, dtype=dtype) if rank == 3 else floats(2, 2, 3, 8, dtype=dtype)
    cos, sin = floats(2, 9, (width or 8) // 2, dtype=dtype)
    positions = integers(0, 9, 2, 3)
    how = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": 2}
    Single("RotaryEmbedding", x, cos, sin, positions, version=23, **how).agrees()
    how["num_heads"] = 2 if width else None
    Single("ms.RotaryEmbedding", x, [4] if is_offset else positions, cos, sin, **how).agrees()
