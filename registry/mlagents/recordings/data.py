"""What recordings hold, as plain data."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from registry.errors import InputError
from registry.mlagents.recordings.batches import import_torch

if TYPE_CHECKING:
    from numpy.typing import NDArray

RECORD_LIMIT = 2**28
"""The most bytes in one record."""
VALUE_LIMIT = 2**26
"""The most values in a record's observations, PNGs or actions. A few bytes can declare any size."""
ARRAYS_LIMIT = 2**33
"""The most bytes in the arrays that one call returns."""


@dataclass(frozen=True)
class ActionSpec:
    """How many continuous actions there are, and the size of each discrete branch."""

    continuous: int = 0
    branches: Sequence[int] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "continuous", operator.index(self.continuous))
        object.__setattr__(self, "branches", tuple(map(operator.index, self.branches)))
        if min((self.continuous, *self.branches)) < 0:
            raise InputError("an action size is negative")
        check_values(self.continuous + sum(self.branches), "the actions")


@dataclass(frozen=True)
class ObservationSpec:
    """``shape`` is as recorded: an image is (H, W, C) if ``channels_last``, else (C, H, W)."""

    name: str
    shape: tuple[int, ...]
    png: bool = False
    goal: bool = False
    channels_last: bool = False
    order_guessed: bool = False
    """The file does not give the channel order, so it was guessed from the sizes."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def channels_first(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a channel-first view of one observation, or of a batch of them."""
        return np.moveaxis(array, -1, -3) if self.channels_last else array


@dataclass(frozen=True, eq=False)
class Actions:
    """A row per agent. Where ``has_action`` is false none was recorded, and the row is zero."""

    continuous_actions: NDArray[np.float32]
    discrete_actions: NDArray[np.int64]
    has_action: NDArray[np.bool_]

    @classmethod
    def zeros(cls, count: int, spec: ActionSpec) -> Actions:
        return cls(
            np.zeros((count, spec.continuous), np.float32),
            np.zeros((count, len(spec.branches)), np.int64),
            np.zeros(count, bool),
        )


@dataclass(frozen=True, eq=False)
class Agents:
    """A row per agent, and one array of observations per sensor. True in a mask forbids."""

    observations: tuple[NDArray[np.float32], ...]
    ids: NDArray[np.int32]
    rewards: NDArray[np.float32]
    dones: NDArray[np.bool_]
    max_step_reached: NDArray[np.bool_]
    masks: NDArray[np.bool_]
    group_ids: NDArray[np.int32]
    group_rewards: NDArray[np.float32]

    @classmethod
    def zeros(cls, count: int, specs: Sequence[ObservationSpec], actions: ActionSpec) -> Agents:
        return Agents(
            tuple(np.zeros((count, *spec.shape), np.float32) for spec in specs),
            ids=np.zeros(count, np.int32),
            rewards=np.zeros(count, np.float32),
            dones=np.zeros(count, bool),
            max_step_reached=np.zeros(count, bool),
            masks=np.zeros((count, sum(actions.branches)), bool),
            group_ids=np.zeros(count, np.int32),
            group_rewards=np.zeros(count, np.float32),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        """Return some of the rows. A slice gives views."""
        observations = tuple(array[rows] for array in self.observations)
        others = [getattr(self, field.name)[rows] for field in fields(self)[1:]]
        return type(self)(observations, *others)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array by its name. Observations are ``obs_0``, ``obs_1`` and so on."""
        named = {f"obs_{place}": array for place, array in enumerate(self.observations)}
        return named | {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def tensors(self) -> dict[str, Any]:
        """Return ``arrays()`` as torch tensors, which share the arrays' memory."""
        torch = import_torch()
        return {name: torch.from_numpy(array) for name, array in self.arrays().items()}


@dataclass(frozen=True, eq=False)
class Records(Agents):
    """A row per record of a demo. Unity records each observation with the previous action."""

    continuous_actions: NDArray[np.float32]
    discrete_actions: NDArray[np.int64]
    has_action: NDArray[np.bool_]

    @classmethod
    def zeros(cls, count: int, specs: Sequence[ObservationSpec], actions: ActionSpec) -> Records:
        agents = Agents.zeros(count, specs, actions)
        return cls(**vars(agents), **vars(Actions.zeros(count, actions)))


def row_bytes(specs: Sequence[ObservationSpec], actions: ActionSpec) -> int:
    """Return the size of one record as arrays."""
    empty = Records.zeros(0, specs, actions).arrays().values()
    return sum(array.itemsize * math.prod(array.shape[1:]) for array in empty)


def check_values(count: int, what: str) -> None:
    if count > VALUE_LIMIT:
        raise InputError(f"{what} would pass the limit of {VALUE_LIMIT:,} values")


def check_size(size: int, limit: int = ARRAYS_LIMIT, hint: str | None = None) -> None:
    if size > limit:
        raise InputError(
            f"its arrays would take {size:,} bytes, past the limit of {limit:,}", hint=hint
        )
