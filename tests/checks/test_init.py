import tomllib

import numpy as np
import pytest

LIMITS = {"max-slowdown": 1.25, "max-memory": 1.25}


def test_it_keeps_the_options_of_check_model(toy):
    inputs = toy.arrays("x.npz", x=np.ones((1, 3), "f4"))
    options = ["--backend=reference", f"--inputs={inputs}", "--rtol=0.5", "--deterministic"]
    options += ["--max-slowdown=9", "--max-memory=8"]
    (direct,) = toy.json("check-model", toy.model(), *options)["results"]
    assert toy.run("init", "model.onnx", *options).returncode == 0
    (kept,) = toy.json("check-model")["results"]
    assert (kept["fingerprint"], kept["stored"]) == (direct["fingerprint"], True)


def test_static_backends_shapes_and_pick(toy):
    targets = ["--backend=sentis", "--backend=toy>=1", "--pick=all"]
    run = toy.run("init", toy.model(), *targets, "--shape=x=2x3", "--baseline=toy==1.0")
    assert run.returncode == 0, run.stderr
    assert tomllib.loads((toy.folder / "registry.toml").read_text()) == {
        "backends": {"sentis": {"pick": "all"}, "toy": {"versions": ">=1", "pick": "all"}},
        "models": [{"path": "model.onnx", "baseline": "toy==1.0", "shape": {"x": [2, 3]}} | LIMITS],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rtol=1"], "no model is named"),
        (["model.onnx", "--inputs=none.npz"], "none.npz: cannot be read"),
        (["model.onnx", "--baseline=toy=1"], "not a version specifier"),
    ],
)
def test_it_writes_no_manifest_that_would_be_refused(toy, arguments, cause):
    toy.model()
    run = toy.run("init", *arguments)
    assert (run.returncode, cause in run.stderr) == (2, True), run.stderr
    assert not (toy.folder / "registry.toml").exists()


def test_it_starts_from_the_pinned_release_and_takes_up_arrays(toy):
    (toy.folder / "requirements.txt").write_text("toy-runtime==1.18.*")
    (toy.folder / "alone").mkdir()
    models = [toy.model("a.onnx"), toy.model("b.onnx"), toy.model("alone/model.onnx")]
    for name in ("a.inputs", "inputs", "alone/inputs", "alone/expected"):
        toy.arrays(f"{name}.npz")
    assert toy.run("init", *models, "--backend=toy").returncode == 0
    assert tomllib.loads((toy.folder / "registry.toml").read_text()) == {
        "backends": {"toy": {"versions": ">=1.18", "pick": "minor"}},
        "models": [
            {"path": "a.onnx", "inputs": ["a.inputs.npz"]} | LIMITS,
            {"path": "b.onnx"} | LIMITS,
            {"path": models[2], "inputs": ["alone/inputs.npz"], "expected": ["alone/expected.npz"]}
            | LIMITS,
        ],
    }


def test_a_second_init_adds_a_model_and_changes_no_other(toy):
    first, second = toy.model("a.onnx"), toy.model("b.onnx")
    toy.run("init", first, "--backend", "toy==1.18.0", "--samples", "2")
    manifest = toy.folder / "registry.toml"
    before = manifest.read_text()
    assert "lists all that was found" in toy.run("init", first, "--samples", "5").stdout
    assert manifest.read_text() == before
    assert "added b.onnx" in toy.run("init", second).stderr
    document = tomllib.loads(manifest.read_text())
    assert document["models"] == [
        {"path": "a.onnx", "samples": 2} | LIMITS,
        {"path": "b.onnx"} | LIMITS,
    ]
    assert list(document["backends"]) == ["toy"]
