import json
import os
import subprocess

import numpy as np
import pytest

from registry import load_model
from registry.errors import LoadError, RunError, UnavailableError, UnsupportedError
from registry.formats.onnx.building import node
from registry.hooks.loading import installed
from registry.worker.compare import compare
from tests.helpers.graphs import write_graph
from tests.helpers.public_policies import check_policies
from tests.helpers.releases import locked_versions, open_worker, worker_for

RUN = "registry.runtime.cases:run_model"
NEWEST = f"openvino=={locked_versions('openvino')[-1]}"
OLDEST = f"openvino=={locked_versions('openvino')[0]}"
X = np.array([[1, -2]], np.float32)


def floats(*names):
    return dict.fromkeys(names, np.float32)


@pytest.fixture
def renaming(tmp_path):
    """OpenVINO drops ``unused``, and gives ``a`` the name ``y``."""
    inputs = {"unused": 5 * X, "a": X, "b": 2 * X}
    nodes = [node("Dropout", "a", "y"), node("Neg", "b", "z")]
    return write_graph(tmp_path, nodes, inputs, floats("z", "y")), inputs, {"y": X, "z": -2 * X}


def test_the_host_traces_each_name_to_an_input(renaming):
    origins = load_model(renaming[0], "openvino").prepared
    assert origins == {"unused": "unused", "a": "a", "b": "b", "y": "a", "z": "b"}


@pytest.mark.releases
@pytest.mark.parametrize("target", ["openvino==2023.0.0", NEWEST])
def test_the_adapter_hides_the_differences_between_releases(target, renaming, tmp_path):
    path, inputs, expected = renaming
    with worker_for(target) as call:
        assert compare(call(RUN, model=path, inputs=inputs), expected)["exact"]
        with pytest.raises(RunError, match="no value for the input b"):
            call(RUN, model=path, inputs={"unused": X, "a": X})

        path = write_graph(tmp_path, [node("Det", "x", "y")], {"x": X}, floats("y"))
        with pytest.raises(UnsupportedError, match="Det"):
            call(RUN, model=path, inputs={"x": X})

        weights = {"w": np.ones(3, np.float32)}
        path = write_graph(tmp_path, [node("Add", "x w", "y")], {"x": X}, floats("y"), weights)
        with pytest.raises(LoadError, match="shapes are inconsistent"):
            call(RUN, model=path, inputs={"x": X})


@pytest.mark.releases
def test_a_missing_device_is_unavailable(renaming):
    with (
        worker_for(NEWEST, options={"device": "abacus"}) as call,
        pytest.raises(UnavailableError, match="no device ABACUS"),
    ):
        call(RUN, model=renaming[0], inputs=renaming[1])


@pytest.mark.releases
@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
def test_a_precision_is_used_or_refused_and_never_replaced(precision, tmp_path):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 64, 64)).astype(np.float32)
    path = write_graph(tmp_path, [node("MatMul", "x w", "y")], {"x": x}, floats("y"), {"w": w})
    least, most = {"f32": (0, 1e-4), "f16": (1e-3, 0.05), "bf16": (0.05, 1)}[precision]
    with worker_for(NEWEST, options={"precision": precision}) as call:
        try:
            y = call(RUN, model=path, inputs={"x": x})["y"]
        except UnavailableError as error:
            if precision != "f32" and f"cannot compute in {precision}" in str(error):
                pytest.skip(str(error))
            raise
    assert least <= np.abs(y - x @ w).max() < most


@pytest.mark.releases
def test_properties_reach_openvino(renaming):
    path, inputs, expected = renaming
    with worker_for(NEWEST, options={"properties": {"PERFORMANCE_HINT": "THROUGHPUT"}}) as call:
        assert compare(call(RUN, model=path, inputs=inputs), expected)["exact"]
    with (
        worker_for(NEWEST, options={"properties.PERFORMANCE_HINT": "HASTE"}) as call,
        pytest.raises(LoadError, match="HASTE"),
    ):
        call(RUN, model=path, inputs=inputs)


@pytest.mark.releases
@pytest.mark.parametrize(
    "properties", [{"INFERENCE_PRECISION_HINT": "bf16"}, {"EXECUTION_MODE_HINT": "ACCURACY"}]
)
def test_the_reported_precision_is_the_one_that_the_properties_give(properties, tmp_path):
    x, w = np.random.default_rng(0).standard_normal((2, 64, 64)).astype(np.float32)
    path = write_graph(tmp_path, [node("MatMul", "x w", "y")], {"x": x}, floats("y"), {"w": w})
    with open_worker(NEWEST, options={"properties": properties}) as worker:
        worker.load(load_model(path, "openvino"))
        error = np.abs(worker.run({"x": x}).outputs["y"] - x @ w).max()
        assert (worker.precision is None) == (error < 1e-4)


@pytest.mark.releases
@pytest.mark.parametrize(("target", "unused"), [(OLDEST, ""), (NEWEST, "unused=x")])
def test_the_script_needs_only_numpy_and_openvino(target, unused, renaming):
    path, _, expected = renaming
    plugin = installed().backend("openvino")
    with open_worker(target) as worker:
        worker.load(load_model(path, "openvino"))

    def outputs(path, feed):
        source = f"""{plugin.script(plugin.keywords({}), ".onnx")}
import json, numpy
x = numpy.array({X.tolist()}, "float32")
outputs = run({str(path)!r}, dict({feed}))
print(json.dumps({{name: y.tolist() for name, y in outputs.items()}}))
"""
        command = [worker.release.environment.python, "-I", "-c", source]
        variables = {**os.environ, **plugin.environment}
        return json.loads(subprocess.check_output(command, env=variables))

    assert outputs(path, f"b=2 * x, a=x, {unused}") == {k: y.tolist() for k, y in expected.items()}
    if target == NEWEST:
        words = np.array(["a", "é"], object)
        twice = node("Concat", "s s", "t", axis=0)
        path = write_graph(path.parent, [twice], {"s": words}, {"t": object})
        assert outputs(path, f"s=numpy.array({words.tolist()}, object)") == {"t": ["a", "é"] * 2}


@pytest.mark.corpus
def test_every_valid_policy_runs_on_the_newest_release(corpus, tmp_path):
    driver = "tests.helpers.decisions:make_decisions"
    with worker_for(NEWEST, options={"precision": "f32"}) as call:
        check_policies(corpus, tmp_path, lambda path: call(driver, model=path))
