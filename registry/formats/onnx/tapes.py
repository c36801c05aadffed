"""Cut a model inside its loops, which stay loops and run all their turns.

Each cut has a *tape*, a vector that the loop carries as one more state. It goes in with the
oracle's values for all turns. Each turn takes its value from the front, and puts the one that it
has computed at the back. So the tape keeps its size, and comes out with the backend's values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import onnx
from onnx import helper

from registry.formats.model_format import FED
from registry.formats.onnx import exposing, graphs
from registry.formats.onnx.places import INSIDE, TAPE, scope_name
from registry.worker.model import TensorSpec

FIRST_OPSET = 10
"""Before this, a Slice has fixed limits. There are no quantisers then either."""
# Where the states start, in a node's inputs and its body's, and in its body's outputs.
_FIRST_STATES = {"Loop": (2, 1), "Scan": (0, 0)}


def cut_in_loops(graph: onnx.GraphProto, tapes: Mapping[str, TensorSpec], opset: int) -> None:
    """Take each tape as the input ``name + FED``, and give it back as the output ``name``."""
    ends = _Threader(tapes, opset).thread(graph, "", {name: name + FED for name in tapes})
    for name, spec in tapes.items():
        graph.input.append(exposing.declared(name + FED, spec))
        graph.node.append(helper.make_node("Identity", [ends[name]], [name]))
        exposing.expose(graph, spec)


@dataclass(frozen=True)
class _Threader:
    """Leads each tape down to the subgraph that has its cut, and back up."""

    specs: Mapping[str, TensorSpec]
    opset: int

    def thread(
        self, graph: onnx.GraphProto, scope: str, starts: Mapping[str, str]
    ) -> dict[str, str]:
        """Change a graph in which ``starts`` hold the tapes. Return what holds them at its end."""
        ends = dict(starts)
        for node in graph.node:
            bodies = {
                scope + scope_name(node, field.name): field.g
                for field in node.attribute
                if field.HasField("g")
            }
            inner = {name: starts[name] for name in starts if name.startswith(tuple(bodies))}
            if inner:
                ends |= self._pass_through(node, bodies, inner)
        own = [name for name in starts if name.rpartition(INSIDE)[0] + INSIDE == scope]
        if own:
            ends |= self._cut(graph, scope, {name: starts[name] for name in own})
        return ends

    def _pass_through(
        self, node: onnx.NodeProto, bodies: Mapping[str, onnx.GraphProto], starts: Mapping[str, str]
    ) -> dict[str, str]:
        """Make tapes the first states of a loop, or the first outputs of an If."""
        inputs_at, outputs_at = _FIRST_STATES.get(node.op_type, (None, 0))
        for scope, body in bodies.items():
            held = dict(starts)
            if inputs_at is not None:
                node.input.extend([""] * (inputs_at - len(node.input)))
                for name, start in starts.items():
                    held[name] = start + TAPE
                    node.input.insert(inputs_at, start)
                    body.input.insert(inputs_at, self._declared(held[name], name))
            for name, end in self.thread(body, scope, held).items():
                body.node.append(helper.make_node("Identity", [end], [scope + name]))
                body.output.insert(outputs_at, self._declared(scope + name, name))
        ends = {name: f"{start}/out" for name, start in starts.items()}
        for end in ends.values():
            node.output.insert(0, end)
        return ends

    def _cut(self, graph: onnx.GraphProto, scope: str, starts: Mapping[str, str]) -> dict[str, str]:
        """Cut a subgraph at its own tensors, and feed their readers from the tapes."""
        fed = {name.removeprefix(scope): f"{name}/taken" for name in starts}
        exposed = exposing.divert(graph, fed)
        waiting = {}
        for tensor, computed in exposed.items():
            waiting[computed] = self._swap(scope + tensor, starts[scope + tensor], computed)
        made = {name for node in graph.node for name in node.output}
        nodes = []
        for name in sorted(waiting.keys() - made):
            nodes += waiting[name]
        for node in graph.node:
            nodes.append(node)
            for name in node.output:
                nodes += waiting.get(name, [])
        graphs.replace_nodes(graph, nodes)
        return {name: f"{name}/moved" for name in starts}

    def _swap(self, name: str, tape: str, computed: str) -> list[onnx.NodeProto]:
        """Make the nodes that take one value from a tape, and put the computed one at its back."""
        words = ("zero", "all", "end", "shape", "flat", "size", "front", "rest")
        zero, everything, end, shape, flat, size, front, rest = (f"{name}/{word}" for word in words)
        keeps_zeros: dict[str, Any] = {"allowzero": 1} if self.opset >= 14 else {}
        return [
            exposing.constant(zero, [0]),
            exposing.constant(everything, [-1]),
            exposing.constant(end, [2**31 - 1]),
            helper.make_node("Shape", [computed], [shape]),
            helper.make_node("Reshape", [computed, everything], [flat]),
            helper.make_node("Shape", [flat], [size]),
            helper.make_node("Slice", [tape, zero, size], [front]),
            helper.make_node("Slice", [tape, size, end], [rest]),
            helper.make_node("Reshape", [front, shape], [f"{name}/taken"], **keeps_zeros),
            helper.make_node("Concat", [rest, flat], [f"{name}/moved"], axis=0),
        ]

    def _declared(self, tensor: str, tape: str) -> onnx.ValueInfoProto:
        return exposing.declared(tensor, replace(self.specs[tape], shape=(None,)))
