"""bfloat16 and the 8-bit floats, which samples hold as float32."""

import sys

import ml_dtypes
import numpy as np
import pytest

import registry
from registry.checks.models import prepare_models
from registry.errors import FeedError, MismatchError
from registry.execution.run import open_executor
from registry.execution.sample import Sample
from registry.project.project import find_project
from registry.worker.model import NARROW_DTYPES
from registry.worker.narrow import from_bits, to_bits
from tests.helpers.graphs import save_text_model, session
from tests.helpers.releases import locked_versions

WEIGHTS = np.random.default_rng(0).standard_normal((32, 32)).astype("f") / 6
CODES = {"bfloat16": 16, "float8e4m3fn": 17, "float8e5m2": 19}


def layer(folder, dtype):
    text = f"""({dtype}[n,32] x) => ({dtype}[n,32] y)
        {{ a = Cast<to=1>(x) b = MatMul(a, w) c = Tanh(b) y = Cast<to={CODES[dtype]}>(c) }}"""
    return save_text_model(folder / f"{dtype}.onnx", text, 19, 9, w=WEIGHTS)


@pytest.mark.parametrize("dtype", sorted(NARROW_DTYPES))
def test_every_code_has_the_value_that_ml_dtypes_gives_it(dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype))
    codes = np.arange(256**kind.itemsize, dtype=f"u{kind.itemsize}")
    values = from_bits(codes, dtype)
    np.testing.assert_array_equal(values, codes.view(kind).astype("f"))
    is_number = ~np.isnan(values)
    assert (to_bits(values, dtype) == codes)[is_number].all()
    assert np.isnan(from_bits(to_bits(values, dtype), dtype))[~is_number].all()


def test_values_cross_onnxruntime_unchanged_and_are_never_rounded_unseen(tmp_path):
    text = "(bfloat16[2] x, int64 i) => (bfloat16 y, int64 j) { y = Gather(x, i) j = Neg(i) }"
    loaded = session("onnx", save_text_model(tmp_path / "m.onnx", text))
    outputs = loaded.run({"x": np.float32([1, -2.5]), "i": np.array(1)})
    assert (outputs["y"].tolist(), outputs["j"].tolist()) == (-2.5, -1)
    with pytest.raises(FeedError, match="must be rounded first"):
        loaded.run({"x": np.float32([1, 1.001]), "i": np.array(1)})


def test_onnxruntime_passes(tmp_path):
    models = [registry.ModelCheck(layer(tmp_path, dtype), backends=["onnx"]) for dtype in CODES]
    report = registry.check_model(models, settings=registry.Settings(python=sys.executable))
    assert [result.verdict for result in report.results] == ["pass"] * 3


@pytest.mark.parametrize("dtype", ["bfloat16", "float8e4m3fn"])
def test_an_output_that_is_a_little_off_is_caught(tmp_path, dtype):
    check = registry.ModelCheck(layer(tmp_path, dtype), samples=1)
    with open_executor(find_project(tmp_path), registry.Settings()) as executor:
        selection = [(check, executor.releases(["reference"]))]
        with prepare_models(selection, executor) as subjects:
            sample = Sample.read(next(iter(subjects)).steps[0].samples[0])
    assert sample.compare(sample.expected)["exact"]
    for precision in (None, "bfloat16"):
        with pytest.raises(MismatchError):
            sample.in_precision(precision, ["y"]).compare({"y": sample.expected["y"] * 1.05})


@pytest.mark.releases
def test_openvino_passes_though_it_rounds_twice(tmp_path):
    target = f"openvino=={locked_versions('openvino')[-1]}"
    models = [registry.ModelCheck(layer(tmp_path, dtype), backends=[target]) for dtype in CODES]
    report = registry.check_model(models, settings=registry.Settings(options={"precision": "f32"}))
    assert [result.verdict for result in report.results] == ["pass"] * 3
