"""onnxruntime: the part that ``registry record`` runs inside the user's program."""

from __future__ import annotations

import ctypes
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

_LEVELS = {
    "ORT_DISABLE_ALL": "none",
    "ORT_ENABLE_BASIC": "basic",
    "ORT_ENABLE_EXTENDED": "extended",
    "ORT_ENABLE_LAYOUT": "layout",
    "ORT_ENABLE_ALL": None,  # This is the default, and needs no option.
}
# These say where this machine keeps or writes files, or hold an address in this process.
_LOCAL = re.compile(
    r"path|(?<!pro)file|folder|dir$|cache|context|compute_stream|gpu_external|model_(bytes|format)"
)
_UNREPEATABLE = {
    "register_custom_ops_library": "its library of custom operators",
    "add_initializer": "the weights that the program supplies",
    "add_external_initializers": "the weights that the program supplies",
    "add_external_initializers_from_files_in_memory": "the weights that the program supplies",
    "add_provider_for_devices": "its choice of devices",
    "set_provider_selection_policy": "its choice of devices",
    "set_provider_selection_policy_delegate": "its choice of devices",
}
# The attributes of SessionOptions that can change outputs and have no option of their own.
_ATTRIBUTES = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "execution_mode",
    "execution_order",
    "inter_op_num_threads",
    "use_deterministic_compute",
)
# By ONNX's own number for each type.
_NUMBERED = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"
_BFLOAT16 = 16
_DECLARED = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "str"}


def watch(onnxruntime: Any, tap: Any) -> None:
    """Wrap the methods that load and run a model."""
    sessions, bindings = _Sessions(onnxruntime, tap), _Bindings()
    session, binding = onnxruntime.InferenceSession, onnxruntime.IOBinding
    tap.after(session, "__init__", sessions.created)
    tap.after(session, "set_providers", sessions.providers_set)
    settings = onnxruntime.SessionOptions
    tap.after(settings, "add_session_config_entry", sessions.entry_added)
    for kind, prefix in {"name": "", "denotation": "denotation:"}.items():
        note = functools.partial(sessions.dimension_fixed, prefix)
        tap.after(settings, f"add_free_dimension_override_by_{kind}", note)
    for name, what in _UNREPEATABLE.items():
        tap.after(settings, name, functools.partial(sessions.omit, what))
    tap.after(binding, "bind_cpu_input", bindings.array_bound)
    tap.after(binding, "bind_ortvalue_input", bindings.value_bound)
    tap.after(binding, "bind_input", bindings.address_bound)
    tap.after(binding, "clear_binding_inputs", bindings.cleared)
    tap.runs(session, "run", _fed)
    tap.runs(session, "run_async", _fed)
    tap.runs(session, "run_with_ort_values", _fed_values)
    tap.runs(session, "run_with_iobinding", bindings.read)


