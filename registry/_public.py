"""All that is public, by namespace and by the private module that defines it.

Names load on first use: workers import this too, and the host must start quickly. Each package's
``__init__.pyi`` tells type checkers the same.
"""

from collections.abc import Callable
from importlib import import_module

PUBLIC: dict[str, dict[str, tuple[str, ...]]] = {
    "registry": {
        "checks.bench": ("bench",),
        "checks.bisect.outcome": ("Bisection", "Boundary"),
        "checks.bisect.search": ("bisect",),
        "checks.check_app": ("check_app",),
        "checks.check_backend": ("check_backend",),
        "checks.check": ("check",),
        "checks.check_model": ("check_model",),
        "project.model_check": ("ModelCheck",),
        "checks.backends": ("backends",),
        "checks.record.command": ("record", "Recording"),
        "checks.report": ("report",),
        "project.settings": ("Settings",),
        "checks.init": ("init",),
        "environments.cache": ("cached_environments", "prune_cache"),
        "errors": ("InputError", "RegistryError", "UnavailableError"),
        "checks.inspect": ("inspect",),
        "checks.load": ("load_backend", "load_model"),
        "packages.auditing": ("audit",),
        "packages.diffing": ("diff",),
        "packages.explaining": ("why",),
        "packages.python.export": ("export",),
        "packages.resolving": ("resolve",),
        "packages.unity.inference": ("locked_unity_versions",),
        "results.report": ("Report",),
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
            *("HangError", "describe"),
        ),
    },
    "registry.formats.onnx": {
        "formats.onnx.formulas": ("FORMULAS",),
        "formats.onnx.functions": ("inline_functions",),
        "formats.onnx.graphs": ("STANDARD_DOMAINS", "qualified_name"),
        "formats.onnx.outline": ("parse_outline",),
        "formats.onnx.reading": (
            *("all_nodes", "describe_model", "dtype_name", "read_proto", "subgraphs"),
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
        "mlagents.recordings.batches": ("to_batch", "to_tensor"),
        "mlagents.recordings.data": (
            "Actions",
            "ActionSpec",
            "Agents",
            "ObservationSpec",
            "Records",
        ),
        "mlagents.recordings.decoding": ("decode_actions", "decode_step"),
        "mlagents.recordings.encoding": ("AgentInfo", "Encoder", "encode_actions"),
        "mlagents.recordings.reader": ("DemoReader", "read_demo"),
        "mlagents.recordings.summary": ("export_demo", "summarize_demo"),
        "mlagents.recordings.writer": ("DemoWriter",),
    },
    "registry.runtime": {
        "worker.backend": ("Backend", "Evaluator", "Node"),
        "worker.model": ("Model", "TensorSpec"),
        "mlagents.runtime.policy": ("Policy",),
        "mlagents.runtime.runner": ("Decisions", "Runner"),
        "mlagents.runtime.sensors": (
            *("ArraySensor", "BufferSensor", "Sensor", "StackingSensor", "TextureSensor"),
            *("VectorSensor", "sort_sensors"),
        ),
        "worker.session": ("Session",),
        "mlagents.runtime.shape": ("Shape",),
        "mlagents.runtime.tensors": ("Tensor",),
        "mlagents.runtime.writer": ("ObservationWriter",),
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
