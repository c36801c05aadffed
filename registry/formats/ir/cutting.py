"""Save a copy of an IR model in which inner tensors become outputs, and inputs replace them."""

import shutil
from collections.abc import Mapping
from copy import deepcopy
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from registry.formats.ir.reading import Port, parse
from registry.formats.model_format import FED
from registry.worker.model import Model, TensorSpec

_TYPES = {
    "float64": ("f64", "FP64"),
    "float32": ("f32", "FP32"),
    "float16": ("f16", "FP16"),
    "bfloat16": ("bf16", "BF16"),
}


def can_feed(port: Port) -> bool:
    return port.dtype in _TYPES


def save_cut_copy(model: Model, cuts: Mapping[Port, TensorSpec], path: Path) -> None:
    """Make each port an output, and have whatever read it read a new input in its place.

    A FakeQuantize is repeated behind the new input. OpenVINO then still runs the layers between
    two of them in integers, as it does in the whole model.
    """
    root = parse(model.path)
    editor = _Editor(root)
    for port, spec in cuts.items():
        editor.cut(port, spec)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    for weights in model.side_files:
        shutil.copyfile(weights, path.with_suffix(".bin"))


class _Editor:
    """Adds layers and edges. An end of an edge is a label, in the form ``layer:port``."""

    def __init__(self, root: Element) -> None:
        self._layers, self._edges = root.findall("layers")[0], root.findall("edges")[0]
        self._by_id = {layer.attrib["id"]: layer for layer in self._layers.iterfind("layer")}
        self._free_ids = (str(number) for number in count() if str(number) not in self._by_id)

    def cut(self, port: Port, spec: TensorSpec) -> None:
        replacement = self._add_input(port, spec)
        if port.layer.kind == "FakeQuantize":
            replacement = self._repeat_quantizer(port, replacement)
        is_output = False
        for edge in self._edges.iterfind("edge"):
            if _end(edge, "from") != port.label:
                continue
            if self._by_id[edge.attrib["to-layer"]].get("type") == "Result":
                is_output = True
            else:
                _set_end(edge, "from", replacement)
        if not is_output:
            result = self._add_layer(f"{port.layer.name}/output", "Result")
            _add_port(SubElement(result, "input"), port, spec)
            self._connect(port.label, f"{result.attrib['id']}:0")

    def _add_input(self, port: Port, spec: TensorSpec) -> str:
        layer = self._add_layer(spec.name + FED, "Parameter")
        shape = ",".join(map(str, _sizes(port, spec))).replace("-1", "?")
        SubElement(layer, "data", shape=shape, element_type=_TYPES[port.dtype][0])
        _add_port(SubElement(layer, "output"), port, spec)
        return f"{layer.attrib['id']}:0"

    def _repeat_quantizer(self, port: Port, source: str) -> str:
        original_id, _, output_id = port.label.partition(":")
        layer = self._add_layer(f"{port.layer.name}/again", "FakeQuantize")
        layer.extend(deepcopy(part) for part in self._by_id[original_id])
        for output in layer.iterfind("output/port"):
            output.attrib.pop("names", None)
        sources = [source, *(limit.label for limit in port.layer.inputs[1:])]
        for label, target in zip(sources, layer.iterfind("input/port"), strict=True):
            self._connect(label, f"{layer.attrib['id']}:{target.attrib['id']}")
        return f"{layer.attrib['id']}:{output_id}"

    def _add_layer(self, name: str, kind: str) -> Element:
        number = next(self._free_ids)
        layer = SubElement(self._layers, "layer", id=number, name=name, type=kind, version="opset1")
        self._by_id[number] = layer
        return layer

    def _connect(self, source: str, target: str) -> None:
        edge = SubElement(self._edges, "edge")
        _set_end(edge, "from", source)
        _set_end(edge, "to", target)


def _end(edge: Element, side: str) -> str:
    return f"{edge.attrib[f'{side}-layer']}:{edge.attrib[f'{side}-port']}"


def _set_end(edge: Element, side: str, label: str) -> None:
    edge.attrib[f"{side}-layer"], _, edge.attrib[f"{side}-port"] = label.partition(":")


def _sizes(port: Port, spec: TensorSpec) -> list[int]:
    """Keep free the sizes that the model leaves free, since OpenVINO chooses kernels by that."""
    shape = port.shape or (None,) * len(spec.shape or ())
    return [-1 if size is None else size for size in shape]


def _add_port(parent: Element, port: Port, spec: TensorSpec) -> None:
    element = SubElement(parent, "port", id="0", precision=_TYPES[port.dtype][1])
    for size in _sizes(port, spec):
        SubElement(element, "dim").text = str(size)
