"""Load a small graph on a backend, in the test's own process."""

import numpy as np
import onnx
import onnx.parser

from registry import load_backend, load_model
from registry.formats.onnx.building import build_model
from registry.runtime import Session
from registry.worker import wire


def write_graph(folder, nodes, inputs, outputs, weights=None, opset=13):
    """``inputs`` are arrays and ``outputs`` dtypes, by name."""
    path = folder / "graph.onnx"
    signature = {name: (x.dtype, np.shape(x)) for name, x in inputs.items()}
    declared = {name: (dtype, None) for name, dtype in outputs.items()}
    path.write_bytes(build_model(nodes, signature, declared, weights, opset))
    return path


def session(backend, path):
    return Session(load_backend(backend), wire.loads(wire.dumps(load_model(path, backend))))


def save_text_model(path, text, opset=13, ir_version=8, **weights):
    """``text`` is a graph in ONNX's syntax, from its inputs on."""
    domains = ', "com.microsoft": 1' if "com.microsoft" in text else ""
    domains += ', "ai.onnx.ml": 3' if "ai.onnx.ml" in text else ""
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}{domains}]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, path)
    return str(path)
