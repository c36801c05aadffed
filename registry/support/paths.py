"""Paths as they are written in messages, manifests and reports."""

import os
from importlib import import_module
from pathlib import Path

BUNDLED = Path(str(import_module("registry.manifests").__file__)).parent
"""The folder of the data files that ship with the package."""


def shown_path(path: Path) -> str:
    """Spell a path from the working folder if it is below that, and otherwise as it is."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def relative_path(path: str | os.PathLike[str], folder: str | os.PathLike[str] = ".") -> str:
    """Spell a path from ``folder``, wherever it is, and with forward slashes on every system."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It is on another Windows drive.
        return Path(path).absolute().as_posix()
