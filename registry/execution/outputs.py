"""Keep a release's outputs, so that a report can say how far they moved from another release's."""

import hashlib
from pathlib import Path
from typing import Any

from registry.formats.model_format import Arrays
from registry.support.home import cache_folder
from registry.support.sealed import read_sealed, write_sealed
from registry.worker import wire

# Past this, further samples count towards "identical", but not towards the size of a change.
_KEPT_BYTES = 2**24


class OutputKeeper:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._kept: list[Arrays] = []
        self._size = 0

    def add(self, outputs: Arrays) -> None:
        """Take one sample's outputs."""
        encoded = wire.dumps(outputs)
        self._hash.update(encoded)
        if self._size < _KEPT_BYTES:
            self._kept.append(outputs)
            self._size += len(encoded)

    def save(self) -> str:
        """Cache the outputs, and return a digest of all of them."""
        name = self._hash.hexdigest()[:32]
        if not _path(name).exists():
            write_sealed(_path(name), self._kept)
        return name


def read_outputs(name: str) -> Any:
    """Return each sample's outputs, or None if they are not on this machine."""
    return read_sealed(_path(name))


def _path(name: str) -> Path:
    return cache_folder("models") / f"{name}.outputs"
