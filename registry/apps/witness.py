"""Leave a mark once the backend has been imported from this environment without an error.

A command can exit with 0 and say nothing of a release: its tests were skipped, or it ran them
under another interpreter. This file is copied into the app's environment, so it may import only
the standard library.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class Witness:
    """An import finder that finds what Python would, and notices when it has loaded."""

    def __init__(self, modules: list[str], mark: str) -> None:
        self._modules, self._mark = modules, mark

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name in self._modules else None
        if spec is None or spec.loader is None or spec.origin is None:
            return None
        home = os.path.realpath(os.path.dirname(__file__))
        if not os.path.realpath(spec.origin).startswith(home + os.sep):
            return None
        load = spec.loader.exec_module

        def load_and_mark(module: ModuleType) -> None:
            load(module)
            os.makedirs(self._mark, exist_ok=True)

        spec.loader.exec_module = load_and_mark  # type: ignore[method-assign]
        return spec


def start(modules: list[str], mark: str, source_folders: list[str]) -> None:
    """Watch for those modules, and have the project's own imported from its folders."""
    sys.meta_path.insert(0, Witness(modules, mark))
    # This runs first of the .pth files, when the last entry is the folder of installed packages.
    sys.path[-1:-1] = [folder for folder in source_folders if folder not in sys.path]
