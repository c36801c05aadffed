"""``"module:name"`` strings, by which the host names code that only a worker may import."""

from importlib import import_module
from typing import Any


def resolve(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(module), name)


def module_of(reference: str) -> str:
    return reference.partition(":")[0]
