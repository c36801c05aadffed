"""The layout of a demo file: a header, then messages that each follow their length."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from registry.errors import InputError
from registry.mlagents.recordings import messages
from registry.mlagents.recordings.data import RECORD_LIMIT
from registry.support.files import refuse_pointer

HEADER_BYTES = 33
BLOCK_BYTES = 2**17
_LONGEST_PREFIX = 10
_LONGEST_RUN = 128

Runs = list[range]
"""Where frames start. A range holds neighbours of one size, which is its step."""


@dataclass(frozen=True)
class Layout:
    """A file's header and its ``count`` whole records. ``problem`` says if it claims otherwise."""

    metadata: Any
    brain: Any
    start: int
    count: int
    problem: str | None


def delimited(message: bytes) -> bytes:
    prefix, rest = bytearray(), len(message)
    while rest > 127:
        prefix.append(rest & 127 | 128)
        rest >>= 7
    prefix.append(rest)
    return bytes(prefix) + message


def undelimited(frame: bytes) -> bytes:
    return frame[_length(frame, 0, 0)[1] :]


def parse_records(frames: list[bytes]) -> Any:
    """Parse all frames in one call. With a tag before each, they are one repeated field."""
    return messages.parse(messages.Records, b"\n".join([b"", *frames]), "it").records


def read_layout(file: BinaryIO) -> Layout:
    """Read the header and walk the lengths, without parsing a record."""
    head = file.read(HEADER_BYTES + _LONGEST_PREFIX)
    size = os.fstat(file.fileno()).st_size
    metadata = _metadata(head)
    length, offset = _length(head, HEADER_BYTES, 0)
    start = offset + length
    if start > size:
        raise InputError("it ends inside its header, and has no whole record")
    file.seek(offset)
    brain = messages.parse(messages.Brain, file.read(length), "not a demo: its second part")
    # Unity ends a file with a copy of the metadata, which has no length before it.
    trailer = head[1 : 1 + head[0]]
    file.seek(size - len(trailer))
    end = size - len(trailer) if file.read() == trailer else size

    # A count of zero is that of a recording that was never closed.
    count, position = 0, start
    for _, runs in _walk(file, start, end, metadata.steps or size):
        count += sum(map(len, runs))
        position += runs[-1].stop
    file.seek(position)
    is_whole = trailer.startswith(file.read(len(trailer) + 1))
    if count == metadata.steps and not is_whole and _is_last_record(file, position, size):
        # Our writer counts a record after writing it, and was stopped in between.
        count, is_whole = count + 1, True
    if not count:
        raise InputError("it has no whole record")
    problem = None
    if count < metadata.steps:
        problem = f"it is cut short: only {count:,} of its {metadata.steps:,} records are whole"
    elif not metadata.steps:
        problem = f"its recording was not finished: reading its {count:,} whole records"
    elif not is_whole:
        problem = f"{size - position:,} bytes after its {count:,} whole records are ignored"
    return Layout(metadata, brain, start, count, problem)


def blocks(file: BinaryIO, position: int, limit: int) -> Iterator[list[bytes]]:
    """Yield up to ``limit`` whole frames, a block's worth at a time."""
    for data, runs in _walk(file, position, os.fstat(file.fileno()).st_size, limit):
        frames = []
        for run in runs:
            frames += [data[at : at + run.step] for at in run]
        yield frames


def _walk(file: BinaryIO, position: int, end: int, limit: int) -> Iterator[tuple[bytes, Runs]]:
    """Yield blocks of the file, and the whole frames in each that start before ``end``."""
    size = os.fstat(file.fileno()).st_size
    wanted = BLOCK_BYTES
    while limit and position < end:
        file.seek(position)
        data = file.read(wanted)
        runs, needed = _split(data, position, end - position, limit)
        if runs:
            yield data, runs
            position, limit = position + runs[-1].stop, limit - sum(map(len, runs))
            # Each block has a fixed cost, which a few large frames would not repay.
            wanted = BLOCK_BYTES + min(16 * runs[-1].step, 4 * BLOCK_BYTES)
        elif len(data) == wanted and 0 < needed <= size - position:
            wanted = needed
        else:
            return


def _split(data: bytes, base: int, end: int, limit: int) -> tuple[Runs, int]:
    """Return the whole frames in ``data``, and the size of the next if it is cut."""
    runs: Runs = []
    at, end = 0, min(end, len(data))
    while limit and at < end:
        length, offset = _length(data, at, base)
        if not length:
            # After a power cut, a file can have its full size but end in zeros.
            if any(data[offset:]):
                raise InputError(f"the record at byte {base + at:,} is empty")
            break
        step = offset - at + length
        if at + step > len(data):
            return runs, step
        count = 1
        if data.startswith(data[at:offset], at + step):
            # Records of one size come in long runs. Count how many have this same length prefix.
            count = min(limit, _LONGEST_RUN, max(1, (end - at) // step))
            for place in range(at, offset):
                stride = data[place : at + count * step : step]
                count -= len(stride.lstrip(stride[:1]))
        runs.append(range(at, at + count * step, step))
        at, limit = at + count * step, limit - count
    return runs, 0


def _length(data: bytes, at: int, base: int) -> tuple[int, int]:
    """Return a length and where its message starts. A prefix cut short points past the data."""
    length = 0
    for place, byte in enumerate(data[at : at + _LONGEST_PREFIX]):
        length |= (byte & 127) << 7 * place
        if length > RECORD_LIMIT or place == _LONGEST_PREFIX - 1:
            raise InputError(
                f"the length at byte {base + at:,} is damaged, "
                f"or passes the limit of {RECORD_LIMIT // 2**20} MiB a record"
            )
        if byte < 128:
            return length, at + place + 1
    return 1, len(data)


def _metadata(head: bytes) -> Any:
    refuse_pointer(head)
    if not head or head[0] >= HEADER_BYTES:
        raise InputError("not a demo: it does not start with a demo's metadata")
    if len(head) <= HEADER_BYTES:
        raise InputError("it ends inside its header, and has no whole record")
    metadata = messages.parse(messages.Metadata, head[1 : 1 + head[0]], "not a demo: its metadata")
    if metadata.version not in (0, 1):
        raise InputError(f"its format version is {metadata.version}; only 0 and 1 are known")
    if metadata.steps < 0:
        raise InputError(f"its count of records is {metadata.steps}")
    return metadata


def _is_last_record(file: BinaryIO, position: int, size: int) -> bool:
    try:
        frames = next(blocks(file, position, 1), [])
        ends_the_file = sum(map(len, frames)) == size - position
        return ends_the_file and parse_records(frames)[0].HasField("agent")
    except InputError:
        return False
