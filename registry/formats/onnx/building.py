"""Build small ONNX models that even old releases can load."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

Signature = Mapping[str, tuple[DTypeLike, Sequence[int | str | None] | None]]


def node(
    operator: str, inputs: Sequence[str] | str, outputs: Sequence[str] | str, **attributes: Any
) -> onnx.NodeProto:
    """A node, named after its operator and first output. Names may be one string, spaced."""
    reads, writes = (x.split() if isinstance(x, str) else list(x) for x in (inputs, outputs))
    name = f"{operator}_{next(filter(None, writes))}"
    return helper.make_node(operator, reads, writes, name=name, **attributes)


def build_model(
    nodes: Iterable[onnx.NodeProto],
    inputs: Signature,
    outputs: Signature,
    weights: Mapping[str, Any] | None = None,
    opset: int = 13,
) -> bytes:
    """A serialised model, stamped with the lowest IR version that its opset allows."""
    graph = helper.make_graph(
        list(nodes),
        "case",
        _declare(inputs),
        _declare(outputs),
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    # Before IR version 4, every weight also had to be an input.
    ir_version = max(4, helper.find_min_ir_version_for(opsets))
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=ir_version, producer_name="registry"
    )
    return bytes(model.SerializeToString())


def _declare(signature: Signature) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in signature.items()
    ]
