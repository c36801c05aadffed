"""Choose the sizes of each ordinary sample, and others to try if the graph refuses them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import permutations

from registry.formats.onnx.generating.dimensions import Dimensions, Kind
from registry.formats.onnx.generating.inference import Shapes
from registry.formats.onnx.generating.wiring import Wiring

_UPSAMPLING = {"ConvTranspose", "DepthToSpace", "Resize", "Upsample"}
_USUAL_SIDES = (224, 256, 128, 32, 28, 384, 512, 640, 299)
_USUAL_LENGTHS = (64, 60, 1, 128, 512, 256, 1024, 4096, 16000)
_MOST_HELD_SIZES = 4
_LARGEST_SWEPT_SIZE = 1024
_LARGEST_STRIDE = 1024
_LARGE_ROW = 100_000
_SMALL_ROW = 2048
_MANY_ROWS = 37
_LARGEST_DOUBLED_SIDE = 128


@dataclass(frozen=True)
class Plan:
    """The sizes of one sample, and the few choices of values that can get it refused."""

    batch: int
    length: int
    keys: int
    past: int
    height: int
    width: int
    flags: int
    """Two bits, for the inputs that switch something on and off."""
    is_timid: bool = False
    """Whether values keep to what nearly every graph takes."""
    by_name: Mapping[str, int] = field(default_factory=dict)
    """Sizes for single dimensions, in place of the size for their kind."""

    def shapes(self, dimensions: Dimensions) -> Shapes:
        by_kind = {
            Kind.BATCH: self.batch,
            Kind.LENGTH: self.length,
            Kind.KEYS: self.keys,
            Kind.PAST: self.past,
            Kind.CHANNELS: 3,
            Kind.HEIGHT: self.height,
            Kind.WIDTH: self.width,
        }
        return dimensions.shapes(by_kind, self.by_name)


# The second has one query. The third swaps its sides, which shows a backend that keeps a shape.
_PLANS = (
    Plan(batch=2, length=16, keys=24, past=0, height=64, width=64, flags=0),
    Plan(batch=1, length=1, keys=12, past=0, height=64, width=96, flags=1),
    Plan(batch=1, length=7, keys=7, past=0, height=96, width=64, flags=2),
    Plan(batch=3, length=33, keys=40, past=0, height=32, width=32, flags=3),
)
# Every decoder takes the first: one token after a cache.
_LENGTHS_AND_PASTS = ((1, 9), (1, 32), (7, 0), (17, 5))
_SHORT_LENGTHS = (8, 6, 7, 10)


class Planner:
    def __init__(self, wiring: Wiring, dimensions: Dimensions) -> None:
        self._wiring = wiring
        self._dimensions = dimensions
        self._stride = _total_stride(wiring, dimensions)
        self.plans = [self._suited(turn) for turn in range(len(_PLANS))]

    def first_tries(self) -> Iterator[Plan]:
        """Yield plans for a first sample, from the likeliest to the desperate."""
        first = self.plans[0]
        yield first
        tied = replace(first, keys=first.length)
        yield tied
        yield replace(tied, batch=1)
        timid = replace(tied, batch=1, is_timid=True)
        yield timid
        yield replace(timid, flags=3)
        yield replace(timid, length=self.plans[2].length, past=0)
        yield replace(timid, batch=2, length=2, keys=2, past=2, height=2, width=2)

        sides, lengths = self._held_sizes()
        for side, length in zip([*sides, *_USUAL_SIDES], [*lengths, *_USUAL_LENGTHS], strict=False):
            yield from self._with_size(timid, side, length)
        for length, keys in permutations(lengths, 2):
            yield replace(timid, length=length, keys=keys)
        # These cost no runs where shape inference can tell which of them fit.
        for size in range(1, _LARGEST_SWEPT_SIZE + 1):
            yield from self._with_size(timid, size, size)

    def later_tries(self, number: int, accepted: Plan) -> Iterator[Plan]:
        """Yield plans for a later sample, each nearer to the first one that was accepted."""
        turn = number % len(self.plans)
        plan = self._with_batch(self._learned(self.plans[turn], accepted), turn)
        yield plan
        yield replace(plan, batch=accepted.batch)
        yield replace(plan, width=plan.height)
        yield replace(plan, length=accepted.length, keys=accepted.keys)
        yield replace(accepted, batch=plan.batch, flags=plan.flags)
        yield replace(accepted, flags=plan.flags)
        yield accepted
        yield replace(accepted, is_timid=True)

    def _with_size(self, plan: Plan, side: int, length: int) -> Iterator[Plan]:
        yield replace(plan, height=side, width=side)
        yield replace(plan, length=length, keys=length)
        if not self._dimensions.free(Kind.LENGTH, Kind.HEIGHT, Kind.WIDTH):
            yield replace(plan, batch=length)

    def _learned(self, plan: Plan, accepted: Plan) -> Plan:
        """Apply to a plan whatever had to change in the first one."""
        first = self.plans[0]
        plan = replace(plan, is_timid=accepted.is_timid)
        if accepted.height != first.height:
            plan = _with_sides_in_units(plan, accepted.height)
        if accepted.length != first.length:
            plan = replace(plan, length=_round_up(plan.length, accepted.length))
        if accepted.keys == accepted.length:
            # One against several would run too, by broadcasting, but the model does not mean it.
            plan = replace(plan, keys=plan.length)
        return plan

    def _suited(self, turn: int) -> Plan:
        """Fit one of the plans to the kind of model, and keep it cheap."""
        plan = self._with_lengths(_PLANS[turn], turn)
        plan = replace(plan, length=plan.length * self._stride, keys=plan.keys * self._stride)
        dimensions = self._dimensions
        for name, axes in dimensions.axes.items():
            if len(axes) > 4 and dimensions.axis_of(name, Kind.HEIGHT) is not None:
                plan = replace(plan, height=plan.height // 4, width=plan.width // 4)
                break
        return self._with_batch(_with_sides_in_units(plan, self._stride), turn)

    def _with_batch(self, plan: Plan, turn: int) -> Plan:
        """Take fewer rows where they are costly, and once many where they are cheap."""
        row = count_values(replace(plan, batch=1).shapes(self._dimensions))
        is_costly = row > _LARGE_ROW or self._generates()
        if is_costly and turn > 0:
            return replace(plan, batch=1)
        if self._wiring.is_small and row < _SMALL_ROW and turn == len(_PLANS) - 1:
            return replace(plan, batch=_MANY_ROWS)
        return replace(plan, batch=_PLANS[turn].batch)

    def _with_lengths(self, plan: Plan, turn: int) -> Plan:
        if Kind.PAST in self._dimensions.kinds.values():
            length, past = _LENGTHS_AND_PASTS[turn]
            is_prompt = length > 1 or self._has_fixed_prompt()
            if is_prompt and "GroupQueryAttention" in self._wiring.operators:
                past = 0  # It takes either a prompt, or one token after a cache.
            return replace(plan, length=length, past=past)
        if self._generates():
            return replace(plan, length=_SHORT_LENGTHS[turn])
        if plan.length == 1 and not self._dimensions.free(Kind.KEYS):
            return replace(plan, length=plan.keys)
        return plan

    def _has_fixed_prompt(self) -> bool:
        kinds, fixed = self._dimensions.kinds, self._dimensions.fixed
        return any(kinds.get(name) is Kind.LENGTH and size > 1 for name, size in fixed.items())

    def _generates(self) -> bool:
        """Return True for a model that makes much from a short sequence, as speech is made."""
        is_upsampling = "ConvTranspose" in self._wiring.operators
        return is_upsampling and self._stride == 1 and bool(self._dimensions.free(Kind.LENGTH))

    def _held_sizes(self) -> tuple[list[int], list[int]]:
        """List the sides and lengths that position tables and constant shapes suggest."""
        held: dict[int, None] = {}
        for node in self._wiring.nodes:
            for name in node.inputs:
                shape = self._dimensions.inferred.shape(name)
                if node.operator == "Add" and name in self._wiring.stored and len(shape) > 1:
                    held.update((size, None) for size in shape[-2:-1] if isinstance(size, int))
        for node in self._wiring.nodes:
            target = self._wiring.numbers(node, 1)
            if node.operator == "Reshape" and target is not None:
                held.update((int(size), None) for size in target.ravel())

        sides, lengths = [], []
        for size in held:
            if size > 1:
                lengths.append(size * self._stride)
            # A table for a square of patches may have a class token or two besides.
            if size > 8 and size - math.isqrt(size) ** 2 <= 2:
                sides.append(math.isqrt(size) * self._stride)
        return sides[:_MOST_HELD_SIZES], lengths[:_MOST_HELD_SIZES]


def count_values(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _with_sides_in_units(plan: Plan, unit: int) -> Plan:
    height, width = _round_up(plan.height, unit), _round_up(plan.width, unit)
    if height == width <= _LARGEST_DOUBLED_SIDE:
        # Keep an oblong one oblong.
        height += unit * (plan.height > plan.width)
        width += unit * (plan.width > plan.height)
    return replace(plan, height=height, width=width)


def _total_stride(wiring: Wiring, dimensions: Dimensions) -> int:
    """Return the most that the graph shrinks an image or a signal by."""
    strides = {}
    for name in dimensions.axes:
        is_sized = dimensions.axis_of(name, Kind.LENGTH, Kind.HEIGHT, Kind.WIDTH) is not None
        if is_sized and dimensions.inferred.dtype(name) not in ("int32", "int64"):
            strides[name] = 1
    for node in wiring.nodes:
        before = max((strides.get(name, 0) for name in node.inputs), default=0)
        if not before or node.operator in _UPSAMPLING or node.operator == "Shape":
            continue
        step = max(node.values("strides", "blocksize"), default=1)
        if node.operator == "STFT":
            step = int(wiring.number(node, 1) or 1)
        strides.update(dict.fromkeys(node.outputs, min(before * max(step, 1), _LARGEST_STRIDE)))
    return max(strides.values(), default=1)
