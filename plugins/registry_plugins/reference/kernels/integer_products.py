"""Matrix products and convolutions of 8-bit codes, and the layers that are built on them.

Codes are multiplied as floats, by BLAS. That is exact while every partial sum is an integer that
the type can hold, and no partial sum exceeds the product of the two vectors' lengths.
"""

import math
import operator
from typing import Any

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels import saturation
from registry_plugins.reference.kernels.common import broadcast_onto, convert, per_channel, require
from registry_plugins.reference.kernels.convolution import conv
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.quantisers import quantise_dynamically, spread, to_codes
from registry_plugins.reference.kernels.recurrent import Layer, lstm_cell
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact

# The square of the largest integer that float32 holds, less a margin for rounding in the lengths.
_EXACT_IN_FLOAT32 = 0.98 * 2.0**48


def _along(values: Array, x: Array, axis: int) -> Array:
    """Make scales or zero points broadcast. Those of several matrices come in that shape."""
    return broadcast_onto(values, x.shape) if values.ndim > 1 else spread(values, x.shape, axis)


def _centred(codes: Array, zero: Array, axis: int) -> Array:
    values = codes.astype(np.float32)
    if zero is not None:
        values -= _along(zero.astype(np.float32), values, axis)
    return values


def _longest(x: Array, axis: int) -> float:
    """Return the largest sum of squares along an axis."""
    rows = np.moveaxis(x, axis, -1)
    return float(np.einsum("...i,...i->...", rows, rows).max(initial=0))


def _longest_filter(w: Array) -> float:
    return _longest(w.reshape(len(w), -1), 1)


def _widened(x: Array) -> Array:
    return x.astype(np.float64)


def _product(a: Array, b: Array, a_zero: Array, b_zero: Array, cache: Cache) -> Array:
    """Multiply matrices of codes exactly, and return floats."""
    left, right = cache(_centred, a, a_zero, -2), cache(_centred, b, b_zero, -1)
    if _longest(left, -1) * cache(_longest, right, max(b.ndim - 2, 0)) >= _EXACT_IN_FLOAT32:
        left, right = _widened(left), cache(_widened, right)
    sums = matmul(left, right)
    if _saturates(b):
        sums = sums + saturation.lost_in_product(saturation.unsigned(a), b, cache)
    return sums


def _convolve(
    x: Array, w: Array, x_zero: Array, w_zero: Array, cache: Cache, options: dict[str, Any]
) -> Array:
    """Convolve codes exactly, and return floats."""
    require(x_zero is None or x_zero.size == 1, "the input's zero point must be a scalar")
    image, filters = _centred(x, x_zero, 1), cache(_centred, w, w_zero, 0)
    longest_patch = _longest(image, 1) * math.prod(w.shape[2:])
    if longest_patch * cache(_longest_filter, filters) >= _EXACT_IN_FLOAT32:
        image, filters = _widened(image), cache(_widened, filters)
    sums = conv(image, filters, **options)
    if _saturates(w):
        zero = saturation.unsigned(np.zeros((), x.dtype) if x_zero is None else x_zero)
        sums += saturation.lost_in_conv(saturation.unsigned(x), w, zero.item(), cache, **options)
    return sums


def _saturates(weights: Array) -> bool:
    return bool(saturation.PAIRING.get()) and weights.dtype == np.int8


def scaled_product(
    a: Array, b: Array, a_scale: Array, b_scale: Array, a_zero: Array, b_zero: Array, cache: Cache
) -> Array:
    """Multiply matrices of codes, and return the real values in float32."""
    y = np.asarray(_product(a, b, a_zero, b_zero, cache), np.float32)
    y *= _along(a_scale.astype(np.float32), a, -2) * _along(b_scale.astype(np.float32), b, -1)
    return y


@exact("MatMulInteger")
def matmul_integer(
    a: Array, b: Array, a_zero: Array = None, b_zero: Array = None, *, cache: Cache
) -> Array:
    return _product(a, b, a_zero, b_zero, cache).astype(np.int32)


@exact("ConvInteger", forwards_to=conv)
def conv_integer(
    x: Array, w: Array, x_zero: Array = None, w_zero: Array = None, *, cache: Cache, **options: Any
) -> Array:
    return _convolve(x, w, x_zero, w_zero, cache, options).astype(np.int32)


