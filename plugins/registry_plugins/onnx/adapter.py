"""onnxruntime: the worker half, for every release from 1.12 on."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from registry.errors import UnavailableError, UnsupportedError
from registry.runtime.backend import Backend
from registry.runtime.model import Model
from registry_plugins.onnx import LEVELS, optimizer_names
from registry_plugins.onnx.optimizers import discover

if TYPE_CHECKING:
    from numpy.typing import NDArray

_UNSUPPORTED = re.compile(
    r"Unsupported model IR version[^\n]*"
    r"|Opset \d+ is under development"
    r"|Could not find an implementation for[^\n]*"
    r"|No Op registered for[^\n]*"
    r"|\S+ is not a registered function/op"
    r"|MLDataType for: \S+ is not currently registered or supported"
)
_UNSUPPORTED_TYPE = re.compile(r"\w+ data type is not supported with [^\n]*")
_VERBOSE, _ERRORS_ONLY = 0, 3


@dataclass
class OnnxRuntime(Backend):
    provider: str
    optimization: str
    threads: int
    disabled_optimizers: str = ""

    def __post_init__(self) -> None:
        onnxruntime.disable_telemetry_events()
        # Asked for a provider that it lacks, onnxruntime would quietly use the CPU.
        if self.provider not in (available := onnxruntime.get_available_providers()):
            raise UnavailableError(f"no provider {self.provider}, only {', '.join(available)}")

    def load(self, model: Model) -> Any:
        try:
            return self._session(model)
        except Exception as error:
            if lacking := _UNSUPPORTED.search(str(error)):
                self._blame_optimizers_if_supported(model, error)
                raise UnsupportedError(lacking.group().strip()) from error
            raise

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        names = [output.name for output in loaded.get_outputs()]
        try:
            if _only_numbers(loaded) and _all_native(inputs):
                values = loaded.run_with_ort_values(names, dict(inputs))
            else:
                values = loaded.run(names, {name: self.to_numpy(x) for name, x in inputs.items()})
        except Exception as error:
            if lacking := _UNSUPPORTED_TYPE.search(str(error)):
                raise UnsupportedError(lacking.group()) from error
            raise
        return dict(zip(names, values, strict=True))

    def from_numpy(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in "OUS":
            return array.astype(object)
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.require(array, requirements="C"))

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor.numpy() if isinstance(tensor, onnxruntime.OrtValue) else tensor)

    def optimizers(self, model: Model) -> Sequence[str]:
        return discover(lambda: self._session(model, _VERBOSE))

    def without_optimizers(self, names: Collection[str] | None = None) -> Backend:
        if names is None:
            return replace(self, optimization="none")
        return replace(self, disabled_optimizers=",".join([self.disabled_optimizers, *names]))

    def _session(self, model: Model, log_level: int = _ERRORS_ONLY) -> Any:
        options = onnxruntime.SessionOptions()
        level = LEVELS[self.optimization]
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        options.intra_op_num_threads = self.threads
        options.log_severity_level = log_level
        session = onnxruntime.InferenceSession(
            str(model.path),
            options,
            [self.provider],
            disabled_optimizers=set(optimizer_names(self.disabled_optimizers)),
            # Or a failed load is tried again on the CPU with every optimiser on. Older releases
            # ignore this, hence the lines below.
            enable_fallback=False,
        )
        session.disable_fallback()
        if self.provider not in session.get_providers():
            raise UnavailableError(f"the provider {self.provider} did not start")
        return session

    def _blame_optimizers_if_supported(self, model: Model, error: Exception) -> None:
        """An optimiser that writes a node with no kernel is a fault, not a missing feature."""
        if self.optimization == "none":
            return
        try:
            replace(self, optimization="none")._session(model)
        except Exception:
            return
        raise error


def _only_numbers(session: Any) -> bool:
    types = [output.type for output in session.get_outputs()]
    return all(kind.startswith("tensor(") and kind != "tensor(string)" for kind in types)


def _all_native(inputs: Mapping[str, Any]) -> bool:
    return all(isinstance(value, onnxruntime.OrtValue) for value in inputs.values())
