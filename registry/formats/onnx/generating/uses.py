"""Say what the graph does with each input: the role that it plays, and the facts of its values."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import onnx

from registry.formats.onnx.generating.dimensions import Dimensions, Kind
from registry.formats.onnx.generating.facts import COMPARISONS, Columns, Facts, note_facts
from registry.formats.onnx.generating.names import has_word, is_cache, is_mask
from registry.formats.onnx.generating.reach import is_size, steers_indices, steers_sizes
from registry.formats.onnx.generating.tracing import Link, trace
from registry.formats.onnx.generating.wiring import Node, Place, Wiring
from registry.worker.model import TensorSpec

_MOST_CONTROLS = 4
_HIDDEN_SCORE = -1e4


class Role(Enum):
    DATA = auto()
    STATE = auto()
    """What a model made itself, in an earlier step."""
    STYLE = auto()
    """Floats that decide how much is generated."""
    MASK = auto()
    PADDING = auto()
    """A mask that is true where something is left out."""
    ACTION_MASK = auto()
    FLAG = auto()
    CACHE_FLAG = auto()
    POSITIONS = auto()
    LENGTHS = auto()
    LAST_POSITION = auto()
    TOTAL_LENGTH = auto()
    PAST_LENGTH = auto()
    IMAGE_SIZE = auto()
    COUNT = auto()
    AXES = auto()
    NEW_SHAPE = auto()
    ZOOM = auto()
    STEP = auto()
    SAMPLE_RATE = auto()
    FACTOR = auto()
    FRACTION = auto()


_INTEGER_PLACES = {
    ("Attention", 3): Role.MASK,
    ("EmbedLayerNormalization", 7): Role.MASK,
    ("MultiHeadAttention", 4): Role.MASK,
    ("GRU", 4): Role.LENGTHS,
    ("LSTM", 4): Role.LENGTHS,
    ("RNN", 4): Role.LENGTHS,
    ("ReverseSequence", 1): Role.LENGTHS,
    ("GroupQueryAttention", 5): Role.LAST_POSITION,
    ("GroupQueryAttention", 6): Role.TOTAL_LENGTH,
    ("CumProd", 1): Role.AXES,
    ("CumSum", 1): Role.AXES,
    ("Pad", 3): Role.AXES,
    ("Range", 0): Role.AXES,
    ("Slice", 1): Role.AXES,
    ("Slice", 3): Role.AXES,
    ("Squeeze", 1): Role.AXES,
    ("Unsqueeze", 1): Role.AXES,
}
_INTEGER_WORDS = {
    "sr samplerate sampling": Role.SAMPLE_RATE,
    "len length seqlen": Role.LENGTHS,
    "step timestep offset": Role.STEP,
    "num k beam": Role.COUNT,
}
_FLOAT_WORDS = {
    "sr samplerate sampling": Role.SAMPLE_RATE,
    "threshold thresh iou prob probability ratio p": Role.FRACTION,
    "speed scale temperature penalty guidance factor pitch pace": Role.FACTOR,
    "step timestep": Role.STEP,
}


@dataclass(eq=False)
class Use:
    """What the graph does with one input."""

    spec: TensorSpec
    role: Role = Role.DATA
    columns: Columns = field(default_factory=lambda: defaultdict(Facts))
    places: list[Place] = field(default_factory=list)
    """Where its values are read, after they are moved or scaled."""

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(object if self.spec.dtype == "string" else self.spec.dtype)

    def readers(self, *operators: str, position: int | None = None) -> list[Node]:
        """List the nodes of those operators that read its values."""
        nodes = []
        for node, read_at in self.places:
            if node.operator in operators and position in (None, read_at):
                nodes.append(node)
        return nodes


def find_uses(wiring: Wiring, dimensions: Dimensions, inputs: Sequence[TensorSpec]) -> list[Use]:
    uses = {spec.name: Use(spec) for spec in inputs}
    shown: dict[str, Role] = {}
    for node, position, links in trace(wiring, dimensions.inferred, dimensions.axes):
        with_facts = [(link, uses[link.input].columns[link.column]) for link in links]
        note_facts(wiring, node, position, with_facts)
        for name, link in {link.input: link for link in links}.items():
            uses[name].places.append((node, position))
            role = _role_at(wiring, node, position, link, uses[name])
            if role and (name not in shown or role is Role.PADDING):
                shown[name] = role
    for name, use in uses.items():
        if use.spec.dtype != "string":
            use.role = _role(wiring, dimensions, use, shown.get(name))
    return list(uses.values())


def _role(wiring: Wiring, dimensions: Dimensions, use: Use, shown: Role | None) -> Role:
    """Decide from the input's type, its name and the role that its readers have shown."""
    name, axes = use.spec.name, dimensions.axes[use.spec.name]
    if shown is Role.LENGTHS and is_mask(name):
        return shown
    is_switch = use.dtype.kind == "b" or shown is Role.MASK or is_mask(name)
    if is_switch and all(size == 1 for size in axes) and (len(axes) < 2 or not is_mask(name)):
        has_cache = Kind.PAST in dimensions.kinds.values()
        return Role.CACHE_FLAG if has_cache and is_cache(name) else Role.FLAG
    if is_mask(name) and axes:
        if has_word(name, "action"):
            return Role.ACTION_MASK
        is_padding = shown is Role.PADDING or has_word(name, "pad padding")
        return Role.PADDING if is_padding else Role.MASK
    if any(facts.categories or facts.splits or facts.usual for facts in use.columns.values()):
        return Role.DATA
    if use.dtype.kind in "iu":
        return _integer_role(wiring, dimensions, use, shown)
    return shown or _float_role(wiring, dimensions, use)


