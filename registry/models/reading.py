"""Read an ONNX file, or say why it is not one."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from registry.errors import InputError
from registry.runtime.model import Model, TensorSpec
from registry.support.files import is_lfs_pointer, open_regular, read_bytes

_PROTOBUF_LIMIT = 2**31
_HEAD = 64


def read_proto(path: Path) -> onnx.ModelProto:
    """Parse a model, leaving weights that are in side files where they are."""
    data = read_bytes(path, _PROTOBUF_LIMIT)
    _refuse_lfs_pointer(data, path)
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise InputError("not an ONNX model, or a truncated one", file=path) from error
    if not proto.graph.output:
        raise InputError("not an ONNX model, or a truncated one: it has no outputs", file=path)
    if not proto.opset_import and proto.ir_version >= 3:
        raise InputError("a truncated ONNX model: it names no opset", file=path)
    return proto


def describe_opaque(path: Path) -> Model:
    """A model in a format that only its backend opens. Just the container is checked here."""
    with open_regular(path) as file:
        head = file.read(_HEAD)
        _refuse_lfs_pointer(head, path)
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
        side_files=_side_files(proto, path),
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
    pending = [*proto.graph.node, *(node for each in proto.functions for node in each.node)]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(inner for graph in subgraphs(node) for inner in graph.node)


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


def _side_files(proto: onnx.ModelProto, path: Path) -> tuple[Path, ...]:
    ends: dict[str, int] = {}
    for tensor in all_tensors(proto):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entry = {item.key: item.value for item in tensor.external_data}
        extent = [entry.get("offset", "0"), entry.get("length", "0")]
        if not all(number.isdecimal() and len(number) < 20 for number in extent):
            raise InputError(f"weight {tensor.name!r} has a bad offset or length", file=path)
        location = entry.get("location", "")
        ends[location] = max(ends.get(location, 0), sum(map(int, extent)))
    return tuple(_side_file(path, location, end) for location, end in sorted(ends.items()))


def _side_file(model: Path, location: str, end: int) -> Path:
    folder = model.absolute().parent
    written = PureWindowsPath(location)
    if not location or "\0" in location or written.anchor or ".." in written.parts:
        raise InputError(f"its side file {location!r} is outside the model's folder", file=model)
    path = folder / location
    if not path.exists():
        raise InputError(
            f"its side file {location!r} is missing",
            file=model,
            hint="Keep the weights beside the model, under that name.",
        )
    # Model hubs' caches link both files into one other folder.
    if not any(path.resolve().is_relative_to(root) for root in _real_folders(model)):
        raise InputError(f"its side file {location!r} links outside the model's folder", file=model)
    with open_regular(path) as file:
        _refuse_lfs_pointer(file.read(_HEAD), path)
    if (size := path.stat().st_size) < end:
        raise InputError(
            f"its side file {location!r} is truncated: {size} bytes of {end}", file=model
        )
    return path


def _real_folders(model: Path) -> tuple[Path, Path]:
    return model.absolute().parent.resolve(), model.resolve().parent


def _refuse_lfs_pointer(data: bytes, path: Path) -> None:
    if is_lfs_pointer(data):
        raise InputError(
            "a Git LFS pointer, not the file that it stands for",
            file=path,
            hint="Run `git lfs pull`.",
        )
