"""OpenVINO: the part that ``registry record`` runs inside the user's program."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

# These say where this machine keeps files, or what it logs. KV_CACHE_PRECISION is not one of them.
_LOCAL = re.compile(r"^CACHE_|PATH|MMAP|LOG_LEVEL|PERF_COUNT")
_OPTIONS = {"INFERENCE_PRECISION_HINT": "precision", "INFERENCE_NUM_THREADS": "threads"}
# OpenVINO numbers the layers that have no name, and so two readings of one file differ in these.
_LAYER_NAMES = re.compile(rb'(<layer id="\d+"|<net) name="[^"]*"')


def watch(openvino: Any, tap: Any) -> None:
    """Wrap the methods that load and run a model. Every way to run one ends in a request."""
    recorder = _Recorder(openvino, tap)
    tap.after(openvino.Core, "set_property", recorder.property_set)
    tap.after(openvino.Core, "read_model", recorder.read)
    tap.after(openvino, "convert_model", recorder.converted)
    tap.after(openvino.Core, "compile_model", recorder.compiled)
    tap.after(openvino.Core, "import_model", _refuse_blob)
    tap.after(openvino.CompiledModel, "create_infer_request", recorder.request_created)
    tap.after(openvino.AsyncInferQueue, "__init__", recorder.queue_created)
    tap.runs(openvino.InferRequest, "infer", recorder.inputs)
    tap.runs(openvino.InferRequest, "start_async", recorder.inputs)
    tap.runs(openvino.AsyncInferQueue, "start_async", recorder.inputs)


class _Reading(NamedTuple):
    """What has been read from one file, or from one string of bytes."""

    nodes: set[str]
    """OpenVINO never gives such a name twice, not even to a clone."""
    labels: set[str]
    """The nodes' friendly names, which a clone keeps, and which other files may have too."""
    weights: set[Path]
    """The files of weights that the program named."""


class _Recorder:
    """Notes how each model was compiled. The parameters have OpenVINO's own names."""

    def __init__(self, openvino: Any, tap: Any) -> None:
        self._openvino, self._tap = openvino, tap
        self._properties: WeakKeyDictionary[Any, dict[str, dict[str, str]]] = WeakKeyDictionary()
        self._ports: WeakKeyDictionary[Any, list[_Port]] = WeakKeyDictionary()
        self._readings: dict[Path | bytes, _Reading] = {}
        self._read_unseen = openvino.Core.read_model

    def property_set(self, _: None, core: Any, *args: Any, **kwargs: Any) -> None:
        *device, given = (*args, *kwargs.values())
        entries = dict([given]) if isinstance(given, tuple) else given
        by_device = self._properties.setdefault(core, {})
        by_device.setdefault("".join(device), {}).update(_as_text(entries))

    def read(self, graph: Any, core: Any, model: Any, weights: Any = None, **_: Any) -> None:
        if hasattr(model, "getvalue"):
            model = model.getvalue()
        if _is_file(model):
            model = Path(model).absolute()
        elif not isinstance(model, bytes) or model.lstrip().startswith(b"<"):
            return
        reading = self._readings.setdefault(model, _Reading(set(), set(), set()))
        for node in graph.get_ops():
            reading.nodes.add(node.get_name())
            reading.labels.add(node.get_friendly_name())
        if _is_file(weights):
            reading.weights.add(Path(weights).absolute())

    def converted(self, graph: Any, input_model: Any, *_: Any, **__: Any) -> None:
        self.read(graph, None, input_model)

    def compiled(
        self,
        compiled: Any,
        core: Any,
        model: Any,
        device_name: Any = None,
        config: Any = None,
        *,
        weights: Any = None,
    ) -> None:
        if weights is not None:
            model = core.read_model(model, weights)
        elif isinstance(model, (str, os.PathLike)) and not _is_checkable(model):
            model = core.read_model(model)
        options = self._options(compiled, core, device_name, config)
        if isinstance(model, (str, os.PathLike)):
            tapped = self._tap.loaded(model, options)
        else:
            tapped = self._loaded_graph(core, model, options)
        self._tap.bind(compiled, tapped)
        self._ports[compiled] = [_Port(port) for port in compiled.inputs]

    def request_created(self, request: Any, compiled: Any) -> None:
        if compiled in self._ports:
            self._tap.bind(request, self._tap.model_of(compiled))
            self._ports[request] = self._ports[compiled]

    def queue_created(self, _: None, queue: Any, model: Any, jobs: int = 0) -> None:
        self.request_created(queue, model)

    def inputs(self, request: Any, inputs: Any = None, *_: Any, **__: Any) -> dict[str, Any]:
        """Read inputs that come by name, port or position, or that were set beforehand."""
        ports = self._ports[request]
        if isinstance(inputs, Mapping):
            given = {_position(ports, key): value for key, value in inputs.items()}
        elif isinstance(inputs, (list, tuple)) and (len(ports) > 1 or _holds_tensors(inputs)):
            given = dict(enumerate(inputs))
        else:
            given = {} if inputs is None else {0: inputs}
        arrays = {}
        for position, port in enumerate(ports):
            value = given[position] if position in given else request.get_input_tensor(position)
            if isinstance(value, self._openvino.Tensor):
                value = _array_of(value)
            arrays[port.name] = np.asarray(value, port.dtype)
        return arrays

    def _loaded_graph(self, core: Any, graph: Any, options: dict[str, Any]) -> Any:
        """Record a graph as its file, if that gives the very same graph, and else as a copy."""
        sources = self._sources_of(graph)
        for source in sources:
            shapes = self._shapes_to_repeat(core, source, graph)
            if shapes is not None:
                options["shapes"] = {name: shape.to_string() for name, shape in shapes.items()}
                sizes = {name: _sizes_within(shape) for name, shape in shapes.items()}
                return self._tap.loaded(source, options, shape=sizes)
        made_from = []
        for source in sources:
            made_from += [source, *self._readings[source].weights]
        lasting = [source for source in made_from if isinstance(source, bytes) or source.is_file()]
        save = functools.partial(self._save, graph)
        return self._tap.loaded(save, options, ".xml", made_from=lasting)

    def _sources_of(self, graph: Any) -> list[Path | bytes]:
        """List what a graph was read from, or for a clone, all that it may have been read from."""
        nodes = {node.get_name() for node in graph.get_ops()}
        labels = {node.get_friendly_name() for node in graph.get_ops()}
        readings = self._readings.items()
        sure = [source for source, reading in readings if reading.nodes & nodes]
        return sure or [source for source, reading in readings if reading.labels & labels]

    def _shapes_to_repeat(self, core: Any, source: Path | bytes, graph: Any) -> Any:
        """Do as a check would, and return the shapes with which that gives this graph, or None.

        Comparing whole graphs notices every kind of edit.
        """
        if isinstance(source, Path) and not _is_checkable(source):
            return None
        shapes = {}
        try:
            fresh = self._read_unseen(core, source)
            for port, used in zip(fresh.inputs, graph.inputs):  # noqa: B905 (Python 3.8)
                declared, shape = port.get_partial_shape(), used.get_partial_shape()
                if not declared.relaxes(shape):  # A check refuses inputs that the file would.
                    return None
                if shape != declared:
                    shapes[port.get_any_name()] = shape
            if shapes:
                fresh.reshape(shapes)
        except RuntimeError:
            return None
        return shapes if self._digest(fresh) == self._digest(graph) else None

    def _save(self, graph: Any, path: Path) -> None:
        self._openvino.save_model(graph.clone(), str(path), compress_to_fp16=False)

    def _digest(self, graph: Any) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.xml")
            self._save(graph, path)
            content = hashlib.sha256(_LAYER_NAMES.sub(rb"\1", path.read_bytes()))
            with path.with_suffix(".bin").open("rb") as weights:
                for block in iter(lambda: weights.read(2**20), b""):
                    content.update(block)
        return content.digest()

    def _options(self, compiled: Any, core: Any, asked: Any, config: Any) -> dict[str, Any]:
        device = asked if isinstance(asked, str) else "AUTO"
        if device.startswith("AUTO"):
            chosen = compiled.get_property("EXECUTION_DEVICES")
            device = (chosen if isinstance(chosen, str) else chosen[0]).strip("()")
        by_device = self._properties.get(core, {})
        properties = {**by_device.get("", {}), **by_device.get(device, {})}
        properties.update(_as_text(config or {}))
        options: dict[str, Any] = {} if device == "CPU" else {"device": device}
        for key, name in _OPTIONS.items():
            if key in properties:
                value = properties.pop(key)
                options[name] = int(value) if value.isdecimal() else value
        if properties:
            options["properties"] = properties
        return options


