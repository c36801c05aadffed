"""Cache files that carry a checksum, so that damage reads as a miss and never as data."""

import hashlib
from pathlib import Path
from typing import Any

from registry.errors import RegistryError
from registry.support.files import open_regular, write_atomically
from registry.worker import wire

_SEAL = hashlib.sha256().digest_size


def read_sealed(path: Path) -> Any:
    """Return the plain data in a cache file, or None if the file is missing or damaged."""
    try:
        with open_regular(path) as file:
            seal, body = file.read(_SEAL), file.read()
    except (RegistryError, OSError):
        return None
    return wire.loads(body) if seal == _seal(path, body) else None


def write_sealed(path: Path, value: Any) -> bool:
    """Write a cache file, or return False. A full or read-only cache only costs time."""
    body = wire.dumps(value)
    try:
        write_atomically(path, _seal(path, body) + body, durable=False)
    except RegistryError:
        return False
    return True


def _seal(path: Path, body: bytes) -> bytes:
    """Return the checksum. It covers the file's name too, since that is the cache key."""
    seal = hashlib.sha256(path.name.encode())
    seal.update(body)
    return seal.digest()
