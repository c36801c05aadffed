import sys
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

import registry
from registry.formats.arrays import read_samples
from registry.formats.onnx.building import build_model, node

PRELUDE = """\
import os, sys, numpy as np, onnxruntime as ort
def x(rows, fill=1):
    return np.full((rows, 3), fill, np.float32)
"""


@dataclass
class App(registry.Observer):
    """A project with a model that negates, and a program to record."""

    folder: Path
    said: str = ""

    def warn(self, message):
        self.said += f"{message}\n"

    note = warn

    def write(self, code):
        (self.folder / "app.py").write_text(PRELUDE + textwrap.dedent(code))
        return [sys.executable, "app.py"]

    def record(self, code, **options):
        self.said = ""
        recording = registry.record(self.write(code), observer=self, **options)
        assert recording.exit_code == 0
        return recording

    @property
    def entries(self):
        return tomllib.loads((self.folder / "registry.toml").read_text())["models"]

    def samples(self, entry=0):
        files = self.entries[entry]["inputs"]
        path = self.folder / (files if isinstance(files, str) else files[-1])
        return [arrays for _, _, arrays in read_samples([path], [])]


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Its lock is left alone, which spares each test an index."""
    (folder := tmp_path / "app").mkdir()
    signature = ("float32", ["batch", 3])
    model = build_model([node("Neg", "x", "y")], {"x": signature}, {"y": signature})
    (folder / "model.onnx").write_bytes(model)
    monkeypatch.chdir(folder)
    monkeypatch.setattr("registry.checks.record.command.resolve", lambda *args, **kwargs: [])
    return App(folder)
