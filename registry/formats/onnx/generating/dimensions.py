"""Work out what each free dimension of the inputs means, and which sizes are already decided."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum

from registry.formats.model_format import Sizes
from registry.formats.onnx.generating.arithmetic import (
    Formula,
    evaluate,
    names_in,
    read_formula,
    solve,
)
from registry.formats.onnx.generating.inference import (
    CONVOLUTIONS,
    POOLS,
    RECURRENT,
    Inferred,
    Shapes,
    infer,
    required_sizes,
)
from registry.formats.onnx.generating.names import has_word, is_cache, is_mask
from registry.formats.onnx.generating.wiring import Node, Wiring
from registry.worker.model import TensorSpec

_PLACEHOLDERS = {"?", "*", "-1", "None"}
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Where", "PRelu", "Pow"}
_BROADCASTING |= {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or"}
_LENGTH_WORDS = "seq seqlen sequence len length time token frame phoneme"
_QUERY_WORDS = "q query decoder dec tgt target"
_KEY_WORDS = "k kv key encoder enc cross src source memory context"
_RANKS = (2, 4, 3, 1, 5)


class Kind(Enum):
    BATCH = "batch"
    LENGTH = "length"
    """Of the sequence that is being worked on."""
    KEYS = "keys"
    """Of a second sequence, which the first attends to."""
    PAST = "past"
    """Of a cache."""
    CHANNELS = "channels"
    HEIGHT = "height"
    WIDTH = "width"


class Dimensions:
    """The dimensions of a model's inputs. Each free axis has one, named by the model or by us."""

    def __init__(self, wiring: Wiring, inputs: Sequence[TensorSpec], sizes: Sizes) -> None:
        self.axes = {spec.name: _named_axes(spec, sizes) for spec in inputs}
        """Each input's axes, as sizes and names of dimensions."""
        self.inferred = infer(wiring, self.axes)
        """The graph's shapes, in terms of these dimensions."""
        self._whole = whole_shapes(inputs, sizes)
        declared: dict[str, None] = {}
        for axes in self.axes.values():
            declared.update((axis, None) for axis in axes if isinstance(axis, str))

        self.fixed = self._given_sizes(sizes)
        """The sizes that the user or the graph's weights decide."""
        for dimension, size in _pinned_sizes(wiring, self.inferred):
            if dimension in declared:
                self.fixed.setdefault(dimension, size)
        self.formulas: dict[str, Formula] = {}
        for dimension in declared:
            formula = read_formula(dimension, declared)
            if formula:
                self.formulas[dimension] = formula

        self.kinds: dict[str, Kind] = {}
        for dimension, kind in _recurrent_kinds(wiring, self.inferred):
            if dimension in declared:
                self.kinds.setdefault(dimension, kind)
        # An input with more axes says more about a dimension that it shares.
        for spec in sorted(inputs, key=lambda spec: -len(self.axes[spec.name])):
            self._classify(wiring, spec.name)
        self._add_totals()
        self._separate_keys(inputs)
        for dimensions in _equal_dimensions(wiring, self.inferred):
            self._tie([name for name in dimensions if name in self.kinds])

    def free(self, *kinds: Kind) -> list[str]:
        """Name the dimensions of those kinds whose size is ours to choose."""
        chosen = [name for name, kind in self.kinds.items() if kind in kinds]
        return [name for name in chosen if name not in self.fixed and name not in self.formulas]

    def axis_of(self, name: str, *kinds: Kind) -> int | None:
        """Find an input's first axis that is of one of those kinds."""
        for axis, dimension in enumerate(self.axes[name]):
            if isinstance(dimension, str) and self.kinds.get(dimension) in kinds:
                return axis
        return None

    def shapes(self, by_kind: Mapping[Kind, int], by_name: Mapping[str, int]) -> Shapes:
        """Give each input a shape, with those sizes where nothing else decides."""
        sizes = {name: by_kind[kind] for name, kind in self.kinds.items()}
        sizes.update(by_name)
        sizes.update(self.fixed)
        for name, formula in self.formulas.items():
            if name in self.fixed:
                self._share_out(formula, self.fixed[name], sizes)
        for name, formula in self.formulas.items():
            if name not in self.fixed:
                sizes[name] = max(0, evaluate(formula, sizes))
        shapes = {}
        for name, axes in self.axes.items():
            shapes[name] = tuple(evaluate(axis, sizes) for axis in axes)
        return shapes | self._whole

    def _given_sizes(self, sizes: Sizes) -> dict[str, int]:
        """Return the sizes that the user gave, by themselves or in an input's whole shape."""
        given = {}
        for name, size in sizes.items():
            if isinstance(size, int) and name not in self._whole:
                given[name] = size
        for name, shape in self._whole.items():
            for axis, size in zip(self.axes[name], shape, strict=True):
                if isinstance(axis, str):
                    given[axis] = size
        return given

    def _share_out(self, formula: Formula, total: int, sizes: dict[str, int]) -> None:
        """Change one of a formula's free dimensions so that it comes to a size that is fixed."""
        free = [name for name in names_in(formula) if name not in self.fixed]
        for name in free:
            size = solve(formula, total, name, sizes)
            if size is not None:
                sizes[name] = size
                return
            sizes[name] = 0 if self.kinds[name] is Kind.PAST else 1

    def _classify(self, wiring: Wiring, name: str) -> None:
        shape = [self.fixed.get(str(axis), axis) for axis in self.axes[name]]
        for axis, dimension in enumerate(self.axes[name]):
            if isinstance(dimension, int):
                continue
            label = "" if dimension == _own_name(name, axis) else dimension
            kind = _kind_by_name(label, name, axis)
            if kind is None and _grows_along(wiring, name, axis, len(shape)):
                kind = Kind.PAST
            if kind is None and len(shape) == 1 and self.free(Kind.BATCH):
                kind = Kind.BATCH
            kind = kind or _kind_by_position(name, shape, axis)
            self.kinds.setdefault(dimension, kind)
            for part in names_in(self.formulas.get(dimension, 0)):
                if not any(part in axes for axes in self.axes.values()):
                    self.kinds.setdefault(part, _kind_by_name(part, name, axis) or kind)

    def _tie(self, names: list[str]) -> None:
        """Give dimensions the same size. One of them could also be 1, but is seldom meant to."""
        kinds = {self.kinds[name] for name in names}
        for kind in Kind:
            if kind in kinds:
                self.kinds.update(dict.fromkeys(names, kind))
                break
        fixed = [self.fixed[name] for name in names if name in self.fixed]
        for name in names:
            if fixed and name not in self.formulas:
                self.fixed.setdefault(name, fixed[0])

    def _add_totals(self) -> None:
        """Make a mask cover the cache and the new tokens, whatever its last axis is called."""
        others = [name for name in self.axes if not is_mask(name)]
        caches = [name for name in others if self.axis_of(name, Kind.PAST) is not None]
        sequences = [name for name in others if len(self.axes[name]) > 1 and name not in caches]
        if not caches or not sequences:
            return
        past = self.axes[caches[0]][self.axis_of(caches[0], Kind.PAST) or 0]
        with_length = [name for name in sequences if self.axis_of(name, Kind.LENGTH) is not None]
        tokens = (with_length or sequences)[0]
        length_axis = self.axis_of(tokens, Kind.LENGTH)
        length = self.axes[tokens][1 if length_axis is None else length_axis]
        for name, axes in self.axes.items():
            if not is_mask(name) or len(axes) < 2 or isinstance(axes[-1], int):
                continue
            is_shared = any(axes[-1] in self.axes[other] for other in others)
            if not is_shared and not has_word(name, "encoder cross"):
                self.formulas[axes[-1]] = Formula(past, operator.add, length)

    def _separate_keys(self, inputs: Sequence[TensorSpec]) -> None:
        """Tell the lengths of a second sequence from those of the first."""
        owners: dict[str, TensorSpec] = {}
        lengths = self.free(Kind.LENGTH)
        for spec in inputs:
            for axis in self.axes[spec.name]:
                if isinstance(axis, str) and axis in lengths:
                    owners.setdefault(axis, spec)
        labels = {name: f"{name} {spec.name}" for name, spec in owners.items()}
        keys = [name for name in owners if has_word(labels[name], _KEY_WORDS)]
        queries = [name for name in owners if has_word(labels[name], _QUERY_WORDS)]
        queries = [name for name in queries if not has_word(name, _KEY_WORDS)]
        if queries and not self.free(Kind.PAST):
            keys = [name for name in owners if name not in queries]
        elif not keys and not self.free(Kind.PAST):
            # Token ids, masks and their like go together. Arrays of floats need not.
            for name, spec in list(owners.items())[1:]:
                if spec.dtype.startswith("float") and not is_mask(spec.name):
                    keys.append(name)
        if len(keys) < len(owners) or self.free(Kind.PAST):
            self.kinds.update(dict.fromkeys(keys, Kind.KEYS))


