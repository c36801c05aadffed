"""Real projects, with pytest and setuptools, on real releases of onnxruntime."""

import json

import pytest

from registry.formats.onnx.building import build_model, node
from tests.helpers.cli import registry
from tests.helpers.index import forget_extra_indexes

pytestmark = pytest.mark.releases

PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "shop"
version = "1.0"
dependencies = ["onnxruntime==1.15.1", "numpy<2"]

[dependency-groups]
dev = ["pytest"]
"""
SHOP = """\
import numpy as np
import onnxruntime


def negate(values):
    session = onnxruntime.InferenceSession("model.onnx")
    return session.run(None, {"x": np.float32(values)})[0].tolist()
"""
TESTS = "from shop import negate\n\ndef test_negate():\n    assert negate([1, -2]) == [-1, 2]\n"


@pytest.fixture(autouse=True)
def default_index_only(tmp_path, monkeypatch):
    forget_extra_indexes(monkeypatch, tmp_path)


def write_project(folder, files):
    pair = ("float32", [2])
    model = build_model([node("Neg", "x", "y")], {"x": pair}, {"y": pair})
    (folder / "model.onnx").write_bytes(model)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def check(folder, versions):
    target = "onnx" + " || ".join(f"=={version}" for version in versions)
    before = sorted(folder.rglob("*"))
    arguments = "check-app", "--backend", target, "--format", "json", "--", "pytest", "-q"
    done = registry(*arguments, cwd=folder, env={"PYTEST_ADDOPTS": ""}, timeout=900)
    assert done.returncode == 1, done.stdout + done.stderr
    assert sorted(folder.rglob("*")) == before
    document = json.loads(done.stdout)
    assert document["findings"] == []
    return document["results"]


def test_the_release_that_made_providers_a_required_argument(tmp_path):
    files = {"pyproject.toml": PYPROJECT, "src/shop.py": SHOP, "tests/test_shop.py": TESTS}
    write_project(tmp_path, files)
    results = check(tmp_path, ["1.15.1", "1.16.0", "1.16.1"])
    assert [result["verdict"] for result in results] == ["pass", "run-error", "pass"]
    assert "providers" in "\n".join(results[1]["detail"]["tail"])


def test_the_releases_that_cannot_go_with_a_pinned_numpy(tmp_path):
    requirements = "onnxruntime==1.20.1\nnumpy==2.1.3\npytest\n"
    write_project(tmp_path, {"requirements.txt": requirements, "shop.py": SHOP, "test_a.py": TESTS})
    results = check(tmp_path, ["1.18.0", "1.18.1", "1.19.2"])
    assert [result["verdict"] for result in results] == ["unsupported", "unsupported", "pass"]
    assert "needs numpy<2, and does not declare it" in results[0]["message"]
    assert "numpy==2.1.3" in results[1]["message"]
    assert results[2]["detail"]["packages"]["numpy"] == "2.1.3"
