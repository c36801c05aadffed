"""Files as release 0.1.0 wrote them. They must open, whole, for ever: never write them again."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import registry
from registry.checks.pin_file import write_constraints
from registry.project.lock import read_lock
from registry.project.manifest import ModelEntry, read_manifest
from registry.recordings import read_demo
from registry.results.history import recorded
from registry.results.store import Store

OFFLINE = registry.Settings(offline=True)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("0.1.0"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def printed():
    return json.loads(Path("results.json").read_text())["results"]


def as_printed(results, like):
    documents = (json.loads(json.dumps(vars(result))) for result in results)
    return [{name: x[name] for name in like[0]} for x in documents]


def test_the_manifest():
    manifest = read_manifest(Path("registry.toml"))
    assert manifest.indexes == {"inner": "https://packages.example.com/simple"}
    backend = manifest.backends["onnx"]
    assert (backend.versions, backend.pick) == ("==1.19.2 || ==1.20.1", "all")
    assert (backend.index, backend.options) == ("default", {"threads": 2})
    defaults = vars(ModelEntry(path=""))
    first, second = (
        {name: value for name, value in vars(model).items() if value != defaults[name]}
        for model in manifest.models
    )
    assert first == {
        "path": "detector.onnx",
        "backends": ["onnx"],
        "baseline": "onnx==1.19.2",
        "rtol": 0.01,
        "atol": 0.001,
        "shape": {"batch": 1, "image": [1, 3, 8, 8]},
        "samples": 2,
        "seed": 7,
        "deterministic": True,
    }
    assert second == {
        "path": "Walk.onnx",
        "inputs": ["in.npz"],
        "expected": ["out.npz"],
        "demo": "Walk.demo",
        "prefab": "Assets",
    }
    (known,) = manifest.expected_failures
    assert (known.backend, known.case, known.options) == ("onnx<1.19", "writers/*", {"threads": 2})
    assert manifest.audit == {"ignore": ["insecure-url"]}


def test_the_lock_is_still_current_and_keeps_every_hash():
    assert [x.changes for x in registry.resolve(check=True, offline=True)] == [()]
    text, lock = Path("registry.lock").read_text(), read_lock(Path("registry.lock"))
    hashes = {x for each in lock.releases for own in each.packages for x in own.wheels.values()}
    assert [x.version for x in lock.releases] == ["1.19.2", "1.20.1"]
    assert len(hashes) == text.count('"sha256:') > 50
    assert "onnxruntime==1.20.1" in registry.export("onnx==1.20.1", "requirements", offline=True)


def test_json_results():
    report = registry.report(["results.json"], settings=OFFLINE)
    assert as_printed(report.results, printed()) == printed()
    assert (report.safe, report.exit_code) == ({"onnx": "onnxruntime==1.19.2"}, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="the sample's project has a POSIX path")
def test_the_store(home):
    shutil.copy("results.sqlite", home)
    with closing(sqlite3.connect("results.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM outcomes")]
    store = Store()
    history, outcomes = recorded(store, Path("/project")), store.read(keys)
    assert as_printed(history[:2], printed()) == printed()
    assert [(x.platform, x.detail["imported"]) for x in history[2:]] == [("win32-amd64", True)]
    assert sorted(x.verdict for x in outcomes.values()) == ["mismatch", "pass"]
    assert [path.name for path in home.glob("*.sqlite")] == ["results.sqlite"]


def test_the_pin_is_still_known_as_ours():
    write_constraints(Path("constraints.txt"), ["onnxruntime==2  # pinned by registry: onnx"])
    assert "1.19.2" not in Path("constraints.txt").read_text()


def test_the_recording():
    arrays = read_demo("Walk.demo").arrays()
    assert arrays["rewards"].tolist() == [0, 0.5, 1]
    assert arrays["dones"].tolist() == [False, False, True]
    assert arrays["continuous_actions"].tolist() == [[0], [0.25], [0.5]]
    assert arrays["discrete_actions"].tolist() == [[0], [1], [2]]
    assert arrays["obs_0"].shape == (3, 3, 2, 4)
    assert arrays["obs_0"][:, 0, 0, 0].tolist() == pytest.approx([0, 0.2, 0.4])
    assert arrays["obs_1"].tolist() == [[0, 1], [1, 1], [2, 1]]
