"""Drives the generators. Each fills a tensor of old values, which then goes through the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.mlagents.drivers.sending import outcome, send, values
from registry.mlagents.runtime import generators
from registry.mlagents.runtime.agents import AgentTable, Batch
from registry.mlagents.runtime.sensors import ArraySensor
from registry.mlagents.runtime.streams import NormalStream
from registry.mlagents.runtime.tensors import Tensor
from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray

_STALE = 9


def generate(
    backend: Backend,
    model: Model,
    generator: str,
    dims: Sequence[int],
    dtype: str,
    channels_last: bool = False,
    **given: Any,
) -> dict[str, Any]:
    tensor = Tensor(backend, np.full(dims, _STALE, dtype), channels_last)

    def fill() -> None:
        nonlocal tensor
        tensor = _GENERATORS[generator](tensor, **given) or tensor

    return {"outcome": outcome(fill), "doubled": values(send(Session(backend, model), tensor))}


def _batch_size(tensor: Tensor, ids: Sequence[int]) -> None:
    generators.batch_size(tensor, Batch(ids))


def _sensors(tensor: Tensor, arrays: Sequence[NDArray[Any]], done: Sequence[bool]) -> None:
    rows = range(len(done))
    sensors = [[ArraySensor("part", array[row]) for array in arrays] for row in rows]
    generators.observations(tensor, Batch(rows, done), sensors)


def _arrays(tensor: Tensor, arrays: Sequence[NDArray[Any]], done: Sequence[bool]) -> Tensor:
    return generators.observation_arrays(tensor, Batch(range(len(done)), done), arrays)


def _old_layout(tensor: Tensor, natural: NDArray[Any]) -> Tensor:
    return Tensor(tensor.backend, tensor.shape.old_layout(natural))


def _recurrent_input(tensor: Tensor, stored: Mapping[str, Any], **batch: Any) -> None:
    generators.recurrent_input(tensor, Batch(**batch), _table(np.float32, **stored))


def _previous_action(tensor: Tensor, stored: Mapping[str, Any], **batch: Any) -> None:
    generators.previous_action(tensor, Batch(**batch), _table(np.int64, **stored))


def _action_mask(tensor: Tensor, forbidden: Sequence[Sequence[bool]] | None) -> None:
    generators.action_mask(tensor, None if forbidden is None else np.array(forbidden))


def _epsilon(tensor: Tensor, seed: int, earlier: Sequence[int] = ()) -> None:
    stream = NormalStream(seed)
    for count in earlier:
        generators.epsilon(Tensor.zeros(tensor.backend, (1, count)), stream)
    generators.epsilon(tensor, stream)


def _table(dtype: type, ids: Sequence[int], rows: Sequence[Sequence[float]]) -> AgentTable:
    table = AgentTable(len(rows[0]), dtype)
    table.remember(Batch(ids), np.array(rows, dtype))
    return table


_GENERATORS: dict[str, Callable[..., Tensor | None]] = {
    "batch size": _batch_size,
    "sequence length": generators.sequence_length,
    "sensors": _sensors,
    "arrays": _arrays,
    "old layout": _old_layout,
    "recurrent input": _recurrent_input,
    "previous action": _previous_action,
    "action mask": _action_mask,
    "epsilon": _epsilon,
}
