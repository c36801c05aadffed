"""The nodes that pick by score, and what else they could have picked when scores tie."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from registry.models.graphs import copy_of, is_standard
from registry.models.samples import Arrays
from registry.runtime.compare import differs

_MOST_RIVALS = 32


@dataclass(frozen=True)
class Choice:
    scores: str
    indices: str
    axis: int
    largest: bool


def find_choices(graph: onnx.GraphProto) -> list[Choice]:
    """Scores that the model is given carry no rounding error, so those choices are left out."""
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    choices = []
    for node in graph.node:
        if is_standard(node, ("ArgMax", "ArgMin", "TopK")) and node.input[0] in computed:
            given = {each.name: each.i for each in node.attribute}
            axis = given.get("axis", -1 if node.op_type == "TopK" else 0)
            largest = node.op_type != "ArgMin" and bool(given.get("largest", 1))
            choices.append(Choice(node.input[0], node.output[-1], axis, largest))
    return [choice for choice in choices if choice.indices]


def with_choices_exposed(proto: onnx.ModelProto, choices: Sequence[Choice]) -> onnx.ModelProto:
    changed = copy_of(proto)
    names = {name for choice in choices for name in (choice.scores, choice.indices)}
    for name in sorted(names - {output.name for output in proto.graph.output}):
        changed.graph.output.add(name=name)
    return changed


def with_choices_given(proto: onnx.ModelProto, picks: Arrays) -> onnx.ModelProto:
    """The model with each of those choices taken from an input, named by ``given_name``."""
    changed = copy_of(proto)
    del changed.graph.node[:]
    for node in proto.graph.node:
        changed.graph.node.append(node)
        if (name := node.output[-1] if node.output else "") in picks:
            changed.graph.node[-1].output[-1] = f"{name}/unused"
            changed.graph.node.append(onnx.helper.make_node("Identity", [given_name(name)], [name]))
            shape = [None] * picks[name].ndim
            declared = onnx.helper.make_tensor_value_info(
                given_name(name), onnx.TensorProto.INT64, shape
            )
            changed.graph.input.append(declared)
    return changed


def given_name(indices: str) -> str:
    return f"{indices}/given"


def rival_picks(
    choices: Sequence[Choice], values: Mapping[str, Any], rtol: float | None, atol: float | None
) -> list[Arrays]:
    """Other ways that the choices could have gone, each as the indices of every choice."""
    own = {choice.indices: values[choice.indices] for choice in choices}
    rivals = {
        choice.indices: list(
            _rivals(choice, values[choice.scores], own[choice.indices], rtol, atol)
        )
        for choice in choices
    }
    return [
        {name: rivals[name][turn] if turn < len(rivals[name]) else own[name] for name in own}
        for turn in range(max(map(len, rivals.values()), default=0))
    ]


def _rivals(
    choice: Choice,
    scores: NDArray[Any],
    picked: NDArray[Any],
    rtol: float | None,
    atol: float | None,
) -> Iterator[NDArray[Any]]:
    if scores.dtype.kind != "f" or not picked.size:
        return
    axis = choice.axis
    own = picked if picked.ndim == scores.ndim else np.expand_dims(picked, axis)
    order = np.argsort(-scores if choice.largest else scores, axis, kind="stable")
    own_scores = np.take_along_axis(scores, own, axis)
    ranks = np.arange(own.shape[axis])
    for distance in range(min(scores.shape[axis], _MOST_RIVALS)):
        for shift in (distance, -distance) if len(ranks) > distance > 0 else (distance,):
            rival = np.take(order, ranks + shift, axis, mode="clip")
            tied = ~differs(np.take_along_axis(scores, rival, axis), own_scores, rtol, atol)
            if (tied & (rival != own)).any():
                yield np.where(tied, rival, own).reshape(picked.shape).astype(np.int64)
