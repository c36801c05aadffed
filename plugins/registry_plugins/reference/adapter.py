"""ONNX's reference evaluator: the worker half."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from registry.errors import UnsupportedError
from registry.runtime.backend import Backend
from registry.runtime.model import Model


class Reference(Backend):
    def load(self, model: Model) -> Any:
        try:
            return ReferenceEvaluator(onnx.load(model.path, format="protobuf"))
        except NotImplementedError as error:
            raise UnsupportedError(str(error).splitlines()[0][:200]) from error

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        with np.errstate(all="ignore"):
            values = loaded.run(None, dict(inputs))
        return dict(zip(loaded.output_names, values, strict=True))