class _Sessions:
    """Notes how each session was made. The parameters have onnxruntime's own names."""

    def __init__(self, onnxruntime: Any, tap: Any) -> None:
        self._onnxruntime, self._tap = onnxruntime, tap
        self._entries: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
        self._dimensions: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()
        self._omitted: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()
        self._loads: WeakKeyDictionary[Any, tuple[Any, dict[str, Any], list[str]]]
        self._loads = WeakKeyDictionary()

    def entry_added(self, _: None, settings: Any, key: str, value: str) -> None:
        self._entries.setdefault(settings, {})[key] = value

    def dimension_fixed(self, prefix: str, _: None, settings: Any, name: str, size: int) -> None:
        self._dimensions.setdefault(settings, {})[prefix + name] = int(size)

    def omit(self, what: str, _: None, settings: Any, *args: Any, **kwargs: Any) -> None:
        self._omitted.setdefault(settings, []).append(what)

    def created(
        self,
        _: None,
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        options: dict[str, Any] = {}
        omitted = []
        if sess_options is not None:
            level = sess_options.graph_optimization_level.name
            options["optimization"] = _LEVELS.get(level, level)
            options["threads"] = sess_options.intra_op_num_threads
            options["config"] = _portable(self._entries.get(sess_options, {}))
            options["session"] = self._changed_attributes(sess_options)
            options["dimensions"] = dict(self._dimensions.get(sess_options, {}))
            omitted = list(self._omitted.get(sess_options, ()))
        options["disabled_optimizers"] = ",".join(sorted(kwargs.get("disabled_optimizers") or ()))
        self._loads[session] = path_or_bytes, options, omitted
        self.providers_set(None, session, providers, provider_options)

    def _changed_attributes(self, settings: Any) -> dict[str, str]:
        changed, defaults = {}, self._onnxruntime.SessionOptions()
        for name in _ATTRIBUTES:
            value = getattr(settings, name, None)
            if value != getattr(defaults, name, None):
                changed[name] = str(getattr(value, "name", value))
        return changed

    def providers_set(
        self, _: None, session: Any, providers: Any = None, provider_options: Any = None
    ) -> None:
        if session not in self._loads:  # Its __init__ is still falling back to other providers.
            return
        source, options, omitted = self._loads[session]
        # Azure's provider is in every list of the available ones, and computes nothing.
        used = [name for name in session.get_providers() if name != "AzureExecutionProvider"]
        options = dict(options, provider_options={})
        if used != ["CPUExecutionProvider"]:
            options["provider"] = ",".join(used)
        for number, given in enumerate(providers or ()):
            name, entries = (given, {}) if isinstance(given, str) else given
            if provider_options:
                entries = provider_options[number]
            if name in used:
                for key, value in _portable(entries).items():
                    options["provider_options"][f"{name}.{key}"] = value
        is_ort = isinstance(source, bytes) and source[4:8] == b"ORTM"
        given = {name: value for name, value in options.items() if value}
        shape = dict(given.get("dimensions", {}))
        for port in session.get_inputs() if shape else ():
            if all(isinstance(size, int) for size in port.shape):
                shape[port.name] = port.shape
        model = self._tap.loaded(source, given, ".ort" if is_ort else ".onnx", shape=shape)
        self._tap.bind(session, model)
        for what in omitted:
            model.warn(f"it will be checked without {what}")


class _Bindings:
    """Notes what is bound to each input. That is read only when the model is run."""

    def __init__(self) -> None:
        self._inputs: WeakKeyDictionary[Any, dict[str, Callable[[], Any]]] = WeakKeyDictionary()

    def array_bound(self, _: None, binding: Any, name: str, arr_on_cpu: Any) -> None:
        self._inputs.setdefault(binding, {})[name] = lambda: arr_on_cpu

    def value_bound(self, _: None, binding: Any, name: str, ortvalue: Any) -> None:
        self._inputs.setdefault(binding, {})[name] = lambda: _array_of(ortvalue)

    def address_bound(
        self,
        _: None,
        binding: Any,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        read = functools.partial(_at_address, device_type, element_type, tuple(shape), buffer_ptr)
        self._inputs.setdefault(binding, {})[name] = read

    def cleared(self, _: None, binding: Any) -> None:
        self._inputs.pop(binding, None)

    def read(self, session: Any, iobinding: Any, run_options: Any = None) -> dict[str, Any]:
        return {name: read() for name, read in self._inputs.get(iobinding, {}).items()}


def _fed(session: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> dict[str, Any]:
    arrays = {}
    for name, value in input_feed.items():
        if isinstance(value, list):  # onnxruntime converts it to the type that the model declares.
            declared = {each.name: each.type for each in session.get_inputs()}[name]
            if not declared.startswith("tensor("):
                raise ValueError(f"{name} is not a tensor")
            value = np.array(value, _DECLARED.get(declared, declared[len("tensor(") : -1]))
        arrays[name] = _array_of(value) if hasattr(value, "data_type") else value
    return arrays


def _fed_values(
    session: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
) -> dict[str, Any]:
    return _fed(session, output_names, input_dict_ort_values)


def _array_of(ortvalue: Any) -> Any:
    if ortvalue.data_type() != "tensor(bfloat16)":
        return ortvalue.numpy()
    device = ortvalue.device_name().lower()
    return _at_address(device, _BFLOAT16, tuple(ortvalue.shape()), ortvalue.data_ptr())


def _at_address(device: str, element_type: Any, shape: tuple[int, ...], address: int) -> Any:
    if device != "cpu":
        raise ValueError(f"they are bound by their address on the device {device}")
    if element_type == _BFLOAT16:  # Its bits are the upper half of a float32's.
        bits = _at_address(device, np.uint16, shape, address)
        return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
    if isinstance(element_type, int):
        element_type = _NUMBERED.split()[element_type]
    dtype = np.dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _portable(entries: Mapping[Any, Any]) -> dict[str, str]:
    return {str(key): str(value) for key, value in entries.items() if not _LOCAL.search(str(key))}
