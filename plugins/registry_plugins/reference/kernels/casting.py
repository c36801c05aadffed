"""Cast and CastLike."""

from typing import Any, Literal

import numpy as np
from onnx import TensorProto, numpy_helper

from registry_plugins.reference.kernels.common import convert, dtype_of, widen
from registry_plugins.reference.kernels.table import Array, exact

RoundMode = Literal["up", "down", "nearest"]
# What ``isbuiltin`` is for a type from ml_dtypes. For numpy's own it is 1, or 0 after unpickling.
_FOREIGN = 2


@exact("Cast")
def cast(x: Array, *, to: int | str, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    number = TensorProto.DataType.Value(to) if isinstance(to, str) else to  # Opset 1 names it.
    return cast_to(x, dtype_of(number), saturate, round_mode)


@exact("CastLike")
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    return cast_to(x, like.dtype, saturate, round_mode)


def cast_to(x: Array, dtype: np.dtype[Any], saturate: int = 1, round_mode: str = "up") -> Array:
    if x.dtype == dtype:
        return x
    if dtype.kind == "O":
        return np.array([_as_text(value) for value in widen(x).flat], object).reshape(x.shape)
    if x.dtype.kind == "O":
        parse = int if dtype.kind in "iu" else float
        x = np.array([parse(text) for text in x.flat]).reshape(x.shape)
    if _FOREIGN not in (x.dtype.isbuiltin, dtype.isbuiltin):
        return convert(x, dtype)
    if x.dtype.isbuiltin == _FOREIGN:  # numpy has no casts between two types that it does not know.
        x = x.astype(np.float32)
    if dtype.name == "float8_e8m0fnu":
        return numpy_helper.to_float8e8m0(x, bool(saturate), round_mode)
    if saturate and dtype.name.startswith("float8"):
        return numpy_helper.saturate_cast(x, dtype)
    return x.astype(dtype)


def _as_text(value: Any) -> str:
    """Write a number. ONNX leaves a float's digits open, and onnxruntime writes eight."""
    if value.dtype.kind in "iub":
        return str(int(value))
    return f"{float(value):.8g}".replace("nan", "NaN").replace("inf", "INF")
