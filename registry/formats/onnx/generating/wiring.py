"""A copy of a graph without its weights, which is quick to walk and to infer shapes for."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from registry.formats.onnx.graphs import copy_of, replace_nodes
from registry.formats.onnx.reading import all_tensors, subgraphs

Place = tuple["Node", int]
"""A node, and the position of one of its inputs."""

_LARGEST_CONSTANT = 4096
_SMALL_MODEL = 1_000_000
_HUGE = 1e300
"""Stands for infinity, which no integer can be made from."""


@dataclass(eq=False)
class Node:
    """An ONNX node as plain data. Its operator has no domain."""

    operator: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)

    def input(self, position: int) -> str:
        """Name an input. The name is empty if the node leaves it out."""
        return self.inputs[position] if position < len(self.inputs) else ""

    def integer(self, attribute: str, default: int = 0) -> int:
        return self.attributes[attribute].i if attribute in self.attributes else default

    def values(self, *attributes: str) -> list[Any]:
        """Join the numbers or strings that any of those attributes hold."""
        values: list[Any] = []
        for name in attributes:
            if name in self.attributes:
                values += _attribute_array(self.attributes[name]).ravel().tolist()
        return values


class Wiring:
    """A model's nodes in order, with those of its subgraphs and functions among them."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.is_small = sum(math.prod(tensor.dims) for tensor in all_tensors(proto)) < _SMALL_MODEL
        self.outputs = [output.name for output in proto.graph.output]
        self.constants: dict[str, NDArray[Any]] = {}
        """The values of the small stored tensors."""
        self.stored: set[str] = set()
        """The names of all stored tensors."""
        self._weights: list[onnx.ValueInfoProto] = []
        self._found: list[Node] = []

        copy = _inlined_copy(proto)
        _rename_in_subgraphs(copy.graph, {}, count())
        self._take_apart(copy.graph)
        kept = [value for value in copy.graph.input if value.name not in self.stored]
        inputs = onnx.GraphProto(input=kept + self._weights).input
        del copy.graph.input[:]
        copy.graph.input.extend(inputs)
        # Protobuf frees the weights only with the message that held them.
        self.skeleton = onnx.ModelProto.FromString(copy.SerializeToString())
        """The model with each large weight turned into an input."""

        self.nodes = _in_order(self._found)
        self.operators = {node.operator for node in self.nodes}
        self.readers: dict[str, list[Place]] = defaultdict(list)
        self.producers: dict[str, Node] = {}
        for node in self.nodes:
            self._connect(node)

    @cached_property
    def passes_inference(self) -> bool:
        """Return False if shape inference fails whatever the sizes, as on unknown operators."""
        try:
            onnx.shape_inference.infer_shapes(self.skeleton, strict_mode=True, data_prop=True)
        except Exception:  # It raises whatever its C++ core does.
            return False
        return True

    def number(self, node: Node, position: int) -> float | None:
        """Return one of a node's inputs, if that is a single stored number."""
        array = self.numbers(node, position)
        if array is None or array.size != 1:
            return None
        return float(array.item())

    def numbers(self, node: Node, position: int) -> NDArray[np.float64] | None:
        """Return one of a node's inputs, if that is a small stored array of numbers."""
        array = self.constants.get(node.input(position))
        if array is None or array.dtype.kind not in "biuf" or not array.size:
            return None
        if np.isnan(array).any():
            return None
        return np.asarray(np.clip(array.astype(np.float64), -_HUGE, _HUGE))

    def follow(self, tensor: str, stops: Callable[[Node], bool]) -> Iterator[Place]:
        """Yield each place that a tensor's values reach, and go no further where ``stops`` says."""
        pending, seen = [tensor], {tensor, ""}
        while pending:
            for node, position in self.readers[pending.pop()]:
                if node.operator in ("Shape", "Size"):
                    continue
                yield node, position
                if not stops(node):
                    pending += [name for name in node.outputs if name not in seen]
                    seen.update(node.outputs)

    def _connect(self, node: Node) -> None:
        for position, name in enumerate(node.inputs):
            self.readers[name].append((node, position))
        for name in node.outputs:
            self.producers[name] = node
        is_copy = node.operator in ("Identity", "Cast", "CastLike")
        if is_copy and node.input(0) in self.constants:
            self.constants[node.outputs[0]] = self.constants[node.input(0)]

    def _take_apart(self, graph: onnx.GraphProto) -> None:
        """Note a graph's nodes and constants, and strip it of weights and of names for sizes."""
        for index in reversed(range(len(graph.initializer))):
            tensor = graph.initializer[index]
            if not self._keep(tensor.name, tensor):
                del graph.initializer[index]
        kept = []
        for node in graph.node:
            if node.output and self._note(node):
                kept.append(node)
        replace_nodes(graph, kept)
        for value in graph.value_info:
            for size in value.type.tensor_type.shape.dim:
                size.ClearField("dim_param")
        for value in graph.output:
            # Exporters often leave the sizes of the traced example here, and backends ignore them.
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")

    def _keep(self, name: str, tensor: onnx.TensorProto) -> bool:
        """Note a stored tensor. Return False if it is a weight, which becomes an input."""
        self.stored.add(name)
        is_inside = tensor.data_location != onnx.TensorProto.EXTERNAL
        if is_inside and math.prod(tensor.dims) <= _LARGEST_CONSTANT:
            self.constants[name] = _tensor_array(tensor)
            return True
        self._weights.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        return False

    def _note(self, node: onnx.NodeProto) -> bool:
        """Note a node. Return False if it only holds a weight."""
        if node.op_type == "Constant" and node.attribute:
            value = node.attribute[0]
            if value.HasField("t"):
                return self._keep(node.output[0], value.t)
            self.stored.add(node.output[0])
            self.constants[node.output[0]] = _attribute_array(value)
            return True
        for graph in subgraphs(node):
            self._take_apart(graph)
            self._found += _passages(node, graph)
        attributes = {}
        for attribute in node.attribute:
            attributes[attribute.name] = onnx.AttributeProto.FromString(
                attribute.SerializeToString()
            )
        self._found.append(Node(node.op_type, list(node.input), list(node.output), attributes))
        return True


