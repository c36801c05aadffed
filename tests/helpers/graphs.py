"""Load a small graph on a backend, in the test's own process."""

import numpy as np

from registry import load_backend, load_model
from registry.models.building import build_model
from registry.runtime import Session, wire


def write_graph(folder, nodes, inputs, outputs, weights=None, opset=13):
    """``inputs`` are arrays and ``outputs`` dtypes, by name."""
    path = folder / "graph.onnx"
    signature = {name: (x.dtype, np.shape(x)) for name, x in inputs.items()}
    declared = {name: (dtype, None) for name, dtype in outputs.items()}
    path.write_bytes(build_model(nodes, signature, declared, weights, opset))
    return path


def session(backend, path):
    return Session(load_backend(backend), wire.loads(wire.dumps(load_model(path, backend))))
