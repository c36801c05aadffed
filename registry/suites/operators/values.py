"""The numbers that go into graphs.

Floats lie on a coarse binary grid, so that sums and products of a few are exact in any order, and
rounding cannot tip a comparison.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.suites.operators.terms import Leaf

# The lowest and highest numerator, and the denominator for floats.
_GRIDS = {
    "mixed": (-24, 24, 8),
    "nonzero": (-24, 24, 8),
    "positive": (1, 24, 8),
    "negative": (-24, -1, 8),
    "small": (-7, 7, 8),
    "above-one": (9, 24, 8),
    "ties": (-1, 2, 1),
    "wide": (-120, 120, 1),
    "offset": (8000 - 12, 8000 + 12, 8),
}
_LISTS = {
    "nan": [np.nan, 1.5, np.inf, -2.0, -np.inf, 0.0, 0.5],
    "infinite": [np.inf, 1.5, -np.inf, -2.0, 0.0],
    "halves": [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.25, -0.75],
}
# Where a narrower integer or a float stops holding a value. Sums of a few still fit their dtype.
_LARGE = {
    4: [2**24 + 1, 2**27 + 3, 2**16 + 1, 7, 2**24 + 3],
    8: [2**31, 2**53 + 1, 2**32 - 1, 7, 2**32 + 5, 2**31 + 9, 2**40 + 1, 2**53 + 3, 3 * 2**31],
}


def draw(leaf: Leaf, random: np.random.Generator) -> NDArray[Any]:
    dtype, kind = np.dtype(leaf.dtype), leaf.values
    if not isinstance(kind, str):
        return np.resize(np.array(kind, dtype), leaf.shape)
    if dtype.kind == "b":
        return np.asarray(random.random(leaf.shape) < 0.5)
    if kind in _GRIDS:
        return _on_grid(leaf, dtype, random)
    pool = np.array(_pool(kind, dtype), dtype)
    return np.resize(random.permutation(pool), leaf.shape)


def _on_grid(leaf: Leaf, dtype: np.dtype[Any], random: np.random.Generator) -> NDArray[Any]:
    low, high, denominator = _GRIDS[leaf.values]
    numbers = random.integers(low, high, leaf.shape, endpoint=True)
    if leaf.values == "nonzero":
        numbers = np.where(numbers == 0, 3, numbers)
    if dtype.kind == "f":
        return np.asarray(numbers / denominator, dtype)
    return np.asarray(abs(numbers) if dtype.kind == "u" else numbers, dtype)


def _pool(kind: str, dtype: np.dtype[Any]) -> list[Any]:
    if kind == "large":
        large = _LARGE[dtype.itemsize]
        return large if dtype.kind == "u" else [*large, *(-value for value in large)]
    if kind == "limits":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [low, high, low + 1, high - 1, 0, 1, high // 2, high // 2 + 1]
    return _LISTS[kind]
