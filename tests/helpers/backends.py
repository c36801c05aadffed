"""A backend that behaves like a GPU, around a real one."""

from dataclasses import dataclass

import numpy as np

from registry import load_backend
from registry.runtime import Backend


@dataclass
class DeviceTensor:
    memory: np.ndarray


class Device(Backend):
    """Copies on the way in, reuses its outputs' memory, and counts its conversions."""

    def __init__(self):
        self.inner = load_backend("onnx")
        self.uploads = self.downloads = self.runs = 0
        self.outputs = {}

    def load(self, model):
        return self.inner.load(model)

    def run(self, loaded, inputs):
        self.runs += 1
        self.fed = {name: tensor.memory for name, tensor in inputs.items()}
        results = {}
        for name, array in self.compute(loaded, self.fed).items():
            kept = self.outputs.setdefault((name, array.shape, array.dtype), array.copy())
            kept[...] = array
            results[name] = DeviceTensor(kept)
        return results

    def compute(self, loaded, arrays):
        tensors = {name: self.inner.from_numpy(array) for name, array in arrays.items()}
        results = self.inner.run(loaded, tensors)
        return {name: self.inner.to_numpy(tensor).copy() for name, tensor in results.items()}

    def from_numpy(self, array):
        self.uploads += 1
        return DeviceTensor(array.copy())

    def to_numpy(self, tensor):
        self.downloads += 1
        return tensor.memory
