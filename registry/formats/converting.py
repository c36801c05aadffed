"""Give the user's arrays the model's types, where that changes nothing but a float's rounding."""

from typing import Any

import numpy as np

from registry.worker.model import NARROW_DTYPES, PLAIN_DTYPES
from registry.worker.narrow import from_bits


def dtype_of(array: Any) -> str:
    return "string" if array.dtype == object else str(array.dtype.name)


def convert(array: Any, dtype: str, role: str) -> Any:
    """Return an input or output as that type. Raise ``ValueError``, with the cause, if it is not.

    bfloat16 and the 8-bit floats stay in float32, rounded to the values that they have.
    """
    found = dtype_of(array)
    refusal = f"is {found}, but the model's {role} is {dtype}"
    if dtype in (found, ""):
        return array
    if dtype in NARROW_DTYPES:
        if array.dtype.kind == "V" and array.dtype.isbuiltin != 2:
            return _from_raw(array, dtype, refusal)
        # OpenVINO shows the bits of bfloat16 as float16, so such an array could mean either.
        if found not in ("float32", "float64"):
            raise ValueError(f"{refusal}; save its values as float32")
        return _to_floats(array, dtype, refusal)
    if found not in PLAIN_DTYPES or dtype not in PLAIN_DTYPES:
        raise ValueError(refusal)
    if "int" in found and "int" in dtype:
        return _to_integers(array, dtype, refusal)
    if "float" in found and "float" in dtype:
        if role == "output" and array.dtype.itemsize < np.dtype(dtype).itemsize:
            raise ValueError(f"{refusal}, so it is too coarse to judge by")
        return _to_floats(array, dtype, refusal)
    raise ValueError(refusal)


def round_to(array: Any, dtype: str) -> Any:
    """Round to one of the narrow types, with what is too large moved to its limits."""
    import ml_dtypes

    narrow = getattr(ml_dtypes, dtype)
    largest = float(ml_dtypes.finfo(narrow).max)  # type: ignore[no-untyped-call]
    clipped = np.clip(array.astype(np.float32), -largest, largest)
    return np.asarray(clipped).astype(narrow).astype(np.float32)


def _from_raw(array: Any, dtype: str, refusal: str) -> Any:
    """Read what numpy saves for a type that it does not know, which is only the bits."""
    if array.dtype.itemsize != (2 if dtype == "bfloat16" else 1):
        raise ValueError(refusal)
    return from_bits(array.view(f"<u{array.dtype.itemsize}"), dtype)


def _to_integers(array: Any, dtype: str, refusal: str) -> Any:
    limits = np.iinfo(dtype)
    for value in (int(array.min(initial=0)), int(array.max(initial=0))):
        if not limits.min <= value <= limits.max:
            raise ValueError(f"{refusal}, which cannot hold {value}")
    return array.astype(dtype)


def _to_floats(array: Any, dtype: str, refusal: str) -> Any:
    with np.errstate(all="ignore"):
        if dtype in NARROW_DTYPES:
            import ml_dtypes

            converted = array.astype(getattr(ml_dtypes, dtype)).astype(np.float32)
        else:
            converted = array.astype(dtype)
    is_lost = ~np.isfinite(converted) & (converted != array) & ~np.isnan(array)
    if is_lost.any():
        raise ValueError(f"{refusal}, which cannot hold {array[is_lost].flat[0]:g}")
    return converted
