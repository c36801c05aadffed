"""Carry bfloat16 and the 8-bit floats across a worker's boundary as float32, with numpy alone."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

# The bits of the mantissa, and the bias of the exponent.
_LAYOUTS = {
    "float8_e4m3fn": (3, 7),
    "float8_e4m3fnuz": (3, 8),
    "float8_e5m2": (2, 15),
    "float8_e5m2fnuz": (2, 16),
}


def from_bits(bits: Any, dtype: str) -> Any:
    """Return the float32 values that unsigned integers stand for."""
    flat = np.reshape(bits, -1)
    if dtype == "bfloat16":
        return (flat.astype(np.uint32) << 16).view(np.float32).reshape(bits.shape)
    return _values(dtype)[flat].reshape(bits.shape)


def to_bits(array: Any, dtype: str) -> Any:
    """Undo ``from_bits``. Raise ``ValueError`` for a value that the type does not have."""
    floats = np.asarray(array, np.float32).reshape(-1)
    words = np.ascontiguousarray(floats).view(np.uint32)
    if dtype == "bfloat16":
        bits = np.where(np.isnan(floats), 0x7FC0, words >> 16).astype(np.uint16)
    else:
        values = _values(dtype)
        codes = np.argsort(values.view(np.uint32))
        places = np.searchsorted(values.view(np.uint32)[codes], words).clip(max=255)
        missing = np.flatnonzero(np.isnan(values))[-1]
        bits = np.where(np.isnan(floats), missing, codes[places]).astype(np.uint8)
    if not np.array_equal(from_bits(bits, dtype), floats, equal_nan=True):
        raise ValueError(f"it has values that {dtype} does not")
    return bits.reshape(np.shape(array))


@cache
def _values(dtype: str) -> Any:
    """List the value of each of the 256 codes."""
    mantissa_bits, bias = _LAYOUTS[dtype]
    exponents, mantissas = np.divmod(np.arange(128), 2**mantissa_bits)
    fractions = (exponents > 0) + mantissas / 2**mantissa_bits
    sizes = fractions * 2.0 ** (np.maximum(exponents, 1) - bias)
    if dtype == "float8_e4m3fn":
        sizes[127] = np.nan
    elif dtype == "float8_e5m2":
        sizes[124], sizes[125:] = np.inf, np.nan
    values = np.concatenate([sizes, -sizes]).astype(np.float32)
    if dtype.endswith("uz"):
        values[128] = np.nan  # These have no negative zero.
    return values
