"""onnxruntime's QLinear operators that are a float operator between codes."""

from typing import Any

import numpy as np

from registry_plugins.reference.kernels.activations import leaky_relu, sigmoid, softmax
from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.pooling import average_pool, global_average_pool
from registry_plugins.reference.kernels.quantisers import dequantise, to_codes
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact
from registry_plugins.reference.kernels.windows import Windows


def _codes_like(like: Array, values: Array, scale: Array, zero: Array = None) -> Array:
    require(scale.size == 1, "the output's scale must be a scalar")
    zero = None if zero is None else zero.reshape(())
    return to_codes(values / scale.reshape(()), zero, like.dtype)


# Each input is three values: its codes, scale and zero point. The output's two come last.
@exact("QLinearAdd", MICROSOFT)
def add(*inputs: Array) -> Array:
    return _codes_like(inputs[0], dequantise(*inputs[:3]) + dequantise(*inputs[3:6]), *inputs[6:])


@exact("QLinearMul", MICROSOFT)
def multiply(*inputs: Array) -> Array:
    return _codes_like(inputs[0], dequantise(*inputs[:3]) * dequantise(*inputs[3:6]), *inputs[6:])


@exact("QLinearWhere", MICROSOFT)
def where(condition: Array, *inputs: Array) -> Array:
    chosen = np.where(condition, dequantise(*inputs[:3]), dequantise(*inputs[3:6]))
    return _codes_like(inputs[0], chosen, *inputs[6:])


@exact("QLinearConcat", MICROSOFT)
def concat(scale: Array, zero: Array, *inputs: Array, axis: int) -> Array:
    parts = [dequantise(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return _codes_like(inputs[0], np.concatenate(parts, axis), scale, zero)


@exact("QLinearSigmoid", MICROSOFT)
def qlinear_sigmoid(*inputs: Array) -> Array:
    return _codes_like(inputs[0], sigmoid(dequantise(*inputs[:3])), *inputs[3:])


@exact("QLinearLeakyRelu", MICROSOFT)
def qlinear_leaky_relu(*inputs: Array, alpha: float = 0.01) -> Array:
    return _codes_like(inputs[0], leaky_relu(dequantise(*inputs[:3]), alpha), *inputs[3:])


@exact("QLinearSoftmax", MICROSOFT)
def qlinear_softmax(*inputs: Array, opset: int, axis: int = -1) -> Array:
    """Take ``opset`` from the node's attribute, which names the version of Softmax."""
    values = softmax(dequantise(*inputs[:3]), opset=opset, axis=axis)
    return _codes_like(inputs[0], values, *inputs[3:])


@exact("QLinearGlobalAveragePool", MICROSOFT)
def qlinear_global_average_pool(*inputs: Array, channels_last: int = 0) -> Array:
    axis = -1 if channels_last else 1
    means = global_average_pool(np.moveaxis(dequantise(*inputs[:3]), axis, 1))
    return _codes_like(inputs[0], np.moveaxis(means, 1, axis), *inputs[3:])


@exact("QLinearAveragePool", MICROSOFT, forwards_to=Windows)
def qlinear_average_pool(
    *inputs: Array, channels_last: int = 0, count_include_pad: int = 0, **geometry: Any
) -> Array:
    axis = -1 if channels_last else 1
    x = np.moveaxis(dequantise(*inputs[:3]), axis, 1)
    means = average_pool(x, count_include_pad=count_include_pad, **geometry)
    return _codes_like(inputs[0], np.moveaxis(means, 1, axis), *inputs[3:])
