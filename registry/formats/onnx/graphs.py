"""Walk and save ONNX graphs."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from registry.formats.onnx.reading import all_tensors, describe_model, subgraphs, tensor_spec
from registry.worker.model import Model, TensorSpec

STANDARD_DOMAINS = ("", "ai.onnx")


def copy_of(proto: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    return copy


def standard_opset(proto: onnx.ModelProto) -> int:
    """Return the version of ONNX's own operators that a model uses."""
    versions = [opset.version for opset in proto.opset_import if opset.domain in STANDARD_DOMAINS]
    return max(versions, default=1)


def is_standard(node: onnx.NodeProto, operators: Iterable[str]) -> bool:
    return node.op_type in operators and node.domain in STANDARD_DOMAINS


def qualified_name(node: onnx.NodeProto) -> str:
    """Its operator, with the domain in front unless that is ONNX's own."""
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def replace_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """They may be the graph's own, so they are copied before it is emptied."""
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node needs, those that its subgraphs take from outside included."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {x.name for x in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        used = [name for inner in graph.node for name in reads(inner)]
        names += [name for name in (*used, *(x.name for x in graph.output)) if name not in own]
    return list(filter(None, names))


def upstream(nodes: Sequence[onnx.NodeProto], tensors: Iterable[str]) -> list[int]:
    """The positions of the nodes that those tensors depend on, in order."""
    producers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    pending, found = list(tensors), set()
    while pending:
        at = producers.get(pending.pop())
        if at is not None and at not in found:
            found.add(at)
            pending += reads(nodes[at])
    return sorted(found)


def dependents(graph: onnx.GraphProto, sources: Iterable[str]) -> set[str]:
    """Those tensors, and every tensor computed from them."""
    consumers: dict[str, list[onnx.NodeProto]] = {}
    for node in graph.node:
        for name in reads(node):
            consumers.setdefault(name, []).append(node)
    pending, found = list(filter(None, sources)), set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += [output for node in consumers.get(name, ()) for output in node.output]
    return found


def dangling_outputs(graph: onnx.GraphProto) -> list[str]:
    """The outputs that nothing produces."""
    known = _tensors(graph)
    return [output.name for output in graph.output if output.name not in known]


def _tensors(graph: onnx.GraphProto) -> set[str]:
    known = {name for node in graph.node for name in node.output}
    known |= {x.name for x in graph.input} | {x.name for x in graph.initializer}
    return known | {sparse.values.name for sparse in graph.sparse_initializer}


def structural_fault(proto: onnx.ModelProto) -> str | None:
    """A tensor that nothing gives, or types or shapes that contradict each other."""
    graph = proto.graph
    if dangling_outputs(graph):  # That has a finding of its own.
        return None
    known = _tensors(graph)
    if unknown := [x for node in graph.node for x in reads(node) if x not in known]:
        return f"a node reads {unknown[0]!r}, which nothing gives"
    if any(x.data_location == onnx.TensorProto.EXTERNAL for x in all_tensors(proto)):
        return None  # Inference would fail for want of their values.
    try:
        onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    except Exception as error:  # It raises whatever its C++ core does.
        return str(error).strip().partition("\n")[0]
    return None


def inferred_specs(proto: onnx.ModelProto) -> dict[str, TensorSpec]:
    """What shape inference can tell of each tensor; if it fails, what is declared."""
    try:
        graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    except Exception:  # It raises whatever its C++ core does.
        graph = proto.graph
    specs = {value.name: tensor_spec(value) for value in (*graph.value_info, *graph.output)}
    specs |= {value.name: tensor_spec(value) for value in graph.input}
    for weight in graph.initializer:
        value = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        specs[weight.name] = tensor_spec(value)
    return specs


def save_variant(proto: onnx.ModelProto, original: Model, path: Path) -> Model:
    """Write a changed model in another folder, with a copy of the original's side files.

    They are copied because onnx refuses a side file that is a link of either kind.
    """
    for side_file in original.side_files:
        copy = path.parent / side_file.relative_to(original.path.parent)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(side_file, copy)
    path.write_bytes(proto.SerializeToString())
    return describe_model(proto, path)
