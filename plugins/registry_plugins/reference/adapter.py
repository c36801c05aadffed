"""The reference backend: the worker half."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from registry.runtime import Backend, Model
from registry_plugins.reference.evaluator import Borrow, Evaluator, Node


class Reference(Backend):
    def load(self, model: Model) -> Evaluator:
        return Evaluator(model.path)

    def run(self, loaded: Evaluator, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        return loaded.run(inputs)

    def from_bits(self, bits: Any, dtype: str) -> Any:
        return bits.view(np.dtype(dtype))  # onnx has taught numpy these names.

    def to_bits(self, tensor: Any, dtype: str) -> Any:
        if tensor.dtype.name != dtype:
            raise TypeError(f"an output is {tensor.dtype.name}, not {dtype}")
        return tensor.view(f"u{tensor.dtype.itemsize}")

    def evaluator(
        self, model: Model, borrow: Borrow, may_fold: Callable[[Node], bool]
    ) -> Evaluator:
        return Evaluator(model.path, borrow, may_fold)
