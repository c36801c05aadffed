"""Make inputs that exercise a model: real sizes, both signs, and indices and masks that hold."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from registry.errors import InputError
from registry.models.graphs import inferred_specs
from registry.models.reading import all_nodes
from registry.models.samples import ARRAYS_LIMIT, Arrays, fits_shape
from registry.runtime.model import Model, TensorSpec
from registry.support.wording import shape_text

Sizes = Mapping[str, int | Sequence[int]]
"""A size for a named dimension, or a whole shape for an input."""

# By sample. The first two have the same sizes, which shows whether outputs depend on values.
_BATCH = (2, 2, 1, 5)
_SIDE = (64, 64, 96, 32)
_LENGTH = (16, 16, 7, 33)
_SCALE = (1.0, 1.0, 0.5, 2.0)
_CHANNELS = 3
_SIGNED_RANGE = 100
_MOVES = {"Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split"}
_MOVES |= {"Squeeze", "Tile", "Transpose", "Unsqueeze"}
_LOOKUPS = {"Gather", "GatherElements", "ScatterElements"}
_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Pow", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1)}
_POSITIVE |= {("BatchNormalization", 4), ("QuantizeLinear", 1), ("DequantizeLinear", 1)}
_COUNTS = {("TopK", 1), ("Tile", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Range", 1)}
_COUNTS |= {("Range", 2), ("Loop", 0), ("LSTM", 4), ("GRU", 4), ("RNN", 4), ("OneHot", 1)}
_WORDS = ("alpha", "Beta", "gamma delta", "", "42", "né")


def generate_inputs(
    proto: onnx.ModelProto, model: Model, *, count: int, seed: int, sizes: Sizes
) -> Iterator[Arrays]:
    _check_sizes(model, sizes)
    uses = _uses(proto, model.inputs)
    known = inferred_specs(proto)
    periods: dict[str, int] = {}
    for number in range(count):
        shapes = _shapes(model, sizes, number % len(_BATCH))
        arrays = {}
        for spec in model.inputs:
            random = np.random.default_rng([seed, number, zlib.crc32(spec.name.encode())])
            limit = _index_limit(uses[spec.name], known, shapes)
            places = {(node.op_type, position) for node, position in uses[spec.name]}
            scale = _SCALE[number % len(_SCALE)]
            values = _values(spec, shapes[spec.name], places, limit, scale, random)
            if spec.dtype == "bool" and np.size(values) == 1:
                # A flag may choose a branch, so chance must not leave one out.
                period = periods.setdefault(spec.name, 1 + len(periods) % 2)
                values = np.full(shapes[spec.name], number // period % 2 == 0)
            arrays[spec.name] = np.asarray(values, object if spec.dtype == "string" else spec.dtype)
        yield arrays


def _values(
    spec: TensorSpec,
    shape: tuple[int, ...],
    places: set[tuple[str, int]],
    limit: int | None,
    scale: float,
    random: np.random.Generator,
) -> Any:
    if spec.dtype == "string":
        return random.choice(_WORDS, shape)
    if "mask" in spec.name.lower() and shape and shape[-1]:
        return _mask(spec.name.lower(), shape, random)
    kind = np.dtype(spec.dtype).kind
    if kind == "b":
        return random.random(shape) < 0.5
    if limit is not None:
        return random.integers(0, limit, shape)
    if kind in "iu" and places & _COUNTS:
        return np.ones(shape)
    is_positive = bool(places & _POSITIVE)
    if kind in "iu":
        bounds = np.iinfo(spec.dtype)
        low, high = bounds.min, bounds.max
        if bounds.bits > 8:
            low, high = max(low, -_SIGNED_RANGE), _SIGNED_RANGE
        return random.integers(1 if is_positive else low, high, shape, endpoint=True)
    values = random.standard_normal(shape, np.float32) * np.float32(scale)
    return np.abs(values) + 0.1 if is_positive else values


def _mask(name: str, shape: tuple[int, ...], random: np.random.Generator) -> NDArray[Any]:
    """Every row keeps something; a padded sequence keeps its start."""
    rows, width = (*shape[:-1], 1), shape[-1]
    if "action" in name:
        return np.asarray((np.arange(width) != random.integers(0, width, rows)) | (width == 1))
    kept = random.integers((width + 1) // 2, width, rows, endpoint=True)
    kept.reshape(-1)[:1] = width
    return np.asarray(np.arange(width) < kept)


def _uses(
    proto: onnx.ModelProto, inputs: Sequence[TensorSpec]
) -> dict[str, list[tuple[onnx.NodeProto, int]]]:
    """Where each input's values end up, looking through nodes that only move them."""
    consumers: dict[str, list[tuple[onnx.NodeProto, int]]] = {}
    for node in all_nodes(proto):
        for position, name in enumerate(node.input):
            consumers.setdefault(name, []).append((node, position))
    uses: dict[str, list[tuple[onnx.NodeProto, int]]] = {spec.name: [] for spec in inputs}
    for name, found in uses.items():
        pending, seen = [name], {name, ""}
        while pending:
            for node, position in consumers.get(pending.pop(), ()):
                found.append((node, position))
                is_data = position == 0 or node.op_type == "Concat"
                if is_data and (node.op_type in _MOVES or node.op_type == "Gather"):
                    pending += set(node.output) - seen
                    seen.update(node.output)
    return uses


