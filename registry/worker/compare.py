"""Decide whether outputs agree with what was expected, and say how they differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import MismatchError
from registry.worker.noise import gaps_between

if TYPE_CHECKING:
    from numpy.typing import NDArray

Rule = Callable[[Any, Any], Any]
"""Takes an actual and an expected array, and returns where they disagree."""

# (rtol, atol) by the bytes in one real number.
_DEFAULT_TOLERANCES = {2: (1e-2, 1e-3), 4: (1e-3, 1e-4), 8: (1e-6, 1e-7)}


def compare(
    actual: Mapping[str, Any],
    expected: Mapping[str, Any],
    rtol: float | None = None,
    atol: float | None = None,
    rules: Mapping[str, Rule] | None = None,
) -> dict[str, Any]:
    """Check every expected output, and raise ``MismatchError`` if one differs.

    Returns ``exact``, and ``error``: the largest absolute difference between finite floats.
    Shapes, dtypes and all but floats must be equal; NaN and infinity must be in the same places.
    An output that has one of the ``rules`` is judged by that, in place of ``rtol`` and ``atol``.
    """
    exact, error, mismatches = True, 0.0, []
    for name, value in expected.items():
        try:
            if name not in actual:
                raise _mismatch(name, "missing", "is missing")
            rule = (rules or {}).get(name) or partial(differs, rtol=rtol, atol=atol)
            gap = _compare_output(name, np.asarray(actual[name]), np.asarray(value), rule)
        except MismatchError as mismatch:
            mismatches.append(mismatch)
        else:
            exact = exact and gap is None
            error = max(error, gap or 0.0)
    if not mismatches:
        return {"exact": exact, "error": error}
    first, *others = mismatches
    if not others:
        raise first
    names = [other.detail["output"] for other in others]
    listed = ", ".join(names[:4]) + (", ..." if names[4:] else "")
    raise MismatchError(f"{first.message} (also: {listed})", detail={**first.detail, "also": names})


def differs(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None
) -> NDArray[Any]:
    """Return where two arrays of one shape and dtype disagree."""
    if expected.dtype.kind not in "fc":
        return np.asarray(actual != expected)
    rtol, atol = tolerances(expected.dtype, rtol, atol)
    wide = expected.astype(np.result_type(expected.dtype, np.float64))
    gaps = gaps_between(actual, wide)
    with np.errstate(all="ignore"):
        return np.asarray(np.isinf(gaps) | (gaps > atol + rtol * np.abs(wide)))


def tolerances(dtype: np.dtype[Any], rtol: float | None, atol: float | None) -> tuple[float, float]:
    """Return ``rtol`` and ``atol``, with the dtype's default in place of None."""
    default = _DEFAULT_TOLERANCES[min(np.finfo(dtype).bits // 8, 8)]
    return default[0] if rtol is None else rtol, default[1] if atol is None else atol


def _compare_output(
    name: str, actual: NDArray[Any], expected: NDArray[Any], rule: Rule
) -> float | None:
    """Return the largest finite difference, or None if the arrays are the same."""
    if _dtype_name(actual) != _dtype_name(expected):
        raise _mismatch(name, "dtype", f"is {_dtype_name(actual)}, not {_dtype_name(expected)}")
    if actual.shape != expected.shape:
        raise _mismatch(name, "shape", f"has shape {[*actual.shape]}, not {[*expected.shape]}")
    if np.array_equal(actual, expected):
        return None
    got, wanted = actual.reshape(-1), expected.reshape(-1)
    wrong, gaps = np.reshape(rule(actual, expected), -1), gaps_between(got, wanted)
    error = float(gaps.max(initial=0, where=np.isfinite(gaps)))
    if not wrong.any():
        return error if gaps.any() else None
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


def _dtype_name(array: NDArray[Any]) -> str:
    return "string" if array.dtype.kind in "OU" else array.dtype.name


def _mismatch(output: str, kind: str, text: str, **detail: Any) -> MismatchError:
    return MismatchError(f"{output} {text}", detail={"output": output, "kind": kind, **detail})
