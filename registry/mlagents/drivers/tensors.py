"""Drives typed tensors and their shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from registry.mlagents.drivers.sending import outcome, send, values
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.tensors import Tensor
from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray


def run(backend: Backend, model: Model, inputs: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    feeds = {name: Tensor(backend, array).native for name, array in inputs.items()}
    outputs = Session(backend, model).run_native(feeds)
    return {name: values(Tensor.from_native(backend, native)) for name, native in outputs.items()}


def misuse(backend: Backend, model: Model, x: NDArray[Any], view: str) -> dict[str, Any]:
    """Ask for the wrong kind of values, of an input and of an output."""
    tensor = Tensor(backend, x)
    before = outcome(getattr(tensor, view))
    result = send(Session(backend, model), tensor)
    return {"input": before, "output": outcome(getattr(result, view)), "y": values(result)}


def index(
    backend: Backend,
    model: Model,
    observation: Sequence[int],
    channels_last: bool,
    cells: Sequence[Sequence[int]],
) -> dict[str, Any]:
    """Number the cells from 1, in a batch of two."""
    tensor = Tensor.zeros(backend, Shape.of(2, observation, channels_last))

    def put(number: int, cell: Sequence[int]) -> None:
        tensor.floats().flat[tensor.shape.index(*cell)] = number

    outcomes = [outcome(put, number, cell) for number, cell in enumerate(cells, start=1)]
    return {"y": values(send(Session(backend, model), tensor)), "outcomes": outcomes}


def resize(
    backend: Backend, model: Model, x: NDArray[Any], batches: Sequence[int]
) -> dict[str, Any]:
    session, tensor = Session(backend, model), Tensor(backend, x)
    seen = {"original": values(send(session, tensor))}
    for batch in batches:
        tensor = tensor.resized(batch)
        seen[f"batch {batch}"] = values(send(session, tensor))
    return seen


def rewrite(backend: Backend, model: Model, x: NDArray[Any]) -> dict[str, Any]:
    """Run, write through a view taken before the run, and run again."""
    session, tensor = Session(backend, model), Tensor(backend, x)
    view = tensor.floats()
    first = values(send(session, tensor))
    view[0, 0] = -7
    return {"first": first, "second": values(send(session, tensor)), "x": values(tensor)}


def feed_back(backend: Backend, model: Model, x: NDArray[Any]) -> dict[str, Any]:
    """Feed an output in as it is, and the next after a write."""
    session = Session(backend, model)
    twice = send(session, send(session, Tensor(backend, x)))
    twice.floats()[0, 0] = -7
    return {"y": values(send(session, twice))}


def transpose(backend: Backend, model: Model, x: NDArray[Any]) -> dict[str, Any]:
    """Feed a view whose memory is not in row order."""
    return {"y": values(send(Session(backend, model), Tensor(backend, x.T)))}
