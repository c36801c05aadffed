"""Observations stored as PNG files end to end, whose channels a mapping sorts and averages."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from registry.errors import InputError
from registry.mlagents.recordings.data import check_values

if TYPE_CHECKING:
    from numpy.typing import NDArray

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">8sI4sIIBB")
_CHUNK = struct.Struct(">I4s")
_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
"""By colour type. Unity writes RGB, or RGBA for some textures; a palette counts as RGB."""


def encode(images: Iterable[NDArray[np.uint8]]) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    for image in images:
        Image.fromarray(image).save(file, "PNG")
    return file.getvalue()


def header(data: bytes) -> tuple[int, int, int]:
    """Return the channels, height and width of the first image, without decoding it."""
    if len(data) >= _HEADER.size:
        signature, _, kind, width, height, _, colour = _HEADER.unpack_from(data)
        if (signature, kind) == (SIGNATURE, b"IHDR") and colour in _CHANNELS:
            return _CHANNELS[colour], height, width
    raise InputError("its data is not a PNG")


def decode(data: bytes, mapping: Sequence[int], out: NDArray[np.float32]) -> None:
    """Fill ``out``, of shape (C, H, W). Every size is checked before any image is decoded."""
    channels, height, width = out.shape
    files = list(_split(data))
    sizes = list(map(header, files))
    for _, rows, columns in sizes:
        if (rows, columns) != (height, width):
            raise InputError(f"a PNG is {columns}x{rows} where the shape says {width}x{height}")
    available = sum(size[0] for size in sizes)
    check_values(available * height * width, "its PNGs")
    if not mapping:
        mapping = [0] * sizes[0][0] if channels == 1 else range(min(channels, available))
    elif len(mapping) != available:
        raise InputError(f"its mapping has {len(mapping)} entries for {available} PNG channels")
    sources: dict[int, list[int]] = {}
    for source, target in enumerate(mapping):
        if target >= 0:
            sources.setdefault(target, []).append(source)
    if len(sources) != channels or max(sources, default=-1) != channels - 1:
        raise InputError(f"its PNGs and mapping do not give each of its {channels} channels")
    planes: list[NDArray[np.uint8]] = []
    for file in files:
        planes.extend(_planes(file))
    for target, (first, *others) in sources.items():
        out[target] = planes[first]
        for source in others:
            out[target] += planes[source]
        if others:
            out[target] /= 1 + len(others)
    out /= 255


def _split(data: bytes) -> Iterator[bytes]:
    """Yield each PNG file. Walk its chunks, since the signature may also occur inside an image."""
    start = 0
    while start >= 0:
        end, kind = start + len(SIGNATURE), b""
        while kind != b"IEND":
            if end + _CHUNK.size > len(data):
                header(data[start:])
                raise InputError("a PNG is cut short")
            length, kind = _CHUNK.unpack_from(data, end)
            if kind == b"IHDR" and end != start + len(SIGNATURE):
                raise InputError("a PNG has a second header")  # Pillow would obey that one.
            end += _CHUNK.size + length + 4
        yield data[start:end]
        start = data.find(SIGNATURE, end)


def _planes(file: bytes) -> NDArray[np.uint8]:
    from PIL import PngImagePlugin

    try:
        image = PngImagePlugin.PngImageFile(io.BytesIO(file))
        pixels = np.asarray(image.convert("RGBA") if image.mode == "P" else image)
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise InputError(f"a PNG is damaged: {error}") from error
    channels, height, width = header(file)
    if pixels.dtype != np.uint8 or (image.mode != "P" and len(image.mode) != channels):
        raise InputError("a PNG does not have 8 bits a channel")
    return pixels.reshape(height, width, -1).transpose(2, 0, 1)[:channels]
