"""Plain data as bytes, between processes that share neither a Python nor a numpy version.

A message is a length, a JSON header, and the buffers that the header lists. It carries JSON's
types, bytes, arrays, paths and models; tuples arrive as lists. Reading one never runs code.
"""

from __future__ import annotations

import hashlib
import io
import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from registry.worker.model import Model, TensorSpec

_LENGTH = struct.Struct("<Q")
_TAG = "\0"


def write(stream: IO[bytes], value: Any) -> None:
    buffers: list[memoryview] = []
    body = json.dumps(value, default=lambda item: _encode(item, buffers)).encode()
    sizes = b"".join(_LENGTH.pack(buffer.nbytes) for buffer in buffers)
    stream.write(_LENGTH.pack(len(body)) + _LENGTH.pack(len(buffers)) + sizes + body)
    for buffer in buffers:
        stream.write(buffer)
    stream.flush()


def read(stream: IO[bytes]) -> Any:
    """The next message. Raises ``EOFError`` if the stream ends first."""
    length, count = (size for (size,) in _LENGTH.iter_unpack(_take(stream, 2 * _LENGTH.size)))
    sizes = [size for (size,) in _LENGTH.iter_unpack(_take(stream, count * _LENGTH.size))]
    body = _take(stream, length)
    buffers = [_take(stream, size) for size in sizes]
    return json.loads(body, object_hook=lambda item: _decode(item, buffers))


def dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    write(stream, value)
    return stream.getvalue()


def digest(value: Any) -> str:
    """Hash a value, to tell whether it has been seen before."""
    return hashlib.sha256(dumps(value)).hexdigest()


def loads(data: bytes) -> Any:
    return read(io.BytesIO(data))


def _take(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _encode(item: Any, buffers: list[memoryview]) -> Any:
    if isinstance(item, Path):
        return {_TAG: "path", "path": str(item)}
    if isinstance(item, TensorSpec):
        return {_TAG: "spec", **vars(item)}
    if isinstance(item, Model):
        return {_TAG: "model", **vars(item)}
    if isinstance(item, Mapping):
        return dict(item)
    if isinstance(item, bytes):
        buffers.append(memoryview(item))
        return {_TAG: "bytes", "buffer": len(buffers) - 1}
    return _encode_array(item, buffers)


def _encode_array(item: Any, buffers: list[memoryview]) -> Any:
    import numpy as np

    if not isinstance(item, (np.ndarray, np.generic)):
        raise TypeError(f"{type(item).__name__} is not plain data")
    array = np.asarray(item)
    if array.dtype.kind in "OU":
        return {_TAG: "strings", "shape": array.shape, "values": array.reshape(-1).tolist()}
    if array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2:
        raise TypeError(f"numpy alone cannot hold {array.dtype}")
    buffers.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return {
        _TAG: "scalar" if isinstance(item, np.generic) else "array",
        "dtype": array.dtype.str,
        "shape": array.shape,
        "buffer": len(buffers) - 1,
    }


def _decode(item: dict[str, Any], buffers: list[bytes]) -> Any:
    kind = item.pop(_TAG, None)
    if kind is None:
        return item
    if kind == "path":
        return Path(item["path"])
    if kind == "bytes":
        return buffers[item["buffer"]]
    if kind in ("spec", "model"):
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) and key != "prepared" else value
            for key, value in item.items()
        }
        return TensorSpec(**fields) if kind == "spec" else Model(**fields)
    import numpy as np

    if kind == "strings":
        return np.array(item["values"], dtype=object).reshape(item["shape"])
    # The copy is writable and aligned, which backends that borrow the memory rely on.
    array = np.frombuffer(buffers[item["buffer"]], item["dtype"]).reshape(item["shape"]).copy()
    return array[()] if kind == "scalar" else array