class _Port:
    """An input of a compiled model, as plain data that keeps nothing of OpenVINO's alive."""

    def __init__(self, port: Any) -> None:
        self.names = port.get_names()
        self.node = port.get_node().get_friendly_name()
        self.name = port.get_any_name() if self.names else self.node
        kind = port.get_element_type()
        special = {"string": str, "bf16": np.float32}.get(kind.get_type_name())
        self.dtype = special or kind.to_dtype()


def _refuse_blob(*_: Any, **__: Any) -> None:
    raise ValueError("a model from import_model is compiled already, and cannot be checked")


def _array_of(tensor: Any) -> Any:
    kind = tensor.element_type.get_type_name()
    if kind == "bf16":  # Its bits are the upper half of a float32's.
        bits = tensor.data.view(np.uint16).astype(np.uint32)
        return np.asarray(bits << np.uint32(16)).view(np.float32)
    return tensor.str_data if kind == "string" else tensor.data


def _position(ports: list[_Port], key: Any) -> int:
    if isinstance(key, int):
        return key
    for position, port in enumerate(ports):
        if key in port.names if isinstance(key, str) else _Port(key).node == port.node:
            return position
    raise ValueError(f"the model has no input {key}")


def _holds_tensors(items: Any) -> bool:
    """Tell a list that holds the only input from one that is that input."""
    return len(items) == 1 and hasattr(items[0], "shape")


def _is_checkable(path: Any) -> bool:
    return Path(path).suffix.lower() in (".onnx", ".xml")


def _is_file(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.path.isfile(path)  # noqa: PTH113 (any text)


def _sizes_within(shape: Any) -> list[int]:
    """Choose a size for each dimension: 32, or 2 for the batch, if its bounds allow."""
    sizes: list[int] = []
    for dimension in shape:
        size = max(32 if sizes else 2, dimension.get_min_length())
        most = dimension.get_max_length()
        sizes.append(size if most < 0 else min(size, most))
    return sizes


def _as_text(properties: Mapping[Any, Any]) -> dict[str, str]:
    """Spell properties as OpenVINO reads them from text."""
    text = {}
    for key, value in properties.items():
        name = key() if callable(key) else key
        if isinstance(value, bool):
            value = "YES" if value else "NO"
        elif hasattr(value, "get_type_name"):
            value = value.get_type_name()
        elif hasattr(value, "to_integer"):
            value = value.to_integer()
        if not _LOCAL.search(name):
            text[name] = str(getattr(value, "name", value))
    return text
