"""Write one agent's observation into a tensor's row or a flat buffer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import BoundsError, InputError, ShapeError, TensorTypeError
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.tensors import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class ObservationWriter:
    """Made by ``for_tensor`` or ``for_buffer``. A write that does not fit changes nothing.

    The offset moves the first index of each write: a position, an entity or a channel.
    """

    def __init__(self, data: NDArray[np.float32], shape: Shape, row: int, offset: int) -> None:
        if not shape.observation:
            raise ShapeError("an observation has rank 1, 2 or 3, not 0")
        shape.check_row(row)
        if offset < 0:
            raise BoundsError(f"the offset {offset} is negative")
        self._data, self._shape, self._row, self._offset = data, shape, row, offset
        self._observation = shape.channels_first(data)[row]

    @classmethod
    def for_tensor(cls, tensor: Tensor, row: int, offset: int = 0) -> ObservationWriter:
        return cls(tensor.floats(), tensor.shape, row, offset)

    @classmethod
    def for_buffer(
        cls,
        buffer: NDArray[np.float32],
        shape: Sequence[int] | None = None,
        offset: int = 0,
        channels_last: bool = False,
    ) -> ObservationWriter:
        """Aim at any writable float32 array that holds one observation of ``shape``."""
        if buffer.dtype != np.float32:
            raise TensorTypeError(f"a buffer must hold float32, not {buffer.dtype}")
        if not buffer.flags.writeable:
            raise InputError("the buffer is read-only")
        if shape is None:
            stored = Shape((1, *buffer.shape), channels_last)
        else:
            stored = Shape.of(1, shape, channels_last)
        if buffer.size != stored.row_size:
            raise ShapeError(
                f"a buffer of {buffer.size} values does not fit shape {list(stored.observation)}"
            )
        data = buffer.reshape(stored.dims)
        if buffer.size and not np.may_share_memory(data, buffer):
            raise ShapeError(f"the buffer's strides allow no view as {list(stored.observation)}")
        return cls(data, stored, 0, offset)

    def __setitem__(self, index: int | tuple[int, ...], value: float) -> None:
        """Write one cell: ``[i]``, ``[entity, feature]`` or ``[channel, height, width]``."""
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first < 0:
            raise BoundsError(f"index {first} is negative")
        position = self._shape.index(self._row, first + self._offset, *rest)
        self._data.flat[position] = float(value)

    def add_list(self, values: ArrayLike, offset: int = 0) -> int:
        """Write values one after another. Like each method below, returns how many it wrote."""
        array = numbers(values)
        if array.ndim != 1:
            raise ShapeError(f"a list has rank 1, not shape {list(array.shape)}")
        span = self._span(offset, array.size, self._shape.row_size, "values")
        if self._observation.flags.c_contiguous:
            self._observation.reshape(-1)[span] = array
        else:
            self._observation.flat[span] = array
        return array.size

    def add_vector(self, vector: ArrayLike, offset: int = 0) -> int:
        """Write (x, y), (x, y, z) or (x, y, z, w)."""
        if np.shape(vector) not in ((2,), (3,), (4,)):
            raise ShapeError(f"a vector has 2 to 4 values, not shape {list(np.shape(vector))}")
        return self.add_list(vector, offset)

    def add_quaternion(self, quaternion: ArrayLike, offset: int = 0) -> int:
        """Write (x, y, z, w)."""
        if np.shape(quaternion) != (4,):
            raise ShapeError(f"a quaternion has 4 values, not shape {list(np.shape(quaternion))}")
        return self.add_list(quaternion, offset)

    def write_array(self, values: ArrayLike) -> int:
        """Write whole values, entities or channels; images come channel-first."""
        array = numbers(values)
        if array.ndim == 1:
            return self.add_list(array)
        self._block(array.shape)[...] = array
        return array.size

    def write_texture(self, pixels: NDArray[np.uint8], grayscale: bool = False) -> int:
        """Write RGB or RGBA bytes of shape (height, width, 3 or 4), bottom row first."""
        colours = upright_rgb(pixels).transpose(2, 0, 1)
        if grayscale:
            return self.write_array(colours.sum(0, np.float32, keepdims=True) / 3 / 255)
        np.divide(colours, np.float32(255), out=self._block(colours.shape), dtype=np.float32)
        return math.prod(colours.shape)

    def _block(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        target = self._shape.observation
        if len(shape) != len(target) or shape[1:] != target[1:]:
            raise ShapeError(f"an array of {list(shape)} does not fit a target of {list(target)}")
        unit = "entities" if len(shape) == 2 else "channels"
        block: NDArray[np.float32] = self._observation[self._span(0, shape[0], target[0], unit)]
        return block

    def _span(self, offset: int, count: int, limit: int, unit: str) -> slice:
        start = self._offset + offset
        if offset < 0:
            raise BoundsError(f"the offset {offset} is negative")
        if start + count > limit:
            raise BoundsError(f"{count} {unit} at offset {start} overrun a target of {limit}")
        return slice(start, start + count)


def numbers(values: ArrayLike) -> NDArray[Any]:
    """Return an array of real numbers. numpy alone would parse strings, and read None as NaN."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ShapeError("the values are ragged") from error
    if array.dtype.kind not in "biuf":
        raise TensorTypeError(f"observations are real numbers, not {array.dtype}")
    return array


def upright_rgb(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a view of a texture with its top row first and no alpha."""
    if pixels.dtype != np.uint8:
        raise TensorTypeError(f"a texture holds uint8, not {pixels.dtype}")
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise ShapeError(f"a texture is [height, width, 3 or 4], not {list(pixels.shape)}")
    return pixels[::-1, :, :3]
