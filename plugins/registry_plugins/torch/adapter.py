"""PyTorch: the worker half."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from registry.errors import UnavailableError, describe
from registry.runtime import Backend, Model
from registry_plugins.torch.executor import Graph
from registry_plugins.torch.programs import load_program

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Torch(Backend):
    def __init__(self, device: str, tf32: bool, threads: int) -> None:
        try:
            self.device = torch.device(device.lower())
            torch.zeros(1, device=self.device).cpu()
        except Exception as error:
            raise UnavailableError(f"torch cannot use {device!r}: {describe(error)}") from error
        if self.device.type == "cuda":
            # Left alone, torch uses TF32 for convolutions and not for matrix products.
            torch.backends.cuda.matmul.allow_tf32 = tf32
            torch.backends.cudnn.allow_tf32 = tf32
        if threads:
            torch.set_num_threads(threads)

    def load(self, model: Model) -> Any:
        if model.prepared is None:
            return load_program(model.path, self.device)
        return Graph(model, self.device)

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        with torch.no_grad():
            outputs = loaded(inputs)
            # An output may be a view of a weight or of an input, which must outlive a write to it.
            return {
                name: tensor.clone(memory_format=torch.contiguous_format)
                for name, tensor in outputs.items()
            }

    def from_numpy(self, array: NDArray[Any]) -> Any:
        # torch takes neither negative strides nor read-only memory.
        shareable = array.flags.writeable and min(array.strides, default=0) >= 0
        return torch.from_numpy(array if shareable else np.array(array, order="C")).to(self.device)

    def to_numpy(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor.numpy(force=True))
