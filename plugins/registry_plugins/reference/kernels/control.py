"""Operators that run subgraphs, and those on sequences and optional values."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from registry_plugins.reference.kernels.common import axis_of, dtype_of, integers, require
from registry_plugins.reference.kernels.table import Array, exact


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute, bound to the values around it."""

    proto: onnx.GraphProto
    run: Callable[[Sequence[Any]], list[Any]]


@exact("If")
def if_(condition: Array, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    branch = then_branch if condition.item() else else_branch
    return tuple(branch.run([]))


@exact("Loop")
def loop(
    limit: Array = None, condition: Array = None, *initial: Any, body: Subgraph
) -> tuple[Any, ...]:
    # ONNX's table of modes ignores the body's condition if the node has none. Its shape inference
    # and the backends all obey it.
    going = np.array(True) if condition is None else condition
    states, rows = list(initial), []
    for turn in itertools.count() if limit is None else range(limit.item()):
        if not going.item():
            break
        going, *results = body.run([np.array(turn, np.int64), going, *states])
        states = results[: len(states)]
        rows.append(results[len(states) :])
    return (*states, *_stack_rows(rows, body.proto.output[1 + len(states) :]))


def _stack_rows(rows: list[list[Array]], declared: Sequence[onnx.ValueInfoProto]) -> list[Array]:
    """Stack each turn's outputs. With no turns, the declared types give the shapes."""
    if rows:
        return [np.stack(column) for column in zip(*rows, strict=True)]
    empties = []
    for value in declared:
        tensor = value.type.tensor_type
        shape = [dimension.dim_value for dimension in tensor.shape.dim]
        empties.append(np.zeros([0, *shape], dtype_of(tensor.elem_type or onnx.TensorProto.FLOAT)))
    return empties


@exact("Scan")
def scan(
    *inputs: Array,
    opset: int,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Array, ...]:
    if opset < 9:
        return _scan_batch(inputs[0], inputs[1:], body, num_scan_inputs, directions)
    states, sources = list(inputs[:-num_scan_inputs]), list(inputs[-num_scan_inputs:])
    for position, axis in enumerate(scan_input_axes):
        sources[position] = np.moveaxis(sources[position], axis, 0)
    sources = _reverse(sources, scan_input_directions)
    require(len({len(source) for source in sources}) == 1, "the scanned inputs differ in length")
    rows = []
    for turn in range(len(sources[0])):
        results = body.run(states + [source[turn, ...] for source in sources])
        states = results[: len(states)]
        rows.append(results[len(states) :])
    stacks = _reverse(_stack_rows(rows, body.proto.output[len(states) :]), scan_output_directions)
    for position, axis in enumerate(scan_output_axes):
        stacks[position] = np.moveaxis(stacks[position], 0, axis)
    return (*states, *stacks)


def _reverse(arrays: list[Array], directions: Sequence[int]) -> list[Array]:
    pairs = itertools.zip_longest(arrays, directions)
    return [array[::-1] if is_reversed else array for array, is_reversed in pairs]


def _scan_batch(
    lengths: Array, inputs: Sequence[Array], body: Subgraph, count: int, directions: Sequence[int]
) -> tuple[Array, ...]:
    """Scan each item of a batch, as opset 8 does. Short sequences are padded with zeros."""
    state_count, longest = len(inputs) - count, inputs[-1].shape[1]
    rows = []
    for item in range(len(inputs[0])):
        length = longest if lengths is None else lengths[item]
        states = [state[item, ...] for state in inputs[:state_count]]
        sources = [source[item, :length] for source in inputs[state_count:]]
        results = scan(
            *states,
            *sources,
            opset=9,
            body=body,
            num_scan_inputs=count,
            scan_input_directions=directions,
        )
        row = list(results[:state_count])
        for stack in results[state_count:]:
            row.append(np.pad(stack, [(0, longest - length)] + [(0, 0)] * (stack.ndim - 1)))
        rows.append(row)
    return tuple(_stack_rows(rows, body.proto.output))


@exact("SequenceMap")
def sequence_map(first: list[Array], *others: Any, body: Subgraph) -> tuple[list[Array], ...]:
    columns = [other if isinstance(other, list) else [other] * len(first) for other in others]
    outputs: list[list[Array]] = [[] for _ in body.proto.output]
    for row in zip(first, *columns, strict=True):
        for output, result in zip(outputs, body.run(row), strict=True):
            output.append(result)
    return tuple(outputs)


@exact("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Array]:
    return []


@exact("SequenceConstruct")
def sequence_construct(*tensors: Array) -> list[Array]:
    return list(tensors)


@exact("SequenceLength")
def sequence_length(sequence: list[Array]) -> Array:
    return np.int64(len(sequence))


@exact("SequenceAt")
def sequence_at(sequence: list[Array], position: Array) -> Array:
    return sequence[position.item()]


@exact("SequenceInsert")
def sequence_insert(sequence: list[Array], tensor: Array, position: Array = None) -> list[Array]:
    place = len(sequence) if position is None else position.item()
    require(abs(place) <= len(sequence), "the position is outside the sequence")
    return [*sequence[:place], tensor, *sequence[place:]]


@exact("SequenceErase")
def sequence_erase(sequence: list[Array], position: Array = None) -> list[Array]:
    rest = list(sequence)
    del rest[-1 if position is None else position.item()]
    return rest


@exact("ConcatFromSequence")
def concat_from_sequence(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@exact("SplitToSequence")
def split_to_sequence(
    x: Array, split: Array = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    length = x.shape[axis_of(axis, x.ndim)]
    if split is None or split.ndim == 0:
        size = 1 if split is None else split.item()
        require(size > 0, "the parts' size must be positive")
        sizes = [min(size, length - start) for start in range(0, length, size)]
    else:
        sizes = integers(split)
    require(sum(sizes) == length and min(sizes, default=0) >= 0, "the parts do not fill the axis")
    parts = np.split(x, np.cumsum(sizes, dtype=np.int64), axis)[:-1]
    if split is None and not keepdims:
        return [part.squeeze(axis) for part in parts]
    return parts


@exact("Optional")
def optional(value: Any = None, *, type: Any = None) -> Any:
    return value


@exact("OptionalHasElement")
def optional_has_element(value: Any = None) -> Array:
    return np.array(value is not None)


@exact("OptionalGetElement")
def optional_get_element(value: Any) -> Any:
    require(value is not None, "the optional value is empty")
    return value


@exact("Identity")
def identity(value: Any) -> Any:
    return value


@exact("Constant")
def constant(
    *,
    value: Array = None,
    sparse_value: Array = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
    value_string: str | None = None,
    value_strings: list[str] | None = None,
) -> Array:
    choices = [
        (value, None),
        (sparse_value, None),
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
        (value_string, object),
        (value_strings, object),
    ]
    for given, dtype in choices:
        if given is not None:
            return np.asarray(given, dtype)
    raise ValueError("the constant has no value")
