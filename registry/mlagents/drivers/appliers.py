"""Drives the appliers. Each gets a tensor that the backend computed from ``x``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.mlagents.drivers.sending import outcome, send
from registry.mlagents.runtime import appliers
from registry.mlagents.runtime.agents import AgentTable, Batch
from registry.mlagents.runtime.streams import UniformStream
from registry.mlagents.runtime.tensors import Tensor
from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray


def apply(
    backend: Backend,
    model: Model,
    applier: str,
    x: NDArray[Any],
    ids: Sequence[int],
    done: Sequence[bool] | None = None,
    seed: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    session, batch = Session(backend, model), Batch(ids, done)
    output = send(session, Tensor(backend, x))
    if seed is not None:
        options["stream"] = UniformStream(seed)
    seen: dict[str, Any] = {"ids": batch.ids[batch.deciding]}

    def act() -> None:
        seen["actions"] = getattr(appliers, applier)(output, batch, **options)

    seen["outcome"] = outcome(act)
    # The actions must outlive the next run, in which a backend may reuse the output's memory.
    send(session, Tensor(backend, np.zeros_like(x)))
    return seen


def remember(
    backend: Backend, model: Model, steps: Sequence[Mapping[str, Any]], ids: Sequence[int]
) -> dict[str, Any]:
    """Apply each step's memories, then look up ``ids``."""
    session, table = Session(backend, model), AgentTable(steps[0]["x"].shape[-1], np.float32)
    for step in steps:
        output = send(session, Tensor(backend, step["x"]))
        appliers.memory(output, Batch(step["ids"], step["done"]), table)
    return {"memories": table.recall(Batch(ids)), "agents": len(table)}


def accumulate(backend: Backend, model: Model, x: NDArray[Any]) -> dict[str, Any]:
    return {"sums": appliers.cdf(send(Session(backend, model), Tensor(backend, x)).floats())}


def sample(
    backend: Backend, model: Model, x: NDArray[Any], draws: Sequence[float] | int
) -> dict[str, Any]:
    """Sample from each row of ``x``. ``draws`` is one uniform value per row, or a seed."""
    sums = send(Session(backend, model), Tensor(backend, x)).floats()
    points = UniformStream(draws).draw(len(x)) if isinstance(draws, int) else np.array(draws)
    return {"chosen": appliers.sample(sums, points).astype(np.int64)}
