"""All index arithmetic: a batch of rank 1-3 observations, channel-first or channel-last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from registry.errors import BoundsError, ShapeError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_AXES = {1: ("index",), 2: ("entity", "feature"), 3: ("channel", "height", "width")}


@dataclass(frozen=True)
class Shape:
    """``dims`` as stored, batch first. Callers index images as (c, h, w) in either layout."""

    dims: tuple[int, ...]
    channels_last: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "dims", tuple(map(int, self.dims)))
        object.__setattr__(self, "channels_last", self.channels_last and len(self.dims) == 4)
        if len(self.dims) > 4 or min(self.dims, default=0) < 0:
            raise ShapeError(f"{list(self.dims)} is not a batch and up to three sizes")

    @classmethod
    def of(cls, batch: int, observation: Sequence[int], channels_last: bool = False) -> Shape:
        """Make the shape for ``batch`` observations: (n,), (entities, features) or (c, h, w)."""
        if channels_last and len(observation) == 3:
            return cls((batch, *observation[1:], observation[0]), True)
        return cls((batch, *observation))

    @property
    def batch(self) -> int:
        return self.dims[0] if self.dims else 1

    @property
    def observation(self) -> tuple[int, ...]:
        """One row's shape, channel-first."""
        return (self.dims[3], *self.dims[1:3]) if self.channels_last else self.dims[1:]

    @property
    def row_size(self) -> int:
        return math.prod(self.dims[1:])

    def with_batch(self, batch: int) -> Shape:
        return Shape((batch, *self.dims[1:]), self.channels_last)

    def index(self, row: int, *cell: int) -> int:
        """Return a cell's place in flat storage. One number indexes the row, channel-first."""
        sizes = self.observation
        self.check_row(row)
        if len(cell) == 1 and not self.channels_last:
            sizes = (self.row_size,)
        elif len(cell) == 1:
            _check("index", cell[0], self.row_size)
            channel, pixel = divmod(cell[0], sizes[1] * sizes[2])
            cell = (channel, *divmod(pixel, sizes[2]))
        if not cell or len(cell) != len(sizes):
            raise ShapeError(f"{len(cell)} indices cannot address a {list(sizes)} observation")
        axes = list(zip(_AXES[len(sizes)], cell, sizes, strict=True))
        if self.channels_last:
            axes.append(axes.pop(0))
        position = row
        for axis, place, size in axes:
            _check(axis, place, size)
            position = position * size + place
        return position

    def check_row(self, row: int) -> None:
        _check("row", row, self.batch)

    def channels_first(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a view of an array of this shape, indexed as ``[row, *observation]``."""
        return array.transpose(0, 3, 1, 2) if self.channels_last else array

    def old_layout(self, array: NDArray[Any]) -> NDArray[Any]:
        """Rearrange rank-2 observations for a model that undoes Barracuda's storage order."""
        batch, entities, features = self.dims
        return array.reshape(batch, features, entities).transpose(0, 2, 1).copy()


def _check(axis: str, place: int, size: int) -> None:
    if not 0 <= place < size:
        raise BoundsError(f"{axis} {place} is outside a target of {size}")
