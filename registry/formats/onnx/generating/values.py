"""Fill the inputs of an ordinary sample, each by its role."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.formats.model_format import Arrays
from registry.formats.onnx.generating import draws
from registry.formats.onnx.generating.dimensions import Dimensions, Kind
from registry.formats.onnx.generating.draws import Random, Shape
from registry.formats.onnx.generating.facts import Facts
from registry.formats.onnx.generating.inference import (
    RECURRENT,
    SCATTERS,
    Inferred,
    Shapes,
    has_reduction,
)
from registry.formats.onnx.generating.names import has_word
from registry.formats.onnx.generating.plans import Plan
from registry.formats.onnx.generating.reach import is_multiplied_or_summed
from registry.formats.onnx.generating.uses import Role, Use
from registry.formats.onnx.generating.wiring import Node, Wiring

_DEVIATIONS = (1.0, 1.0, 0.25, 2.0)
# A model is ill-conditioned on large random values in place of ones that it would make itself.
_SMALL_DEVIATIONS = {Role.STATE: 0.3, Role.STYLE: 0.1}
_FLOAT_RANGES = {Role.FACTOR: (0.8, 1.2), Role.FRACTION: (0.2, 0.6)}
_INTEGER_RANGES = {Role.COUNT: (2, 3), Role.STEP: (1, 20), Role.SAMPLE_RATE: (16000, 16000)}


@dataclass(frozen=True)
class Filler:
    """Makes the arrays of one sample."""

    wiring: Wiring
    dimensions: Dimensions
    uses: Sequence[Use]
    plan: Plan
    shapes: Shapes
    inferred: Inferred
    """The graph's shapes for this sample."""
    seed: int
    number: int

    def arrays(self) -> Arrays:
        arrays = {}
        for use in self.uses:
            shape = self.shapes[use.spec.name]
            if math.prod(shape):
                values = self._values(use, shape, self.random(use))
                arrays[use.spec.name] = as_dtype(np.broadcast_to(values, shape), use.dtype)
            else:
                arrays[use.spec.name] = np.zeros(shape, use.dtype)
        return arrays

    def random(self, use: Use) -> Random:
        """Return an input's own stream of random numbers."""
        return np.random.default_rng([self.seed, self.number, zlib.crc32(use.spec.name.encode())])

    def _values(self, use: Use, shape: Shape, random: Random) -> Any:
        match use.role:
            case Role.DATA | Role.STATE | Role.STYLE:
                return self._data(use, shape, random)
            case Role.MASK:
                return self._mask(shape, random)
            case Role.PADDING:
                return ~self._mask(shape, random)
            case Role.ACTION_MASK:
                forbidden = random.integers(0, shape[-1], (*shape[:-1], 1))
                return (np.arange(shape[-1]) != forbidden) | (shape[-1] == 1)
            case Role.FLAG:
                # A flag may choose a branch, so chance must not leave one out.
                flags = [other for other in self.uses if other.role is Role.FLAG]
                return not self.plan.flags >> flags.index(use) % 2 & 1
            case Role.CACHE_FLAG:
                return self._past() > 0
            case Role.FACTOR | Role.FRACTION:
                return random.uniform(*_FLOAT_RANGES[use.role], shape)
            case Role.COUNT | Role.STEP | Role.SAMPLE_RATE:
                if self.plan.is_timid and use.role is not Role.SAMPLE_RATE:
                    return 1
                return random.integers(*_INTEGER_RANGES[use.role], shape, endpoint=True)
        return self._sizes(use, shape, random)

    def _sizes(self, use: Use, shape: Shape, random: Random) -> Any:
        """Return the values of an input that speaks of the other inputs' sizes or axes."""
        steps = np.arange(shape[-1]) if shape else np.array(0)
        match use.role:
            case Role.POSITIONS:
                limits = [self.limit(facts) for facts in use.columns.values() if facts.tables]
                return (self._past() + steps) % min(limits, default=2**31)
            case Role.LENGTHS:
                longest = self._length(use)
                lengths = np.asarray(random.integers((longest + 1) // 2, longest + 1, shape))
                lengths.flat[0] = longest
                return lengths
            case Role.PAST_LENGTH:
                return self._past()
            case Role.TOTAL_LENGTH:
                return self._past() + self._length(use)
            case Role.LAST_POSITION:
                return self._past() + self._length(use) - 1
            case Role.IMAGE_SIZE:
                return self._image_size()
            case Role.NEW_SHAPE:
                return np.where(steps == 0, -1, 1)
            case Role.ZOOM:
                return np.where(steps < 2, 1, 2)
        return steps

    def _mask(self, shape: Shape, random: Random) -> NDArray[np.bool_]:
        """Keep the whole of the first row, and at least the first half of every other."""
        width = shape[-1] if shape else 1
        # After a cache, padding would be at the start, and fused operators differ on that.
        is_whole = self._past() > 0 or "GroupQueryAttention" in self.wiring.operators
        if is_whole or self.plan.is_timid or not shape:
            return np.ones(shape, bool)
        kept = random.integers((width + 1) // 2, width, (*shape[:-1], 1), endpoint=True)
        # The only row of a batch is padded at times, or a fixed batch of one would never be.
        if kept.size > 1 or self.number % 2 == 0:
            kept.flat[0] = width
        return np.asarray(np.arange(width) < kept)

    def _data(self, use: Use, shape: Shape, random: Random) -> NDArray[Any]:
        for scatter in use.readers(*SCATTERS, position=1):
            if not has_reduction(scatter) and shape:
                return self._different_indices(scatter, shape, random)
        first = use.columns.get(0)
        if first and first.phrases and not use.readers("Tokenizer", "StringSplit"):
            return self._column(use, first, shape, random)  # An n-gram spans columns.
        return by_column(use, shape, lambda facts, shape: self._column(use, facts, shape, random))

    def _column(self, use: Use, facts: Facts, shape: Shape, random: Random) -> NDArray[Any]:
        categories = _of_type(facts.categories, use)
        if categories:
            return draws.pick(categories, shape, random)
        if facts.tables and use.dtype.kind in "iuf":
            limit = min(self.limit(facts), 2) if self.plan.is_timid else self.limit(facts)
            return np.asarray(random.integers(0, limit, shape))
        values = self._free_values(use, facts, shape, random)
        matches = _of_type(facts.matches, use)
        if matches:
            is_matched = random.random(shape) < 0.6
            return np.where(is_matched, draws.pick(matches, shape, random), values)
        return values

    def _free_values(self, use: Use, facts: Facts, shape: Shape, random: Random) -> NDArray[Any]:
        kind = use.dtype.kind
        if kind == "O":
            if use.readers("Cast"):
                return random.integers(0, 100, shape).astype(str).astype(object)
            is_split = bool(use.readers("Tokenizer", "StringSplit"))
            return draws.strings(facts, shape, random, is_split)
        if kind == "b":
            return draws.mix(np.zeros(shape, bool), True, 0.5, random)
        if facts.phrases and _of_type(facts.phrases[0], use):
            return draws.tokens(facts.phrases, shape, random)
        if kind in "iu" and not (facts.splits or (facts.usual and use.dtype.itemsize > 1)):
            return draws.integers(facts, shape, random, *self._integer_range(use))
        if self.plan.is_timid:
            return draws.within_domain(np.asarray(random.uniform(0.1, 1, shape)), facts)
        deviation = _DEVIATIONS[self.number % len(_DEVIATIONS)]
        if use.role in _SMALL_DEVIATIONS:
            deviation = _SMALL_DEVIATIONS[use.role]
        elif facts.usual:
            deviation = min(deviation, 1.5)
        # Each pair of samples has both signs, in an order that differs from input to input.
        order = zlib.crc32(f"{use.spec.name} {self.seed} {self.number // 2}".encode()) >> 7
        sign = (-1) ** ((order + self.number) % 2)
        return draws.floats(facts, shape, random, deviation, sign, use.dtype)

    def _integer_range(self, use: Use) -> tuple[int, int]:
        if self.plan.is_timid:
            return 0, 1
        bounds = np.iinfo(use.spec.dtype)
        if bounds.bits <= 16 and is_multiplied_or_summed(self.wiring, use.spec.name):
            return max(bounds.min, -10), 10
        if bounds.bits == 8:
            return bounds.min, bounds.max
        return max(bounds.min, -100), 100

    def limit(self, facts: Facts) -> int:
        """Return the bound below which values are valid indices in each of their tables."""
        limits = []
        for table in facts.tables:
            size = self.inferred.size(table.tensor, table.axis)
            if not isinstance(size, int):
                size = 1 if self.plan.is_timid else 2
            limits.append(size - table.offset)
        return max(1, min(limits))

    def _different_indices(self, scatter: Node, shape: Shape, random: Random) -> NDArray[Any]:
        """Draw indices for a scatter, which is undefined if two of them name the same place."""
        table = [
            size if isinstance(size, int) else 1 for size in self.inferred.shape(scatter.input(0))
        ]
        depth = self.inferred.size(scatter.input(1), -1)
        if scatter.operator == "ScatterND" and isinstance(depth, int) and 0 < depth <= len(table):
            places = _different(math.prod(table[:depth]), math.prod(shape) // depth, random)
            return np.resize(np.stack(np.unravel_index(places, table[:depth]), -1), shape)
        axis = scatter.integer("axis")
        size = table[axis] if -len(table) <= axis < len(table) else 1
        if len(shape) != len(table) or not -len(shape) <= axis < len(shape):
            return _different(size, math.prod(shape), random).reshape(shape)
        lines = np.zeros(shape, np.int64)
        return np.apply_along_axis(lambda line: _different(size, len(line), random), axis, lines)

    def _past(self) -> int:
        for name, shape in self.shapes.items():
            axis = self.dimensions.axis_of(name, Kind.PAST)
            if (
                axis is not None
                and self.dimensions.axes[name][axis] not in self.dimensions.formulas
            ):
                return shape[axis]
        return 0

    def _length(self, use: Use) -> int:
        """Return the length of the sequence that an input gives the lengths of."""
        for node in use.readers(*RECURRENT, "ReverseSequence"):
            size = self.inferred.size(
                node.input(0), node.integer("layout", node.integer("time_axis"))
            )
            if isinstance(size, int):
                return size
        # It usually follows that sequence among the inputs.
        names = list(self.shapes)
        index = names.index(use.spec.name)
        nearest = names[:index][::-1] + names[index + 1 :]
        kinds = [Kind.LENGTH] if has_word(use.spec.name, "total k") else [Kind.LENGTH, Kind.KEYS]
        for name in nearest:
            axis = self.dimensions.axis_of(name, *kinds)
            if axis is not None:
                return self.shapes[name][axis]
        sequences = [self.shapes[name] for name in nearest if len(self.shapes[name]) > 1]
        return sequences[0][1] if sequences else 2

    def _image_size(self) -> Shape:
        for shape in self.shapes.values():
            if len(shape) == 4:
                return shape[1:3] if shape[-1] <= 4 else shape[2:]
        return self.plan.height, self.plan.width


def by_column(use: Use, shape: Shape, draw: Callable[[Facts, Shape], NDArray[Any]]) -> NDArray[Any]:
    """Draw an input's values, one column at a time if the graph treats its columns differently."""
    if None in use.columns or not shape:
        return as_dtype(draw(use.columns[None], shape), use.dtype)
    columns = [use.columns[column] for column in range(shape[-1])] if use.columns else [Facts()]
    if all(facts == columns[0] for facts in columns):
        return as_dtype(draw(columns[0], shape), use.dtype)
    return np.stack([as_dtype(draw(facts, shape[:-1]), use.dtype) for facts in columns], -1)


def as_dtype(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert values, with those that the type cannot hold moved to its limits."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and dtype.kind != "O":
        array = np.array(array.tolist())
    if dtype.kind in "iu" and array.dtype != dtype and array.dtype.kind != "b":
        if array.dtype.kind == "f":
            array = np.clip(np.rint(np.nan_to_num(array)), -(2.0**62), 2.0**62)
        bounds = np.iinfo(dtype)
        array = np.clip(array.astype(np.int64), bounds.min, min(bounds.max, 2**63 - 1))
    elif dtype.kind == "f" and array.dtype != dtype:
        largest = float(np.finfo(dtype).max)
        array = array.astype(np.float64)
        array = np.where(np.isinf(array), array, np.clip(array, -largest, largest))
    return np.array(array, dtype, order="C")


def _of_type(values: list[Any], use: Use) -> list[Any]:
    """Keep, once each, the values that an input can hold."""
    kept: list[Any]
    if use.dtype.kind == "O":
        kept = [value for value in values if isinstance(value, str)]
    else:
        kept = [
            value for value in values if isinstance(value, int | float) and math.isfinite(value)
        ]
    return list(dict.fromkeys(kept))


def _different(limit: int, count: int, random: Random) -> NDArray[np.int64]:
    """Draw different integers below a limit. If there are too few, the run is refused."""
    return np.resize(random.choice(max(limit, 1), min(count, limit), replace=False), count)
