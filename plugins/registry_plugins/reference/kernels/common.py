"""Checks and conversions that many kernels need."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from registry_plugins.reference.kernels.halves import from_float16, to_float16
from registry_plugins.reference.kernels.table import Array


def dtype_of(element_type: int) -> np.dtype[Any]:
    """Return numpy's type for one of ONNX's."""
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


HALVES = frozenset({np.dtype(np.float16), dtype_of(TensorProto.BFLOAT16)})
FLOATS = HALVES | {np.dtype(np.float32), np.dtype(np.float64)}


def convert(x: Array, dtype: Any) -> Array:
    """Change an array's type, without a copy if it has that type."""
    if x.size > 4096 and x.dtype == np.float16 and dtype == np.float32:
        return from_float16(x)
    if x.size > 4096 and x.dtype == np.float32 and dtype == np.float16:
        return to_float16(x)
    return x.astype(dtype, copy=False)


def widen(x: Array) -> Array:
    """Turn 16-bit floats into float32, and leave other types as they are."""
    return convert(x, np.float32) if x.dtype in HALVES else x


def require(condition: Any, problem: str) -> None:
    """Refuse inputs that the operator's specification does not allow."""
    if not condition:
        raise ValueError(problem)


def axis_of(axis: Any, rank: int) -> int:
    """Check an axis, and count it from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def integers(values: Any) -> list[int]:
    """Read a list of integers that may be an attribute or an input."""
    return [int(value) for value in np.ravel(values)]


def broadcast_onto(value: Array, shape: tuple[int, ...]) -> Array:
    """Check that a value broadcasts to a shape without making it larger, and return the value."""
    if value.shape != shape and np.broadcast_shapes(value.shape, shape) != shape:
        raise ValueError(f"shape {value.shape} does not broadcast to {shape}")
    return value


def per_channel(values: Array, x: Array) -> Array:
    """Shape one value for each channel of ``x`` so that it broadcasts."""
    require(values.shape == x.shape[1:2], "there must be one value for each channel")
    return values.reshape(-1, *[1] * (x.ndim - 2))


def lowest(dtype: np.dtype[Any]) -> Any:
    """Return the value that no other of its type is below."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min
    return False if dtype.kind == "b" else -np.inf


def add_up(x: Array, axes: Any, keepdims: bool = True) -> Array:
    """Sum floats in float64, and integers in their own type."""
    dtype = np.float64 if x.dtype.kind == "f" else x.dtype
    return x.sum(axes, dtype, keepdims=keepdims)
