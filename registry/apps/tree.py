"""List the files that make up a project, without its environments, caches and build products."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from registry.errors import UnavailableError
from registry.packages.repository import run_git
from registry.support.home import cache_folder, data_folder

_PRODUCTS = ("__pycache__", "node_modules")
_TOP_PRODUCTS = ("build", "dist", "htmlcov")
_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def project_files(root: Path, entering: Callable[[Path], object] = lambda path: None) -> list[Path]:
    """List the files below a folder that git does not ignore, outside hidden folders.

    ``entering`` hears of each folder just before it is listed.
    """
    skipped = _ignored_by_git(root) | {data_folder(), cache_folder("")}
    skipped.update(root / name for name in _TOP_PRODUCTS)
    files, waiting, seen = [], [root], set()
    while waiting:
        folder = waiting.pop()
        if os.path.realpath(folder) in seen:  # Links can form a circle.
            continue
        seen.add(os.path.realpath(folder))
        entering(folder)
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                if path in skipped or path.name == ".git":
                    continue
                if os.path.isfile(path):  # noqa: PTH113 (never raises)
                    files.append(path)
                elif _is_source_folder(path):
                    waiting.append(path)
    return sorted(files)


def _is_source_folder(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _PRODUCTS or path.suffix == ".egg-info":
        return False
    is_marked = any(os.path.lexists(path / mark) for mark in _MARKS)
    return os.path.isdir(path) and not is_marked  # noqa: PTH112 (never raises)


def _ignored_by_git(root: Path) -> set[Path]:
    if not any(os.path.lexists(folder / ".git") for folder in (root, *root.parents)):
        return set()
    with suppress(UnavailableError):
        options = "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        listed = run_git(root, "ls-files", *options).stdout
        return {root / name for name in listed.split("\0") if name}
    return set()
