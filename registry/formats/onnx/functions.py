"""Inline a model's local functions. ONNX's own inliner drops their attributes' defaults."""

import itertools
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import onnx

from registry.errors import UnsupportedError
from registry.formats.onnx.reading import subgraphs


def inline_functions(model: onnx.ModelProto) -> None:
    """Replace each call by the function's body. The graph's own values keep their names."""
    if not model.functions:
        return
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}
    numbers = itertools.count()

    def expand(nodes: Iterable[onnx.NodeProto]) -> list[onnx.NodeProto]:
        result = []
        for node in nodes:
            function = functions.get((node.domain, node.op_type, node.overload))
            if function is not None:
                _merge_opsets(function, model)
                result += expand(_body(function, node, f"{function.name}#{next(numbers)}/"))
                continue
            for graph in subgraphs(node):
                expand_graph(graph)
            result.append(deepcopy(node))
        return result

    def expand_graph(graph: onnx.GraphProto) -> None:
        nodes = expand(graph.node)
        del graph.node[:]
        graph.node.extend(nodes)

    expand_graph(model.graph)
    del model.functions[:]


def _merge_opsets(function: onnx.FunctionProto, model: onnx.ModelProto) -> None:
    """Add a function's opsets to the model. Where both have one, they must mean the same."""
    inner, outer = _opsets_of(function), _opsets_of(model)
    for domain in sorted(inner.keys() - outer.keys()):
        model.opset_import.add(domain=domain, version=inner[domain])
    for node in function.node:
        domain = _plain(node.domain)
        if domain not in inner or domain not in outer or not onnx.defs.has(node.op_type, domain):
            continue
        if _version(node.op_type, inner, domain) != _version(node.op_type, outer, domain):
            raise UnsupportedError(f"{function.name} and the model differ in their {node.op_type}")


def _opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_plain(opset.domain): opset.version for opset in owner.opset_import}


def _plain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _version(op_type: str, opsets: Mapping[str, int], domain: str) -> int | None:
    try:
        return int(onnx.defs.get_schema(op_type, opsets[domain], domain).since_version)
    except onnx.defs.SchemaError:
        return None


def _body(function: onnx.FunctionProto, call: onnx.NodeProto, prefix: str) -> list[onnx.NodeProto]:
    """Copy a function's nodes, with the call's names and attributes in them."""
    names = dict.fromkeys(["", *function.input], "")
    names.update(zip(function.input, call.input, strict=False))
    nodes = [deepcopy(node) for node in function.node]
    for inner, outer in zip(function.output, call.output, strict=False):
        if outer and inner in names:  # The function returns an input, or one value twice.
            nodes.append(onnx.helper.make_node("Identity", [inner], [prefix + outer]))
            names[prefix + outer] = outer
        elif outer:
            names[inner] = outer
    attributes = {item.name: item for item in [*function.attribute_proto, *call.attribute]}
    _substitute(nodes, names, prefix, attributes)
    return nodes


def _substitute(
    nodes: Iterable[onnx.NodeProto],
    names: Mapping[str, str],
    prefix: str,
    attributes: Mapping[str, onnx.AttributeProto],
) -> None:
    for node in nodes:
        node.name = node.name and prefix + node.name
        node.input[:] = [names.get(name, prefix + name) for name in node.input]
        node.output[:] = [names.get(name, prefix + name) for name in node.output]
        for graph in subgraphs(node):
            values: list[Any] = [*graph.input, *graph.output, *graph.initializer, *graph.value_info]
            for value in values:
                value.name = names.get(value.name, prefix + value.name)
            _substitute(graph.node, names, prefix, attributes)
        for attribute in list(node.attribute):
            if attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                node.attribute.remove(attribute)
