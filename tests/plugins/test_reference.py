"""Where ONNX's evaluator is wrong, the reference backend must still agree with onnxruntime."""

import numpy as np
import onnx
import pytest

import registry
from registry.errors import UnsupportedError
from registry.models.building import build_model, node
from registry.runtime import Session
from registry.runtime.compare import compare

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4, 7, 6), np.float32)
WEIGHTS = {name: RANDOM.random(4, np.float32) + 0.5 for name in "sbmv"}
WEIGHTS["w"] = RANDOM.standard_normal((4, 3, 2, 2), np.float32)
POOL = {"kernel_shape": [2, 3], "strides": [2, 2]}


def run(backend, path):
    return Session(registry.load_backend(backend), registry.load_model(path, backend)).run({"x": X})


@pytest.mark.parametrize(
    "step",
    [
        node("BatchNormalization", "x s b m v", "y", momentum=0.9),
        node("Softmax", "x", "y"),
        node("LogSoftmax", "x", "y", axis=2),
        node("ConvTranspose", "x w", "y", group=2, auto_pad="NOTSET"),
        node("ConvTranspose", "x w", "y", output_shape=[8, 7]),
        node("MaxPool", "x", "y", auto_pad="SAME_LOWER", storage_order=0, **POOL),
        node("AveragePool", "x", "y", auto_pad="VALID", **POOL),
    ],
    ids=lambda step: step.op_type,
)
@pytest.mark.parametrize("external", [False, True])
def test_it_agrees_with_onnxruntime(tmp_path, step, external):
    model = build_model([step], {"x": ("f4", X.shape)}, {"y": ("f4", None)}, WEIGHTS, opset=11)
    path = tmp_path / "m.onnx"
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=external, size_threshold=0)
    assert compare(run("reference", path), run("onnx", path))["error"] < 1e-5


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize(
    ("opset", "mode", "padding"),
    [(16, "bicubic", "border"), (20, "cubic", "border"), (20, "cubic", "zeros")],
)
def test_grid_sample_agrees_beyond_the_border(tmp_path, opset, mode, padding, align_corners):
    grid = np.linspace(-1.9, 1.9, 48, dtype="f4")[::-1].reshape(2, 2, 3, 4).transpose(0, 2, 3, 1)
    how = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    step, path = node("GridSample", "x g", "y", **how), tmp_path / "m.onnx"
    signature = {"x": ("f4", X.shape)}, {"y": ("f4", None)}
    path.write_bytes(build_model([step], *signature, {"g": grid}, opset=opset))
    assert compare(run("reference", path), run("onnx", path))["error"] < 1e-5


@pytest.mark.parametrize(
    ("step", "feature"),
    [
        (node("LSTM", ["x", "w", "w", "", "n"], "y"), "sequence_lens"),
        (node("RNN", "x w w", "y", clip=0.5), "clip"),
        (node("LSTM", "x w w", "y", input_forget=1), "input_forget"),
        (node("GRU", "x w w", "y", activations=["Sigmoid", "Relu"]), "activations"),
    ],
)
def test_it_refuses_what_the_evaluator_would_ignore(tmp_path, step, feature):
    inputs = {"x": ("f4", X.shape), "n": ("i4", [2])}
    (tmp_path / "m.onnx").write_bytes(build_model([step], inputs, {"y": ("f4", None)}, WEIGHTS))
    with pytest.raises(UnsupportedError, match=feature):
        run("reference", tmp_path / "m.onnx")
