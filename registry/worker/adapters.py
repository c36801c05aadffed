"""Hold an adapter to its contract, and tell its author what to change."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from registry.errors import UnavailableError, describe
from registry.worker.backend import Backend
from registry.worker.references import place_in


def create_backend(adapter: str, options: Mapping[str, Any]) -> Backend:
    module, _, name = adapter.partition(":")
    kind = getattr(import_module(module), name, None)
    if kind is None:
        raise UnavailableError(f"the plugin's adapter is {adapter}, but that module has no {name}")
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise UnavailableError(f"{adapter} must be a subclass of registry.runtime.Backend")
    if missing := sorted(kind.__abstractmethods__):
        raise UnavailableError(f"{adapter} must define {' and '.join(missing)}")
    try:
        inspect.signature(kind).bind(**options)
    except TypeError as error:
        raise UnavailableError(
            f"the constructor of {adapter} must take the plugin's options "
            f"({', '.join(options) or 'none'}) as keywords: {error}"
        ) from None
    return kind(**options)


def explain_start(adapter: str, error: Exception) -> str:
    """Why a worker could not create the adapter."""
    cause = describe(error) + place_in(adapter, error)
    if not isinstance(error, ModuleNotFoundError):
        return cause
    return (
        f"{cause}. A worker has only the plugin's own package, the backend and numpy; name "
        "anything else in the plugin's `requires`, and lock again with `registry resolve --upgrade`"
    )


def by_name(outputs: object) -> Mapping[str, Any]:
    """What ``Backend.run`` returned, if it has the right form."""
    if not isinstance(outputs, Mapping):
        found = f"a {type(outputs).__name__}"
    elif odd := [key for key in outputs if not isinstance(key, str)]:
        found = f"by {type(odd[0]).__name__}"
    else:
        return outputs
    raise TypeError(f"the adapter's run must return a dict of outputs by name, not {found}")
