"""ONNX as a ``ModelFormat``. onnx is slow to import, so that waits until a file is read."""

from pathlib import Path

from registry.formats.model_format import Arrays, ModelFile, ModelFormat
from registry.support.files import write_atomically
from registry.support.home import cache_folder
from registry.worker.model import Model


def _read(path: Path) -> ModelFile:
    from registry.formats.onnx.file import read_onnx

    return read_onnx(path)


def _probe() -> tuple[Model, Arrays, Arrays]:
    import numpy as np

    from registry.formats.onnx.building import build_model, node

    row = ("float32", [1, 2])
    content = build_model([node("Add", "x x", "y")], {"x": row}, {"y": row}, opset=9)
    path = cache_folder("suites") / "probe.onnx"
    write_atomically(path, content, durable=False)
    values = np.array([[1, 2]], np.float32)
    return _read(path).model, {"x": values}, {"y": values + values}


ONNX = ModelFormat(suffixes=(".onnx",), read=_read, probe=_probe)
