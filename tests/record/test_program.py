"""A recorded program behaves as it does by itself."""

import os
import signal
import subprocess
import sys

import pytest

import registry
from tests.helpers.cli import registry as run_registry
from tests.helpers.toy import verdicts

RUN = 'print(ort.InferenceSession("model.onnx").run(None, {"x": x(5000)})[0].sum())\n'
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals and limits")


@pytest.fixture
def no_index(monkeypatch, tmp_path):
    (empty := tmp_path / "no-wheels").mkdir()
    monkeypatch.setenv("UV_DEFAULT_INDEX", empty.as_uri())


def test_its_output_arguments_path_and_exit_code_are_its_own(app, no_index, tmp_path):
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text("import builtins; builtins.GREETING = 'hello'")
    code = "import sitecustomize\nprint(GREETING, sitecustomize.__file__, sys.argv, sys.path)\n"
    command = [*app.write(RUN + code + "sys.exit(7)"), "--samples", "--", "a b"]
    variables = {"PYTHONPATH": str(hooks)}
    plain = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    recorded = run_registry("record", "--", *command, env=variables)
    assert (recorded.returncode, recorded.stdout) == (7, plain.stdout)
    assert "recorded: model.onnx on onnx " in recorded.stderr
    assert "are in registry-samples; git ignores it" in recorded.stderr
    assert "the lock was not written" in recorded.stderr


@posix
def test_a_disk_that_fills_costs_only_the_samples(app):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
    (model,) = app.record(limit + RUN.replace("print", "float")).models
    assert model.inputs is None
    assert "some inputs were not saved" in app.said


def test_with_no_room_to_record_at_all_the_program_still_runs(app, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(app.folder / "model.onnx"))
    assert app.record('open("ran", "w").close()').models == []
    assert (app.folder / "ran").exists()
    assert "nothing can be recorded" in app.said


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
def test_a_server_that_is_stopped_is_recorded(app, no_index, name):
    number = getattr(signal, name)
    program = app.write(RUN + "import time\nsys.stdout.flush()\ntime.sleep(60)")
    command = [sys.executable, "-m", "registry", "record", *program]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **streams) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert len(app.samples()) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-I", "-c", "pass"], "no Python was started with our PYTHONPATH"),
        (["-c", "pass"], "Python ran, but did not import onnxruntime or openvino"),
        (["-c", "import onnxruntime"], "imported onnxruntime, but loaded no model"),
    ],
)
def test_it_says_why_it_saw_no_model(app, words, cause):
    assert registry.record([sys.executable, *words], observer=app) == registry.Recording(0)
    assert cause in app.said
    assert [path.name for path in app.folder.iterdir()] == ["model.onnx"]


def test_a_program_that_fails_early_is_not_blamed_on_its_backend(app):
    assert registry.record([sys.executable, "-c", "exit(4)"], observer=app).exit_code == 4
    assert "no model was seen: the program exited with 4" in app.said


def test_a_tap_that_cannot_attach_says_so(app):
    program = "import sys; sys.modules['importlib.metadata'] = None; import onnxruntime"
    assert registry.record([sys.executable, "-c", program], observer=app).exit_code == 0
    assert "something was not recorded: onnxruntime under Python 3." in app.said


@pytest.mark.parametrize("step", ["list_models", "resolve"])
def test_a_bug_in_recording_does_not_change_the_exit_code(app, monkeypatch, step):
    def fail(*args, **kwargs):
        raise KeyError("ours")

    monkeypatch.setattr(f"registry.checks.record.command.{step}", fail)
    assert registry.record(app.write(RUN + "sys.exit(5)"), observer=app).exit_code == 5
    assert "KeyError" in app.said


def test_it_says_when_a_model_is_a_copy(app, no_index):
    program = "content = open('model.onnx', 'rb').read()\nos.remove('model.onnx')\n"
    recorded = run_registry("record", *app.write(program + "ort.InferenceSession(content)"))
    assert "that is a copy of the program's model" in recorded.stderr


def test_a_bad_command_or_manifest_is_refused_before_anything_runs(app):
    with pytest.raises(registry.InputError, match="no-such-program: cannot be run"):
        registry.record(["no-such-program"])
    (app.folder / "registry.toml").write_text("[[models]\n")
    with pytest.raises(registry.InputError, match=r"registry\.toml:1"):
        app.record('open("ran", "w").close()')
    assert not (app.folder / "ran").exists()


def test_an_outside_plugins_backend_is_recorded_and_then_checked(toy, tmp_path):
    toy.release("1.0")
    toy.release("1.1", 'if "x" in inputs and (inputs["x"] == 42).any(): skew()')
    toy.model()
    (site := tmp_path / "site").mkdir()
    (site / "toy_runtime-1.0.dist-info").mkdir()
    (site / "toy_runtime-1.0.dist-info/METADATA").write_text("Name: toy-runtime\nVersion: 1.0\n")
    (site / "toy_runtime.py").write_text(
        "class Session: pass\ndef load(path): return Session()\ndef run(session, inputs): pass\n"
    )
    program = (
        f"import sys; sys.path.append({str(site)!r}); import numpy, toy_runtime as toy\n"
        "toy.run(toy.load('model.onnx'), {'x': numpy.full((1, 3), 42, 'f')})"
    )
    assert toy.run("record", "--", sys.executable, "-c", program).returncode == 0
    assert verdicts(toy.json("check-model", code=1)) == {"1.0": "pass", "1.1": "mismatch"}
    assert toy.run("resolve", "--check").returncode == 0
