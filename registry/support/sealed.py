"""Cache files that carry a checksum, so that damage reads as a miss and never as data."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.runtime import wire
from registry.support.files import write_atomically

_SEAL = hashlib.sha256().digest_size


def read_sealed(path: Path) -> Any:
    """The plain data in the file, or None."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    return (
        wire.loads(data[_SEAL:]) if hashlib.sha256(data[_SEAL:]).digest() == data[:_SEAL] else None
    )


def write_sealed(path: Path, value: Any) -> None:
    body = wire.dumps(value)
    with suppress(InputError):  # A full or read-only cache only costs time.
        write_atomically(path, hashlib.sha256(body).digest() + body, durable=False)
