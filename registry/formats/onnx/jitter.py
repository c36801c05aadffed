"""Disturb arrays by seeded random errors, as rounding in another order would."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

# Drawing a number for every element would take longer than most operators do.
_POOL_SIZE = 262_147
_FLOAT32_UNIT = 2.0**-23
# By the name of the type: the typical relative error that a backend adds in one operator. In 16
# bits it is that of a single rounding, since backends compute in float32 and then round.
_UNITS = {
    "float64": 2.0**-52,
    "float32": _FLOAT32_UNIT,
    "float16": 2.0**-12,
    "bfloat16": 2.0**-9,
}


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and _unit(value.dtype) > 0


def unit_of(array: Any, times: float = 1.0) -> float:
    """Return the relative error of an operator that is ``times`` worse than one rounding."""
    unit = _unit(array.dtype)
    return max(unit, times * min(unit, _FLOAT32_UNIT))


@cache
def _unit(dtype: np.dtype[Any]) -> float:
    return _UNITS.get(dtype.name, 0.0)  # numpy works out the name anew each time.


class Jitter:
    """One run's errors. Two with one seed and opposite signs push every value opposite ways."""

    def __init__(self, seed: int, sign: int = 1) -> None:
        self._random, self._sign = np.random.default_rng(seed), sign
        self.is_biased = seed % 2 == 0
        """Whether this run stands for a backend that truncates where others round."""

    def disturb(self, array: Any, relative: float, absolute: Any = None) -> Any:
        """Add errors with those root-mean-square sizes. Infinities and NaN stay as they are."""
        if not array.size:
            return array
        wide = np.result_type(np.float32, array.dtype) if array.dtype.kind == "f" else np.float32
        factors = self._draw(array.size, wide, relative)
        factors += 1
        try:
            with np.errstate(all="ignore", over="raise"):
                return self._applied(array, factors, absolute)
        except FloatingPointError:
            # Attention masks hold the lowest float, which must stay finite.
            with np.errstate(all="ignore"):
                result = self._applied(array, factors, absolute)
            return np.where(np.isfinite(result), result, array)

    def shift(self, array: Any, amount: float) -> Any:
        """Move every value the same way."""
        return array + array.dtype.type(self._sign * amount)

    def shift_codes(self, codes: Any) -> Any:
        """Move each integer by one: all the same way for an even seed, as truncating would."""
        steps: Any = self._sign
        if not self.is_biased:
            steps = self._sign * self._random.choice([-1, 1], codes.shape)
        limits = np.iinfo(codes.dtype)
        return np.clip(codes.astype(np.int64) + steps, limits.min, limits.max).astype(codes.dtype)

    def _applied(self, array: Any, factors: Any, absolute: Any) -> Any:
        result = _times_repeated(array, factors)
        if absolute is not None and np.ndim(absolute):
            errors = self._draw(array.size, np.float32, 1)
            result += _times_repeated(np.broadcast_to(absolute, array.shape), errors)
        elif absolute is not None:
            errors = self._draw(array.size, result.dtype, absolute)
            for block in _blocks(result):
                block += errors[: block.size]
        return result.astype(array.dtype, copy=False)

    def _draw(self, count: int, dtype: Any, spread: float) -> Any:
        """Return that many errors, or the whole pool if that has fewer."""
        start = int(self._random.integers(_POOL_SIZE))
        errors = _pool()[start : start + min(count, _POOL_SIZE)]
        return np.multiply(errors, self._sign * spread, dtype=dtype)


def _times_repeated(array: Any, factors: Any) -> Any:
    """Multiply by factors that start again when they run out, in one pass over the array."""
    result = np.empty(array.shape, np.result_type(array, factors))
    if array.size == factors.size:
        return np.multiply(array, factors.reshape(array.shape), out=result)
    for block, target in zip(_blocks(array), _blocks(result), strict=True):
        np.multiply(block, factors[: block.size], out=target)
    return result


def _blocks(array: Any) -> list[Any]:
    flat = array.reshape(-1)
    return [flat[start : start + _POOL_SIZE] for start in range(0, flat.size, _POOL_SIZE)]


@cache
def _pool() -> Any:
    """Return uniform numbers whose root mean square is 1, twice over so that any start will do."""
    numbers = (np.random.default_rng(0).random(_POOL_SIZE, np.float32) - 0.5) * math.sqrt(12)
    return np.concatenate([numbers, numbers])
