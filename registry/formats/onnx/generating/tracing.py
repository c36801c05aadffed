"""Follow the inputs' values through the nodes that only move, scale or smooth them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.formats.onnx.generating.inference import POOLS, Inferred, Size
from registry.formats.onnx.generating.wiring import Node, Wiring

_MOST_COLUMNS = 2048
_COPYING = {"Cast", "CastLike", "Dropout", "Identity", "Imputer", "StringNormalizer"}
_RESHAPING = {"Expand", "Flatten", "Reshape", "Squeeze", "Tile", "Unsqueeze"}
_PICKING = {"ArrayFeatureExtractor", "Gather", "Slice", "Split"}
_SHUFFLING = {"DepthToSpace", "GatherElements", "GatherND", "SpaceToDepth", "Transpose"}
_SHUFFLING |= {"StringSplit", "Tokenizer", "TopK"}
_LIMITING = {"Ceil", "Clip", "Floor", "Relu", "Round"}
_SMOOTHING = POOLS | {"GlobalAveragePool", "GlobalMaxPool", "Pad", "Resize"}
_SMOOTHING |= {"ReduceMax", "ReduceMean", "ReduceMin"}
_ARITHMETIC = {"Add", "Div", "Mul", "Sub"}


@dataclass(frozen=True)
class Link:
    """Says that values of a tensor are about ``scale * input + offset``."""

    input: str
    column: int | None
    """Which of a table-like input's columns. None stands for the whole input."""
    place: int | None
    """Where they are on the tensor's last axis, if that is known."""
    scale: float = 1.0
    offset: float = 0.0

    def to_input(self, value: float) -> float:
        """Return the value of the input that gives ``value`` here."""
        return (value - self.offset) / self.scale


def trace(
    wiring: Wiring, inferred: Inferred, inputs: Mapping[str, tuple[Size, ...]]
) -> Iterator[tuple[Node, int, list[Link]]]:
    """Yield each node that reads an input's values, the position it reads them at, and how."""
    links = {name: _first_links(name, shape) for name, shape in inputs.items()}
    for node in wiring.nodes:
        for position, name in enumerate(node.inputs):
            if not links.get(name):
                continue
            yield node, position, links[name]
            for index, output in enumerate(node.outputs):
                passed = _pass_through(wiring, inferred, node, position, index, links[name])
                links[output] = _merged(links.get(output, []) + passed)


def at_place(values: NDArray[Any], link: Link) -> float:
    """Return the value of a constant that meets a link's values when they are broadcast."""
    if link.place is not None and values.ndim and link.place < values.shape[-1]:
        values = values[..., link.place]
    return math.fsum(values.ravel().tolist()) / values.size


def _first_links(name: str, shape: tuple[Size, ...]) -> list[Link]:
    width = shape[-1] if len(shape) in (1, 2) else None
    if isinstance(width, int) and width <= _MOST_COLUMNS:
        return [Link(name, column, column) for column in range(width)]
    return [Link(name, None, None)]


def _merged(links: list[Link]) -> list[Link]:
    """Keep one link from each column to each place, so that their number stays small."""
    return list({(link.input, link.column, link.place): link for link in links}.values())


def _pass_through(
    wiring: Wiring, inferred: Inferred, node: Node, position: int, index: int, links: list[Link]
) -> list[Link]:
    """Return the links of a node's output number ``index``, given those of one of its inputs."""
    operator = node.operator
    if operator in _ARITHMETIC or operator in ("Neg", "Not", "Scaler"):
        return _rescaled(wiring, node, position, links)
    if operator == "Concat":
        return _joined(inferred, node, position, links)
    if operator in ("Max", "Min") or (operator == "Where" and position > 0):
        return links
    if position > 0 or (index > 0 and operator != "Split"):
        return []
    if operator in _COPYING or operator in _LIMITING:
        return links
    if operator in _PICKING:
        return _picked(wiring, inferred, node, index, links)
    if operator in _RESHAPING:
        width = inferred.size(node.input(0), -1)
        if isinstance(width, int) and width == inferred.size(node.outputs[0], -1):
            return links
    if operator in _RESHAPING or operator in _SHUFFLING or operator in _SMOOTHING:
        return _anywhere(links)
    return []


