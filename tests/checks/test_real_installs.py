"""Real releases, real pip and uv, clean environments: what they install must run the model."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import onnx.parser
import pytest
from uv import find_uv_bin

import registry
from registry.environments.environment import python_in
from registry.environments.interpreters import find_interpreter
from registry.hooks.loading import installed
from registry.packages import uv
from registry.packages.python.indexes import Indexes, run_uv
from registry.support.observer import SILENT
from tests.helpers.cli import registry as command
from tests.helpers.cli import registry_json
from tests.helpers.index import forget_extra_indexes
from tests.helpers.server import server_process

pytestmark = pytest.mark.releases

PYTHONS = (10, 11)
HEAD = '<ir_version: 8, opset_import: ["": 13]> g '
# onnxruntime 1.20 fuses these two nodes wrongly.
PADDED = """(float[1,1,4,4] x) => (float[1,1,4,4] y) <int64[8] p = {0,0,1,1,0,0,1,1}>
    { a = Pad(x, p) y = AveragePool<kernel_shape=[3,3]>(a) }"""
SCALAR = "(float x) => (float y) <float one = {1}> { y = Add(x, one) }"
RUN_ONNX = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
y = session.run(None, {"x": numpy.ones((1, 1, 4, 4), "f")})[0]
print(onnxruntime.__version__, round(float(y[0, 0, 0, 0]), 3))
"""
RUN_OPENVINO = """
import numpy, openvino
print(float(openvino.Core().compile_model("model.onnx", "CPU")({"x": numpy.array(2, "f")})[0]))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forget_extra_indexes(monkeypatch, tmp_path)


def save(graph):
    onnx.save(onnx.parser.parse_model(HEAD + graph), "model.onnx")


def install_and_run(tool, minor, index, arguments, script):
    """Install into a new environment with no settings but the index, and run a script there."""
    folder = Path(f"env-{os.urandom(4).hex()}").absolute()
    variables = {name: x for name, x in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    variables["PIP_CONFIG_FILE"] = os.devnull
    base = find_interpreter([minor], offline=True, observer=SILENT)
    assert base, f"this test needs Python 3.{minor}"
    python = str(python_in(folder))
    installers = {
        "pip": [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"],
        "uv": [find_uv_bin(), "pip", "install", "-q", "--no-config", "--python", python],
    }
    for words in (
        [find_uv_bin(), "venv", "-q", "--no-config", "--python", base.path, folder],
        [*installers[tool], "--index-url", index, *arguments],
        [python, "-c", script],
    ):
        done = subprocess.run(words, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_only_safe_release_runs_from_the_pin_and_from_the_index(tmp_path):
    save(PADDED)
    (tmp_path / "registry.toml").write_text(
        'pythons = ["3.10", "3.11"]\nmodels = [{ path = "model.onnx" }]\n'
        'backends.onnx.versions = ["==1.17.3", "==1.20.1"]\n'
    )
    assert command("resolve").returncode == 0
    assert registry_json("check", "--pin", code=1)["safe"] == {"onnx": "onnxruntime==1.17.3"}
    assert command("check", "-c", "constraints.txt").returncode == 0
    with server_process(tmp_path) as server:
        assert len(server.files("onnxruntime")) == len(PYTHONS)
        ways = {
            Indexes()["default"].url: ["onnxruntime", "-c", "constraints.txt"],
            f"{server.url}/verified/simple/": ["onnxruntime"],
        }
        for index, arguments in ways.items():
            for tool in ("pip", "uv"):
                for minor in PYTHONS:
                    said = install_and_run(tool, minor, index, arguments, RUN_ONNX)
                    assert said == "1.17.3 0.444"


@pytest.mark.parametrize("version", ["2023.3.0", "2024.0.0"])
def test_openvinos_bound_is_found_without_the_table_and_its_pin_runs(
    tmp_path, monkeypatch, version
):
    save(SCALAR)
    monkeypatch.setitem(
        installed().backends, "openvino", replace(installed().backend("openvino"), bounds={})
    )
    check = registry.ModelCheck("model.onnx", backends=[f"openvino=={version}"])
    assert registry.check_model([check], pin=True).exit_code == 0
    assert "\nnumpy<2  #" in (tmp_path / "constraints.txt").read_text()
    index, arguments = Indexes()["default"].url, ["openvino", "-c", "constraints.txt"]
    for tool in ("pip", "uv"):
        for minor in PYTHONS:
            assert install_and_run(tool, minor, index, arguments, RUN_OPENVINO) == "3.0"


def test_a_pin_for_an_old_and_a_new_release_installs_on_each_of_their_pythons(tmp_path):
    save(PADDED)
    registry_json("check-model", "model.onnx", "--backend=onnx==1.18.0||==1.32.0", "--pin")
    for python, wanted in {"3.10": ("1.18.0", "1."), "3.13": ("1.32.0", "2.")}.items():
        words = [
            find_uv_bin(),
            "pip",
            "compile",
            "-",
            "-c",
            "constraints.txt",
            "--python",
            sys.executable,
        ]
        words += ["--python-version", python, "--only-binary", ":all:"]
        solved = subprocess.run(words, input="onnxruntime", capture_output=True, text=True).stdout
        assert f"onnxruntime=={wanted[0]}" in solved
        assert f"numpy=={wanted[1]}" in solved
    registry_json("check-model", "model.onnx", "--backend=onnx", "-c", "constraints.txt")


@pytest.mark.parametrize(
    ("backend", "requirement"),
    [("onnx", "onnxruntime==1.32.0"), ("openvino", "openvino==2026.5.1")],
)
def test_a_release_passes_beside_the_oldest_packages_that_it_allows(backend, requirement):
    """This is why the verified index keeps old versions on offer."""
    uv.isolated("venv", "--python", sys.executable, "oldest")
    words = "pip", "install", "--python=oldest", "--resolution=lowest", "--only-binary=:all:"
    run_uv([Indexes()["default"]], *words, requirement, stdin="", offline=False)
    run = command("check-backend", backend, "--python", "oldest")
    assert run.returncode == 0, run.stdout


def test_the_gate_names_numpy_and_checks_another_distribution(tmp_path):
    save(PADDED)
    gate = "check-model", "model.onnx", "--backend=onnx", "-c", "r.txt"
    (tmp_path / "r.txt").write_text("onnxruntime==1.17.3")
    (finding,) = registry_json(*gate, code=1)["findings"]
    assert "onnx 1.17.3 does not work beside numpy 2." in finding["message"]

    (tmp_path / "r.txt").write_text("onnxruntime==1.21.1\nonnxruntime-openvino==1.20.0")
    run = command(*gate)
    assert "FAILED model.onnx: mismatch on onnxruntime-openvino 1.20.0" in run.stdout
    assert (run.returncode, "provider=CPUExecutionProvider" in run.stdout) == (1, True)
