"""Run a graph's nodes in order, and free each value after its last use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from registry.errors import LoadError, RunError, UnsupportedError, describe
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.binding import bind
from registry_plugins.reference.kernels.control import Subgraph
from registry_plugins.reference.kernels.saturation import PAIRING
from registry_plugins.reference.node import Borrow, Node, Watch
from registry_plugins.reference.reading import plain_domain, read_attribute, read_initializers
from registry_plugins.reference.saturating import compute_saturated, find_codes, pairings_of

# numpy would promote these operators' inputs to one type, where ONNX refuses them.
_ONE_TYPE = {"Add", "Conv", "Div", "Gemm", "Greater", "Less", "MatMul", "Mul", "Sub"}
_RANDOM = {
    *("Bernoulli", "Dropout", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
}


@dataclass(frozen=True)
class Context:
    """What all the graphs of a model share."""

    folder: Path
    opsets: Mapping[str, int]
    cache: Cache
    borrow: Borrow | None
    may_fold: Callable[[Node], bool]


class Operation:
    """A node with the means to compute it."""

    def __init__(self, proto: onnx.NodeProto, context: Context, is_nested: bool) -> None:
        attributes = {item.name: read_attribute(item, context.folder) for item in proto.attribute}
        self.node = Node(
            proto,
            proto.op_type,
            plain_domain(proto.domain),
            tuple(proto.input),
            tuple(proto.output),
            attributes,
            is_nested,
        )
        self._borrow = context.borrow
        self._kernel = None
        try:
            self._kernel = bind(self.node, context.opsets, context.cache)
        except UnsupportedError:
            if context.borrow is None:
                raise
        self.subgraphs: dict[str, Graph] = {}
        self.reads = set(self.node.inputs) - {""}
        for name, value in attributes.items():
            if isinstance(value, onnx.GraphProto) and self.node.domain == "":
                self.subgraphs[name] = Graph(value, context, is_nested=True)
                self.reads |= self.subgraphs[name].captures
        # An operator that is unknown here may be a random one.
        is_repeatable = self._kernel is not None and proto.op_type not in _RANDOM
        self.can_fold = is_repeatable and not self.subgraphs
        self.codes: tuple[str, ...] = ()
        """For a product of dequantised values, the names of their codes, scales and zero points."""

    def compute(self, inputs: list[Any]) -> list[Any]:
        try:
            if self._kernel is not None:
                if self.node.op_type in _ONE_TYPE and inputs[0].dtype != inputs[1].dtype:
                    raise TypeError(f"its inputs are {inputs[0].dtype} and {inputs[1].dtype}")
                return self._kernel(inputs)
        except UnsupportedError:
            if self._borrow is None:
                raise
        except MemoryError:
            raise
        except Exception as error:
            place = self.node.proto.name or self.node.outputs[0]
            raise RunError(f"{self.node.operator} {place!r}: {describe(error)}") from error
        assert self._borrow is not None
        return self._borrow(self.node, inputs)

    def compute_in_scope(
        self, scope: Mapping[str, Any], watch: Watch | None, inputs: list[Any]
    ) -> list[Any]:
        """Compute a node whose subgraphs read the values around it."""
        if self._kernel is None:
            return self.compute(inputs)
        bound = {}
        for name, graph in self.subgraphs.items():
            bound[name] = Subgraph(graph.proto, partial(graph.run_nested, scope, watch))
        return self._kernel(inputs, **bound)


class Graph:
    """A model's graph, or a subgraph. Call ``fold`` before ``run``."""

    def __init__(self, proto: onnx.GraphProto, context: Context, is_nested: bool = False) -> None:
        self.proto = proto
        self.input_names = [value.name for value in proto.input]
        self.output_names = [value.name for value in proto.output]
        self.initializer_names = {tensor.name for tensor in proto.initializer}
        self.initializer_names |= {sparse.values.name for sparse in proto.sparse_initializer}
        self._context = context
        self._operations = _in_order([Operation(node, context, is_nested) for node in proto.node])
        self.pairings = self._find_saturation()
        """The ways of pairing 8-bit products that can change its results."""
        read, defined = set(self.output_names), self.initializer_names | set(self.input_names)
        for operation in self._operations:
            read |= operation.reads
            defined.update(operation.node.outputs)
        self.captures = read - defined
        """The names that it reads from the graphs around it."""
        self._start: dict[str, Any] = {}
        self._plan: list[tuple[Operation, bool, set[str]]] = []

    def _find_saturation(self) -> set[str]:
        sources: dict[str, Node] = {}
        pairings = set()
        for operation in self._operations:
            operation.codes = find_codes(operation.node, sources)
            operation.reads.update(filter(None, operation.codes))
            pairings |= pairings_of(operation.node, operation.codes)
            for graph in operation.subgraphs.values():
                pairings |= graph.pairings
            sources.update(dict.fromkeys(operation.node.outputs, operation.node))
        return pairings

    def fold(
        self, outer: Mapping[str, Any], variables: Collection[str], weights: Mapping[str, Any]
    ) -> None:
        """Compute the nodes that depend only on constants, and plan the rest.

        ``outer`` holds the constants around this graph. ``variables`` names the initializers that
        a run may override, and ``weights`` holds those whose values its proto lacks.
        """
        known = read_initializers(self.proto, self._context.folder, weights)
        defaults = {name: known.pop(name) for name in variables if name in known}
        known |= {name: outer[name] for name in self.captures if name in outer}
        constant_names, remaining = set(known), []
        for operation in self._operations:
            may_fold = operation.can_fold and self._context.may_fold(operation.node)
            is_constant = may_fold and operation.reads <= constant_names
            if is_constant:
                constant_names.update(operation.node.outputs)
            if not (is_constant and self._fold_operation(operation, known)):
                remaining.append((operation, not is_constant))
            for graph in operation.subgraphs.values():
                graph.fold(known, graph.input_names, {})
        needed = set(self.output_names)
        self._plan = []
        for operation, is_watched in reversed(remaining):
            last_used = (operation.reads | set(operation.node.outputs)) - needed
            self._plan.append((operation, is_watched, last_used))
            needed |= operation.reads
        self._plan.reverse()
        constants = {name: value for name, value in known.items() if name in needed}
        for value in constants.values():
            self._context.cache.add_constant(value)
        self._start = constants | defaults

    def _fold_operation(self, operation: Operation, known: dict[str, Any]) -> bool:
        """Add a node's outputs to the known values, or return False to leave it to each run."""
        node = operation.node
        if not operation.reads <= known.keys():
            return False
        try:
            outputs = operation.compute([known[name] if name else None for name in node.inputs])
        except RunError:
            return False  # It may be in a branch that is never taken.
        if node.op_type != "Constant" and not self._context.cache.reserve(outputs):
            return False
        known.update(zip(node.outputs, outputs, strict=True))
        return True

    def run(self, given: Mapping[str, Any], watch: Watch | None) -> list[Any]:
        values = {**self._start, **given}
        for operation, is_watched, last_used in self._plan:
            node, compute = operation.node, operation.compute
            if operation.subgraphs:
                compute = partial(operation.compute_in_scope, values, watch)
            elif operation.codes and PAIRING.get():
                behind = [values.get(name) for name in operation.codes]
                compute = partial(compute_saturated, node, compute, behind, self._context.cache)
            inputs = [values[name] if name else None for name in node.inputs]
            if watch is not None and is_watched:
                values.update(zip(node.outputs, watch(node, inputs, compute), strict=False))
            else:
                values.update(zip(node.outputs, compute(inputs), strict=False))
            for name in last_used:
                values.pop(name, None)
        return [values[name] for name in self.output_names]

    def run_nested(
        self, scope: Mapping[str, Any], watch: Watch | None, inputs: Sequence[Any]
    ) -> list[Any]:
        given = {name: scope[name] for name in self.captures}
        given.update(zip(self.input_names, inputs, strict=False))
        return self.run(given, watch)


def _in_order(operations: list[Operation]) -> list[Operation]:
    """Put each node after those that it reads from. ONNX requires that, but backends do not."""
    unwritten: set[str] = set()
    for operation in operations:
        unwritten.update(operation.node.outputs)
    ordered = []
    while operations:
        waiting = []
        for operation in operations:
            if operation.reads.isdisjoint(unwritten):
                ordered.append(operation)
                unwritten.difference_update(operation.node.outputs)
            else:
                waiting.append(operation)
        if len(waiting) == len(operations):
            raise LoadError("the graph has a cycle")
        operations = waiting
    return ordered
