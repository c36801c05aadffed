"""Find a module without importing its parents, which may import a backend."""

from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec


def locate(module: str) -> ModuleSpec | None:
    """Return a module's spec. Only ``origin`` and ``submodule_search_locations`` are reliable."""
    top, *rest = module.split(".")
    spec = find_spec(top)
    for name in rest:
        folders = spec and spec.submodule_search_locations
        # Under its full name, a namespace would look for its parent among the imported modules.
        spec = PathFinder.find_spec(name, list(folders)) if folders else None
    return spec
