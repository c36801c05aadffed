"""Take a policy through episodes, in a worker: sensors, generators, appliers and memory.

Each file is one step, and holds a batch of agents' observations. The oracle goes first, and the
host compares every release with what it did.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import (
    MismatchError,
    PolicyError,
    ShapeError,
    TensorTypeError,
    UnavailableError,
)
from registry.mlagents.runtime import names
from registry.mlagents.runtime.runner import Runner
from registry.mlagents.runtime.sensors import ArraySensor
from registry.worker import wire
from registry.worker.backend import Backend
from registry.worker.model import Model

REFUSALS = (PolicyError, ShapeError, TensorTypeError)


def follow(
    backend: Backend, model: Model, options: Mapping[str, Any], files: Sequence[Path]
) -> list[dict[str, Any]]:
    """Return each step's outputs and discrete actions, with this backend's own memories."""
    try:
        return list(decisions(Runner(backend, model, **options), model, files))
    except REFUSALS as error:
        # The oracle ran these very steps, so what does not fit is this backend's output.
        raise MismatchError(error.message, detail={"kind": "shape"}) from error


def seen_file(step: Path) -> Path:
    return step.with_suffix(".seen")


def read_step(path: Path) -> dict[str, Any]:
    try:
        return dict(wire.loads(path.read_bytes()))
    except (OSError, EOFError) as error:
        raise UnavailableError(f"the sample file {path} has gone") from error


def decisions(runner: Runner, model: Model, files: Sequence[Path]) -> Iterator[dict[str, Any]]:
    dtypes = {names.plain(spec.name): spec.dtype for spec in model.inputs}
    for path in files:
        step = read_step(path)
        for row, agent in enumerate(step["ids"]):
            sensors = [
                ArraySensor(f"{place:05}", observations[row])
                for place, observations in enumerate(step["observations"])
            ]
            mask = step["masks"][row] if names.ACTION_MASKS in dtypes else None
            runner.request(agent, sensors, done=step["done"][row], mask=mask)
        extra = {
            name: array.astype(dtypes[name])
            for name, array in step["extra"].items()
            if name in dtypes
        }
        decided = runner.decide(extra)
        # The next step may write to the same memory.
        outputs = {name: np.array(array) for name, array in decided.outputs.items()}
        yield {"outputs": outputs, "discrete": np.array(decided.discrete)}
