"""Temporary files and folders. If a command is killed, a later one deletes what it left.

Each is locked while it is in use, and a lock ends with its process. This uses ``flock`` and not
filelock, which cannot lock a folder or a draft itself, and is too slow to import for every write.
Where there is no ``flock``, as on Windows, nothing waits, and a leftover is known by its age.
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
    """Make a private folder that lasts for a block; by default, in the system's temporary one."""
    import tempfile

    parent = parent or Path(tempfile.gettempdir())
    clear_leftovers(parent)
    with _temporary(parent, lambda path: path.mkdir(0o700)) as folder:
        yield folder


@contextmanager
def scratch_file(parent: Path) -> Iterator[Path]:
    """Make an empty file, which goes at the end of the block unless it has been renamed."""
    with _temporary(parent, lambda path: path.touch(exist_ok=False)) as file:
        yield file


def clear_leftovers(folder: Path) -> None:
    """Delete the scratch files and folders in a folder that no running command holds."""
    with suppress(OSError):
        for path in folder.glob(f".*{_ENDING}"):
            with suppress(OSError), _flock(path, exclusive=True, wait=False) as is_locked:
                if is_locked or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    delete(path)


def delete(path: Path) -> None:
    """Remove as much as can be removed, be it a file, a link or a folder."""
    try:
        path.unlink()
    except OSError:
        if sys.platform == "win32":  # Windows keeps read-only files, such as git's.
            with suppress(OSError):
                for file in path.rglob("*"):
                    file.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def shared_lock(path: Path) -> Iterator[None]:
    """Lock a file or folder for a use that any number of others may share."""
    with _flock(path, exclusive=False, wait=True):
        yield


@contextmanager
def exclusive_lock(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until nobody else has locked a file or folder, and lock it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_flock(path, exclusive=True, wait=False))
        except BlockingIOError:
            on_wait()
            stack.enter_context(_flock(path, exclusive=True, wait=True))
        yield


@contextmanager
def _temporary(parent: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        path = parent / f".{os.urandom(6).hex()}{_ENDING}"
        try:
            create(path)
            with shared_lock(path):
                # Another command may have deleted it as a leftover before it was locked.
                if path.exists():
                    yield path
                    return
        finally:
            delete(path)


@contextmanager
def _flock(path: Path, *, exclusive: bool, wait: bool) -> Iterator[bool]:
    """Yield whether the path could be locked at all. Raise ``BlockingIOError`` if it is taken."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    if not wait:
        mode |= fcntl.LOCK_NB
    with ExitStack() as stack:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, mode)
            is_locked = True
        except BlockingIOError:
            raise
        except OSError:
            is_locked = False
        yield is_locked
