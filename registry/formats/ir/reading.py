"""Read the layers of an IR file, or say why it is not one."""

import re
from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree
from xml.parsers import expat

from registry.errors import InputError
from registry.support.files import read_bytes, refuse_pointer

_OLDEST_VERSION = 10
_KINDS = {"i": "int", "u": "uint", "f": "float", "fp": "float", "bf": "bfloat"}
_OTHER_DTYPES = {
    "boolean": "bool",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
}


@dataclass(frozen=True, eq=False)
class Port:
    """One output of a layer."""

    layer: "Layer"
    label: str
    """Unique in the file."""
    dtype: str
    shape: tuple[int | None, ...]
    names: tuple[str, ...]


@dataclass(eq=False)
class Layer:
    name: str
    kind: str
    opset: str
    attributes: dict[str, str]
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)


@dataclass(frozen=True)
class Network:
    version: int
    runtime: str
    """The release that wrote it, if it says."""
    layers: list[Layer]
    """In the file's order, which is that of the inputs and outputs."""
    running_order: list[Layer]
    weight_ranges: set[tuple[int, int]]
    """The offset and size of each constant, those in subgraphs included."""

    def layers_of(self, kind: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind == kind]


def read_network(path: Path) -> Network:
    root = parse(path)
    version = root.get("version", "")
    if root.tag != "net" or root.find("layers") is None or not version.isdecimal():
        raise InputError("not an OpenVINO model: it has no <net> of layers", file=path)
    if int(version[:9]) < _OLDEST_VERSION:
        raise InputError(f"IR version {version} is older than any release loads", file=path)
    try:
        layers = _connected_layers(root)
        order = TopologicalSorter({layer: _feeders(layer) for layer in layers}).static_order()
        runtime = root.find("rt_info/Runtime_version")
        written_by = "" if runtime is None else runtime.get("value", "")
        return Network(int(version[:9]), written_by, layers, list(order), _weight_ranges(root))
    except CycleError:
        raise InputError("a damaged OpenVINO model: its layers form a circle", file=path) from None
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"a damaged OpenVINO model: {cause[:200]}", file=path) from None


def dtype_name(element_type: str) -> str:
    """Return numpy's name for a type, which ports and attributes spell in different ways."""
    text = element_type.lower()
    sized = re.fullmatch(r"(i|u|fp?|bf)(\d+)", text)
    return _KINDS[sized[1]] + sized[2] if sized else _OTHER_DTYPES.get(text, text)


def parse(path: Path) -> ElementTree.Element:
    def refuse_declarations(*_: object) -> NoReturn:
        # The entities that one declares can expand without bound.
        raise InputError("not an OpenVINO model: it declares a document type", file=path)

    data = read_bytes(path)
    refuse_pointer(data, path)
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_declarations
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        message = f"not an OpenVINO model, or a truncated one: {str(error).partition(': line')[0]}"
        raise InputError(message, file=path, line=getattr(error, "lineno", None)) from None
    return builder.close()


def _connected_layers(root: ElementTree.Element) -> list[Layer]:
    sources = {}
    for edge in root.iterfind("edges/edge"):
        ends = edge.attrib
        sources[ends["to-layer"], ends["to-port"]] = f"{ends['from-layer']}:{ends['from-port']}"
    elements = root.findall("layers/layer")
    for number, count in Counter(element.attrib["id"] for element in elements).items():
        if count > 1:
            raise ValueError(f"two layers have the id {number}")
    layers = [_layer(element) for element in elements]
    ports: dict[str, Port] = {}
    for layer in layers:
        ports |= {port.label: port for port in layer.outputs}
    for layer, element in zip(layers, elements, strict=True):
        for port in element.iterfind("input/port"):
            source = sources.get((element.attrib["id"], port.attrib["id"]))
            if source not in ports:
                raise ValueError(f"nothing feeds the layer {layer.name!r}")
            layer.inputs.append(ports[source])
        is_end = layer.kind in ("Parameter", "Const", "Result")
        if is_end and len(layer.inputs if layer.kind == "Result" else layer.outputs) != 1:
            raise ValueError(f"the layer {layer.name!r} must have one port")
    return layers


def _layer(element: ElementTree.Element) -> Layer:
    data = element.find("data")
    attributes = {} if data is None else dict(data.attrib)
    name, opset = element.get("name", ""), element.get("version", "")
    layer = Layer(name, element.attrib["type"], opset, attributes)
    for port in element.iterfind("output/port"):
        sizes = [int(size.text or "") for size in port.iterfind("dim")]
        if len(sizes) > 32 or max(sizes, default=0) >= 2**63:
            raise ValueError(f"no array can have the shape that the layer {name!r} gives")
        shape = tuple(size if size >= 0 else None for size in sizes)
        names = filter(None, re.split(r"(?<!\\),", port.get("names", "")))
        label = f"{element.attrib['id']}:{port.attrib['id']}"
        dtype = dtype_name(attributes.get("element_type") or port.get("precision", ""))
        unescaped = tuple(name.replace("\\,", ",") for name in names)
        layer.outputs.append(Port(layer, label, dtype, shape, unescaped))
    return layer


def _feeders(layer: Layer) -> list[Layer]:
    return [port.layer for port in layer.inputs]


def _weight_ranges(root: ElementTree.Element) -> set[tuple[int, int]]:
    ranges = set()
    for data in root.iterfind(".//layer[@type='Const']/data"):
        offset, size = int(data.attrib["offset"]), int(data.attrib["size"])
        if offset < 0 or size < 0:
            raise ValueError("a constant has a negative offset or size")
        ranges.add((offset, size))
    return ranges
