"""Decide whether outputs agree with what was expected, and say how they differ."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import MismatchError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# (rtol, atol) by the bytes in one real number.
_DEFAULT_TOLERANCES = {2: (1e-2, 1e-3), 4: (1e-3, 1e-4), 8: (1e-6, 1e-7)}


def compare(
    actual: Mapping[str, Any],
    expected: Mapping[str, Any],
    rtol: float | None = None,
    atol: float | None = None,
) -> dict[str, Any]:
    """Check every expected output, and raise ``MismatchError`` if one differs.

    Returns ``exact``, and ``error``: the largest absolute difference between finite floats.
    Shapes, dtypes and all but floats must be equal; NaN and infinity must be in the same places.
    """
    exact, error, mismatches = True, 0.0, []
    for name, value in expected.items():
        try:
            if name not in actual:
                raise _mismatch(name, "missing", "is missing")
            gap = _compare_output(name, np.asarray(actual[name]), np.asarray(value), rtol, atol)
        except MismatchError as mismatch:
            mismatches.append(mismatch)
        else:
            exact, error = exact and gap == 0, max(error, gap)
    if not mismatches:
        return {"exact": exact, "error": error}
    first, *others = mismatches
    if not others:
        raise first
    names = [other.detail["output"] for other in others]
    listed = ", ".join(names[:4]) + (", ..." if names[4:] else "")
    raise MismatchError(f"{first.message} (also: {listed})", detail={**first.detail, "also": names})


def combined(agreements: Collection[Mapping[str, Any]]) -> dict[str, Any]:
    """Several of ``compare``'s answers as one."""
    error = max((each["error"] for each in agreements), default=0.0)
    return {"exact": all(each["exact"] for each in agreements), "error": error}


def differs(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None
) -> NDArray[Any]:
    """Where two arrays of one shape and dtype disagree."""
    return _gaps(actual, expected, rtol, atol)[0]


def tolerances(dtype: np.dtype[Any], rtol: float | None, atol: float | None) -> tuple[float, float]:
    """``rtol`` and ``atol``, with the dtype's default in place of None."""
    default = _DEFAULT_TOLERANCES[min(np.finfo(dtype).bits // 8, 8)]
    return default[0] if rtol is None else rtol, default[1] if atol is None else atol


def _compare_output(
    name: str, actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None
) -> float:
    if _dtype_name(actual) != _dtype_name(expected):
        raise _mismatch(name, "dtype", f"is {_dtype_name(actual)}, not {_dtype_name(expected)}")
    if actual.shape != expected.shape:
        raise _mismatch(name, "shape", f"has shape {[*actual.shape]}, not {[*expected.shape]}")
    if np.array_equal(actual, expected):
        return 0.0
    got, wanted = actual.reshape(-1), expected.reshape(-1)
    wrong, gaps = _gaps(got, wanted, rtol, atol)
    error = float(gaps.max(initial=0, where=np.isfinite(gaps)))
    if not wrong.any():
        return error
    worst = int(np.argmax(np.where(wrong, gaps, -1)))
    index = [int(i) for i in np.unravel_index(worst, expected.shape)] if expected.ndim else []
    count = int(wrong.sum())
    raise _mismatch(
        name,
        "value",
        f"is {got[worst]!s} at {index}, not {wanted[worst]!s}; {count} of {wrong.size} differ",
        index=index,
        actual=str(got[worst]),
        expected=str(wanted[worst]),
        share=count / wrong.size,
        error=error,
    )


def _gaps(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    if expected.dtype.kind in "fc":
        return _float_gaps(actual, expected, *tolerances(expected.dtype, rtol, atol))
    return _exact_gaps(actual, expected)


def _float_gaps(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    wide = np.result_type(expected.dtype, np.float64)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        finite = np.isfinite(actual) & np.isfinite(expected)
        gaps = np.where(same, 0, np.where(finite, np.abs(actual - expected), np.inf))
        return ~same & (~finite | (gaps > atol + rtol * np.abs(expected))), gaps


def _exact_gaps(actual: NDArray[Any], expected: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    wrong = actual != expected
    if expected.dtype.kind not in "iu":
        return wrong, wrong.astype(np.float64)
    # The gaps only rank the errors: past 2**53 a float can round a real difference to zero.
    return wrong, np.maximum(np.abs(actual.astype(np.float64) - expected), wrong)


def _dtype_name(array: NDArray[Any]) -> str:
    return "string" if array.dtype.kind in "OU" else array.dtype.name


def _mismatch(output: str, kind: str, text: str, **detail: Any) -> MismatchError:
    return MismatchError(f"{output} {text}", detail={"output": output, "kind": kind, **detail})
