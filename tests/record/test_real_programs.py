"""From the built wheel: record unedited programs in environments of their own, and check them."""

import json
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import numpy as np
import pytest

import registry
from registry.errors import InputError
from registry.formats.arrays import read_samples
from tests.helpers.graphs import save_text_model
from tests.helpers.wheel import install, run

PROGRAMS = Path(__file__).with_name("programs")
THOROUGH = pytest.mark.thorough
OPENVINO_PROGRAM = """
import ctypes, numpy as np, openvino as ov
core = ov.Core()
model = core.read_model("net.onnx")
ops = {{op.get_type_name(): op for op in model.get_ops()}}
zero_a_weight = lambda: ctypes.memset(ops["Constant"].data.ctypes.data, 0, 4)
{edit}
compiled = core.compile_model(model, "CPU", {{"INFERENCE_PRECISION_HINT": "f32"}})
np.savez("output.npz", y=compiled(np.float32([[1, 0, 2], [4, 1, 0]]))[0])
"""


def record_and_check(scripts, folder, *command):
    """Return the manifest's models, and the exit code and results of a check with no flags."""
    run(scripts / "registry", "record", "--", *command, cwd=folder)
    models = tomllib.loads((folder / "registry.toml").read_text())["models"]
    check = [scripts / "registry", "check", "--format", "json"]
    checked = subprocess.run(check, cwd=folder, capture_output=True, text=True)
    assert checked.stdout, checked.stderr
    return models, checked.returncode, json.loads(checked.stdout)["results"]


def samples_of(entry, folder):
    return [arrays for _, _, arrays in read_samples([folder / entry["inputs"]], [])]


def verdicts_of(entry, results):
    return {row["version"]: row["verdict"] for row in results if row["subject"] == entry["path"]}


@pytest.mark.corpus
def test_a_program_that_is_recorded_on_a_good_release_fails_on_the_next(tmp_path, scripts, corpus):
    case = corpus / "regressions" / "ort_int64_clip"
    (tmp_path / "model.onnx").write_bytes((case / "model.onnx").read_bytes())
    python = install(tmp_path / ".venv", "onnxruntime==1.20.1") / "python"
    program = (
        "import numpy, onnxruntime, sys\n"
        "onnxruntime.InferenceSession('model.onnx').run(None, dict(numpy.load(sys.argv[1])))"
    )
    # Only so that the test builds two releases, and not every later one.
    (tmp_path / "registry.toml").write_text('[backends.onnx]\nversions = ">=1.20.1,<=1.21.0"\n')
    command = [python, "-c", program, case / "inputs.npz"]
    (entry,), code, results = record_and_check(scripts, tmp_path, *command)
    assert entry["baseline"] == "onnx==1.20.1"
    assert (code, verdicts_of(entry, results)) == (1, {"1.20.1": "pass", "1.21.0": "mismatch"})


@pytest.mark.releases
@pytest.mark.parametrize(
    "release", ["openvino", pytest.param("openvino==2024.0.0", marks=pytest.mark.thorough)]
)
def test_every_way_to_load_and_run_with_openvino(tmp_path, scripts, release):
    numpy = "numpy" if release == "openvino" else "numpy<2"
    python = install(tmp_path / ".venv", release, numpy, "onnx") / "python"
    if release != "openvino":
        (tmp_path / "registry.toml").write_text('[backends.openvino]\nversions = "==2024.0.0"\n')
    models, code, results = record_and_check(
        scripts, tmp_path, python, PROGRAMS / "with_openvino.py"
    )
    by_path, reshaped, edited, saved = models
    assert [by_path["path"], reshaped["path"], saved["path"]] == ["net.onnx", "net.onnx", "net.xml"]
    assert edited["path"].startswith("registry-samples/")
    assert reshaped["options"] == {
        "precision": "f32",
        "threads": 1,
        "properties.PERFORMANCE_HINT": "THROUGHPUT",
        "shapes.x": "[2,3]",
    }
    fills = [sample["x"].flat[0] for sample in samples_of(by_path, tmp_path)]
    assert fills == [1, 2, 3, 4, 5, 6, 7]
    assert samples_of(edited, tmp_path)[0]["x"].dtype == "uint8"
    for entry in models:
        assert set(verdicts_of(entry, results).values()) == {"pass"}
    assert code == 0


@pytest.fixture(
    scope="module", params=["openvino", pytest.param("openvino==2024.0.0", marks=THOROUGH)]
)
def openvino_python(request, tmp_path_factory):
    numpy = "numpy" if request.param == "openvino" else "numpy<2"
    return str(install(tmp_path_factory.mktemp("venv"), request.param, numpy) / "python")