@exact("MatMulIntegerToFloat", MICROSOFT)
def matmul_integer_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array = None,
    b_zero: Array = None,
    bias: Array = None,
    *,
    cache: Cache,
) -> Array:
    y = scaled_product(a, b, a_scale, b_scale, a_zero, b_zero, cache)
    if bias is not None:
        y += broadcast_onto(bias, y.shape)
    return convert(y, a_scale.dtype)


@exact("DynamicQuantizeMatMul", MICROSOFT)
def dynamic_matmul(
    a: Array, b: Array, b_scale: Array, b_zero: Array = None, bias: Array = None, *, cache: Cache
) -> Array:
    codes, scale, zero = quantise_dynamically(a)
    return matmul_integer_to_float(codes, b, scale, b_scale, zero, b_zero, bias, cache=cache)


@exact("QLinearMatMul")
def qlinear_matmul(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
    *,
    cache: Cache,
) -> Array:
    if "int" not in y_zero.dtype.name:
        raise UnsupportedError("QLinearMatMul of 8-bit floats is not implemented")
    factor = _along(a_scale.astype(np.float32), a, -2) * _along(b_scale.astype(np.float32), b, -1)
    sums = _product(a, b, a_zero, b_zero, cache).astype(np.float32)
    factor = factor / y_scale.astype(np.float32).reshape(())
    return to_codes(sums * factor, y_zero.reshape(()), y_zero.dtype)


@exact("QGemm", MICROSOFT)
def quantised_gemm(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array = None,
    c: Array = None,
    y_scale: Array = None,
    y_zero: Array = None,
    *,
    cache: Cache,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Array:
    require(a.ndim == b.ndim == 2, "the inputs must be matrices")
    a, b = a.T if trans_a else a, cache(np.transpose, b) if trans_b else b
    sums = _product(a, b, a_zero, b_zero, cache).astype(np.int64)
    if c is not None:
        sums += broadcast_onto(c, sums.shape)
    factor = np.float32(alpha) * a_scale.reshape(()) * _along(b_scale, b, -1)
    if y_scale is None:
        return sums.astype(np.float32) * factor
    values = sums.astype(np.float32) * (factor / y_scale.reshape(()))
    return to_codes(values, y_zero.reshape(()), y_zero.dtype)


@exact("QLinearConv", forwards_to=conv)
@exact("QLinearConv", MICROSOFT, forwards_to=conv)
def qlinear_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array = None,
    *,
    cache: Cache,
    channels_last: int = 0,
    **options: Any,
) -> Array:
    axis = -1 if channels_last else 1
    sums = _convolve(np.moveaxis(x, axis, 1), w, x_zero, w_zero, cache, options).astype(np.int32)
    if bias is not None:
        sums += per_channel(bias, sums)
    factor = x_scale.reshape(()) * spread(w_scale, sums.shape, 1) / y_scale.reshape(())
    codes = to_codes(sums.astype(np.float32) * factor, y_zero.reshape(()), y_zero.dtype)
    return np.moveaxis(codes, 1, axis)


@exact("DynamicQuantizeLSTM", MICROSOFT, forwards_to=Layer)
def dynamic_lstm(
    x: Array,
    w: Array,
    r: Array,
    biases: Array,
    lengths: Array,
    initial_h: Array,
    initial_c: Array,
    peepholes: Array,
    w_scale: Array,
    w_zero: Array,
    r_scale: Array,
    r_zero: Array,
    *,
    cache: Cache,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    """Quantise the whole input at once, and the state at each time, as onnxruntime does.

    Nothing says whether padding counts towards a range. It does here, which only moves the steps.
    """
    layer = Layer(["Sigmoid", "Tanh", "Tanh"], **options)
    shares, recurrent = [], []
    for way in range(len(w)):
        weights = [cache(operator.getitem, values, (way, ...)) for values in (w, w_scale, w_zero)]
        bias = None if biases is None else biases[way].reshape(2, -1).sum(0)
        shares.append(dynamic_matmul(x, weights[0], weights[1], weights[2], bias, cache=cache))
        recurrent.append(
            [cache(operator.getitem, values, (way, ...)) for values in (r, r_scale, r_zero)]
        )

    def recur(way: int, h: Array) -> Array:
        return dynamic_matmul(h, *recurrent[way], cache=cache)

    cell = lstm_cell(layer, recur, peepholes, input_forget)
    return layer.run(cell, np.stack(shares), r.shape[1], lengths, [initial_h, initial_c])
