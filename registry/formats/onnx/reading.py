"""Read an ONNX file, or say why it is not one."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

from registry.errors import InputError
from registry.formats.onnx.outline import parse_outline
from registry.formats.onnx.side_files import side_files
from registry.support.files import open_limited, refuse_pointer
from registry.worker.model import Model, TensorSpec

MODEL_LIMIT = 2**31
NODE_LIMIT = 1_000_000
_Callee = tuple[str, str, str]


def read_proto(path: Path) -> onnx.ModelProto:
    """Parse a model, leaving weights that are in side files where they are."""
    with _opened(path) as file:
        proto: onnx.ModelProto = onnx.ModelProto.FromString(file.read())
    _check_whole(proto, path)
    return proto


def read_outline(path: Path) -> tuple[onnx.ModelProto, bool]:
    """Parse a model without the values of its large weights. Return True too if it has none."""
    with _opened(path) as file:
        proto, weights = parse_outline(file)
    _check_whole(proto, path)
    return proto, not weights


def check_proto(proto: onnx.ModelProto, path: Path) -> None:
    """Refuse a model that later code could not walk."""
    try:
        _check_functions(proto)
        _check_names(proto)
        _check_input_shapes(proto)
    except InputError as error:
        raise InputError(error.message, file=path, hint=error.hint) from None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open a model to be parsed, and explain protobuf's errors."""
    with open_limited(path, MODEL_LIMIT) as file:
        refuse_pointer(file.peek(), path)
        try:
            yield file
        except DecodeError as error:
            cause = "not an ONNX model, or a truncated one"
            if "MaxDepth" in str(error):
                cause = "its subgraphs nest more deeply than protobuf can read"
            raise InputError(cause, file=path) from None


def _check_whole(proto: onnx.ModelProto, path: Path) -> None:
    if not proto.graph.output:
        raise InputError("not an ONNX model, or a truncated one: it has no outputs", file=path)
    if not proto.opset_import and proto.ir_version >= 3:
        raise InputError("a truncated ONNX model: it names no opset", file=path)
    check_proto(proto, path)


def describe_bytes(content: bytes, path: Path) -> Model:
    """Describe a serialised model that is stored at ``path``."""
    return describe_model(onnx.ModelProto.FromString(content), path)


def describe_model(proto: onnx.ModelProto, path: Path) -> Model:
    """What a worker needs to know of the model stored at ``path``."""
    graph = proto.graph
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {tensor.values.name for tensor in graph.sparse_initializer}
    return Model(
        path=path.absolute(),
        inputs=tuple(tensor_spec(value) for value in graph.input if value.name not in weights),
        outputs=tuple(tensor_spec(value) for value in graph.output),
        operators=tuple(sorted({node.op_type for node in all_nodes(proto)})),
        side_files=side_files(all_tensors(proto), path),
    )


def tensor_spec(value: onnx.ValueInfoProto) -> TensorSpec:
    """Sequences, maps and the like get their kind as their dtype; no type at all gives ``""``."""
    if not value.type.HasField("tensor_type"):
        kind = value.type.WhichOneof("value") or ""
        return TensorSpec(value.name, kind.removesuffix("_type"), None)
    tensor = value.type.tensor_type
    shape = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or None
        for size in tensor.shape.dim
    )  # fmt: skip
    return TensorSpec(
        value.name, dtype_name(tensor.elem_type), shape if tensor.HasField("shape") else None
    )


@cache
def dtype_name(element_type: int) -> str:
    """Return numpy's name for an ONNX element type."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    try:
        return str(onnx.helper.tensor_dtype_to_np_dtype(element_type).name)
    except KeyError:
        return ""


def all_nodes(proto: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node: in the graph, in its subgraphs and in the model's functions."""
    return _below(chain(proto.graph.node, *(each.node for each in proto.functions)))


def _below(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from _below(graph.node)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """Yield the graphs that a node holds in its attributes."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every stored tensor: initializers, and constants held in attributes."""
    graphs = [proto.graph]
    for node in all_nodes(proto):
        graphs.extend(subgraphs(node))
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
    for graph in graphs:
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)


def _check_names(proto: onnx.ModelProto) -> None:
    """Refuse names that are not UTF-8, as in a damaged file. Protobuf gives them as bytes."""
    names = [opset.domain for opset in proto.opset_import]
    for node in all_nodes(proto):
        names += (node.name, node.op_type, node.domain, *node.input, *node.output)
    for tensor in all_tensors(proto):
        names.append(tensor.name)
        names += (item.value for item in tensor.external_data)
    for value in chain(proto.graph.input, proto.graph.output):
        names.append(value.name)
        names += (size.dim_param for size in value.type.tensor_type.shape.dim)
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"the name {name[:80]!r} is not UTF-8 text")


def _check_input_shapes(proto: onnx.ModelProto) -> None:
    for value in proto.graph.input:
        sizes = [max(size.dim_value, 1) for size in value.type.tensor_type.shape.dim]
        if len(sizes) > 32 or math.prod(sizes) > 2**48:  # numpy 1 stops at 32 dimensions.
            raise InputError(f"no array can have the shape of its input {value.name!r}")


def _check_functions(proto: onnx.ModelProto) -> None:
    """Refuse functions that cannot be inlined. Forty that each call the next twice are enough."""
    calls: dict[_Callee | None, Counter[_Callee]] = {None: _calls(proto.graph.node)}
    for function in proto.functions:
        calls[function.domain, function.name, function.overload] = _calls(function.node)
    sizes: dict[_Callee | None, int] = {}
    try:
        for name in TopologicalSorter[_Callee | None](calls).static_order():
            callees = calls.get(name, Counter())
            sizes[name] = sum(count * sizes[callee] for callee, count in callees.items()) or 1
    except CycleError:
        raise InputError("its functions call one another in a circle") from None
    if sizes[None] > NODE_LIMIT:
        raise InputError(f"with its functions inlined it passes the limit of {NODE_LIMIT:,} nodes")


def _calls(nodes: Iterable[onnx.NodeProto]) -> Counter[_Callee]:
    return Counter((node.domain, node.op_type, node.overload) for node in _below(nodes))
