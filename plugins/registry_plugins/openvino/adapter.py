"""OpenVINO: the worker half, for every release from 2023.0 on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from registry.errors import RunError, UnavailableError, UnsupportedError
from registry.runtime import Backend, Model
from registry_plugins.openvino import settings

try:
    from openvino import Core, PartialShape, Tensor, Type, opset8
    from openvino import Model as Graph
except ImportError:  # Older releases
    from openvino.runtime import Core, PartialShape, Tensor, Type, opset8
    from openvino.runtime import Model as Graph

if TYPE_CHECKING:
    from numpy.typing import NDArray

_UNSUPPORTED = re.compile(
    r"(?:OpenVINO does not support the following ONNX operations"
    r"|No conversion rule found for operations): .*"
    r"|^unsupported element type$"
    r"|Unsupported padding mode: .*"
    r"|CPU plug-in doesn't support .*"
    r"|Cannot create \w+ layer .* from unsupported opset: \w+"
    r"|CPU plugin: Input image format \w+ is not supported yet"
    r"|^Unsupported (?:data type \w+|type$)",
    re.MULTILINE,
)
_NARROW_TYPES = {"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}
_PRECISION_HINTS = ("INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT", "ENFORCE_BF16")


class _Loaded(NamedTuple):
    request: Any
    inputs: list[str]
    outputs: list[str]
    declared: set[str]
    is_stateful: bool


class _Bits(NamedTuple):
    """An output of a type that numpy lacks."""

    kind: str
    array: Any


class OpenVino(Backend):
    def __init__(
        self,
        device: str,
        precision: str,
        threads: int,
        properties: Mapping[str, str],
        shapes: Mapping[str, str],
    ) -> None:
        self._core = Core()
        self._shapes = {name: _parse_shape(text) for name, text in shapes.items()}
        self._device = device.upper()
        self._settings = settings(self._device, precision, threads, properties)
        try:
            self._core.get_property(self._device, "FULL_DEVICE_NAME")
        except RuntimeError as error:
            available = ", ".join(self._core.available_devices)
            raise UnavailableError(f"no device {self._device}, only {available}") from error
        # Asked for a precision that the hardware lacks, OpenVINO may quietly use another.
        self._used = self._precision_used()
        if precision not in ("auto", self._used):
            raise UnavailableError(f"OpenVINO cannot compute in {precision} on this {self._device}")

    def load(self, model: Model) -> Any:
        return self._compile(model, self._settings)

    def profile(self, model: Model, runs: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
        loaded = self._compile(model, self._settings | {"PERF_COUNT": "YES"})
        profiles = []
        for inputs in runs:
            self.run(loaded, inputs)
            seconds: dict[str, float] = defaultdict(float)
            for node in loaded.request.get_profiling_info():
                seconds[node.node_type] += node.real_time.total_seconds()
            profiles.append(dict(seconds))
        return profiles

    def _compile(self, model: Model, properties: Mapping[str, str]) -> _Loaded:
        try:
            graph = self._core.read_model(str(model.path))
            if self._shapes:
                self._reshape(graph, model)
            compiled = self._core.compile_model(graph, self._device, dict(properties))
        except Exception as error:
            if lacking := _UNSUPPORTED.search(str(error)):
                raise UnsupportedError(lacking.group().strip()) from error
            raise
        return _Loaded(
            compiled.create_infer_request(),
            _input_names(graph.inputs, model),
            [output.name for output in model.outputs],
            {spec.name for spec in model.inputs},
            "ReadValue" in model.operators,
        )

    def _reshape(self, graph: Any, model: Model) -> None:
        """Narrow the free shapes. Other models share this worker, so a name need not be there."""
        shapes = {}
        for index, declared in enumerate(_input_names(graph.inputs, model)):
            port = graph.input(index)
            names = {declared, *port.get_names()}
            for name, shape in self._shapes.items():
                is_named = name in names or (model.prepared or {}).get(name) == declared
                if is_named and port.get_partial_shape().is_dynamic:
                    shapes[index] = shape
        if shapes:
            graph.reshape(shapes)

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        if missing := [name for name in loaded.inputs if name not in inputs]:
            raise RunError(f"no value for the input {', '.join(missing)}")
        if stored := sorted(inputs.keys() - loaded.declared):
            raise UnsupportedError(f"OpenVINO cannot override the stored value of {stored[0]}")
        for state in loaded.request.query_state() if loaded.is_stateful else ():
            state.reset()  # Or a run would depend on those before it.
        loaded.request.infer({index: inputs[name] for index, name in enumerate(loaded.inputs)})
        return {
            name: _copy(loaded.request.get_output_tensor(index))
            for index, name in enumerate(loaded.outputs)
        }

    def precision(self) -> str | None:
        return {"f16": "float16", "bf16": "bfloat16"}.get(self._used)

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return array.astype(str) if array.dtype.kind == "O" else array

    def from_bits(self, bits: NDArray[Any], dtype: str) -> Any:
        kind = getattr(Type, _NARROW_TYPES.get(dtype, dtype), None)
        if kind is None:
            raise UnsupportedError(f"OpenVINO has no {dtype}")
        tensor = Tensor(kind, list(bits.shape))
        if bits.size:
            tensor.data.reshape(-1).view(bits.dtype)[:] = bits.reshape(-1)
        return tensor

    def to_bits(self, tensor: Any, dtype: str) -> Any:
        if not isinstance(tensor, _Bits) or tensor.kind != _NARROW_TYPES.get(dtype):
            raise TypeError(f"an output is not {dtype}")
        return tensor.array

    def _precision_used(self) -> str:
        """Ask a tiny compiled model, since several properties have a say. It may not tell."""
        hints = {name: value for name, value in self._settings.items() if name in _PRECISION_HINTS}
        value = opset8.parameter([1], Type.f32)
        graph = Graph([opset8.relu(value)], [value])
        try:
            compiled = self._core.compile_model(graph, self._device, hints)
            if self._device.startswith("AUTO"):  # It names the device that it has chosen.
                chosen = compiled.get_property("EXECUTION_DEVICES")
                device = chosen if isinstance(chosen, str) else chosen[0]
                compiled = self._core.compile_model(graph, device.strip("()"), hints)
            return str(compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name())
        except RuntimeError:
            return ""


def _parse_shape(text: str) -> Any:
    try:
        return PartialShape(text)
    except RuntimeError:
        raise UnavailableError(f"{text!r} is not a shape, like [1,3,?,1..512]") from None


def _input_names(ports: Sequence[Any], model: Model) -> list[str]:
    """OpenVINO keeps the inputs' order, but may drop the unused ones and rename others."""
    declared = [spec.name for spec in model.inputs]
    if len(ports) == len(declared):
        return declared
    origins = [{model.prepared.get(name) for name in port.get_names()} for port in ports]
    names = [name for origin in origins for name in declared if name in origin]
    if len(names) != len(ports):
        raise LookupError(f"OpenVINO's inputs do not match the model's: {ports}")
    return names


def _copy(tensor: Any) -> Any:
    """Copy an output, since the request writes to the same memory on its next run."""
    kind = tensor.element_type.get_type_name()
    array = np.array(tensor.str_data if kind == "string" else tensor.data)
    if kind in _NARROW_TYPES.values():
        return _Bits(kind, array.view(f"u{array.itemsize}").reshape(tuple(tensor.shape)))
    return array
