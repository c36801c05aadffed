"""Change the values of an ordinary sample into those of an unusual one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.formats.onnx.generating import draws
from registry.formats.onnx.generating.draws import Random
from registry.formats.onnx.generating.facts import TREES, Facts
from registry.formats.onnx.generating.uses import Use
from registry.formats.onnx.generating.values import Filler

Change = Callable[[Use, Facts, NDArray[Any], Random], NDArray[Any] | None]
"""Returns other values for an input or one of its columns, or None to leave them as they are."""

_LARGE_MEAN = 3000
_AT_EACH_END = 128
_LARGEST_BOUNDARY = 3000
_BOUNDARIES = (0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, -1.5, 2.0, -2.0, 2.5, 3.0, 3.0, -3.0)


def is_free(facts: Facts) -> bool:
    """Return True if the graph takes values of any size here."""
    return not (facts.tables or facts.categories or facts.phrases or math.isfinite(facts.high))


def _signs(use: Use, facts: Facts, shape: tuple[int, ...], random: Random) -> NDArray[Any]:
    if use.dtype.kind == "u" or math.isfinite(facts.low):
        return np.ones(shape, np.int64)
    return np.asarray(random.choice([1, 1, -1], shape))


def past_32_bits(
    use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    """Draw values of which some just miss 31 bits, and some are as large as a time in ms."""
    if not is_free(facts):
        return None
    shape = usual.shape
    # With bit 31 set, a backend that looks at the low half alone sees a negative number.
    low_half = random.integers(2**31, 2**32, shape)
    high_half = random.choice([0, 0, 1, 400], shape) * 2**32
    large = (low_half + high_half) * _signs(use, facts, shape, random)
    return draws.mix(usual.astype(np.int64), large, 0.8, random)


def of_bits(bits: int, use: Use, facts: Facts, usual: NDArray[Any], random: Random) -> NDArray[Any]:
    """Draw integers that need all those bits: some at random, and some that differ by 1 or tie."""
    shape, largest = usual.shape, min(2**bits - 1, np.iinfo(use.spec.dtype).max)
    large = random.integers(largest // 2, largest, shape, usual.dtype) | 1
    large = draws.mix(large, largest - random.integers(0, 2, shape, usual.dtype), 0.5, random)
    return draws.mix(
        usual, large * _signs(use, facts, shape, random).astype(use.dtype), 0.8, random
    )


def with_large_mean(
    use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    if not is_free(facts):
        return None
    return np.asarray(_LARGE_MEAN + random.standard_normal(usual.shape))


def pixels(use: Use, facts: Facts, usual: NDArray[Any], random: Random) -> NDArray[Any] | None:
    if not is_free(facts):
        return None
    return draws.within_domain(random.integers(0, 256, usual.shape).astype(float), facts)


def wide_range(
    bits: int, use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    """Draw magnitudes from ``2**-bits`` to ``2**bits``."""
    if not is_free(facts) or use.readers(*TREES):
        return None
    shape = usual.shape
    magnitudes = np.ldexp(
        random.uniform(1, 2, shape), random.integers(-bits, bits, shape, np.int32)
    )
    return draws.within_domain(np.asarray(magnitudes * _signs(use, facts, shape, random)), facts)


def past_thresholds(
    bearing_large: list[Use], use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    """Draw values around the thresholds that ordinary ones seldom reach, most of them beyond."""
    mean, deviation = facts.usual or (0.0, 1.0)
    if use.dtype.kind in "iu":
        deviation = max(deviation, 50)
    far = [point for point in facts.thresholds if abs(point - mean) > 2 * deviation]
    largest = 2**29 if use in bearing_large or use.dtype.kind in "iu" else 30
    far = sorted({point for point in far if abs(point) < largest})
    if not far or facts.tables or facts.categories or use.dtype.kind not in "iuf":
        return None
    points = draws.pick(far, usual.shape, random).astype(float)
    beyond = random.uniform(-0.4, 1, usual.shape)
    return draws.within_domain(np.asarray(points + (points - mean) * beyond), facts)


def unknown_categories(
    use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    encoders = use.readers("OneHotEncoder")
    if (
        facts.tables
        or not facts.categories
        or not all(node.integer("zeros", 1) for node in encoders)
    ):
        return None
    if use.dtype.kind == "O":
        return draws.mix(usual, "no such category", 0.5, random)
    known = [value for value in facts.categories if isinstance(value, int | float)]
    return draws.mix(usual, np.nanmax([0, *known]) + 1, 0.5, random)


def missing(use: Use, facts: Facts, usual: NDArray[Any], random: Random) -> NDArray[Any] | None:
    if facts.missing is None or use.dtype.kind != "f" or facts.tables or facts.categories:
        return None
    return np.where(random.random(usual.shape) < 0.3, facts.missing, usual)


def from_the_end(
    filler: Filler, use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    if not facts.tables:
        return None
    return draws.mix(usual, usual.astype(np.int64) - filler.limit(facts), 0.5, random)


def no_length(use: Use, facts: Facts, usual: NDArray[Any], random: Random) -> NDArray[Any]:
    return np.zeros_like(usual)


def boundaries(use: Use, facts: Facts, usual: NDArray[Any], random: Random) -> NDArray[Any] | None:
    """Draw zeros, halves, small whole numbers and the graph's own thresholds, each many times."""
    if facts.tables or facts.categories or facts.phrases:
        return None
    points = _held(use, [point for point in _BOUNDARIES if facts.low < point < facts.high])
    own = [point for point in facts.thresholds + facts.splits if facts.low < point < facts.high]
    own = _held(use, own if facts.must_be_inside else own + facts.negative_divisors)
    if not (points or own):
        return None
    # A long sum of a few values rounds the same way each time, and drifts further than noise does.
    places = np.arange(usual.size)
    places = places[(places < _AT_EACH_END) | (places >= usual.size - _AT_EACH_END)]
    drawn = draws.pick(points or own, places.shape, random)
    is_own = random.random(places.size) < 0.4
    values = usual.astype(np.float64)
    if own:
        drawn = np.where(is_own, random.choice(own, places.size), drawn)
    values.flat[places] = drawn
    return values


def _held(use: Use, points: list[float]) -> list[float]:
    """Keep the points that an input can hold, and that are too small to overflow."""
    points = [point for point in points if abs(point) < _LARGEST_BOUNDARY]
    if use.dtype.kind == "f":
        return points
    return [point for point in points if point % 1 == 0 and (point >= 0 or use.dtype.kind == "i")]


def infinities(
    signs: list[int], use: Use, facts: Facts, usual: NDArray[Any], random: Random
) -> NDArray[Any] | None:
    """Put infinities here and there, and all along the last row, as a mask may."""
    if not is_free(facts) or facts.must_be_inside:
        return None
    mixed = draws.mix(usual, random.choice(signs, usual.shape) * np.inf, 0.2, random)
    if usual.ndim and len(usual) > 1:
        mixed[-1] = signs[0] * np.inf
    return mixed