def _inlined_copy(proto: onnx.ModelProto) -> onnx.ModelProto:
    if proto.functions:
        with suppress(Exception):  # It raises whatever its C++ core does.
            return onnx.inliner.inline_local_functions(proto)
    return copy_of(proto)


def _rename_in_subgraphs(
    graph: onnx.GraphProto, names: Mapping[str, str], scopes: Iterator[int]
) -> None:
    """Make names unique, because two branches may use the same one for different tensors."""
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = names.get(value.name, value.name)
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for inner in subgraphs(node):
            local = [value.name for value in inner.input]
            local += [tensor.name for tensor in inner.initializer]
            for inner_node in inner.node:
                local += filter(None, inner_node.output)
            scope = next(scopes)
            renamed = {name: f"{name}@{scope}" for name in local}
            _rename_in_subgraphs(inner, {**names, **renamed}, scopes)


def _passages(node: onnx.NodeProto, graph: onnx.GraphProto) -> Iterator[Node]:
    """Yield nodes that stand for the way that values enter and leave a subgraph."""
    first = 2 if node.op_type == "Loop" else 0
    for outer, inner in zip(node.input[first:], graph.input[first:], strict=False):
        yield Node("Identity", [outer], [inner.name])
    for outer, inner in zip(reversed(node.output), reversed(graph.output), strict=False):
        yield Node("Identity", [inner.name], [outer])


def _in_order(nodes: list[Node]) -> list[Node]:
    """Sort nodes after their producers. Some converters save them unsorted."""
    sorter: TopologicalSorter[Node | str] = TopologicalSorter()
    for node in nodes:
        sorter.add(node, *filter(None, node.inputs))
        for name in filter(None, node.outputs):
            sorter.add(name, node)
    try:
        return [item for item in sorter.static_order() if isinstance(item, Node)]
    except CycleError:
        return nodes


def _tensor_array(tensor: onnx.TensorProto) -> NDArray[Any]:
    """Read a tensor. A damaged one reads as empty, since running the model reports that."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        with suppress(ValueError, TypeError, KeyError):
            return numpy_helper.to_array(tensor)
    return np.zeros(0)


def _attribute_array(attribute: onnx.AttributeProto) -> NDArray[Any]:
    match attribute.type:
        case onnx.AttributeProto.TENSOR:
            return _tensor_array(attribute.t)
        case onnx.AttributeProto.INT:
            return np.array(attribute.i)
        case onnx.AttributeProto.FLOAT:
            return np.array(attribute.f)
        case onnx.AttributeProto.STRING | onnx.AttributeProto.STRINGS:
            texts = attribute.strings or [attribute.s]
            return np.array([text.decode(errors="replace") for text in texts], object)
    return np.array(attribute.ints or attribute.floats)
