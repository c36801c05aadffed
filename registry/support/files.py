"""Read text as people save it, and write files so that a crash loses nothing."""

import errno
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from registry.errors import InputError, UnavailableError
from registry.support.scratch import clear_leftovers, delete, scratch_file

TEXT_LIMIT = 16 * 2**20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A cache has too many files to be listed for each write.
_clear_leftovers_once = cache(clear_leftovers)


def read_bytes(path: Path, limit: int = TEXT_LIMIT) -> bytes:
    """Read a regular file of at most ``limit`` bytes."""
    with open_limited(path, limit) as file:
        return file.read()


@contextmanager
def open_limited(path: Path, limit: int) -> Iterator[BufferedReader]:
    """Open a regular file of at most ``limit`` bytes for reading."""
    with open_regular(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise InputError(f"larger than the limit of {limit // 2**20} MiB", file=path)
        yield file


def open_regular(path: Path) -> BufferedReader:
    """Open a file for reading. Folders, pipes and devices are refused: a read could hang."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("not a regular file", file=path)
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=path) from error


def refuse_pointer(head: bytes, path: Path | None = None) -> None:
    """Refuse the pointer that Git LFS leaves in place of a file that it has not fetched."""
    if head.startswith(b"version https://git-lfs"):
        message = "a Git LFS pointer, not the file that it stands for"
        raise InputError(message, file=path, hint="Run `git lfs pull`.")


def is_readable(path: Path) -> bool:
    """Return True for a readable file. ``Path.is_file`` raises if a folder may not be entered."""
    return os.access(path, os.R_OK) and path.is_file()


def read_text(path: Path, limit: int = TEXT_LIMIT) -> str:
    """Read a file's text, without its byte-order mark and with every line ending as a newline."""
    return decode(read_bytes(path, limit), path).replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, path: Path) -> str:
    """Decode UTF-8, or the UTF-16 that PowerShell writes. A byte-order mark is dropped."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            "not UTF-8 text",
            file=path,
            line=data.count(b"\n", 0, error.start) + 1,
            hint="Save the file as UTF-8.",
        ) from error


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replace a file's content in one step."""
    with replacing(path, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only if the block ends without an error.

    Links are followed and permissions kept. Caches pass ``durable=False``, which skips the fsync
    and replaces whatever is in the way.
    """
    target = Path(os.path.realpath(path)) if durable else path
    try:
        if durable:
            clear_leftovers(target.parent)
        else:
            _clear_leftovers_once(target.parent)
        with scratch_file(target.parent) as draft:
            with draft.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if durable:
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
            elif target.is_dir():
                delete(target)
            draft.replace(target)
    except OSError as error:
        message = f"cannot be written: {error.strerror}"
        if error.errno in _NO_ROOM:
            hint = "Make room, and run the command again. The file is as it was."
            raise UnavailableError(message, file=path, hint=hint) from error
        raise InputError(message, file=path) from error
