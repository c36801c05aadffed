"""Paths as they are written in messages, manifests and reports."""

import os
from pathlib import Path


def shown_path(path: Path) -> str:
    """From the working folder, if it is below that."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def relative_path(path: str | os.PathLike[str], folder: str | os.PathLike[str] = ".") -> str:
    """From ``folder``, wherever it is, and with forward slashes on every system."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It is on another Windows drive.
        return Path(path).absolute().as_posix()
