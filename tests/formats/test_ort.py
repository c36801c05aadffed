"""onnxruntime's ``.ort`` files, and saving the optimised model to check that."""

import json
import random
import sys
from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import pytest

import registry
from registry.errors import InputError
from registry.formats.known import format_of
from tests.helpers.graphs import save_text_model, session

MODEL = """(float[n,4] x, bool flip) => (float[n,4] y, int64[n,1] best) {
    a = MatMul(x, w) b = Add(a, bias) c = Relu(b)
    y = If(flip) <then_branch = g1 () => (float[n,4] p) { p = Neg(c) },
                  else_branch = g2 () => (float[n,4] q) { q = LeakyRelu<alpha = 0.5>(b) }>
    best = ArgMax<axis = 1>(y)
}"""
W = np.random.default_rng(0).standard_normal((4, 4)).astype("f")


@pytest.fixture
def saved(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(
        save_text_model(tmp_path / "m.onnx", MODEL, w=W, bias=W[0]), options
    )
    return tmp_path / "m.ort"


def test_its_stand_in_computes_what_the_original_does(saved):
    stand_in = format_of(saved).read(saved).stand_in(saved.parent).model.path
    for flip in (True, False):
        inputs = {"x": W[:3], "flip": np.array(flip)}
        expected = session("reference", saved.with_suffix(".onnx")).run(inputs)
        np.testing.assert_allclose(
            session("reference", stand_in).run(inputs)["y"], expected["y"], 1e-5
        )
    assert registry.inspect(saved)["inputs"][0]["shape"] == ("n", 4)


def test_it_is_checked_against_the_reference(saved):
    model = registry.ModelCheck(saved, backends=["onnx"])
    (result,) = registry.check_model(
        [model], settings=registry.Settings(python=sys.executable)
    ).results
    assert (result.verdict, result.oracle) == ("pass", f"reference {onnx.__version__}")


def test_a_damaged_file_is_read_or_refused(saved):
    whole, chance = saved.read_bytes(), random.Random(0)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        saved.write_bytes(damaged)
        with suppress(InputError):
            assert format_of(saved).read(saved).model.outputs
    saved.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"m\.ort: a damaged or truncated"):
        format_of(saved).read(saved)


@pytest.mark.parametrize("ending", ["onnx", "ort"])
def test_a_model_with_a_side_file_is_reloaded(tmp_path, ending):
    text = "(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }"
    path = save_text_model(tmp_path / "m.onnx", text, w=np.eye(64, dtype="f"))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.data")
    backend, inputs = registry.load_backend("onnx", reload=ending), {"x": np.ones((1, 64), "f")}
    assert (backend.run(backend.load(registry.load_model(path, "onnx")), inputs)["y"] == 1).all()


@pytest.mark.corpus
def test_a_release_that_cannot_load_what_it_saved_fails(corpus):
    folder = corpus / "reports" / "ort_saved_string_table"
    truth = json.loads((folder / "truth.json").read_text())["verdicts"]
    versions = ["1.22.1", "1.23.0", "1.25.1", "1.26.0"]
    targets = [f"onnx=={version}" for version in versions]
    model = registry.ModelCheck(folder / "model.onnx", backends=targets, options={"reload": "ort"})
    results = registry.check_model([model]).results
    assert [result.verdict for result in results] == [truth[version] for version in versions]
