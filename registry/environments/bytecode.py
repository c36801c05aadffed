"""Run a script so that Python ignores damaged bytecode: ``python bytecode.py SCRIPT ARGUMENTS``.

No wheel lists the bytecode that a worker compiles, and Python runs it unchecked. So each ``.pyc``
file in the environment ends with a checksum. If that is wrong, Python compiles the source again.
This runs in the worker's interpreter, and may import only the standard library.
"""

import runpy
import sys
from binascii import crc32
from importlib.machinery import SourceFileLoader
from typing import Any

_CHECKSUM_BYTES = 4
_read = SourceFileLoader.get_data
_write = SourceFileLoader.set_data


def _read_checked(loader: SourceFileLoader, path: str) -> bytes:
    data = _read(loader, path)
    if not _is_our_bytecode(path):
        return data
    bytecode = data[:-_CHECKSUM_BYTES]
    if data[-_CHECKSUM_BYTES:] != _checksum(bytecode):
        raise OSError(f"{path} is damaged")  # Python takes this to mean that there is no such file.
    return bytecode


def _write_checked(loader: SourceFileLoader, path: str, data: bytes, **options: Any) -> None:
    if _is_our_bytecode(path):
        data = bytes(data) + _checksum(data)
    _write(loader, path, data, **options)


def _is_our_bytecode(path: str) -> bool:
    name = str(path)  # Libraries also read their data files through the loader, some by a Path.
    return name.startswith(sys.prefix) and name.endswith(".pyc")


def _checksum(bytecode: bytes) -> bytes:
    return crc32(bytecode).to_bytes(_CHECKSUM_BYTES, "big")


if __name__ == "__main__":
    SourceFileLoader.get_data = _read_checked  # type: ignore[method-assign, assignment]
    SourceFileLoader.set_data = _write_checked  # type: ignore[method-assign, assignment]
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
