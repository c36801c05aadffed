"""Read an ONNX file, or say why it is not one."""

import math
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from registry.errors import InputError
from registry.models.side_files import side_files
from registry.runtime.model import Model, TensorSpec
from registry.support.files import open_regular, read_bytes
from registry.support.lfs import refuse_pointer

MODEL_LIMIT = 2**31
NODE_LIMIT = 1_000_000
RANK_LIMIT = 32
"""The most that every numpy in a worker takes."""
DECLARED_LIMIT = 2**48
SUBGRAPH_LIMIT = 31
"""It follows from protobuf's own limit of 100 nested messages."""
_Callee = tuple[str, str, str]


def read_proto(path: Path) -> onnx.ModelProto:
    """Parse a model, leaving weights that are in side files where they are."""
    data = read_bytes(path, MODEL_LIMIT)
    try:
        refuse_pointer(data)
        proto = _parse(data)
        _check_graph(proto)
    except InputError as error:
        raise InputError(error.message, file=path, hint=error.hint) from None
    return proto


def _parse(data: bytes) -> onnx.ModelProto:
    try:
        proto: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        if "MaxDepth" in str(error):
            raise InputError(f"its subgraphs nest past the limit of {SUBGRAPH_LIMIT}") from None
        raise InputError("not an ONNX model, or a truncated one") from None
    if not proto.graph.output:
        raise InputError("not an ONNX model, or a truncated one: it has no outputs")
    if not proto.opset_import and proto.ir_version >= 3:
        raise InputError("a truncated ONNX model: it names no opset")
    return proto


def describe_opaque(path: Path) -> Model:
    """A model in a format that only its backend opens. Just the container is checked here."""
    with open_regular(path) as file:
        head = file.peek()
        refuse_pointer(head, path)
        if not head or (head.startswith(b"PK") and not zipfile.is_zipfile(file)):
            raise InputError("the file is truncated", file=path)
    return Model(path.absolute())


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


def dtype_name(element_type: int) -> str:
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


def _check_graph(proto: onnx.ModelProto) -> None:
    if _inlined_size(proto) > NODE_LIMIT:
        raise InputError(f"with its functions inlined it passes the limit of {NODE_LIMIT:,} nodes")
    nodes, tensors = list(all_nodes(proto)), list(all_tensors(proto))
    graphs = [proto.graph, *(graph for node in nodes for graph in subgraphs(node))]
    values = [value for graph in graphs for value in (*graph.input, *graph.output)]
    names = [x.name for x in tensors] + [x.name for x in values]
    names += (opset.domain for opset in proto.opset_import)
    names += (item.value for tensor in tensors for item in tensor.external_data)
    names += (x for n in nodes for x in (n.name, n.op_type, n.domain, *n.input, *n.output))
    for value in values:
        sizes = value.type.tensor_type.shape.dim
        names += (size.dim_param for size in sizes)
        _check_shape(value.name, [size.dim_value for size in sizes])
    for tensor in tensors:
        _check_shape(tensor.name, tensor.dims)
    # Protobuf hands over as bytes any text that it cannot decode.
    if bad := next((name for name in names if type(name) is not str), None):
        raise InputError(f"the name {bad[:80]!r} is not UTF-8 text")


def _check_shape(name: str, sizes: Sequence[int]) -> None:
    if len(sizes) > RANK_LIMIT:
        raise InputError(f"{name!r} passes the limit of {RANK_LIMIT} dimensions")
    if math.prod(max(size, 1) for size in sizes) > DECLARED_LIMIT:
        raise InputError(f"the shape of {name!r} passes the limit of {DECLARED_LIMIT:,} values")


def _inlined_size(proto: onnx.ModelProto) -> int:
    """Forty functions that each call the next twice are a few kilobytes, and a trillion nodes."""
    bodies: dict[_Callee | None, Counter[_Callee]] = {None: _calls(proto.graph.node)}
    bodies |= {(x.domain, x.name, x.overload): _calls(x.node) for x in proto.functions}
    sizes: dict[_Callee | None, int] = {}
    try:
        for name in TopologicalSorter[_Callee | None](bodies).static_order():
            inner = sum(count * sizes[each] for each, count in bodies.get(name, {}).items())
            sizes[name] = min(NODE_LIMIT + 1, inner or 1)
    except CycleError:
        raise InputError("its functions call one another in a circle") from None
    return max(sizes[None], sum(body.total() for body in bodies.values()))


def _calls(nodes: Iterable[onnx.NodeProto]) -> Counter[_Callee]:
    return Counter((x.domain, x.op_type, x.overload) for x in islice(_below(nodes), NODE_LIMIT + 1))