def record_with_openvino(app, python, edit):
    """Record a program that reads net.onnx, edits it, runs it, and saves its output."""
    program = OPENVINO_PROGRAM.format(edit=textwrap.dedent(edit))
    (model,) = registry.record([python, "-c", program], observer=app).models
    return model


def save_net(weights):
    text = """(float[batch,3] x) => (float[batch,3] y)
        { t = Sub(x, w) u = Elu(t) y = Softmax<axis = 1>(u) }"""
    save_text_model("net.onnx", text, 13, w=np.float32(weights))


def check_against_the_program(python):
    """Return the verdicts of the manifest's models, if the program's own output is expected."""
    options = registry.ModelCheck("", expected=["output.npz"])
    report = registry.check_model(options=options, settings=registry.Settings(python=python))
    return [result.verdict for result in report.results]


@pytest.mark.releases
@pytest.mark.parametrize(
    ("edit", "shape"),
    [
        ("", None),
        ("model.reshape([2, 3])", "[2,3]"),
        ("model = model.clone(); model.reshape('[1..4,3]')", "[1..4,3]"),
        ("model = core.read_model(open('net.onnx', 'rb').read()); model.reshape([2, 3])", "[2,3]"),
    ],
)
def test_a_reshaped_model_is_checked_as_its_own_file(app, openvino_python, edit, shape):
    save_net([1, 2, 3])
    model = record_with_openvino(app, openvino_python, edit)
    assert (model.path, model.options.get("shapes.x"), app.said) == ("net.onnx", shape, "")
    assert check_against_the_program(openvino_python) == ["pass"]

    np.savez("more.npz", x=np.ones((5, 3), "f"))
    options = registry.ModelCheck("", inputs=["more.npz"])
    settings = registry.Settings(python=openvino_python)
    report = registry.check_model(options=options, settings=settings)
    assert (report.results[0].verdict == "pass") == (shape is None)


@pytest.mark.releases
@pytest.mark.parametrize(
    "edit",
    [
        "zero_a_weight()",
        "ops['Softmax'].set_attribute('axis', 0)",
        "ops['Subtract'].set_arguments(ops['Subtract'].input_values()[::-1])",
        "zero_a_weight(); model = model.clone(); model.reshape([2, 3])",
    ],
)
def test_an_edited_model_is_checked_as_it_ran_until_its_file_changes(app, openvino_python, edit):
    save_net([1, 2, 3])
    model = record_with_openvino(app, openvino_python, edit)
    assert (model.path.startswith("registry-samples/"), model.made_from) == (True, ("net.onnx",))
    assert check_against_the_program(openvino_python) == ["pass"]

    save_net([1, 2, 4])
    with pytest.raises(InputError, match=r"stale: the program made this from net\.onnx"):
        check_against_the_program(openvino_python)
    assert {result.verdict for result in registry.report().results} == {"unavailable"}
    record_with_openvino(app, openvino_python, edit)
    assert check_against_the_program(openvino_python) == ["pass"]


@pytest.mark.releases
def test_a_reshaped_model_that_is_never_run_gets_inputs_that_fit(app, openvino_python):
    program = """
        import openvino as ov
        core = ov.Core()
        model = core.read_model("model.onnx")
        model.reshape("[7..9,3]")
        compiled = core.compile_model(model, "CPU", {"CACHE_DIR": ""})
        core.import_model(compiled.export_model(), "CPU")
    """
    registry.record([openvino_python, "-c", textwrap.dedent(program)], observer=app)
    (entry,) = app.entries
    assert (entry["shape"], entry["options"]) == ({"x": [7, 3]}, {"shapes.x": "[7..9,3]"})
    assert "a model from import_model is compiled already" in app.said


@pytest.mark.models
@pytest.mark.thorough
def test_sentence_transformers(tmp_path, scripts):
    command = [sys.executable, PROGRAMS / "with_sentence_transformers.py"]
    (entry,), code, results = record_and_check(scripts, tmp_path, *command)
    assert len({sample["input_ids"].shape for sample in samples_of(entry, tmp_path)}) > 2
    assert (code, set(verdicts_of(entry, results).values())) == (0, {"pass"})


@pytest.mark.models
@pytest.mark.thorough
def test_a_decoder_that_optimum_exports_and_generates_with(tmp_path, scripts):
    command = [sys.executable, PROGRAMS / "with_optimum.py"]
    (entry,), code, results = record_and_check(scripts, tmp_path, *command)
    caches = [sample["past_key_values.0.key"].shape[2] for sample in samples_of(entry, tmp_path)]
    assert (min(caches), max(caches) > 16) == (0, True)
    assert (code, set(verdicts_of(entry, results).values())) == (0, {"pass"})
