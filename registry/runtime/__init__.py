"""Run a policy on any backend.

This package also runs inside every backend's environment, so it needs only numpy and Python
3.10. Names load on first use, which lets the host read the plain-data modules without numpy.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "backend": ("Backend",),
    "model": ("Model", "TensorSpec"),
    "policy": ("Policy",),
    "runner": ("Decisions", "Runner"),
    "sensors": (
        "ArraySensor",
        "BufferSensor",
        "Sensor",
        "StackingSensor",
        "TextureSensor",
        "VectorSensor",
        "sort_sensors",
    ),
    "session": ("Session",),
    "shape": ("Shape",),
    "tensors": ("Tensor",),
    "writer": ("ObservationWriter",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
