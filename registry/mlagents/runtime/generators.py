"""Fill a policy's inputs. Each generator sets every cell, so nothing is left of an earlier step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import BoundsError, ShapeError, TensorTypeError
from registry.mlagents.runtime.agents import AgentTable, Batch, flags
from registry.mlagents.runtime.sensors import Sensor
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.streams import NormalStream
from registry.mlagents.runtime.tensors import Tensor
from registry.mlagents.runtime.writer import ObservationWriter

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def batch_size(tensor: Tensor, batch: Batch) -> None:
    tensor.ints()[...] = len(batch)


def sequence_length(tensor: Tensor) -> None:
    tensor.ints()[...] = 1


def observations(tensor: Tensor, batch: Batch, sensors: Sequence[Sequence[Sensor]]) -> None:
    """Have each agent's sensors write in turn. Skip a done agent's, and leave its row zero."""
    tensor.floats().fill(0)
    for row in np.flatnonzero(~batch.done).tolist():
        offset = 0
        for sensor in sensors[row]:
            offset += sensor.write(ObservationWriter.for_tensor(tensor, row, offset))


def observation_arrays(tensor: Tensor, batch: Batch, arrays: Sequence[NDArray[Any]]) -> Tensor:
    """Fill observations from an array per sensor, with a row per agent and images channel-first.

    Return the tensor to feed, which borrows an array that is already just what the model takes.
    """
    for array in arrays:
        if array.dtype.kind != "f":
            raise TensorTypeError(f"observations must be floats, not {array.dtype}")
    ready = len(arrays) == 1 and arrays[0].dtype == tensor.dtype
    if ready and Shape(arrays[0].shape) == tensor.shape and not batch.any_done:
        return Tensor(tensor.backend, arrays[0])
    rows = tensor.shape.channels_first(tensor.floats())
    np.concatenate(arrays, axis=1, out=rows)
    rows[batch.done] = 0
    return tensor


def recurrent_input(tensor: Tensor, batch: Batch, memories: AgentTable) -> None:
    """Fill in the memories. Cut one that is too long, and pad a short one with zeros."""
    stored = memories.recall(batch)[:, : tensor.shape.dims[-1]]
    values = tensor.floats()
    values.fill(0)
    values[..., : stored.shape[1]] = stored.reshape(*values.shape[:-1], stored.shape[1])


def previous_action(tensor: Tensor, batch: Batch, actions: AgentTable) -> None:
    stored = actions.recall(batch)
    if stored.shape != tensor.shape.dims:
        raise ShapeError(f"{stored.shape[1]} discrete actions do not fit {tensor}")
    values, limits = tensor.ints(), np.iinfo(tensor.dtype)
    if stored.size and not limits.min <= stored.min() <= stored.max() <= limits.max:
        raise BoundsError(f"a previous action does not fit in {tensor.dtype}")
    values[...] = stored


def action_mask(tensor: Tensor, forbidden: NDArray[np.bool_] | None) -> None:
    """Write 0 for a forbidden action, and 1 for any other."""
    if forbidden is None:
        tensor.floats().fill(1)
    else:
        tensor.floats()[...] = ~checked_mask(forbidden, tensor.shape.dims)


def epsilon(tensor: Tensor, stream: NormalStream) -> None:
    values = tensor.floats()
    values[...] = stream.draw(values.size).reshape(values.shape)


def checked_mask(mask: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return a mask as bools. The last size of ``shape`` counts the actions in all branches."""
    array = flags(mask, "an action mask")
    if array.shape == shape:
        return array
    if array.ndim == len(shape) and array.shape[-1] < shape[-1]:
        raise BoundsError(f"a mask of {array.shape[-1]} flags is too short for {shape[-1]} actions")
    raise ShapeError(f"the action mask has shape {list(array.shape)}, not {list(shape)}")
