"""Learn what a policy's outputs really are. Declared shapes are often wrong, so it is run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from registry.errors import RunError, UnavailableError, VerdictError
from registry.formats.arrays import Arrays
from registry.formats.onnx import graphs
from registry.formats.onnx.randomness import derandomize
from registry.mlagents.contradictions import find_contradiction
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import dtype_fault, listed_inputs, shape_faults
from registry.mlagents.runtime.policy import trial_feed
from registry.oracles.oracle import Oracle
from registry.worker.model import Model

CONSTANTS = (
    *(names.VERSION, names.MEMORY_SIZE, names.CONTINUOUS_SIZE, names.BRANCH_SIZES),
    *(names.DEPRECATED_SIZE, names.IS_CONTINUOUS),
)
_MOST_VALUES = 2**26


@dataclass(frozen=True)
class Outputs:
    """By plain name. Outputs that nothing produces are only ``listed``."""

    listed: frozenset[str]
    dtypes: Mapping[str, str]
    values: Arrays
    """Those of one agent that observes zeros; only the constants, if it could not be run."""
    problem: str = ""
    """Why it could not be run, unless its inputs are the cause."""
    contradiction: str | None = None
    """Where its own sizes disagree, if that is why."""

    def has(self, name: str) -> bool:
        """Exporters leave empty outputs for the kind of action that a policy lacks."""
        return name in self.dtypes and self.width(name) != 0

    def width(self, name: str) -> int | None:
        return self.values[name].size if name in self.values else None

    def numbers(self, name: str) -> list[int] | None:
        array = self.values.get(name)
        if array is None or array.dtype.kind not in "biuf":
            return None
        values = array.reshape(-1).tolist()
        return list(map(int, values)) if all(float(x).is_integer() for x in values) else None

    def number(self, name: str) -> int | None:
        values = self.numbers(name)
        return values[0] if values and len(values) == 1 else None


def declared_outputs(graph: onnx.GraphProto, model: Model) -> Outputs:
    """As far as the file tells, with nothing run."""
    dangling = graphs.dangling_outputs(graph)
    dtypes = {names.plain(x.name): x.dtype for x in model.outputs if x.name not in dangling}
    listed = frozenset(names.plain(x.name) for x in model.outputs)
    return Outputs(listed, dtypes, dict(_stored_constants(graph)))


def read_outputs(
    proto: onnx.ModelProto, model: Model, references: Sequence[Oracle], folder: Path
) -> Outputs:
    declared = declared_outputs(proto.graph, model)
    problem, values = "", dict(declared.values)
    try:
        values |= _trial(proto, model, references, folder)
    except (VerdictError, UnavailableError) as error:
        problem = str(error)[:200]
    dtypes = {**declared.dtypes, **{name: array.dtype.name for name, array in values.items()}}
    contradiction = find_contradiction(proto) if problem else None
    return Outputs(declared.listed, dtypes, values, problem, contradiction)


def _trial(
    proto: onnx.ModelProto, model: Model, references: Sequence[Oracle], folder: Path
) -> Arrays:
    inputs = listed_inputs(model)
    if any(dtype_fault(item) or any(shape_faults(item)) for item in inputs.values()):
        return {}
    if sum(math.prod(item.dims) for item in inputs.values()) > _MOST_VALUES:
        raise RunError(f"one agent's inputs hold more than {_MOST_VALUES:,} values")
    fixed = derandomize(proto)
    runnable = fixed.proto if fixed else graphs.copy_of(proto)
    dangling = graphs.dangling_outputs(runnable.graph)
    for place in reversed(range(len(runnable.graph.output))):
        if runnable.graph.output[place].name in dangling:
            del runnable.graph.output[place]
    feed = trial_feed(inputs) | (fixed.draw(0, 0) if fixed else {})
    if not references:
        raise UnavailableError("no reference backend is installed")
    variant = graphs.save_variant(runnable, model, folder / "trial.onnx")
    outputs = references[0].outputs(variant, feed)
    rows = max((x.dims[0] for x in inputs.values() if x.is_observation), default=1)
    return {
        names.plain(name): array[:1] if _has_rows(name, array, rows) else array
        for name, array in outputs.items()
    }


def _has_rows(name: str, array: Any, rows: int) -> bool:
    return names.plain(name) not in CONSTANTS and array.shape[:1] == (rows,)


def _stored_constants(graph: onnx.GraphProto) -> Iterator[tuple[str, Any]]:
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            stored |= dict.fromkeys(node.output, node.attribute[0].t)
        elif node.op_type == "Identity" and node.input and node.input[0] in stored:
            stored |= dict.fromkeys(node.output, stored[node.input[0]])
    for output in graph.output:
        name, tensor = names.plain(output.name), stored.get(output.name)
        if name in CONSTANTS and tensor and tensor.data_location != onnx.TensorProto.EXTERNAL:
            with suppress(ValueError, TypeError, KeyError):  # Its data does not fit its header.
                yield name, onnx.numpy_helper.to_array(tensor)
