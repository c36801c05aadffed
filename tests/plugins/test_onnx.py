"""The adapter and the reproducer's script must run a model as the options say, or not at all."""

import numpy as np
import onnxruntime
import pytest

from registry import load_backend, load_model
from registry.errors import LoadError, UnavailableError, UnsupportedError
from registry.formats.onnx.building import node
from registry.hooks.loading import installed
from registry.runtime import Session
from tests.helpers.graphs import save_text_model, write_graph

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
    exec(plugin.script(plugin.keywords(plugin.configure(options)), ".onnx"), names)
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


def test_config_entries_and_providers_reach_the_adapter_and_the_script(path, monkeypatch):
    seen, create = [], onnxruntime.InferenceSession._create_inference_session

    def watched(self, providers, options, disabled=None):
        entry = self._sess_options.get_session_config_entry("session.disable_prepacking")
        seen.append((entry, providers, options))
        create(self, providers, options, disabled)

    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", watched)
    providers = onnxruntime.get_available_providers()[-2:]
    options = {
        "provider": providers,
        "config": {"session.disable_prepacking": 1},
        "provider_options": {"CPUExecutionProvider": {"use_arena": "0"}},
    }
    Session(load_backend("onnx", **options), load_model(path, "onnx"))
    script(**options)(str(path), {"x": X})
    own = [{"use_arena": "0"} if name == "CPUExecutionProvider" else {} for name in providers]
    assert seen == [("1", providers, own)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "AbacusProvider,CPUExecutionProvider"}, "no provider AbacusProvider"),
        ({"session.execution_mode": "a b"}, "session.execution_mode cannot be"),
        ({"dimensions.batch": "many"}, "must be a whole number"),
        ({"provider": ","}, "provider is empty"),
        ({"provider_options": {"device_id": 0}}, "not of the form ProviderName.key"),
    ],
)
def test_a_setting_is_never_left_out_quietly(options, message):
    with pytest.raises(UnavailableError, match=message):
        load_backend("onnx", **options)


def test_an_attribute_that_the_release_lacks_is_unsupported(path):
    with pytest.raises(UnsupportedError, match="cannot set haste"):
        Session(load_backend("onnx", session={"haste": "true"}), load_model(path, "onnx"))


def test_the_script_sets_attributes_and_dimensions(tmp_path):
    path = save_text_model(tmp_path / "m.onnx", "(float[n,2] x) => (float[n,2] y) { y = Neg(x) }")
    run = script(session={"execution_mode": "ORT_PARALLEL"}, dimensions={"n": 1})
    assert run(str(path), {"x": X})["y"].tolist() == [[-1, 2]]
    with pytest.raises(Exception, match="Expected: 1"):
        run(str(path), {"x": X.repeat(2, 0)})


@pytest.mark.parametrize("ending", ["onnx", "ort"])
def test_reload_runs_the_saved_file(path, ending):
    backend = load_backend("onnx", reload=ending)
    loaded = backend.load(load_model(path, "onnx"))
    assert loaded._model_path.endswith(f".saved.{ending}")
    assert backend.run(loaded, {"x": X})["y"].tolist() == [[-1, 2]]
    assert script(reload=ending)(str(path), {"x": X})["y"].tolist() == [[-1, 2]]
    assert path.with_name(f"{path.name}.saved.{ending}").is_file()
