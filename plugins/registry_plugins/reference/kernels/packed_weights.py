"""Operators on weights of a few bits, with one scale for each block."""

from typing import Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.common import axis_of, broadcast_onto, convert, require
from registry_plugins.reference.kernels.indexing import gather
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded

# The values of bitsandbytes' 4-bit codes: FP4, and the normal distribution's quantiles, NF4.
_FP4 = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
]
_BNB_VALUES = np.array([[*_FP4, *-_FP4], _NF4], np.float32)


def _unpack(packed: Array, bits: int) -> Array:
    """Split each byte of the last axis into codes, the lowest bits first."""
    fields = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(*packed.shape[:-1], packed.shape[-1] * len(fields))


def _nbits_weights(packed: Array, scales: Array, zeros: Array, groups: Array, *sizes: int) -> Array:
    """Return MatMulNBits' weights as a matrix of shape (K, N)."""
    depth, width, bits, block_size = sizes
    block_count = -(-depth // block_size)
    codes = _unpack(packed.reshape(width, block_count, block_size * bits // 8), bits)
    if zeros is None:
        zeros = np.full((width, block_count), 2 ** (bits - 1), np.uint8)
    elif zeros.dtype == np.uint8:
        zeros = _unpack(zeros.reshape(width, -1), bits)[:, :block_count]
    zeros, scales = zeros.reshape(width, block_count, 1), scales.reshape(width, block_count, 1)
    if groups is not None:  # Each row of the weights names its block.
        codes = codes.reshape(width, -1, 1)[:, :depth]
        zeros, scales = zeros[:, groups[:depth]], scales[:, groups[:depth]]
    weights = codes.astype(np.float32)
    weights -= zeros
    weights *= scales
    return weights.reshape(width, -1)[:, :depth].T


@rounded("MatMulNBits", MICROSOFT)
def matmul_nbits(
    a: Array,
    packed: Array,
    scales: Array,
    zeros: Array = None,
    groups: Array = None,
    bias: Array = None,
    *,
    cache: Cache,
    k: int,
    n: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Array:
    """Compute in float32. ``accuracy_level`` lets a backend round ``a``, and none has to."""
    if not packed.size:
        raise UnsupportedError("MatMulNBits without weights is not implemented")
    y = matmul(a, cache(_nbits_weights, packed, scales, zeros, groups, k, n, bits, block_size))
    if bias is not None:
        y += broadcast_onto(bias, y.shape)
    return y


def _bnb_weights(packed: Array, peaks: Array, quant_type: int, *sizes: int) -> Array:
    """Return MatMulBnb4's weights as a matrix of shape (N, K). A byte's high bits come first."""
    depth, width, block_size = sizes
    codes = _unpack(packed.reshape(-1, 1), 4)[:, ::-1].ravel()[: width * depth]
    weights = _BNB_VALUES[quant_type, codes] * peaks.repeat(block_size)[: len(codes)]
    return weights.reshape(width, depth)


@rounded("MatMulBnb4", MICROSOFT)
def matmul_bnb4(
    a: Array,
    packed: Array,
    peaks: Array,
    *,
    cache: Cache,
    k: int,
    n: int,
    block_size: int,
    quant_type: Literal[0, 1],
    trans_b: int = 1,
    training_mode: int = 0,
) -> Array:
    weights = cache(_bnb_weights, packed, peaks, quant_type, k, n, block_size)
    return matmul(a, weights.T if trans_b else weights)


@exact("GatherBlockQuantized", MICROSOFT)
def gather_blocks(
    data: Array,
    indices: Array,
    scales: Array,
    zeros: Array = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    """Refuse an index that is out of range. Only the newest releases give zeros for one."""
    axis, block_axis = axis_of(gather_axis, data.ndim), axis_of(quantize_axis, data.ndim)
    is_packed = data.dtype == np.uint8
    if is_packed and (axis, block_axis) != (0, data.ndim - 1):
        raise UnsupportedError("GatherBlockQuantized of bytes on these axes is not implemented")
    codes = gather(data, indices, axis=axis)
    codes = _unpack(codes, bits) if is_packed else codes
    block_size = block_size or data.shape[block_axis]

    def for_each_code(values: Array) -> Array:
        if axis == block_axis:
            return gather(values, indices % data.shape[axis] // block_size, axis=axis)
        values = gather(values, indices % values.shape[axis], axis=axis)
        if is_packed and values.dtype == np.uint8:
            values = _unpack(values, bits)
        place = block_axis if block_axis < axis else block_axis - data.ndim
        return values.take(np.arange(codes.shape[place]) // block_size, place)

    require(scales.ndim == data.ndim, "the scales and the data differ in rank")
    y = codes.astype(np.float32)
    if zeros is not None:
        y -= for_each_code(zeros).astype(np.float32)
    elif is_packed:
        y -= 2 ** (bits - 1)
    y *= for_each_code(scales).astype(np.float32)
    return convert(y, scales.dtype)
