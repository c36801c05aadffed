"""The agents of one step, and what is remembered of them between steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import BoundsError, ShapeError, TensorTypeError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


class Batch:
    """One row per request. An id recurs when an agent ends an episode and starts the next.

    ``deciding`` lists the rows that get an action: those whose agent does not finish in that row
    or a later one. ``restarted`` marks the rows whose agent finished in that row or an earlier one.
    """

    def __init__(self, ids: ArrayLike, done: ArrayLike | None = None) -> None:
        given = np.asarray(ids)
        if given.size and given.dtype.kind not in "iu":
            raise TensorTypeError(f"agent ids must be integers, not {given.dtype}")
        if given.dtype == np.uint64 and (given >= 2**63).any():
            raise BoundsError("agent ids must fit in int64")
        self.ids = given.astype(np.int64)
        self.done = np.zeros(given.shape, bool) if done is None else flags(done, "done flags")
        if given.ndim != 1 or self.done.shape != given.shape:
            raise ShapeError(
                f"ids and done flags need one value per agent, "
                f"not shapes {list(given.shape)} and {list(self.done.shape)}"
            )
        self.any_done = done is not None and bool(self.done.any())
        self.deciding, self.restarted = np.arange(len(given)), self.done
        if self.any_done:
            self.deciding = self.deciding[~_finished_by(self.ids[::-1], self.done[::-1])[::-1]]
            self.restarted = _finished_by(self.ids, self.done)

    def __len__(self) -> int:
        return len(self.ids)


class AgentTable:
    """A row of values per agent id, such as its memory. An unknown agent's row is zero."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self._ids: NDArray[np.int64] = np.empty(0, np.int64)
        self._rows = np.empty((0, width), dtype)

    def __len__(self) -> int:
        return len(self._ids)

    def recall(self, batch: Batch) -> NDArray[Any]:
        """Return a row for each request. It is zero for an agent that starts a new episode."""
        places, known = _find(self._ids, batch.ids)
        known &= ~batch.restarted
        rows = np.zeros((len(batch), self._rows.shape[1]), self._rows.dtype)
        rows[known] = self._rows[places[known]]
        return rows

    def remember(self, batch: Batch, rows: NDArray[Any]) -> None:
        """Forget the agents that finished, and keep a row for each that is deciding."""
        kept = ~_find(np.sort(batch.ids), self._ids)[1]
        # Reversed, because np.unique picks an id's first row and the latest must win.
        ids = np.concatenate([batch.ids[batch.deciding][::-1], self._ids[kept]])
        self._ids, places = np.unique(ids, return_index=True)
        self._rows = np.concatenate([rows[::-1], self._rows[kept]])[places]


def flags(values: ArrayLike, what: str) -> NDArray[np.bool_]:
    """Return an array of bools. Refuse numbers: 1 allows in a model's mask, and True forbids."""
    array = np.asarray(values)
    if array.size and array.dtype != bool:
        raise TensorTypeError(f"{what} must be bool, not {array.dtype}")
    return array.astype(bool)


def _finished_by(ids: NDArray[np.int64], done: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return, for each row, whether its agent is done in that row or an earlier one."""
    rows = np.flatnonzero(done)
    finished, first = np.unique(ids[rows], return_index=True)
    places, known = _find(finished, ids)
    return known & (rows[first][places] <= np.arange(len(ids)))


def _find(
    ordered: NDArray[np.int64], ids: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    if not ordered.size:
        return np.zeros(ids.shape, np.intp), np.zeros(ids.shape, bool)
    places = np.minimum(np.searchsorted(ordered, ids), ordered.size - 1)
    return places, ordered[places] == ids
