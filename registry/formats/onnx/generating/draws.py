"""Draw the values of an input that holds data, by the facts that the graph gives of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.formats.onnx.generating.facts import Facts

Shape = tuple[int, ...]
Random = np.random.Generator

_WORDS = ("alpha", "Beta", "gamma delta", "42", "epsilon")
_MOST_PHRASES = 6
_MOST_SENTENCES = 256


def floats(
    facts: Facts, shape: Shape, random: Random, deviation: float, sign: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Draw numbers that reach each branch of a tree, or else normal ones in the usual range.

    ``sign`` is for the first normal one, so that the samples of a single number have both.
    """
    if facts.splits:
        return within_domain(_between_splits(facts.splits, shape, random), facts)
    # Doubles use all their digits, or a backend that drops some would go unseen.
    precision: Any = np.float64 if dtype == np.float64 else np.float32
    values = np.asarray(random.standard_normal(shape, precision) * precision(deviation))
    values.flat[0] = abs(values.flat[0]) * sign
    if facts.usual:
        mean, unit = facts.usual
        values = values.astype(np.float64) * unit + mean
    return within_domain(np.asarray(values), facts)


def integers(facts: Facts, shape: Shape, random: Random, low: int, high: int) -> NDArray[Any]:
    """Draw integers between two bounds, or as near to them as the graph's own bounds allow."""
    span = high - low
    if facts.low >= low:
        low = math.floor(facts.low) + 1
        high = max(high, low + span // 2)
    if facts.high <= high:
        high = math.ceil(facts.high) - 1
        if high < low:
            low = math.ceil(max(facts.low, high - span))
    bounds = np.clip([float(min(low, high)), float(high)], -(2.0**62), 2.0**62).astype(np.int64)
    return np.asarray(random.integers(bounds[0], bounds[1], shape, endpoint=True))


def strings(facts: Facts, shape: Shape, random: Random, is_split: bool) -> NDArray[Any]:
    """Draw words. Where the graph splits text, draw sentences of its vocabulary."""
    phrases = [phrase for phrase in facts.phrases if isinstance(phrase[0], str)]
    if not phrases:
        return pick(_WORDS, shape, random)
    if not is_split:
        return tokens(phrases, shape, random)
    sentences = []
    for _ in range(min(math.prod(shape), _MOST_SENTENCES)):
        words = []
        for index in random.integers(0, len(phrases), random.integers(2, _MOST_PHRASES)):
            words += phrases[index]
        words.append(_WORDS[random.integers(len(_WORDS))])
        sentences.append(" ".join(words))
    return pick(sentences, shape, random)


def tokens(phrases: list[list[Any]], shape: Shape, random: Random) -> NDArray[Any]:
    """Fill an array with whole n-grams, one after another."""
    drawn: list[Any] = []
    for index in random.integers(0, len(phrases), math.prod(shape)):
        drawn += phrases[index]
    return np.array(drawn[: math.prod(shape)], object).reshape(shape)


def pick(choices: Any, shape: Shape, random: Random) -> NDArray[Any]:
    """Pick among choices, each once before any comes again, so that few rows cover many."""
    count = math.prod(shape)
    order = np.resize(random.permutation(len(choices)), count)
    return np.take(np.array(choices, object), random.permutation(order)).reshape(shape)


def mix(usual: NDArray[Any], special: Any, share: float, random: Random) -> NDArray[Any]:
    """Replace a share of the values by special ones, and the first value for certain."""
    chosen = np.asarray(random.random(usual.shape) < share)
    chosen.flat[:1] = True
    return np.where(chosen, special, usual)


def within_domain(values: NDArray[Any], facts: Facts) -> NDArray[Any]:
    """Move values well inside the bounds within which every operator has a real result."""
    low, high = facts.low, facts.high
    if math.isfinite(low) and math.isfinite(high):
        share = 0.5 + 0.45 * values / (1 + np.abs(values))
        margin = (high - low) / 20
        is_inside = (low + margin < values) & (values < high - margin)
        return np.where(is_inside, values, low + (high - low) * share)
    if math.isfinite(low):
        unit = max(1, low)
        return np.where(values > low + unit / 10, values, low + (np.abs(values) + 0.1) * unit)
    if math.isfinite(high):
        unit = max(1, -high)
        return np.where(values < high - unit / 10, values, high - (np.abs(values) + 0.1) * unit)
    return values


def _between_splits(splits: list[float], shape: Shape, random: Random) -> NDArray[Any]:
    """Draw from each gap between the splits alike, and never so near one that rounding decides."""
    points = np.unique(splits)
    margin = (points[-1] - points[0]) / 4 or max(abs(points[0]) / 2, 1)
    edges = np.concatenate([[points[0] - margin], points, [points[-1] + margin]])
    widths = np.diff(edges)
    gaps = np.flatnonzero(widths > 1e-4 * np.abs(edges[1:]))
    if not gaps.size:
        gaps = np.array([0, len(widths) - 1])
    chosen = pick(gaps, shape, random).astype(np.int64)
    return np.asarray(edges[chosen] + widths[chosen] * random.uniform(0.1, 0.9, shape))
