"""The layout of a demo file: a header, then messages that each follow their length."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from registry.errors import InputError
from registry.recordings import limits, messages

HEADER_BYTES = 33
BLOCK_BYTES = 2**18
_LONGEST_PREFIX = 10


@dataclass(frozen=True)
class Layout:
    """``count`` whole records start at ``start``. ``problem`` says why that is not as promised."""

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
    """With a tag before each, frames are one repeated field, and a single call parses them all."""
    return messages.parse(messages.Records, b"\n".join([b"", *frames]), "it").records


def read_layout(file: BinaryIO) -> Layout:
    """Read the header and walk the lengths, without parsing a record."""
    head = file.read(HEADER_BYTES + _LONGEST_PREFIX)
    size = os.fstat(file.fileno()).st_size
    metadata = _metadata(head)
    length, offset = _length(head, HEADER_BYTES, 0)
    if (start := offset + length) > size:
        raise InputError("it ends inside its header, and has no whole record")
    file.seek(offset)
    brain = messages.parse(messages.Brain, file.read(length), "not a demo: its second part")
    # Unity ends a file with a copy of the metadata, which has no length before it.
    trailer = head[1 : 1 + head[0]]
    file.seek(size - len(trailer))
    end = size - len(trailer) if file.read() == trailer else size

    # A count of zero is that of a recording that was never closed.
    count, position = 0, start
    for frames in blocks(file, start, end, metadata.steps or size):
        count, position = count + len(frames), position + sum(map(len, frames))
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


def blocks(file: BinaryIO, position: int, end: int, limit: int) -> Iterator[list[bytes]]:
    """Up to ``limit`` whole frames that start before ``end``, a block's worth at a time."""
    size = os.fstat(file.fileno()).st_size
    wanted = BLOCK_BYTES
    while limit and position < end:
        file.seek(position)
        data = file.read(wanted)
        frames, used, needed = _split(data, position, end - position, limit)
        if frames:
            yield frames
        elif len(data) < wanted or not 0 < needed <= size - position:
            return
        position, limit = position + used, limit - len(frames)
        wanted = BLOCK_BYTES if frames and needed > size - position else max(needed, BLOCK_BYTES)


def _split(data: bytes, base: int, end: int, limit: int) -> tuple[list[bytes], int, int]:
    """The whole frames in ``data``, their size together, and the size of the next."""
    frames: list[bytes] = []
    at, size, end = 0, len(data), min(end, len(data))
    for _ in range(limit):
        if at >= end:
            break
        # Lengths of one and two bytes are spelled out, because this loop runs for every record.
        if 0 < (low := data[at]) < 128:
            stop = at + 1 + low
        elif low and at + 1 < size and 0 < (high := data[at + 1]) < 128:
            stop = at + 2 + (low - 128) + (high << 7)
        else:
            length, offset = _length(data, at, base)
            if not length:
                # A power cut can leave a file its size without its content.
                if any(data[offset:]):
                    raise InputError(f"the record at byte {base + at:,} is empty")
                break
            stop = offset + length
        if stop > size:
            return frames, at, stop - at
        frames.append(data[at:stop])
        at = stop
    return frames, at, 0


def _length(data: bytes, at: int, base: int) -> tuple[int, int]:
    """A length and where its message starts. A prefix cut short points past the data."""
    length = 0
    for place, byte in enumerate(data[at : at + _LONGEST_PREFIX]):
        length |= (byte & 127) << 7 * place
        if length > limits.RECORD_BYTES or place == _LONGEST_PREFIX - 1:
            raise InputError(
                f"the length at byte {base + at:,} is damaged, "
                f"or passes the limit of {limits.RECORD_BYTES // 2**20} MiB a record"
            )
        if byte < 128:
            return length, at + place + 1
    return 1, len(data)


def _metadata(head: bytes) -> Any:
    if head.startswith(b"version https://"):
        raise InputError("a Git LFS pointer, not a demo", hint="Run `git lfs pull`.")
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
        frames = next(blocks(file, position, size, 1), [])
        ends_the_file = sum(map(len, frames)) == size - position
        return ends_the_file and parse_records(frames)[0].HasField("agent")
    except InputError:
        return False
