"""Describe an ONNX model."""

import math
from collections import Counter
from pathlib import Path

import onnx

from registry.formats.model_format import ModelSummary
from registry.formats.onnx.reading import all_nodes, all_tensors
from registry.worker.model import Model

_PACKED_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2}


def summarize_model(proto: onnx.ModelProto, model: Model, path: Path) -> ModelSummary:
    tensors = list(all_tensors(proto))
    return ModelSummary(
        path=str(path),
        producer=proto.producer_name,
        producer_version=proto.producer_version,
        model_version=proto.model_version,
        ir_version=proto.ir_version,
        opsets={opset.domain or "ai.onnx": opset.version for opset in proto.opset_import},
        inputs=model.inputs,
        outputs=model.outputs,
        operators=dict(sorted(Counter(node.op_type for node in all_nodes(proto)).items())),
        parameters=sum(math.prod(tensor.dims) for tensor in tensors),
        weight_bytes=sum(map(_bytes_in, tensors)),
        side_files=tuple(x.relative_to(model.path.parent).as_posix() for x in model.side_files),
    )


def _bytes_in(tensor: onnx.TensorProto) -> int:
    try:
        name = onnx.TensorProto.DataType.Name(tensor.data_type)
        bits = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    except (KeyError, ValueError):
        return len(tensor.raw_data)
    if name == "STRING":
        return sum(map(len, tensor.string_data))
    return (math.prod(tensor.dims) * _PACKED_BITS.get(name, bits) + 7) // 8
