"""Make the few unusual samples that apply to a model. Each has one right answer by ONNX's text."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import onnx

from registry.formats.model_format import Arrays
from registry.formats.onnx.generating import changes, reach
from registry.formats.onnx.generating.changes import Change
from registry.formats.onnx.generating.dimensions import Kind
from registry.formats.onnx.generating.facts import Facts
from registry.formats.onnx.generating.inference import RECURRENT, SCATTERS, Inferred, has_reduction
from registry.formats.onnx.generating.plans import Plan, count_values
from registry.formats.onnx.generating.uses import Role, Use
from registry.formats.onnx.generating.values import Filler, as_dtype
from registry.formats.onnx.generating.wiring import Wiring

SizeKinds = Iterator[tuple[str, list[Plan]]]
"""A phrase for each kind of unusual size, with the plans to try in turn."""
_Kind = tuple[str, list[Use], Sequence[Change]]
"""A phrase, the inputs that it applies to, and the changes to try in turn."""

_ENOUGH_VALUES, _MOST_TURNS = 16, 4
_MOST_IN_TURN = 3
"""Of the axes or inputs that each get a sample of their own."""
_MANY_INDICES = 20_000
_MOST_VALUES = 1_000_000
_NEEDING_A_SPREAD = {"GroupNormalization", "InstanceNormalization"}
_NEEDING_A_VALUE = {"ArgMax", "ArgMin", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax"}
_NEEDING_A_VALUE |= {"ReduceMean", "ReduceMin"}


def unusual_values(filler: Filler) -> Iterator[tuple[str, Iterator[Arrays]]]:
    """Yield a phrase for each kind of unusual values, with samples to try, the boldest first."""
    kinds = _likely_kinds(filler)
    # A large network is trained for one range, and is never given another.
    if filler.wiring.is_small:
        kinds += _boundary_kinds(filler)
    for phrase, uses, choices in kinds:
        yield phrase, _changed(filler, uses, choices)
    # An input of a few values shows too little in one sample.
    for turn in range(1, _MOST_TURNS if filler.wiring.is_small else 0):
        again = replace(filler, number=filler.number + turn)
        for phrase, uses, choices in kinds:
            size = max((math.prod(filler.shapes[use.spec.name]) for use in uses), default=0)
            if turn * size < _ENOUGH_VALUES:
                yield phrase, _changed(again, uses, choices)


def _likely_kinds(filler: Filler) -> list[_Kind]:
    """List the values that the graph shows that it may be given."""
    wiring, inferred = filler.wiring, filler.inferred
    data = [use for use in filler.uses if use.role is Role.DATA]
    lengths = [use for use in filler.uses if use.role is Role.LENGTHS]
    large_floats = _large_floats(filler)
    longs = [use for use in data if _is_long(use)]
    longs = [use for use in longs if reach.bears_large_integers(wiring, inferred, use.spec.name)]
    images = [use for use in large_floats if _is_image(filler, use)]
    normalised = _select(filler, large_floats, reach.is_normalised)
    indices = _select(filler, _data(filler, "i"), reach.may_count_from_the_end)
    lengths = _select(filler, lengths, reach.may_be_no_length)
    past_thresholds = partial(changes.past_thresholds, large_floats)
    return [
        ("integers past 32 bits", longs, [changes.past_32_bits]),
        ("floats with a large mean", normalised, [changes.with_large_mean]),
        ("values past the graph's thresholds", data, [past_thresholds]),
        ("pixel values from 0 to 255", images, [changes.pixels]),
        ("values outside the graph's categories", data, [changes.unknown_categories]),
        ("missing values", data, [changes.missing]),
        ("negative indices", indices, [partial(changes.from_the_end, filler)]),
        ("sequences of length 0", lengths, [changes.no_length]),
    ]


def _boundary_kinds(filler: Filler) -> list[_Kind]:
    """List the boundaries of each type. The oracle refuses those that have no defined result."""
    numbers = _select(filler, _data(filler, "iuf"), reach.is_read_exactly)
    integers = [use for use in _data(filler, "iu") if _may_be_large_integers(filler, use)]
    bits = _safe_bits(filler, integers)
    unmixed = []
    if _is_formula(filler):
        unmixed = _select(filler, _data(filler, "f"), reach.is_never_mixed)
    floats = list(dict.fromkeys(_large_floats(filler) + unmixed))
    ranges = [partial(changes.wide_range, width) for width in ((10, 6, 3) if unmixed else (10,))]
    largest = [partial(changes.of_bits, bits)] if bits else []
    kinds: list[_Kind] = [
        ("zeros, halves and ties", numbers, [changes.boundaries]),
        ("the largest integers that fit", integers, largest),
        ("floats of very different sizes", floats, ranges),
    ]
    # Two infinities that meet often have no result, so each input has its turn.
    infinities = [partial(changes.infinities, signs) for signs in ([-1, 1], [-1], [1])]
    return kinds + [("infinities", [use], infinities) for use in unmixed[:_MOST_IN_TURN]]


def small_plans(filler: Filler) -> SizeKinds:
    """Yield plans with the smallest sizes, where special cases and overruns lie."""
    dimensions, plan = filler.dimensions, filler.plan
    if not filler.wiring.is_small or Kind.PAST in dimensions.kinds.values():
        return
    # Any sequence may be short, but no network is given an image of one pixel.
    sides = [Kind.CHANNELS, Kind.HEIGHT, Kind.WIDTH] if _is_formula(filler) else []
    names = dimensions.free(Kind.LENGTH, Kind.KEYS, *sides)
    if names:
        yield "sizes of 1", [replace(plan, by_name=dict.fromkeys(names, 1))]
    if not names or not sides:
        return
    yield "sizes of 2 or 3", [replace(plan, by_name=dict.fromkeys(names, size)) for size in (2, 3)]
    # Attention to no keys means nothing.
    for name in dimensions.free(Kind.LENGTH, *sides)[-_MOST_IN_TURN:]:
        # Another input may call the same axis by another name.
        alike = dict.fromkeys(dimensions.free(dimensions.kinds[name]), 0)
        yield "an empty axis", [replace(plan, by_name=sizes) for sizes in ({name: 0}, alike)]


def empty_plans(filler: Filler) -> SizeKinds:
    """Yield the plan with no rows, if the model has a batch that may be empty."""
    dimensions = filler.dimensions
    batches = dimensions.free(Kind.BATCH)
    if not batches and all(len(axes) < 2 for axes in dimensions.axes.values()):
        batches = dimensions.free(Kind.LENGTH, Kind.KEYS)
    if batches and not _takes_steps(filler):
        yield "an empty batch", [replace(filler.plan, by_name=dict.fromkeys(batches, 0))]


def has_defined_sizes(wiring: Wiring, inferred: Inferred) -> bool:
    """Return False if, with these shapes, a node needs more values than a tensor has."""
    has_no_values = any(0 in inferred.shape(value.name) for value in wiring.skeleton.graph.input)
    for node in wiring.nodes:
        shape = inferred.shape(node.input(0))
        # The variance of one value is 0, and dividing by that blows rounding up.
        if node.operator in _NEEDING_A_SPREAD and set(shape[2:]) == {1}:
            return False
        if has_no_values and node.operator.startswith("DynamicQuantize"):
            return False
        if 0 not in shape:
            continue
        is_kept = 0 in inferred.shape(node.outputs[0])
        # In a Reshape, 0 copies a size and -1 could be anything.
        if not is_kept and (node.operator in _NEEDING_A_VALUE or node.operator == "Reshape"):
            return False
    return True


def crowded_plans(filler: Filler) -> Iterator[Plan]:
    """Yield plans in which a scatter adds many updates to few places, as threads may race to."""
    dimensions, plan = filler.dimensions, filler.plan
    for use in filler.uses:
        if not any(map(has_reduction, use.readers(*SCATTERS, position=1))):
            continue
        free = dimensions.free(Kind.BATCH, Kind.LENGTH, Kind.KEYS)
        axes = [axis for axis in dimensions.axes[use.spec.name] if axis in free]
        if not axes or not filler.wiring.is_small:
            continue
        # The updates may call the same dimension by another name.
        alike = dimensions.free(dimensions.kinds[str(axes[0])])
        for names in ([str(axes[0])], alike):
            row = count_values(replace(plan, by_name=dict.fromkeys(names, 1)).shapes(dimensions))
            rows = min(_MANY_INDICES, _MOST_VALUES // max(row, 1))
            yield replace(plan, by_name=dict.fromkeys(names, rows))


def ragged_plans(filler: Filler) -> SizeKinds:
    """Yield plans that strides do not divide, if a node then changes its last window or padding."""
    plan, is_ragged = filler.plan, False
    for node in filler.wiring.nodes:
        is_padded = node.values("auto_pad") in (["SAME_UPPER"], ["SAME_LOWER"])
        if is_padded or node.integer("ceil_mode"):
            is_ragged |= max(node.values("strides"), default=1) > 1
    if not is_ragged or not filler.dimensions.free(Kind.LENGTH, Kind.HEIGHT, Kind.WIDTH):
        return
    for phrase, step in (("over", 1), ("under", -1)):
        sides = replace(plan, height=plan.height + step, width=plan.width + step)
        lengths = replace(sides, length=max(plan.length + step, 1), keys=plan.keys + step)
        yield f"sizes one {phrase} a multiple of its stride", [lengths]


def _takes_steps(filler: Filler) -> bool:
    """Return True for a decoder, a recurrent network or a policy. None is run for no rows."""
    if Kind.PAST in filler.dimensions.kinds.values():
        return True
    is_policy = any(use.role is Role.ACTION_MASK for use in filler.uses)
    return is_policy or any(
        node.operator.endswith(tuple(RECURRENT)) for node in filler.wiring.nodes
    )


def _is_image(filler: Filler, use: Use) -> bool:
    has_sides = filler.dimensions.axis_of(use.spec.name, Kind.HEIGHT, Kind.WIDTH) is not None
    is_sequence = filler.dimensions.axis_of(use.spec.name, Kind.KEYS) is not None
    return has_sides or (len(filler.shapes[use.spec.name]) > 3 and not is_sequence)


def _is_long(use: Use) -> bool:
    """Return True for 64-bit integers, and for floats that are cast to them."""
    if use.dtype.kind == "f":
        return any(cast.integer("to") == onnx.TensorProto.INT64 for cast in use.readers("Cast"))
    return use.spec.dtype in ("int64", "uint64")


def _is_formula(filler: Filler) -> bool:
    return not reach.has_layers(filler.wiring, filler.shapes)


def _data(filler: Filler, kinds: str) -> list[Use]:
    return [use for use in filler.uses if use.role is Role.DATA and use.dtype.kind in kinds]


def _select(filler: Filler, uses: list[Use], applies: Callable[[Wiring, str], bool]) -> list[Use]:
    return [use for use in uses if applies(filler.wiring, use.spec.name)]


def _large_floats(filler: Filler) -> list[Use]:
    wiring, inferred, floats = filler.wiring, filler.inferred, _data(filler, "f")
    return [use for use in floats if reach.bears_large_floats(wiring, inferred, use.spec.name)]


def _may_be_large_integers(filler: Filler, use: Use) -> bool:
    if use.dtype.itemsize == 1 or not all(map(changes.is_free, use.columns.values())):
        return False
    return reach.bears_large_floats(filler.wiring, filler.inferred, use.spec.name)


def _safe_bits(filler: Filler, uses: list[Use]) -> int:
    """Find the most bits that integers can have without any overflow, or return 0."""
    if not uses:
        return 0
    largest = {}
    for name, array in filler.arrays().items():
        if array.dtype.kind in "iu":
            largest[name] = int(np.abs(array.astype(float)).max(initial=0))
    for bits in range(64, 7, -1):
        for use in uses:
            largest[use.spec.name] = min(2**bits - 1, np.iinfo(use.spec.dtype).max)
        if reach.integers_fit(filler.wiring, filler.inferred, largest):
            return bits
    return 0


def _changed(filler: Filler, uses: list[Use], choices: Sequence[Change]) -> Iterator[Arrays]:
    """Yield an ordinary sample after each of those changes that applies to any of its values."""
    for change in choices if uses else ():
        arrays, is_changed = filler.arrays(), False
        for use in uses:
            array, random = arrays[use.spec.name], filler.random(use).spawn(1)[0]
            for column, facts in (use.columns or {None: Facts()}).items():
                part = array if column is None else array[..., column]
                values = change(use, facts, part, random) if part.size else None
                if values is not None:
                    part[...] = as_dtype(values, use.dtype)
                    is_changed = True
        if is_changed:
            yield arrays
