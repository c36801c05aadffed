"""Find the releases of an inference backend that run your models correctly.

Workers import this module too, so it loads nothing until a name is asked for.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "registry.checks.bisect.outcome": ("Bisection", "Boundary"),
    "registry.checks.bisect.search": ("bisect",),
    "registry.checks.conformance": ("check_backend",),
    "registry.checks.everything": ("check",),
    "registry.checks.models.check": ("Report", "check_model"),
    "registry.checks.models.request": ("ModelCheck",),
    "registry.checks.overview": ("backends",),
    "registry.checks.reporting": ("report",),
    "registry.checks.settings": ("Settings",),
    "registry.environments.cache": ("cached_environments", "prune_cache"),
    "registry.errors": ("InputError", "RegistryError", "UnavailableError"),
    "registry.models.inspecting": ("inspect",),
    "registry.models.loading": ("load_backend", "load_model"),
    "registry.packages.auditing": ("audit",),
    "registry.packages.diffing": ("diff",),
    "registry.packages.explaining": ("why",),
    "registry.packages.python.export": ("export",),
    "registry.checks.starter": ("init",),
    "registry.packages.resolving": ("resolve",),
    "registry.results.result": ("Result",),
    "registry.server.running": ("Server", "open_server"),
    "registry.support.findings": ("Finding",),
    "registry.support.observer": ("Observer",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
