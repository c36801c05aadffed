"""Turn an ONNX file into plain data on the host, since torch's environment has no onnx."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from registry.errors import InputError, UnsupportedError, describe
from registry.formats.onnx import (
    STANDARD_DOMAINS,
    describe_model,
    dtype_name,
    qualified_name,
    read_proto,
)

_DTYPE_ATTRIBUTES = ("to", "dtype")
# What both numpy and torch can hold.
_DTYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)")


def translate(path: Path) -> dict[str, Any]:
    """The graph's ``opset``, ``weights`` by name, and ``nodes`` in order."""
    proto = read_proto(path)
    describe_model(proto, path)  # It refuses side files outside the model's folder.
    graph = proto.graph
    if graph.sparse_initializer:
        raise UnsupportedError("the torch executor has no sparse tensors")
    for value in (*graph.input, *graph.output):
        if (kind := value.type.WhichOneof("value")) not in (None, "tensor_type"):
            raise UnsupportedError(
                f"{value.name} is of {kind}; the torch executor has tensors only"
            )
        if value.type.tensor_type.elem_type:
            _dtype(value.type.tensor_type.elem_type)
    versions = [each.version for each in proto.opset_import if each.domain in STANDARD_DOMAINS]
    return {
        "opset": max(versions, default=1),
        "weights": {tensor.name: _array(tensor, path) for tensor in graph.initializer},
        "nodes": [_node(node, path) for node in graph.node],
    }


def _node(node: onnx.NodeProto, path: Path) -> dict[str, Any]:
    standard = node.domain in STANDARD_DOMAINS
    return {
        "operator": qualified_name(node),
        "name": node.name,
        "inputs": list(node.input),
        "outputs": list(node.output),
        "attributes": {
            re.sub("([A-Z])", r"_\1", each.name).lower(): _attribute(each, path)
            for each in (node.attribute if standard else ())
        },
    }


def _attribute(attribute: onnx.AttributeProto, path: Path) -> Any:
    if attribute.name in _DTYPE_ATTRIBUTES:
        return _dtype(attribute.i)
    match attribute.type:
        case attribute.TENSOR:
            return _array(attribute.t, path)
        case attribute.STRING:
            return attribute.s.decode(errors="replace")
        case attribute.STRINGS:
            return [text.decode(errors="replace") for text in attribute.strings]
        case attribute.INT | attribute.INTS | attribute.FLOAT | attribute.FLOATS:
            return helper.get_attribute_value(attribute)
    # No kernel takes a subgraph or a sparse tensor, so the worker will refuse the node by name.
    return None


def _array(tensor: onnx.TensorProto, path: Path) -> np.ndarray[Any, Any]:
    _dtype(tensor.data_type)
    try:
        if tensor.data_location == tensor.EXTERNAL:
            _read_side_file(tensor, path.parent)
        return numpy_helper.to_array(tensor)
    except (OSError, ValueError) as error:
        raise InputError(
            f"weight {tensor.name!r} cannot be read: {describe(error)}", file=path
        ) from error


def _read_side_file(tensor: onnx.TensorProto, folder: Path) -> None:
    """onnx's own reader refuses the links that model hubs' caches are made of."""
    entry = {item.key: item.value for item in tensor.external_data}
    with (folder / entry["location"]).open("rb") as file:
        file.seek(int(entry.get("offset", 0)))
        tensor.raw_data = file.read(int(entry.get("length", -1)))
    tensor.data_location = tensor.DEFAULT


def _dtype(element_type: int) -> str:
    name = dtype_name(element_type)
    if not _DTYPES.fullmatch(name):
        raise UnsupportedError(f"the torch executor has no dtype {name or element_type}")
    return name
