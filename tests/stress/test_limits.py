"""Each limit in docs/limits.md, through the real command, under caps on memory and time."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.helpers.index import forget_installer_settings
from tests.helpers.oversized import TRIALS

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.stress


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """In an empty folder, and with no index but those that a trial makes."""
    monkeypatch.chdir(tmp_path)
    forget_installer_settings(monkeypatch)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    # Each thread reserves address space, which would make the cap depend on the machine.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    yield
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        path.unlink()


def capped(command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    done = subprocess.run(
        [sys.executable, "-m", "registry", *command.split()],
        capture_output=True,
        text=True,
        preexec_fn=cap,
        timeout=300,
    )
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode in range(4), said[-500:]
    assert not any(word in said for word in ("Traceback", "out of memory")), said[-500:]
    return done.returncode, said


@pytest.mark.parametrize("name", TRIALS)
def test_past_the_limit_is_refused_quickly(name):
    trial = TRIALS[name]
    code, said = capped(trial.command())
    assert trial.refusal in said
    assert code == 2


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("registry.toml", "resolve"),
        ("r.json", "report r.json"),
        ("m.onnx", "inspect m.onnx"),
        ("a.demo", "inspect a.demo"),
        ("token", "serve --token-file token"),
    ],
)
@pytest.mark.parametrize(
    "make", [os.mkfifo, partial(os.symlink, "/dev/zero")], ids=["pipe", "zero"]
)
def test_a_pipe_or_device_is_refused(name, command, make):
    make(name)
    code, said = capped(command)
    assert f"{name}: not a regular file" in said
    assert code == 2
