"""Sensors, the order in which a policy sees them, and the check that agents' sensors agree."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from registry.errors import InputError, PolicyError, ShapeError
from registry.mlagents.runtime.names import name_order
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.writer import ObservationWriter, numbers, upright_rgb

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Sensor(ABC):
    """One observation of shape (n,), (entities, features) or (channels, height, width)."""

    def __init__(self, name: str, shape: Sequence[int]) -> None:
        if not 1 <= len(shape) <= 3:
            raise ShapeError(f"sensor {name!r} has rank {len(shape)}, not 1, 2 or 3")
        self.name = name
        self.shape = Shape.of(1, shape).observation

    @abstractmethod
    def write(self, writer: ObservationWriter) -> int:
        """Write the present observation, and return how many values that took."""

    def update(self) -> None:  # noqa: B027
        """Move on to the next step. Call it between decisions."""

    def reset(self) -> None:
        """Start a new episode."""
        self.update()

    def textures(self) -> Sequence[NDArray[np.uint8]] | None:
        """Return the observation as RGB images (height, width, 3), top row first, or else None."""
        return None

    @property
    def channel_mapping(self) -> tuple[int, ...]:
        """The observation's channel for each channel of ``textures``; -1 drops one."""
        return (0, 0, 0) if self.shape[0] == 1 else tuple(range(self.shape[0]))


class ArraySensor(Sensor):
    """Observes ``values``, which may be changed or replaced between steps."""

    def __init__(self, name: str, values: ArrayLike) -> None:
        self.values = numbers(values)
        super().__init__(name, self.values.shape)

    def write(self, writer: ObservationWriter) -> int:
        _check_unchanged(self, np.shape(self.values))
        return writer.write_array(self.values)


class TextureSensor(Sensor):
    """Observes ``pixels``: bytes of shape (height, width, 3 or 4), bottom row first."""

    def __init__(self, name: str, pixels: NDArray[np.uint8], grayscale: bool = False) -> None:
        super().__init__(name, (1 if grayscale else 3, *upright_rgb(pixels).shape[:2]))
        self.pixels = pixels

    def write(self, writer: ObservationWriter) -> int:
        _check_unchanged(self, (self.shape[0], *self.pixels.shape[:2]))
        return writer.write_texture(self.pixels, grayscale=self.shape[0] == 1)

    def textures(self) -> Sequence[NDArray[np.uint8]]:
        _check_unchanged(self, (self.shape[0], *self.pixels.shape[:2]))
        return [upright_rgb(self.pixels)]


class VectorSensor(Sensor):
    """Collects ``size`` values a step. It cuts a surplus and pads with zeros, with a warning."""

    def __init__(self, size: int, name: str | None = None) -> None:
        super().__init__(name or f"VectorSensor_size{size}", (size,))
        self._values = np.zeros(size, np.float32)
        self._count = 0

    def add(self, values: ArrayLike) -> None:
        """Add a number, a bool, or a sequence of them."""
        array = numbers(values).reshape(-1)
        room = self._values[self._count : self._count + array.size]
        room[:] = array[: room.size]
        self._count += array.size

    def add_one_hot(self, index: int, size: int) -> None:
        """Add ``size`` values, with a 1 at ``index``. An index out of range adds only zeros."""
        self.add(np.arange(size) == index)

    def write(self, writer: ObservationWriter) -> int:
        if self._count != self._values.size:
            remedy = "cut" if self._count > self._values.size else "padded with zeros"
            warnings.warn(
                f"sensor {self.name!r} got {self._count} values, {remedy} to {self._values.size}",
                stacklevel=2,
            )
        return writer.add_list(self._values)

    def update(self) -> None:
        self._values.fill(0)
        self._count = 0


