"""Parse a model around its large weights, which protobuf would copy twice."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from onnx import GraphProto, ModelProto, TensorProto

Weight = tuple[TensorProto, int, int]
"""An initializer that lacks its ``raw_data``, with that data's offset in the file and its size."""

_LARGE_BYTES = 2**17
# Past this many fields of one message, protobuf is left to read the rest, since it is far quicker.
_MOST_FIELDS = 100_000
# Protobuf's wire types: a number, a length and that many bytes, and two that have fixed sizes.
_NUMBER, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def parse_outline(file: BinaryIO) -> tuple[ModelProto, list[Weight]]:
    """Return a model, and the weights that are left empty in it. Raise ``DecodeError``."""
    model, weights = ModelProto(), []
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    for graph_size in _parse_around(file, size, model, ModelProto.GRAPH_FIELD_NUMBER):
        field = GraphProto.INITIALIZER_FIELD_NUMBER
        for tensor_size in _parse_around(file, graph_size, model.graph, field):
            tensor = model.graph.initializer.add()
            for count in _parse_around(file, tensor_size, tensor, tensor.RAW_DATA_FIELD_NUMBER):
                weights.append((tensor, file.tell(), count))
    return model, weights


def _parse_around(file: BinaryIO, size: int, message: Any, field: int) -> Iterator[int]:
    """Parse that many bytes into a message. Stop at each large value of one field.

    Yield that value's size, for the caller to read it.
    """
    unparsed, end = file.tell(), file.tell() + size

    def parse_until(place: int) -> None:
        file.seek(unparsed)
        message.MergeFromString(file.read(place - unparsed))

    for _ in range(_MOST_FIELDS):
        start = file.tell()
        if start >= end:
            break
        number, wire_type = divmod(_read_number(file), 8)
        if number and wire_type == _NUMBER:
            _read_number(file)
            continue
        length = _read_number(file) if wire_type == _SIZED else _FIXED_SIZES.get(wire_type)
        body = file.tell()
        if not number or length is None or body + length > end:
            break  # Protobuf will read the rest, or say what is wrong with it.
        if number == field and length >= _LARGE_BYTES:
            parse_until(start)
            file.seek(body)
            yield length
            unparsed = body + length
        file.seek(body + length)
    parse_until(end)


def _read_number(file: BinaryIO) -> int:
    """Read a number that has seven bits in each byte, the lowest first."""
    number = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(file.read(1), "little")
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number
