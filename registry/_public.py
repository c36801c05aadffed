"""All that is public, by namespace and by the private module that defines it.

Names load on first use: workers import this too, and the host must start quickly. Each package's
``__init__.pyi`` tells type checkers the same.
"""

from collections.abc import Callable
from importlib import import_module

PUBLIC: dict[str, dict[str, tuple[str, ...]]] = {
    "registry": {
        "checks.bisect.outcome": ("Bisection", "Boundary"),
        "checks.bisect.search": ("bisect",),
        "checks.conformance": ("check_backend",),
        "checks.everything": ("check",),
        "checks.models.check": ("Report", "check_model"),
        "checks.models.request": ("ModelCheck",),
        "checks.overview": ("backends",),
        "checks.reporting": ("report",),
        "checks.settings": ("Settings",),
        "checks.starter": ("init",),
        "environments.cache": ("cached_environments", "prune_cache"),
        "errors": ("InputError", "RegistryError", "UnavailableError"),
        "models.inspecting": ("inspect",),
        "models.loading": ("load_backend", "load_model"),
        "packages.auditing": ("audit",),
        "packages.diffing": ("diff",),
        "packages.explaining": ("why",),
        "packages.python.export": ("export",),
        "packages.resolving": ("resolve",),
        "results.result": ("Result",),
        "server.running": ("Server", "open_server"),
        "support.findings": ("Finding",),
        "support.observer": ("Observer",),
    },
    "registry.errors": {
        "errors": (
            *("RegistryError", "InputError", "PolicyError", "FeedError", "UnavailableError"),
            *("ConflictError", "TensorTypeError", "ShapeError", "BoundsError", "VerdictError"),
            *("LoadError", "RunError", "UnsupportedError", "MismatchError", "CrashError"),
            "HangError",
        ),
    },
    "registry.hooks": {
        "hooks.backends": (
            *("BackendPlugin", "Option", "StaticBackend", "StaticRelease", "StaticTarget"),
            "ModelFacts",
        ),
        "hooks.marker": ("hookimpl",),
        "hooks.suites": ("Case", "ExpectedFailure", "Suite"),
    },
    "registry.recordings": {
        "recordings.batches": ("to_batch", "to_tensor"),
        "recordings.data": ("Actions", "ActionSpec", "Agents", "ObservationSpec", "Records"),
        "recordings.decoding": ("decode_actions", "decode_step"),
        "recordings.encoding": ("AgentInfo", "Encoder", "encode_actions"),
        "recordings.reader": ("DemoReader", "read_demo"),
        "recordings.summary": ("export_demo", "summarize_demo"),
        "recordings.writer": ("DemoWriter",),
    },
    "registry.runtime": {
        "runtime.backend": ("Backend",),
        "runtime.model": ("Model", "TensorSpec"),
        "runtime.policy": ("Policy",),
        "runtime.runner": ("Decisions", "Runner"),
        "runtime.sensors": (
            *("ArraySensor", "BufferSensor", "Sensor", "StackingSensor", "TextureSensor"),
            *("VectorSensor", "sort_sensors"),
        ),
        "runtime.session": ("Session",),
        "runtime.shape": ("Shape",),
        "runtime.tensors": ("Tensor",),
        "runtime.writer": ("ObservationWriter",),
    },
}


def exports(namespace: str) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """Its ``__all__``, ``__getattr__`` and ``__dir__``."""
    modules = {name: module for module, names in PUBLIC[namespace].items() for name in names}

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {namespace!r} has no attribute {name!r}")
        return getattr(import_module(f"registry.{modules[name]}"), name)

    return sorted(modules), load, lambda: sorted(modules)
