"""The adapter and the reproducer's script must run a model as the options say, or not at all."""

import numpy as np
import onnxruntime
import pytest

from registry import load_backend, load_model
from registry.errors import LoadError
from registry.hooks.loading import installed
from registry.models.building import node
from registry.runtime import Session
from tests.helpers.graphs import write_graph

X = np.array([[1, -2]], np.float32)


@pytest.fixture
def path(tmp_path):
    return write_graph(tmp_path, [node("Neg", "x", "y")], {"x": X}, {"y": np.float32})


@pytest.fixture
def attempts(monkeypatch):
    """The optimisers that were off in each attempt at a load. ``Broken`` makes one fail."""
    seen, create = [], onnxruntime.InferenceSession._create_inference_session

    def watched(self, providers, options, disabled=None):
        seen.append(set(disabled or ()))
        if "Broken" in seen[-1]:
            raise RuntimeError("it broke")
        create(self, providers, options, disabled)

    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", watched)
    return seen


def script(**options):
    plugin, names = installed().backend("onnx"), {}
    exec(plugin.script(plugin.configure(options), ".onnx"), names)
    return names["run"]


def test_disabled_optimizers_reach_onnxruntime_and_add_to_bisects(path, attempts):
    options = {"disabled_optimizers": "Pad_Fusion, GeluFusion"}
    backend, model = load_backend("onnx", **options), load_model(path, "onnx")
    Session(backend, model)
    assert script(**options)(str(path), {"x": X})["y"].tolist() == [[-1, 2]]
    Session(backend.without_optimizers(["Other"]), model)
    given = {"Pad_Fusion", "GeluFusion"}
    assert attempts == [given, given, {*given, "Other"}]


def test_a_failed_load_is_not_tried_again_with_other_settings(path, attempts):
    with pytest.raises(LoadError, match="it broke"):
        Session(load_backend("onnx", disabled_optimizers="Broken"), load_model(path, "onnx"))
    assert attempts == [{"Broken"}]


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_script_does_not_fall_back_to_the_cpu(path):
    with pytest.raises(RuntimeError, match="CUDAExecutionProvider is not available"):
        script(provider="CUDAExecutionProvider")(str(path), {"x": X})
