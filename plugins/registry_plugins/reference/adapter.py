"""ONNX's reference evaluator: the worker half."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from registry.errors import UnsupportedError
from registry.runtime.backend import Backend
from registry.runtime.model import Model
from registry_plugins.reference.corrections import correct, refuse_ignored_features


class Reference(Backend):
    def load(self, model: Model) -> Any:
        proto = onnx.load(model.path, format="protobuf", load_external_data=False)
        refuse_ignored_features(proto)
        weights = _map_weights(proto.graph, model.path.parent)
        onnx.load_external_data_for_model(proto, str(model.path.parent))
        try:
            return ReferenceEvaluator(proto, new_ops=correct(proto)), weights
        except RuntimeError as error:
            if not (isinstance(error, NotImplementedError) or "No implementation" in str(error)):
                raise
            raise UnsupportedError(str(error).splitlines()[0][:200]) from error

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        evaluator, weights = loaded
        with np.errstate(all="ignore"):
            values = evaluator.run(None, {**weights, **inputs})
        return dict(zip(evaluator.output_names, values, strict=True))


def _map_weights(graph: onnx.GraphProto, folder: Path) -> dict[str, Any]:
    """Turn weights in side files into inputs that map the file.

    Left to the evaluator, they would be held in memory several times over.
    """
    weights = {}
    declared = {value.name for value in graph.input}
    for position in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[position]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        is_plain = dtype.kind in "biuf" and dtype.isbuiltin == 1 and all(tensor.dims)
        if tensor.data_location != onnx.TensorProto.EXTERNAL or not is_plain:
            continue
        entry = {item.key: item.value for item in tensor.external_data}
        file, offset = folder / entry["location"], int(entry.get("offset", 0))
        weights[tensor.name] = np.asarray(np.memmap(file, dtype, "c", offset, tuple(tensor.dims)))
        if tensor.name not in declared:
            graph.input.append(
                onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
        del graph.initializer[position]
    return weights
