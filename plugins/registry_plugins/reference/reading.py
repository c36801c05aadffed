"""Decode a model's opsets, tensors and attributes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from registry.formats.onnx import STANDARD_DOMAINS


def plain_domain(domain: str) -> str:
    return "" if domain in STANDARD_DOMAINS else domain


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {plain_domain(opset.domain): opset.version for opset in proto.opset_import}


def read_initializers(
    graph: onnx.GraphProto, folder: Path, weights: Mapping[str, Any]
) -> dict[str, Any]:
    """Decode a graph's initializers, except the ``weights`` that have been read already."""
    values = dict(weights)
    for tensor in graph.initializer:
        if tensor.name not in weights:
            values[tensor.name] = read_tensor(tensor, folder)
    for sparse in graph.sparse_initializer:
        values[sparse.values.name] = read_sparse_tensor(sparse, folder)
    return values


def read_tensor(tensor: onnx.TensorProto, folder: Path) -> Any:
    """Decode a tensor. One in a side file is mapped, so that it takes no memory of its own."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return numpy_helper.to_array(tensor)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if not is_unpacked(dtype) or not all(tensor.dims):
        copy = onnx.TensorProto()  # onnx writes what it reads into the message.
        copy.CopyFrom(tensor)
        return numpy_helper.to_array(copy, str(folder))
    entry = {item.key: item.value for item in tensor.external_data}
    file, offset = folder / entry["location"], int(entry.get("offset", 0))
    mapped = np.asarray(np.memmap(file, dtype, "r", offset, tuple(tensor.dims)))
    return np.require(mapped, requirements="A")  # BLAS needs aligned values.


def is_unpacked(dtype: np.dtype[Any]) -> bool:
    """Return True if a file holds values of that type as an array does, and not two to a byte."""
    return dtype.isbuiltin == 1 or dtype.itemsize > 1


def read_sparse_tensor(sparse: onnx.SparseTensorProto, folder: Path) -> Any:
    values, indices = read_tensor(sparse.values, folder), read_tensor(sparse.indices, folder)
    dense = np.full(tuple(sparse.dims), "" if values.dtype == object else 0, values.dtype)
    if indices.ndim == 1:
        dense.flat[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense


def read_attribute(attribute: AttributeProto, folder: Path) -> Any:
    """Decode an attribute: text as ``str``, tensors as arrays, and graphs as they are."""
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRING:
        return value.decode(errors="surrogateescape")
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="surrogateescape") for text in value]
    if attribute.type == AttributeProto.TENSOR:
        return read_tensor(value, folder)
    if attribute.type == AttributeProto.SPARSE_TENSOR:
        return read_sparse_tensor(value, folder)
    return value
