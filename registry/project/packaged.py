"""Find a model that comes inside an installed package, whose folder differs between machines."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

SITE = "site-packages"
_SITE_NAMES = (SITE, "dist-packages")
_SITE_PATTERNS = ("lib/python*/*-packages", "lib64/python*/*-packages", "Lib/site-packages")


def packaged_part(path: str) -> PurePosixPath | None:
    """Return what follows ``site-packages`` in a path, if that is a file in a package."""
    parts = PurePosixPath(path).parts
    for position in reversed(range(len(parts) - 2)):
        if parts[position] in _SITE_NAMES:
            return PurePosixPath(*parts[position + 1 :])
    return None


def locate_model(path: str, folder: Path) -> Path:
    """Return the file that a manifest in ``folder`` means by a model's path.

    If the path names a package that is not there, take the first environment that has it. Look no
    further if that one lacks the file, because the project no longer runs such a model.
    """
    written, part = folder / path, packaged_part(path)
    if part is None or os.path.isdir(written.parents[len(part.parts) - 2]):  # noqa: PTH112
        return written
    for environment in _environments(folder):
        for pattern in _SITE_PATTERNS:
            for site in sorted(environment.glob(pattern)):
                if os.path.isdir(site / part.parts[0]):  # noqa: PTH112 (Path.is_dir can raise)
                    return site / part
    return written


def portable_path(file: Path, folder: Path) -> str | None:
    """Spell a package's file as ``site-packages/...``, if that leads back to the same file."""
    part = packaged_part(file.as_posix())
    if part is None:
        return None
    path = f"{SITE}/{part}"
    return path if locate_model(path, folder).resolve() == file.resolve() else None


def _environments(folder: Path) -> Iterator[Path]:
    """Yield the environments that a project's program may run in, the likeliest first."""
    if active := os.environ.get("VIRTUAL_ENV"):
        yield Path(active)
    for marker in sorted(folder.glob("*/pyvenv.cfg")):
        yield marker.parent
    for parent in folder.resolve().parents:
        yield parent / ".venv"
    if conda := os.environ.get("CONDA_PREFIX"):
        yield Path(conda)
    if python := shutil.which("python") or shutil.which("python3"):
        yield from Path(python).parents[:2]
    yield Path(sys.prefix)
