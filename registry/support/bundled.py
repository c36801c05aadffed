"""The data files that ship with the package."""

from importlib import import_module
from pathlib import Path

BUNDLED = Path(str(import_module("registry.manifests").__file__)).parent
