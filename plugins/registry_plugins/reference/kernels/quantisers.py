"""Operators that turn floats into codes, and back."""

from typing import Any

import numpy as np

from registry_plugins.reference.kernels.casting import cast_to
from registry_plugins.reference.kernels.common import axis_of, convert, dtype_of, require, widen
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact


def spread(values: Array, shape: tuple[int, ...], axis: int, block_size: int = 0) -> Array:
    """Make scales or zero points broadcast: one for the tensor, for each slice, or each block."""
    if values.size == 1 and not block_size:
        return values.reshape(())
    axis = axis_of(axis, len(shape))
    if not block_size:
        require(values.shape == (shape[axis],), "the scales do not fit the axis")
        return values.reshape(-1, *[1] * (len(shape) - 1 - axis))
    require(values.shape[axis] == -(-shape[axis] // block_size), "the scales do not fit the blocks")
    return values.take(np.arange(shape[axis]) // block_size, axis)


def to_codes(values: Array, zero: Array, dtype: np.dtype[Any]) -> Array:
    """Round scaled values to even, add the zero point, and saturate."""
    bits = int(dtype.name.partition("int")[2])
    low = 0 if dtype.name.startswith("u") else -(2 ** (bits - 1))
    codes = np.asarray(np.rint(values), np.float64 if bits > 16 else None)
    if zero is not None:
        codes += zero.astype(codes.dtype)
    return codes.clip(low, low + 2**bits - 1, out=codes).astype(dtype)


@exact("QuantizeLinear")
@exact("QuantizeLinear", MICROSOFT)
def quantise(
    x: Array,
    scale: Array,
    zero: Array = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Array:
    """Divide in float32 even by a 16-bit scale, as onnxruntime does."""
    dtype = dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8)
    if zero is not None:
        dtype, zero = zero.dtype, spread(zero, x.shape, axis, block_size)
    values = convert(x, np.float32) / spread(scale.astype(np.float32), x.shape, axis, block_size)
    if precision:
        values = widen(values.astype(dtype_of(precision)))
    if "int" in dtype.name:
        return to_codes(values, zero, dtype)
    if zero is not None:
        values = values + zero.astype(np.float32)
    return cast_to(np.asarray(values), dtype, saturate)


@exact("DequantizeLinear")
@exact("DequantizeLinear", MICROSOFT)
def dequantise(
    x: Array,
    scale: Array,
    zero: Array = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    y = x.astype(np.float32)
    if zero is not None:
        y -= spread(zero.astype(np.float32), x.shape, axis, block_size)
    y *= spread(scale.astype(np.float32), x.shape, axis, block_size)
    return convert(y, dtype_of(output_dtype) if output_dtype else scale.dtype)


@exact("DynamicQuantizeLinear")
def quantise_dynamically(x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.array((high - low) / np.float32(255) if high != low else 1, np.float32)
    zero = to_codes(-low / scale, None, np.dtype(np.uint8))
    return to_codes(x / scale, zero, zero.dtype), scale, zero
