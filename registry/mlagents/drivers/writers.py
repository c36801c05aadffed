"""Drives the observation writer and the sensors from scripts of ``[action, *arguments]``."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from registry.mlagents.drivers.sending import outcome, send, values
from registry.mlagents.runtime import sensors
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.tensors import Tensor
from registry.mlagents.runtime.writer import ObservationWriter
from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session

Script = Sequence[Sequence[Any]]


def write(
    backend: Backend,
    model: Model,
    script: Script,
    dims: Sequence[int],
    buffer: bool = False,
    channels_last: bool = False,
    fill: float = 0,
    dtype: str = "float32",
) -> dict[str, Any]:
    """Run lines of ``[row, offset, method, *arguments]``, and send the target after each."""
    session, shape = Session(backend, model), Shape(tuple(dims), channels_last)
    # Three bytes in, as a packed field lies in a message: not aligned.
    array = np.frombuffer(bytearray(3 + 4 * shape.batch * shape.row_size), dtype, offset=3)
    array[:] = fill
    stored = array.reshape(dims)
    tensor = Tensor(backend, stored if buffer else stored.copy(), channels_last)
    counts = []

    def perform(row: int, offset: int, method: str, *arguments: Any) -> None:
        if buffer:
            writer = ObservationWriter.for_buffer(array, shape.observation, offset, channels_last)
        else:
            writer = ObservationWriter.for_tensor(tensor, row, offset)
        if method == "set":
            writer[tuple(arguments[:-1])] = arguments[-1]
        else:
            counts.append(getattr(writer, method)(*arguments))

    outcomes, sent = [], []
    for line in script:
        outcomes.append(outcome(perform, *line))
        sent.append(values(send(session, tensor)))
    return {"doubled": np.stack(sent), "outcomes": outcomes, "counts": counts}


def sense(backend: Backend, model: Model, sensor: Sequence[Any], script: Script) -> dict[str, Any]:
    """Run a script on a sensor. Data goes to the innermost sensor.

    The action ``send`` writes into a tensor that holds old values.
    """
    session, outer = Session(backend, model), _build(*sensor)
    inner = getattr(outer, "inner", outer)
    sent = []

    def perform(action: str, *arguments: Any) -> None:
        if action == "send":
            tensor = Tensor(backend, np.full((1, *outer.shape), 9, np.float32))
            outer.write(ObservationWriter.for_tensor(tensor, 0))
            sent.append(values(send(session, tensor))[0])
        elif action == "observe":
            inner.values = arguments[0]  # type: ignore[union-attr]
        else:
            getattr(outer if action in ("update", "reset") else inner, action)(*arguments)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcomes = [outcome(perform, *line) for line in script]
    errors = [name for name in outcomes if name != "accepted"]
    warned = sum(str(warning.message).startswith("sensor ") for warning in caught)
    return {"doubled": np.stack(sent), "errors": ", ".join(errors) or "none", "warnings": warned}


def mappings(backend: Backend, model: Model, stacks: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Send each sensor's channel mapping, one after another."""
    joined: list[int] = []
    for stack in stacks:
        joined += _build(*stack).channel_mapping
    tensor = Tensor(backend, np.array(joined, np.int32))
    return {"doubled": values(send(Session(backend, model), tensor))}


def order(backend: Backend, model: Model, names: Sequence[str]) -> dict[str, Any]:
    """Sort sensors that each observe their own place in ``names``."""
    given = [sensors.ArraySensor(name, [place]) for place, name in enumerate(names)]
    tensor = Tensor.zeros(backend, (1, len(names)))
    for offset, sensor in enumerate(sensors.sort_sensors(given)):
        sensor.write(ObservationWriter.for_tensor(tensor, 0, offset))
    return {
        "doubled": values(send(Session(backend, model), tensor)),
        "repeated name": outcome(sensors.sort_sensors, [*given, given[0]]),
    }


def _build(kind: str, *arguments: Any) -> sensors.Sensor:
    if kind == "StackingSensor":
        return sensors.StackingSensor(_build(*arguments[0]), arguments[1])
    sensor: sensors.Sensor = getattr(sensors, kind)(*arguments)
    return sensor
