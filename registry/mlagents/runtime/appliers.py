"""Turn a policy's outputs into actions and memories. Actions have a row per deciding agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import ShapeError
from registry.mlagents.runtime.agents import AgentTable, Batch
from registry.mlagents.runtime.streams import UniformStream
from registry.mlagents.runtime.tensors import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray


def continuous(tensor: Tensor, batch: Batch) -> NDArray[np.float32]:
    return _deciding_rows(tensor, tensor.floats(), batch)


def discrete(tensor: Tensor, batch: Batch) -> NDArray[np.int64]:
    """Read the actions of model API 3, where the model has already chosen them."""
    return _deciding_rows(tensor, tensor.ints(), batch).astype(np.int64, copy=False)


def legacy_discrete(
    tensor: Tensor,
    batch: Batch,
    branches: Sequence[int],
    stream: UniformStream,
    forbidden: NDArray[np.bool_] | None = None,
) -> NDArray[np.int64]:
    """Draw the actions of model API 2 from log-probabilities, once per agent and branch.

    These models leave a forbidden action one chance in ten million, which ``forbidden`` removes.
    """
    logits = _deciding_rows(tensor, tensor.floats(), batch)
    if logits.shape[1] != sum(branches):
        raise ShapeError(f"branches {list(branches)} do not fit {logits.shape[1]} logits")
    barred = np.zeros(logits.shape, bool) if forbidden is None else forbidden[batch.deciding]
    draws = stream.draw(len(logits) * len(branches)).reshape(len(logits), len(branches))
    actions = np.empty(draws.shape, np.int64)
    start = 0
    for branch, size in enumerate(branches):
        part = np.s_[:, start : start + size]
        avoidable = barred[part] & ~barred[part].all(axis=1, keepdims=True)
        allowed = np.where(avoidable, np.float32(-np.inf), logits[part])
        actions[:, branch] = sample(cdf(allowed), draws[:, branch])
        start += size
    return actions


def memory(tensor: Tensor, batch: Batch, memories: AgentTable) -> None:
    """Store the memories. A done agent keeps none, so its next episode starts from zeros."""
    memories.remember(batch, _deciding_rows(tensor, tensor.floats(), batch))


def cdf(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the running sums of each row's weights, not normalised. The largest weight is 1."""
    return np.cumsum(np.exp(logits - logits.max(axis=1, keepdims=True)), axis=1)


def sample(sums: NDArray[np.float32], draws: NDArray[np.float64]) -> NDArray[np.intp]:
    """Find each row's first index whose running sum reaches the draw's share of the total."""
    points = draws.astype(np.float32) * sums[:, -1]
    # A draw of exactly zero must not pick an action that has no weight.
    chosen: NDArray[np.intp] = ((sums >= points[:, None]) & (sums > 0)).argmax(axis=1)
    return chosen


def _deciding_rows(tensor: Tensor, values: NDArray[Any], batch: Batch) -> NDArray[Any]:
    """Copy the deciding agents' rows. A backend may reuse an output's memory in its next run."""
    if tensor.shape.batch != len(batch):
        raise ShapeError(f"{tensor} does not have a row for each of {len(batch)} agents")
    return values.reshape(len(batch), tensor.shape.row_size).take(batch.deciding, axis=0)
