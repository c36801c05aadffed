"""onnxruntime: the worker half, for every release from 1.12 on."""

from __future__ import annotations

import ctypes
import json
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from registry.errors import UnavailableError, UnsupportedError
from registry.runtime import Backend, Model
from registry_plugins.onnx import (
    LEVELS,
    dimension_overrides,
    optimizer_names,
    providers_of,
    session_attributes,
)
from registry_plugins.onnx.optimizers import discover

if TYPE_CHECKING:
    from numpy.typing import NDArray

_UNSUPPORTED = re.compile(
    r"Unsupported model IR version[^\n]*"
    r"|The ORT format model version [^\n]*? is not supported"
    r"|Opset \d+ is under development"
    r"|Could not find an implementation for[^\n]*"
    r"|No Op registered for[^\n]*"
    r"|\S+ is not a registered function/op"
    r"|MLDataType for: \S+ is not currently registered or supported"
)
_UNSUPPORTED_TYPE = re.compile(r"\w+ data type is not supported with [^\n]*")
_MISSING_LOCALE = re.compile(r"Failed to construct locale with name:\s*([^:\s]+)")
_VERBOSE, _ERRORS_ONLY = 0, 3
# ONNX's codes for the floats that numpy lacks.
_NARROW_CODES = {
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
}
_NARROW_TYPES = ("tensor(bfloat16", "tensor(float8")