class BufferSensor(Sensor):
    """Collects up to ``entities`` rows a step and drops the rest. Unused rows are zero."""

    def __init__(self, entities: int, features: int, name: str = "BufferSensor") -> None:
        super().__init__(name, (entities, features))
        self._rows = np.zeros(self.shape, np.float32)
        self._count = 0

    def append(self, entity: ArrayLike) -> None:
        row = numbers(entity)
        if row.shape != self.shape[1:]:
            raise ShapeError(
                f"sensor {self.name!r} takes entities of {self.shape[1]} values, "
                f"not of shape {list(row.shape)}"
            )
        self._rows[self._count : self._count + 1] = row
        self._count += 1

    def write(self, writer: ObservationWriter) -> int:
        return writer.write_array(self._rows)

    def update(self) -> None:
        self._rows.fill(0)
        self._count = 0


class StackingSensor(Sensor):
    """The last ``frames`` observations of another sensor, oldest first, initially zero."""

    def __init__(self, inner: Sensor, frames: int) -> None:
        if len(inner.shape) == 2:
            raise ShapeError(f"sensor {inner.name!r} has rank 2, which cannot be stacked")
        if frames < 1:
            raise InputError(f"a stack needs at least one frame, not {frames}")
        name = f"StackingSensor_size{frames}_{inner.name}"
        super().__init__(name, (frames * inner.shape[0], *inner.shape[1:]))
        self.inner = inner
        self._frames = np.zeros((frames, *inner.shape), np.float32)
        self._textures: list[list[NDArray[np.uint8]]] = [[] for _ in range(frames)]

    def write(self, writer: ObservationWriter) -> int:
        self._frames[-1] = 0
        self.inner.write(ObservationWriter.for_buffer(self._frames[-1]))
        return writer.write_array(self._frames.reshape(self.shape))

    def update(self) -> None:
        self.inner.update()
        self._frames[:-1] = self._frames[1:]
        self._frames[-1] = 0
        self._textures = [*self._textures[1:], []]

    def reset(self) -> None:
        self.inner.reset()
        self._frames.fill(0)
        self._textures = [[] for _ in self._textures]

    def textures(self) -> Sequence[NDArray[np.uint8]] | None:
        present = self.inner.textures()
        if present is None:
            return None
        self._textures[-1] = [image.copy() for image in present]
        black = [np.zeros_like(image) for image in present]
        images = []
        for frame in self._textures:
            images += frame or black
        return images

    @property
    def channel_mapping(self) -> tuple[int, ...]:
        inner = self.inner.channel_mapping
        padded = inner + (-1,) * (-len(inner) % 3)
        mapping = []
        for frame in range(len(self._frames)):
            first = frame * self.inner.shape[0]
            mapping += [first + channel if channel >= 0 else -1 for channel in padded]
        return tuple(mapping)


def sort_sensors(sensors: Iterable[Sensor]) -> list[Sensor]:
    """Sort an agent's sensors into the order of a policy's inputs. Their names must be unique."""
    ordered = sorted(sensors, key=lambda sensor: name_order(sensor.name))
    for first, second in pairwise(ordered):
        if first.name == second.name:
            raise PolicyError(f"an agent has two sensors named {first.name!r}")
    return ordered


def check_sensors(sensors: Sequence[Sensor], shapes: Sequence[tuple[int, ...]]) -> None:
    """Raise ``ShapeError`` unless an agent's sorted sensors have the other agents' shapes."""
    if len(sensors) != len(shapes):
        raise ShapeError(f"an agent has {len(sensors)} sensors where others have {len(shapes)}")
    for sensor, shape in zip(sensors, shapes, strict=True):
        if sensor.shape != tuple(shape):
            raise ShapeError(
                f"sensor {sensor.name!r} has shape {list(sensor.shape)} "
                f"where other agents have {list(shape)}"
            )


def _check_unchanged(sensor: Sensor, shape: tuple[int, ...]) -> None:
    if shape != sensor.shape:
        raise ShapeError(
            f"sensor {sensor.name!r} has shape {list(sensor.shape)}, but now holds {list(shape)}"
        )
