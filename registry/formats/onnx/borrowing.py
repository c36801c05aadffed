"""Ask the host to run a node that the oracle lacks. This runs in the oracle's worker."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import UnsupportedError
from registry.worker import host
from registry.worker.backend import Node


class Borrower:
    """Sends each such node to the host's panel, as a model of its own."""

    def __init__(self, path: Path) -> None:
        self.is_quick = False
        """Whether one release's answer will do, as in a run that only sizes the noise."""
        self._path = path
        self._opsets: list[Any] = []
        self._asking = threading.Lock()

    def __call__(self, node: Node, values: list[Any]) -> list[Any]:
        given = {name: value for name, value in zip(node.inputs, values, strict=False) if name}
        operator = f"{node.domain}.{node.op_type}".lstrip(".")
        if not all(isinstance(value, np.ndarray) for value in given.values()):
            raise UnsupportedError(f"it cannot run this {operator}")
        question = {
            "operator": operator,
            "node": node.proto.name or node.outputs[0],
            "model": self._alone(node, given),
            "inputs": given,
            "is_quick": self.is_quick,
        }
        with self._asking:
            outputs = host.ask(question)
        return [outputs.get(name) for name in node.outputs]

    def _alone(self, node: Node, inputs: dict[str, Any]) -> bytes:
        import onnx  # Only a backend that has onnx gives out nodes.
        from onnx import helper

        if not self._opsets:
            self._opsets = list(onnx.load(self._path, "protobuf", False).opset_import)
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in inputs.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.outputs if name]
        opsets = [opset for opset in self._opsets if opset.domain in ("", "ai.onnx", node.domain)]
        # The lowest version that will do lets the oldest releases take part.
        ir_version = max(4, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        graph = helper.make_graph([node.proto], "borrowed", declared, results)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        return bytes(model.SerializeToString())