@dataclass
class OnnxRuntime(Backend):
    provider: str
    optimization: str
    threads: int
    disabled_optimizers: str = ""
    config: Mapping[str, str] = field(default_factory=dict)
    provider_options: Mapping[str, str] = field(default_factory=dict)
    reload: str = "no"
    session: Mapping[str, str] = field(default_factory=dict)
    dimensions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        onnxruntime.disable_telemetry_events()
        self._attributes = session_attributes(self.session)
        self._overrides = dimension_overrides(self.dimensions)
        # Asked for a provider that it lacks, onnxruntime would quietly use the CPU.
        available = onnxruntime.get_available_providers()
        for provider in providers_of(self.provider, self.provider_options):
            if provider not in available:
                raise UnavailableError(f"no provider {provider}, only {', '.join(available)}")

    def load(self, model: Model) -> Any:
        try:
            return self._session(model)
        except Exception as error:
            if lacking := _UNSUPPORTED.search(str(error)):
                self._blame_optimizers_if_supported(model, error)
                raise UnsupportedError(lacking.group().strip()) from error
            if locale := _MISSING_LOCALE.search(str(error)):
                raise UnavailableError(f"this machine lacks the locale {locale[1]}") from error
            raise

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        outputs = loaded.get_outputs()
        names = [output.name for output in outputs]
        try:
            if any(output.type.startswith(_NARROW_TYPES) for output in outputs):
                values = _run_on_ort_values(loaded, names, inputs)
            else:
                values = loaded.run(names, dict(inputs))
        except Exception as error:
            if lacking := _UNSUPPORTED_TYPE.search(str(error)):
                raise UnsupportedError(lacking.group()) from error
            raise
        return dict(zip(names, values, strict=True))

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return array.astype(object) if array.dtype.kind in "US" else array

    def from_bits(self, bits: NDArray[Any], dtype: str) -> Any:
        make = getattr(onnxruntime.OrtValue, "ortvalue_from_numpy_with_onnx_type", None)
        if make is None:
            raise UnsupportedError(f"its Python API takes no {dtype} inputs")
        return make(bits, _NARROW_CODES[dtype])

    def to_bits(self, tensor: Any, dtype: str) -> NDArray[Any]:
        bits = np.empty(tensor.shape(), np.uint16 if dtype == "bfloat16" else np.uint8)
        if tensor.data_type() != f"tensor({dtype.replace('_', '')})":
            raise TypeError(f"an output is {tensor.data_type()}, not {dtype}")
        if tensor.device_name().lower() != "cpu":
            raise UnavailableError(f"its {dtype} output is not in the CPU's memory")
        if bits.size:
            ctypes.memmove(bits.ctypes.data, tensor.data_ptr(), bits.nbytes)
        return bits

    def optimizers(self, model: Model) -> Sequence[str]:
        return discover(lambda: self._session(model, _VERBOSE))

    def without_optimizers(self, names: Collection[str] | None = None) -> Backend:
        if names is None:
            return replace(self, optimization="none")
        return replace(self, disabled_optimizers=",".join([self.disabled_optimizers, *names]))

    def profile(self, model: Model, runs: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
        with tempfile.TemporaryDirectory() as folder:
            session = self._session(model, profile=Path(folder, "profile"))
            for inputs in runs:
                self.run(session, inputs)
            events = json.loads(Path(session.end_profiling()).read_bytes())
        profiles: list[dict[str, float]] = [{}]
        for event in events:  # A run's own event comes after those of its nodes.
            if event["name"] == "model_run":
                profiles.append({})
            elif event["name"].endswith("_kernel_time"):
                operator = event["args"]["op_name"]
                profiles[-1][operator] = profiles[-1].get(operator, 0) + event["dur"] / 1e6
        return profiles[:-1]

    def _session(
        self, model: Model, log_level: int = _ERRORS_ONLY, profile: Path | None = None
    ) -> Any:
        options = self._session_options(log_level)
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        if self.reload == "no":
            return self._open(model.path, options)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return self._open(self._save(model, Path(folder), log_level), options)

    def _save(self, model: Model, folder: Path, log_level: int) -> Path:
        """Write the optimised model. A saved ONNX file may still refer to the side files."""
        for side in model.side_files if self.reload == "onnx" else ():
            copy = folder / side.relative_to(model.path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(side, copy)
            except OSError as error:
                raise UnavailableError(
                    f"cannot copy {side.name} to save the model: {error}"
                ) from None
        saved = folder / f"{model.path.name}.saved.{self.reload}"
        options = self._session_options(log_level)
        options.optimized_model_filepath = str(saved)
        self._open(model.path, options)
        return saved

    def _session_options(self, log_level: int) -> Any:
        options = onnxruntime.SessionOptions()
        level = f"GraphOptimizationLevel.{LEVELS[self.optimization]}"
        attributes = self._attributes | {"graph_optimization_level": level}
        for name, value in attributes.items():
            try:
                is_name = isinstance(value, str)
                setattr(options, name, attrgetter(str(value))(onnxruntime) if is_name else value)
            except AttributeError:
                raise UnsupportedError(f"it cannot set {name} to {value}") from None
        for method, name, size in self._overrides:
            getattr(options, method)(name, size)
        options.intra_op_num_threads = self.threads
        options.log_severity_level = log_level
        for key, value in self.config.items():
            options.add_session_config_entry(key, value)
        return options

    def _open(self, path: Path, options: Any) -> Any:
        providers = providers_of(self.provider, self.provider_options)
        session = onnxruntime.InferenceSession(
            str(path),
            options,
            list(providers),
            list(providers.values()),
            disabled_optimizers=set(optimizer_names(self.disabled_optimizers)),
            # Or a failed load is tried again on the CPU with every optimiser on. Older releases
            # ignore this, hence the lines below.
            enable_fallback=False,
        )
        session.disable_fallback()
        for provider in providers:
            if provider not in session.get_providers():
                raise UnavailableError(f"the provider {provider} did not start")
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


def _run_on_ort_values(session: Any, names: list[str], inputs: Mapping[str, Any]) -> list[Any]:
    """Run without converting the outputs that numpy cannot hold."""
    values = dict(inputs)
    for name, value in inputs.items():
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                raise UnavailableError("text inputs cannot go with outputs that numpy lacks")
            values[name] = onnxruntime.OrtValue.ortvalue_from_numpy(value)
    outputs = []
    for output in session.run_with_ort_values(names, values):
        if not output.is_tensor():
            raise UnavailableError("a sequence or map cannot go with outputs that numpy lacks")
        outputs.append(output if output.data_type().startswith(_NARROW_TYPES) else output.numpy())
    return outputs
