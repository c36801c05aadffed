"""Rebuild the ONNX model that an ``.ort`` file holds, node for node."""

import struct
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from registry.errors import InputError
from registry.formats.onnx.graphs import reads
from registry.formats.onnx.reading import MODEL_LIMIT, check_proto
from registry.formats.ort.tables import Buffer, Table
from registry.support.files import read_bytes, refuse_pointer

_IDENTIFIER = b"ORTM"
_DEEPEST = 30
_TENSOR, _SEQUENCE, _MAP = 1, 2, 3
_SIZE, _SYMBOL = 1, 2


def read_ort(path: Path) -> onnx.ModelProto:
    data = read_bytes(path, MODEL_LIMIT)
    refuse_pointer(data, path)
    if data[4:8] != _IDENTIFIER:
        raise InputError("not an .ort model, or a truncated one", file=path)
    try:
        proto = _model(Buffer(data).root().table(1))
    except (ValueError, struct.error) as error:
        cause = "its nodes form a circle" if isinstance(error, CycleError) else error
        raise InputError(f"a damaged or truncated .ort model: {cause}", file=path) from None
    if not proto.graph.output:
        raise InputError("a damaged .ort model: it has no outputs", file=path)
    check_proto(proto, path)
    return proto


def _model(table: Table) -> onnx.ModelProto:
    proto = onnx.ModelProto(
        # onnxruntime folds constants into weights that are no inputs, which needs version 4.
        ir_version=max(table.number(0, "q"), 4),
        producer_name=table.text(2),
        producer_version=table.text(3),
        model_version=table.number(5, "q"),
    )
    domains: set[str] = {""}
    _fill_graph(proto.graph, table.table(7), domains, depth=0)
    # It lists every domain that the saving release knew, in versions that older ones refuse.
    for opset in table.tables(1):
        if opset.text(0) in domains:
            proto.opset_import.add(domain=opset.text(0), version=opset.number(1, "q"))
    return proto


def _fill_graph(graph: onnx.GraphProto, table: Table, domains: set[str], depth: int) -> None:
    if depth > _DEEPEST:
        raise ValueError("its subgraphs nest too deeply")
    graph.name = "main"
    for weight in table.tables(0):
        _fill_tensor(graph.initializer.add(), weight)
    for sparse in table.tables(7):
        added = graph.sparse_initializer.add(dims=sparse.numbers(2, "q"))
        _fill_tensor(added.values, sparse.table(0))
        _fill_tensor(added.indices, sparse.table(1))
    values = {value.text(0): value for value in table.tables(1)}
    for declared, field in ((graph.input, 5), (graph.output, 6)):
        for name in table.texts(field):
            value = declared.add(name=name)
            if name in values and values[name].has(2):
                _fill_type(value.type, values[name].table(2), depth)
    nodes = [_node(node, domains, depth) for node in table.tables(2)]
    graph.node.extend(_in_running_order(nodes))


def _node(table: Table, domains: set[str], depth: int) -> onnx.NodeProto:
    node = onnx.NodeProto(
        name=table.text(0),
        domain=table.text(2),
        op_type=table.text(5),
        input=table.texts(8),
        output=table.texts(9),
    )
    domains.add(node.domain)
    for field in table.tables(10):
        # The schema numbers the kinds of attribute as ONNX does.
        attribute = node.attribute.add(name=field.text(0), type=field.number(2, "i"))
        if attribute.type == onnx.AttributeProto.FLOAT:
            attribute.f = field.number(3, "f")
        elif attribute.type == onnx.AttributeProto.INT:
            attribute.i = field.number(4, "q")
        elif attribute.type == onnx.AttributeProto.STRING:
            attribute.s = field.content(5)
        elif attribute.type == onnx.AttributeProto.TENSOR:
            _fill_tensor(attribute.t, field.table(6))
        elif attribute.type == onnx.AttributeProto.GRAPH:
            _fill_graph(attribute.g, field.table(7), domains, depth + 1)
        attribute.floats.extend(field.numbers(8, "f"))
        attribute.ints.extend(field.numbers(9, "q"))
        attribute.strings.extend(field.contents(10))
        for tensor in field.tables(11):
            _fill_tensor(attribute.tensors.add(), tensor)
    return node


def _fill_tensor(tensor: onnx.TensorProto, table: Table) -> None:
    tensor.name, tensor.data_type = table.text(0), table.number(3, "i")
    tensor.dims.extend(table.numbers(2, "q"))
    if tensor.data_type == onnx.TensorProto.STRING:
        tensor.string_data.extend(table.contents(5))
    else:
        tensor.raw_data = table.content(4)


def _fill_type(declared: onnx.TypeProto, table: Table, depth: int) -> None:
    if depth > _DEEPEST:
        raise ValueError("its types nest too deeply")
    kind = table.number(1, "B")
    if kind == _SEQUENCE:
        _fill_type(declared.sequence_type.elem_type, table.table(2).table(0), depth + 1)
    elif kind == _MAP:
        declared.map_type.key_type = table.table(2).number(0, "i")
        _fill_type(declared.map_type.value_type, table.table(2).table(1), depth + 1)
    elif kind == _TENSOR:
        tensor = table.table(2)
        declared.tensor_type.elem_type = tensor.number(0, "i")
        if tensor.has(1):
            _fill_shape(declared.tensor_type.shape, tensor.table(1))


def _fill_shape(shape: onnx.TensorShapeProto, table: Table) -> None:
    shape.SetInParent()
    for dimension in table.tables(0):
        added = shape.dim.add()
        kind = dimension.table(0).number(0, "b") if dimension.has(0) else None
        if kind == _SIZE:
            added.dim_value = dimension.table(0).number(1, "q")
        elif kind == _SYMBOL:
            added.dim_param = dimension.table(0).text(2)


def _in_running_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Sort the nodes. The file has those that an optimiser wrote at its end."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        producers |= dict.fromkeys(node.output, position)
    needs = {}
    for position, node in enumerate(nodes):
        needs[position] = [producers[name] for name in reads(node) if name in producers]
    return [nodes[position] for position in TopologicalSorter(needs).static_order()]
