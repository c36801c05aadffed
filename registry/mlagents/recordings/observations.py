"""Decode observation messages into arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import InputError
from registry.mlagents.recordings import messages, png
from registry.mlagents.recordings.data import ObservationSpec, check_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

PNG = GOAL = 1
PLAIN, EQUIVARIANT, VARIABLE = 1, 2, 4
"""Dimension properties: of a channel or feature, of height and width, and of entities."""
CHANNELS_FIRST = (PLAIN, EQUIVARIANT, EQUIVARIANT)
CHANNELS_LAST = CHANNELS_FIRST[::-1]


class RowError(InputError):
    """A fault in one row of a batch. The caller knows what to call that row."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def describe(observations: Sequence[bytes]) -> tuple[ObservationSpec, ...]:
    """Return the specs that one agent's observations set for all the others."""
    specs = []
    values = 0
    for place, data in enumerate(observations):
        try:
            message = messages.parse(messages.Observation, data, "it")
            values += math.prod(max(size, 1) for size in message.shape[:3])
            check_values(values, "its shape")
            specs.append(_describe(message))
        except InputError as error:
            raise RowError(0, f"observation {place}: {error.message}") from error
    return tuple(specs)


def decode(column: Sequence[bytes], spec: ObservationSpec, out: NDArray[np.float32]) -> None:
    """Fill ``out`` with a row for each message of one sensor."""
    _decode_row(column, 0, spec, out)
    if not _copy_alike(column, out):
        for row in range(1, len(column)):
            _decode_row(column, row, spec, out)


def _describe(message: Any) -> ObservationSpec:
    if not 1 <= len(message.shape) <= 3:
        raise InputError(f"it has rank {len(message.shape)}, not 1, 2 or 3")
    shape = tuple(message.shape)
    if min(shape) < 0:
        raise InputError(f"its shape {list(shape)} has a negative size")
    if not message.compression:
        _floats(message, shape)
    last = _channels_last(message) if len(shape) == 3 else False
    is_guessed = last is None
    if last is None:
        # Every package that is channel-first also writes dimension properties, so a file without
        # them is channel-last, unless a script wrote it and it plainly starts with its colours.
        last = not (shape[0] in (1, 3) and shape[2] > 4)
    return ObservationSpec(
        messages.text(message.name),
        shape,
        png=message.compression == PNG,
        goal=message.type == GOAL,
        channels_last=last,
        order_guessed=is_guessed,
    )


def _channels_last(message: Any) -> bool | None:
    shape = tuple(message.shape)
    if message.compression == PNG:
        _, height, width = png.header(message.png)
        first, last = shape[1:] == (height, width), shape[:2] == (height, width)
        if not first and not last:
            raise InputError(f"a PNG is {width}x{height}, which does not fit shape {list(shape)}")
        if first != last:
            return last
    return {CHANNELS_FIRST: False, CHANNELS_LAST: True}.get(tuple(message.properties))


def _decode_row(
    column: Sequence[bytes], row: int, spec: ObservationSpec, out: NDArray[np.float32]
) -> None:
    try:
        message = messages.parse(messages.Observation, column[row], "it")
        if tuple(message.shape) != spec.shape:
            raise InputError(f"its shape is {message.shape[:4]}, not {list(spec.shape)} as before")
        if not message.compression:
            out[row] = _floats(message, spec.shape)
        elif message.compression != PNG:
            raise InputError(f"its compression type {message.compression} is unknown")
        elif len(spec.shape) != 3:
            raise InputError(f"a PNG cannot have shape {list(spec.shape)}")
        else:
            png.decode(message.png, message.mapping, spec.channels_first(out[row]))
    except InputError as error:
        raise RowError(row, error.message) from error


def _floats(message: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    size = math.prod(shape)
    packed = messages.parse(messages.PackedFloats, message.floats, "its data").values
    if len(packed) != 4 * size:
        # Protobuf also allows floats one by one, or in several runs.
        floats = messages.parse(messages.Floats, message.floats, "its data")
        if len(floats.values) != size:
            raise InputError(f"it has {len(floats.values)} values for shape {list(shape)}")
        packed = messages.PackedFloats.FromString(floats.SerializeToString()).values
    return np.frombuffer(packed, "<f4").reshape(shape)


def _copy_alike(column: Sequence[bytes], out: NDArray[np.float32]) -> bool:
    """Copy all rows at once if, as is usual, they differ from the first only in their floats."""
    span = _float_span(column[0], out[0].nbytes) if len(column) > 1 else None
    if span is None or len(set(map(len, column))) != 1:
        return False
    rows = np.frombuffer(b"".join(column), np.uint8).reshape(len(column), -1)
    if any((part != part[0]).any() for part in (rows[:, : span.start], rows[:, span.stop :])):
        return False
    out[...] = rows[:, span].view("<f4").reshape(out.shape)
    return True


def _float_span(data: bytes, size: int) -> slice | None:
    """Return where the floats are in a valid message, if they are in one run."""
    message = messages.Observation.FromString(data)
    run = message.floats
    if message.compression or run != messages.PackedFloats(values=run[-size:]).SerializeToString():
        return None
    # A name could hold the same bytes, and then there is no telling which is which.
    opening = run[:32]
    latest = len(data) - len(run) + len(opening)
    start = data.find(opening, 0, latest)
    if len(run) <= size or start != data.rfind(opening, 0, latest):
        return None
    return slice(start + len(run) - size, start + len(run))