def _index_limit(
    uses: Sequence[tuple[onnx.NodeProto, int]],
    known: Mapping[str, TensorSpec],
    shapes: Mapping[str, tuple[int, ...]],
) -> int | None:
    """The bound below which the values are valid as indices; None if they are not indices."""
    limits = []
    for node, position in uses:
        axis = next((each.i for each in node.attribute if each.name == "axis"), None)
        if node.op_type == "OneHot" and position == 0:
            table, axes = node.output[0], [-1 if axis is None else axis]
        elif position == 1 and node.op_type in _LOOKUPS:
            table, axes = node.input[0], [axis or 0]
        elif position == 1 and node.op_type in ("GatherND", "ScatterND"):
            table, axes = node.input[0], None
        elif node.op_type == "EmbedLayerNormalization" and position < 2:
            table, axes = node.input[2 + 2 * position], [0]
        else:
            continue
        shape = shapes.get(table) or (known[table].shape if table in known else None) or ()
        sizes = shape if axes is None else [shape[a] for a in axes if -len(shape) <= a < len(shape)]
        limits += [size if isinstance(size, int) and size else 1 for size in sizes] or [1]
    return min(limits, default=None)


def _shapes(model: Model, sizes: Sizes, turn: int) -> dict[str, tuple[int, ...]]:
    named = {name: size for name, size in sizes.items() if isinstance(size, int)}
    whole = _whole_shapes(model, sizes)
    for spec in model.inputs:
        given = zip(spec.shape or (), whole.get(spec.name, ()), strict=False)
        named |= {symbol: size for symbol, size in given if isinstance(symbol, str)}
    shapes = {}
    for spec in model.inputs:
        if spec.name in whole:
            shapes[spec.name] = whole[spec.name]
            continue
        if spec.shape is None:
            raise InputError(
                f"input {spec.name!r} declares no shape",
                file=model.path,
                hint=f"Give one, as in --shape {spec.name}=1x3x224x224, or give --inputs.",
            )
        shape = []
        for axis, size in enumerate(spec.shape):
            guess = _guess(str(size or ""), axis, len(spec.shape), turn)
            if isinstance(size, str):
                shape.append(named.setdefault(size, guess))
            else:
                shape.append(guess if size is None else size)
        shapes[spec.name] = tuple(shape)
    if 8 * sum(map(math.prod, shapes.values())) > ARRAYS_LIMIT:
        raise InputError(
            f"its inputs pass the limit of {ARRAYS_LIMIT // 8} values", file=model.path
        )
    return shapes


def _guess(symbol: str, axis: int, rank: int, turn: int) -> int:
    name = symbol.lower()
    if "batch" in name or (name in ("n", "b") and axis == 0 and rank > 1):
        return _BATCH[turn]
    if re.search("seq|len|time|token", name):
        return _LENGTH[turn]
    if "channel" in name or (rank == 4 and axis == 1 and not re.search("height|width", name)):
        return _CHANNELS
    if rank == 4 and axis > 0:
        return _SIDE[turn]
    return _BATCH[turn] if axis == 0 and rank > 1 else _LENGTH[turn]


def _whole_shapes(model: Model, sizes: Sizes) -> dict[str, tuple[int, ...]]:
    given = {spec.name: sizes[spec.name] for spec in model.inputs if spec.name in sizes}
    return {name: (x,) if isinstance(x, int) else tuple(x) for name, x in given.items()}


def _check_sizes(model: Model, sizes: Sizes) -> None:
    whole = _whole_shapes(model, sizes)
    for spec in model.inputs:
        if spec.name in whole and spec.shape and not fits_shape(whole[spec.name], spec.shape):
            raise InputError(
                f"--shape gives {spec.name!r} {shape_text(whole[spec.name])}, "
                f"but the model takes {shape_text(spec.shape)}",
                file=model.path,
            )
    symbols = {x for spec in model.inputs for x in spec.shape or () if isinstance(x, str)}
    for name, size in sizes.items():
        if name not in whole and (name not in symbols or not isinstance(size, int)):
            raise InputError(
                f"--shape names {name!r}, which is neither an input nor a single dimension",
                file=model.path,
                hint=f"Its dimensions are: {', '.join(sorted(symbols)) or 'all fixed'}.",
            )