def _integer_role(wiring: Wiring, dimensions: Dimensions, use: Use, shown: Role | None) -> Role:
    name, axes = use.spec.name, dimensions.axes[use.spec.name]
    if has_word(name, "position pos") and has_word(name, "id cache input"):
        return Role.POSITIONS
    if any(facts.tables or facts.phrases for facts in use.columns.values()):
        return Role.DATA
    if shown in (Role.LAST_POSITION, Role.TOTAL_LENGTH) or (shown is Role.MASK and len(axes) > 1):
        return shown
    if _is_control(dimensions, use):
        named = _named_role(dimensions, name, _INTEGER_WORDS)
        if named:
            return named
    if shown:
        return shown
    if use.dtype.itemsize > 2 and steers_indices(wiring, dimensions.inferred, name):
        return Role.COUNT
    return Role.DATA


def _float_role(wiring: Wiring, dimensions: Dimensions, use: Use) -> Role:
    name, axes = use.spec.name, dimensions.axes[use.spec.name]
    if use.dtype.kind != "f":
        return Role.DATA
    is_carried = is_cache(name) or has_word(name, "hidden recurrent memory")
    if is_carried or dimensions.axis_of(name, Kind.PAST) is not None:
        return Role.STATE
    is_control = _is_control(dimensions, use)
    named = _named_role(dimensions, name, _FLOAT_WORDS) if is_control else None
    if named:
        return named
    if len(axes) < 3 and steers_sizes(wiring, name):
        return Role.FACTOR if is_control else Role.STYLE
    return Role.DATA


def _is_control(dimensions: Dimensions, use: Use) -> bool:
    """Return True for an input of a few values in all, or for each row, beside other inputs."""
    sizes = []
    for axis in dimensions.axes[use.spec.name]:
        if isinstance(axis, int):
            sizes.append(axis)
        elif dimensions.kinds[axis] is not Kind.BATCH:
            return False
    return len(dimensions.axes) > 1 and math.prod(sizes) <= _MOST_CONTROLS


def _named_role(dimensions: Dimensions, name: str, roles: dict[str, Role]) -> Role | None:
    if has_word(name, "sample") and has_word(name, "rate"):
        return Role.SAMPLE_RATE
    if has_word(name, "size shape") and dimensions.axes[name][-1:] == (2,):
        return Role.IMAGE_SIZE
    for words, role in roles.items():
        if has_word(name, words):
            if role is Role.LENGTHS and has_word(name, "past"):
                return Role.PAST_LENGTH
            if role is Role.LENGTHS and has_word(name, "total"):
                return Role.TOTAL_LENGTH
            return role
    return None


def _role_at(wiring: Wiring, node: Node, position: int, link: Link, use: Use) -> Role | None:
    """Return the role that one reader shows an input to have, if any."""
    place = (node.operator, position)
    if use.dtype.kind == "f":
        is_zoom = place in (("Resize", 2), ("Upsample", 1)) and node.input(position) == link.input
        return Role.ZOOM if is_zoom else None
    if place == ("Where", 0):
        return _mask_role(wiring, node, link)
    if place == ("Reshape", 1) and node.input(1) == link.input:
        return Role.NEW_SHAPE
    if _INTEGER_PLACES.get(place) is Role.MASK and len(use.spec.shape or ()) == 1:
        return Role.LENGTHS  # Attention takes either.
    if place in _INTEGER_PLACES:
        return _INTEGER_PLACES[place]
    if node.operator.startswith("Reduce") and position == 1:
        return Role.AXES
    if is_size(node, position):
        return Role.COUNT
    if node.operator in COMPARISONS and _counts_up(wiring, node.input(abs(1 - position))):
        return Role.LENGTHS
    if use.dtype.kind != "b" and _is_used_as_truth(wiring, node, position, link):
        return Role.MASK
    return None


def _mask_role(wiring: Wiring, where: Node, link: Link) -> Role | None:
    """Tell which way round a mask is, from the branch of a Where that hides a score."""
    for branch in (1, 2):
        if (wiring.number(where, branch) or 0) <= _HIDDEN_SCORE:
            hides_if_set = (branch == 1) == (link.scale > 0)
            return Role.PADDING if hides_if_set else Role.MASK
    return None


def _is_used_as_truth(wiring: Wiring, node: Node, position: int, link: Link) -> bool:
    """Return True if integers are cast to booleans, or are in ``(1 - mask) * -10000``."""
    if node.operator == "Cast":
        return node.integer("to") == onnx.TensorProto.BOOL
    is_complement = (link.scale, link.offset) == (-1, 1)
    factor = wiring.number(node, abs(1 - position)) or 0
    return node.operator == "Mul" and is_complement and factor <= _HIDDEN_SCORE


def _counts_up(wiring: Wiring, tensor: str) -> bool:
    """Return True if a tensor is the result of a Range, only reshaped."""
    moving = ("Cast", "Expand", "Reshape", "Tile", "Unsqueeze")
    for _ in range(len(moving)):
        node = wiring.producers.get(tensor)
        if node is None or node.operator not in moving:
            return node is not None and node.operator == "Range"
        tensor = node.input(0)
    return False
