"""The pointer that Git LFS leaves in place of a file that it has not fetched."""

from pathlib import Path

from registry.errors import InputError


def refuse_pointer(head: bytes, path: Path | None = None) -> None:
    if head.startswith(b"version https://git-lfs"):
        message = "a Git LFS pointer, not the file that it stands for"
        raise InputError(message, file=path, hint="Run `git lfs pull`.")
