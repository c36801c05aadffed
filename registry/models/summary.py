"""Describe an ONNX model."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx

from registry.models.contract import Contract
from registry.models.fitting import prefab_findings
from registry.models.policy_outputs import run_on_oracle
from registry.models.reading import all_nodes, all_tensors, describe_model, read_proto
from registry.models.review import review_model
from registry.runtime.model import TensorSpec
from registry.support.findings import Finding
from registry.support.scratch import scratch_folder

_PACKED_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2}


@dataclass(frozen=True)
class ModelSummary:
    path: str
    producer: str
    producer_version: str
    model_version: int
    ir_version: int
    opsets: dict[str, int]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    operators: dict[str, int]
    """How many nodes there are of each."""
    parameters: int
    weight_bytes: int
    side_files: tuple[str, ...]
    policy: Contract | None
    findings: list[Finding]


def summarize_model(path: Path, prefab: Path | None = None) -> ModelSummary:
    proto = read_proto(path)
    model = describe_model(proto, path)
    tensors = list(all_tensors(proto))
    with scratch_folder() as scratch:
        review = review_model(proto, model, str(path), run_on_oracle, scratch)
    findings = review.findings + (prefab_findings(review.contract, path, prefab) if prefab else [])
    return ModelSummary(
        path=str(path),
        producer=proto.producer_name,
        producer_version=proto.producer_version,
        model_version=proto.model_version,
        ir_version=proto.ir_version,
        opsets=dict(review.facts.opsets),
        inputs=model.inputs,
        outputs=model.outputs,
        operators=dict(sorted(Counter(node.op_type for node in all_nodes(proto)).items())),
        parameters=sum(math.prod(tensor.dims) for tensor in tensors),
        weight_bytes=sum(map(_bytes_in, tensors)),
        side_files=tuple(x.relative_to(model.path.parent).as_posix() for x in model.side_files),
        policy=review.contract,
        findings=findings,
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