def whole_shapes(inputs: Sequence[TensorSpec], sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Return the shapes that the user gave for whole inputs."""
    shapes: dict[str, tuple[int, ...]] = {}
    for spec in inputs:
        if spec.name in sizes:
            given = sizes[spec.name]
            shapes[spec.name] = (given,) if isinstance(given, int) else tuple(given)
    return shapes


def with_ranks(
    wiring: Wiring, inputs: Sequence[TensorSpec], sizes: Sizes
) -> Iterator[list[TensorSpec]]:
    """Yield the inputs with a rank for those that declare none, the likeliest guess first."""
    whole = whole_shapes(inputs, sizes)
    guesses = []
    for rank in _RANKS:
        guess = []
        for spec in inputs:
            if spec.name in whole and not spec.shape:
                spec = replace(spec, shape=whole[spec.name])
            elif spec.shape is None:
                spec = replace(spec, shape=(None,) * (_rank_needed(wiring, spec.name) or rank))
            guess.append(spec)
        if guess not in guesses:
            guesses.append(guess)
            yield guess


def _rank_needed(wiring: Wiring, name: str) -> int | None:
    """Return the rank that the first operators on an input need, if they say."""
    keeping = _BROADCASTING | {"Cast", "Identity", "Pad", "Relu", "QuantizeLinear"}
    keeping |= {"DequantizeLinear", "DynamicQuantizeLinear"}
    for node, position in wiring.follow(name, lambda node: node.operator not in keeping):
        if position != 0:
            continue
        if node.values("kernel_shape") or node.values("perm"):
            return len(node.values("perm")) or len(node.values("kernel_shape")) + 2
        if node.operator in CONVOLUTIONS or node.operator in POOLS:
            weights = node.input(CONVOLUTIONS.get(node.operator, 1))
            return len(infer(wiring, {}).shape(weights))
        if node.operator in RECURRENT:
            return 3
    return None


def _own_name(name: str, axis: int) -> str:
    return f"axis {axis} of {name}"


def _named_axes(spec: TensorSpec, sizes: Sizes) -> tuple[int | str, ...]:
    axes: list[int | str] = []
    for axis, size in enumerate(spec.shape or ()):
        if size is None or (size in _PLACEHOLDERS and size not in sizes):
            axes.append(_own_name(spec.name, axis))
        else:
            axes.append(size)
    return tuple(axes)


def _pinned_sizes(wiring: Wiring, inferred: Inferred) -> Iterator[tuple[str, int]]:
    """Yield the dimensions that must match a weight or a fixed tensor, with their sizes."""
    for node in wiring.nodes:
        for axis, needed in required_sizes(node, inferred):
            size = inferred.size(node.input(0), axis)
            if isinstance(size, str) and isinstance(needed, int):
                yield size, needed
        for axis in _matching_axes(node, inferred):
            sizes = [inferred.size(name, axis) for name in node.inputs]
            numbers = [size for size in sizes if isinstance(size, int) and size > 1]
            for size in sizes:
                if isinstance(size, str) and numbers:
                    yield size, numbers[0]


def _equal_dimensions(wiring: Wiring, inferred: Inferred) -> Iterator[list[str]]:
    """Yield each group of dimensions that meet on one axis."""
    for node in wiring.nodes:
        for axis in _matching_axes(node, inferred):
            sizes = [inferred.size(name, axis) for name in node.inputs]
            yield [size for size in sizes if isinstance(size, str)]


def _recurrent_kinds(wiring: Wiring, inferred: Inferred) -> Iterator[tuple[str, Kind]]:
    """Yield the dimensions of recurrent layers' inputs, whose batch may come second."""
    for node in wiring.nodes:
        if node.operator in RECURRENT:
            time_axis = node.integer("layout")
            yield str(inferred.size(node.input(0), time_axis)), Kind.LENGTH
            yield str(inferred.size(node.input(0), 1 - time_axis)), Kind.BATCH
            yield str(inferred.size(node.input(5), 1 - time_axis)), Kind.BATCH


def _matching_axes(node: Node, inferred: Inferred) -> list[int]:
    """List the axes, counted from the end, on which a node's inputs must agree."""
    rank = len(inferred.shape(node.outputs[0]))
    if node.operator in _BROADCASTING:
        return list(range(-rank, 0))
    if node.operator == "Concat":
        return [axis for axis in range(-rank, 0) if (axis - node.integer("axis")) % rank]
    return []


def _grows_along(wiring: Wiring, name: str, axis: int, rank: int) -> bool:
    """Return True if the graph appends to an input along that axis and hands it back."""
    for node, position in wiring.readers[name]:
        is_appended = node.operator == "Concat" and position == 0 and rank > 2
        if is_appended and node.integer("axis") % rank == axis:
            return node.outputs[0] in wiring.outputs and len(wiring.outputs) > 1
    return False


def _kind_by_name(dimension: str, name: str, axis: int) -> Kind | None:
    if "batch" in dimension.lower():
        return Kind.BATCH
    if is_cache(name) and has_word(f"{dimension} {name}", "encoder cross") and axis > 0:
        return Kind.LENGTH
    if is_cache(dimension):
        return Kind.PAST
    if has_word(dimension, _LENGTH_WORDS):
        return Kind.PAST if is_cache(name) else Kind.LENGTH
    if has_word(dimension, "channel head"):
        return Kind.CHANNELS
    if has_word(dimension, "height"):
        return Kind.HEIGHT
    if has_word(dimension, "width"):
        return Kind.WIDTH
    return None


def _kind_by_position(name: str, shape: Sequence[int | str], axis: int) -> Kind:
    rank = len(shape)
    if axis == 0:
        return Kind.BATCH if rank > 1 else Kind.LENGTH
    if is_cache(name):
        return Kind.PAST if axis >= rank - 2 else Kind.BATCH
    sides = list(range(2, rank))
    if rank > 3 and shape[-1] in (1, 3, 4):
        sides = list(range(1, rank - 1))
    elif rank == 3 and shape[0] == 3:
        sides = [1, 2]
    free_sides = [side for side in sides if isinstance(shape[side], str)]
    if len(free_sides) < 2 or has_word(name, "attention attn"):
        return Kind.LENGTH
    if axis not in sides:
        return Kind.CHANNELS
    return Kind.WIDTH if axis == sides[-1] else Kind.HEIGHT