def _anywhere(links: list[Link]) -> list[Link]:
    return [replace(link, place=None) for link in links]


def _rescaled(wiring: Wiring, node: Node, position: int, links: list[Link]) -> list[Link]:
    steps = _factors_and_shifts(wiring, node, position)
    if steps is None or not all(np.isfinite(values).all() and values.size for values in steps):
        return []
    rescaled = []
    for link in links:
        factor, shift = (at_place(values, link) for values in steps)
        scale, offset = link.scale * factor, link.offset * factor + shift
        if 1e-30 < abs(scale) < 1e30 and abs(offset) < 1e30:
            rescaled.append(replace(link, scale=scale, offset=offset))
    return rescaled


def _factors_and_shifts(
    wiring: Wiring, node: Node, position: int
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Write a node as ``factors * value + shifts``, if it is that."""
    one, zero = np.ones(()), np.zeros(())
    if node.operator in ("Neg", "Not"):
        return -one, one if node.operator == "Not" else zero
    if node.operator == "Scaler":
        scale, offset = np.array(node.values("scale")), np.array(node.values("offset"))
        return (scale, -offset * scale) if scale.size == offset.size else None
    other = wiring.numbers(node, 1 - position) if position < 2 else None
    if other is None or np.abs(other).max() > 1e30:
        return None
    match node.operator, position:
        case "Add", _:
            return one, other
        case "Sub", 0:
            return one, -other
        case "Sub", 1:
            return -one, other
        case "Mul", _:
            return other, zero
        case "Div", 0 if np.abs(other).min() > 1e-30:
            return 1 / other, zero
    return None


def _is_last_axis(inferred: Inferred, node: Node, axis: int) -> bool:
    return axis == -1 or axis == len(inferred.shape(node.input(0))) - 1


def _joined(inferred: Inferred, node: Node, position: int, links: list[Link]) -> list[Link]:
    if not _is_last_axis(inferred, node, node.integer("axis")):
        return links if inferred.shape(node.input(0)) else _anywhere(links)
    start = 0
    for name in node.inputs[:position]:
        width = inferred.size(name, -1)
        if not isinstance(width, int):
            return _anywhere(links)
        start += width
    joined = []
    for link in links:
        place = 0 if inferred.size(node.inputs[position], -1) == 1 else link.place
        joined.append(replace(link, place=None if place is None else start + place))
    return joined


def _picked(
    wiring: Wiring, inferred: Inferred, node: Node, index: int, links: list[Link]
) -> list[Link]:
    """Keep the links of the columns that a node picks."""
    places = _picked_places(wiring, inferred, node, index)
    if places is None:
        return _anywhere(links)
    moves = {old: new for new, old in enumerate(places)}
    picked = []
    for link in links:
        if link.place is None:
            picked.append(link)
        elif link.place in moves:
            picked.append(replace(link, place=moves[link.place]))
    return picked


def _picked_places(wiring: Wiring, inferred: Inferred, node: Node, index: int) -> list[int] | None:
    """List the places on its input's last axis that a node's output has, if that is known."""
    width = inferred.size(node.input(0), -1)
    if not isinstance(width, int) or not 0 < width <= _MOST_COLUMNS:
        return None
    places = list(range(width))
    if node.operator == "Slice":
        return _sliced_places(wiring, inferred, node, places)
    default_axis = -1 if node.operator == "ArrayFeatureExtractor" else 0
    if not _is_last_axis(inferred, node, node.integer("axis", default_axis)):
        return places
    if node.operator == "Split":
        widths = [inferred.size(name, -1) for name in node.outputs[: index + 1]]
        known = [size for size in widths if isinstance(size, int)]
        return places[sum(known[:-1]) : sum(known)] if known == widths else None
    indices = wiring.numbers(node, 1)
    return None if indices is None else [int(place) % width for place in indices.ravel()]


def _sliced_places(
    wiring: Wiring, inferred: Inferred, node: Node, places: list[int]
) -> list[int] | None:
    starts, ends, axes = (wiring.number(node, position) for position in (1, 2, 3))
    if starts is None or ends is None or (axes is None and node.input(3)):
        return None
    if not _is_last_axis(inferred, node, int(axes or 0)):
        return places
    return places[int(starts) : int(ends) : int(wiring.number(node, 4) or 1)]
