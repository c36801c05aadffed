"""Seeded random streams that give the same numbers as ML-Agents in Unity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from registry.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MODULUS = 2**31 - 1
_LONG_LAG, _SHORT_LAG = 55, 34


class UniformStream:
    """.NET's subtractive generator, with values in [0, 1)."""

    def __init__(self, seed: int) -> None:
        if not -(2**31) <= seed < 2**31:
            raise InputError(f"the seed {seed} does not fit in 32 bits")
        self._recent = np.array(_seed_table(int(seed)), np.int64)

    def draw(self, count: int) -> NDArray[np.float64]:
        values = np.concatenate([self._recent, np.empty(count, np.int64)])
        # Each value needs those 55 and 34 places before it, so 34 can be computed at once.
        for start in range(_LONG_LAG, values.size, _SHORT_LAG):
            block = values[start : start + _SHORT_LAG]
            older = values[start - _LONG_LAG :][: block.size]
            newer = values[start - _SHORT_LAG :][: block.size]
            np.mod(older - newer, _MODULUS, out=block)
        self._recent = values[-_LONG_LAG:].copy()
        return values[_LONG_LAG:].astype(np.float64) * (1 / _MODULUS)


class NormalStream:
    """Standard normal values by the polar method, however the draws are split into calls."""

    def __init__(self, seed: int) -> None:
        self._uniform = UniformStream(seed)
        self._spare: NDArray[np.float64] = np.empty(0)

    def draw(self, count: int) -> NDArray[np.float64]:
        while (missing := count - self._spare.size) > 0:
            # About four points in five fall inside the circle, and each gives two values.
            points = 2 * self._uniform.draw(2 * (missing * 2 // 3 + 1)).reshape(-1, 2) - 1
            squares = (points * points).sum(axis=1)
            inside = (squares > 0) & (squares < 1)
            scale = np.sqrt(-2 * np.log(squares[inside]) / squares[inside])
            pairs = points[inside, ::-1] * scale[:, None]
            self._spare = np.concatenate([self._spare, pairs.reshape(-1)])
        values, self._spare = self._spare[:count], self._spare[count:]
        return values


def _seed_table(seed: int) -> list[int]:
    table = [0] * 55
    table[54] = previous = 161803398 - min(abs(seed), _MODULUS)
    value = 1
    for step in range(1, 55):
        table[21 * step % 55 - 1] = value
        previous, value = value, _subtract(previous, value)
    for step in range(4 * 55):
        table[step % 55] = _subtract(table[step % 55], table[(step + 31) % 55])
    return table


def _subtract(left: int, right: int) -> int:
    # Large seeds overflow .NET's 32-bit integers, and the stream depends on it.
    difference = (left - right + 2**31) % 2**32 - 2**31
    return difference + _MODULUS if difference < 0 else difference
