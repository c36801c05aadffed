"""Temporary files and folders that a later command clears away if theirs was killed.

A claim is a lock, so it ends with its process. Where there are no such locks, as on Windows,
a claim holds nothing back, and a leftover is known by its age.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_ENDING = ".registry-tmp"
_ABANDONED_SECONDS = 7 * 86400


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder for the length of a block; by default, among the system's temporary ones."""
    import tempfile

    parent = parent or Path(tempfile.gettempdir())
    clear_leftovers(parent)
    with _temporary(parent, lambda path: path.mkdir(0o700)) as folder:
        yield folder


@contextmanager
def scratch_file(parent: Path) -> Iterator[Path]:
    """An empty file, which goes at the end of the block unless it has been renamed."""
    with _temporary(parent, lambda path: path.touch(exist_ok=False)) as file:
        yield file


def clear_leftovers(folder: Path) -> None:
    with suppress(OSError):
        for path in folder.glob(f".*{_ENDING}"):
            with suppress(OSError), _lock(path, exclusive=True, wait=False) as is_held:
                if is_held or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    delete(path)


def delete(path: Path) -> None:
    """Remove as much as can be removed, be it a file, a link or a folder."""
    try:
        path.unlink()
    except OSError:
        if sys.platform == "win32":  # It keeps read-only files, such as git's.
            with suppress(OSError):
                for file in path.rglob("*"):
                    file.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Use a file or folder, as any number of others may."""
    with _lock(path, exclusive=False, wait=True):
        yield


@contextmanager
def alone(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until nobody claims a file or folder, and keep it so."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock(path, exclusive=True, wait=False))
        except BlockingIOError:
            on_wait()
            stack.enter_context(_lock(path, exclusive=True, wait=True))
        yield


@contextmanager
def _temporary(parent: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        path = parent / f".{os.urandom(6).hex()}{_ENDING}"
        try:
            create(path)
            with claimed(path):
                if path.exists():  # Until it was claimed, it looked like a leftover.
                    yield path
                    return
        finally:
            delete(path)


@contextmanager
def _lock(path: Path, *, exclusive: bool, wait: bool) -> Iterator[bool]:
    """Yields whether the path could be locked at all; raises ``BlockingIOError`` if it is taken."""
    with ExitStack() as stack:
        is_held = False
        if sys.platform != "win32":
            import fcntl

            mode = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB)
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, mode)
                is_held = True
            except BlockingIOError:
                raise
            except OSError:
                pass
        yield is_held
