"""Small faults, and the places in a model where each can go. A place is a tensor's name."""

import re

import numpy as np
from onnx import numpy_helper

SWAPS = {
    "Erf": "Tanh",
    "Relu": "LeakyRelu",
    "Sigmoid": "HardSigmoid",
    "Tanh": "Softsign",
    "Softmax": "Sigmoid",
    "MaxPool": "AveragePool",
    "Sin": "Tanh",
}
# Scaling these is no fault: a softmax cancels a key's bias, and TF-IDF rows are normalised.
NO_EFFECT = re.compile(r"(key|conv_k|k_proj)\.bias|^idf|^output\.weights")
ATTRIBUTE_WEIGHTS = {"coefficients", "scale", "class_weights", "weights"}


def places(graph, kind):
    if kind == "operator":
        return [node.output[0] for node in _nodes(graph) if node.op_type in SWAPS]
    if kind == "epsilon":
        return ["everywhere"] if _epsilons(graph) else []
    if kind == "element":
        return [x.name for x in graph.output if x.type.tensor_type.elem_type in (0, 1, 10)]
    return [name for name in _weights(graph) if not NO_EFFECT.search(name)]


def plant(graph, kind, place):
    if kind == "operator":
        node = next(node for node in _nodes(graph) if node.output[0] == place)
        node.op_type = SWAPS[node.op_type]
        if node.op_type != "AveragePool":
            del node.attribute[:]
        kept = [x for x in node.attribute if x.name not in ("dilations", "storage_order")]
        del node.attribute[:]
        node.attribute.extend(kept)
    elif kind == "epsilon":
        for field in _epsilons(graph).values():
            _change(field, lambda old: np.maximum(old * 100, 1e-5))
    elif kind == "weight":
        _change(_weights(graph)[place], lambda old: old * 1.01)


def _graphs(graph):
    yield graph
    for node in graph.node:
        for field in node.attribute:
            if field.HasField("g"):
                yield from _graphs(field.g)


def _nodes(graph):
    return [node for inner in _graphs(graph) for node in inner.node]


def _stored(graph):
    stored = {tensor.name: tensor for inner in _graphs(graph) for tensor in inner.initializer}
    for node in _nodes(graph):
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
    return stored


def _weights(graph):
    """Float tensors, and the scales that stand for quantised ones."""
    stored, weights = _stored(graph), {}
    for name, tensor in stored.items():
        is_weight = np.prod(tensor.dims) >= 16 or _is_scale_of_stored(name, stored)
        if tensor.data_type in (1, 10) and is_weight and _holds_many_values(tensor):
            weights[name] = tensor
    for node in _nodes(graph):
        for field in node.attribute:
            if field.name in ATTRIBUTE_WEIGHTS and field.floats:
                weights[f"{node.output[0]}.{field.name}"] = field
    return weights


def _is_scale_of_stored(name, stored):
    return name.endswith("_scale") and name.removesuffix("_scale") + "_quantized" in stored


def _holds_many_values(tensor):
    """Not a mask, or zeros."""
    values = numpy_helper.to_array(tensor).reshape(-1)[:4096]
    return values.any() and np.abs(values).max() < 1e4 and (values.size < 16 or len({*values}) > 2)


def _epsilons(graph):
    stored, found = _stored(graph), {}
    for node in _nodes(graph):
        for field in node.attribute:
            if field.name == "epsilon":
                found[node.output[0]] = field
        tensor = stored.get(node.input[1]) if node.op_type == "Add" else None
        if tensor and not tensor.dims and 0 < numpy_helper.to_array(tensor) < 1e-4:
            found[node.input[1]] = tensor
    return found


def _change(field, function):
    if hasattr(field, "dims"):
        old = numpy_helper.to_array(field)
        field.CopyFrom(numpy_helper.from_array(np.asarray(function(old), old.dtype), field.name))
    elif field.floats:
        field.floats[:] = function(np.array(field.floats))
    else:
        field.f = function(field.f)
