"""OpenVINO: the worker half, for every release from 2023.0 on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from registry.errors import RunError, UnavailableError, UnsupportedError
from registry.runtime.backend import Backend
from registry.runtime.model import Model
from registry_plugins.openvino import settings

try:
    from openvino import Core
except ImportError:  # 2023.0
    from openvino.runtime import Core

if TYPE_CHECKING:
    from numpy.typing import NDArray

_UNSUPPORTED = re.compile(
    r"(?:OpenVINO does not support the following ONNX operations"
    r"|No conversion rule found for operations): .*"
    r"|^unsupported element type$"
    r"|Unsupported padding mode: .*"
    r"|CPU plug-in doesn't support .*"
    r"|^Unsupported (?:data type \w+|type$)",
    re.MULTILINE,
)


class _Loaded(NamedTuple):
    request: Any
    inputs: list[str]
    outputs: list[str]


class OpenVino(Backend):
    def __init__(self, device: str, precision: str, threads: int) -> None:
        self._core = Core()
        self._device = device.upper()
        self._settings = settings(self._device, precision, threads)
        try:
            self._core.get_property(self._device, "FULL_DEVICE_NAME")
        except RuntimeError as error:
            available = ", ".join(self._core.available_devices)
            raise UnavailableError(f"no device {self._device}, only {available}") from error
        if precision != "auto" and not self._computes_in(precision):
            raise UnavailableError(f"OpenVINO cannot compute in {precision} on this {self._device}")

    def load(self, model: Model) -> Any:
        try:
            graph = self._core.read_model(str(model.path))
            compiled = self._core.compile_model(graph, self._device, self._settings)
        except Exception as error:
            if lacking := _UNSUPPORTED.search(str(error)):
                raise UnsupportedError(lacking.group().strip()) from error
            raise
        return _Loaded(
            compiled.create_infer_request(),
            _input_names(graph.inputs, model),
            [output.name for output in model.outputs],
        )

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        if missing := [name for name in loaded.inputs if name not in inputs]:
            raise RunError(f"no value for the input {', '.join(missing)}")
        loaded.request.infer({index: inputs[name] for index, name in enumerate(loaded.inputs)})
        return {
            name: _copy(loaded.request.get_output_tensor(index))
            for index, name in enumerate(loaded.outputs)
        }

    def from_numpy(self, array: NDArray[Any]) -> Any:
        return array.astype(str) if array.dtype.kind == "O" else array

    def _computes_in(self, precision: str) -> bool:
        """Asked for a precision that the hardware lacks, OpenVINO may quietly use another."""
        try:
            self._core.set_property(self._device, {"INFERENCE_PRECISION_HINT": precision})
            used = self._core.get_property(self._device, "INFERENCE_PRECISION_HINT")
        except RuntimeError:
            return False
        return bool(used.get_type_name() == precision)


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


def _copy(tensor: Any) -> NDArray[Any]:
    """The request writes to the same memory on its next run."""
    is_text = tensor.element_type.get_type_name() == "string"
    return np.array(tensor.str_data if is_text else tensor.data)
