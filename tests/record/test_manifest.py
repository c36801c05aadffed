"""Recording adds to a project, and takes nothing away."""

import subprocess
import tomllib
from importlib.metadata import version

import numpy as np
import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from registry.checks.copies import write_originals
from registry.checks.record.choosing import choose_samples
from registry.checks.record.listing import RecordedModel, _replace_stale_copy
from registry.formats.onnx.building import build_model, node
from registry.formats.onnx.file import read_onnx

WRITTEN = """\
# Our own words.
[backends.onnx]
versions = ">=1.18"  # Why so old?

[[models]]
path = "./model.onnx"  # The best one.
inputs = "ours.npz"
baseline = "onnx==1.18.1"
"""


def run_on(fill):
    return f'ort.InferenceSession("model.onnx").run(None, {{"x": x(1, {fill})}})'


def test_a_new_manifest_starts_from_the_release_in_use(app):
    app.record(run_on(1))
    manifest = tomllib.loads((app.folder / "registry.toml").read_text())
    assert manifest["backends"] == {"onnx": {"versions": f">={version('onnxruntime')}"}}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_recording_again_keeps_what_the_user_wrote_and_the_earlier_samples(app, ending):
    manifest = app.folder / "registry.toml"
    manifest.write_text(WRITTEN, newline=ending)
    app.record(run_on(1))
    once = manifest.read_bytes()
    app.record(run_on(2))
    assert manifest.read_bytes() == once
    (entry,) = app.entries
    inputs = f'["ours.npz", "{entry["inputs"][1]}"]'
    assert once.decode() == WRITTEN.replace('"ours.npz"', inputs).replace("\n", ending)
    assert [sample["x"][0, 0] for sample in app.samples()] == [2, 1]
    assert "keeps its baseline, onnx==1.18.1" in app.said


def test_an_entry_with_expected_outputs_gets_another_beside_it(app):
    written = WRITTEN + 'expected = "right.npz"\n'
    (app.folder / "registry.toml").write_text(written)
    app.record(run_on(1))
    assert (app.folder / "registry.toml").read_text().startswith(written)
    assert len(app.samples(1)) == 1


def test_a_model_does_not_inherit_options_that_the_program_did_not_use(app):
    text = '[backends.onnx]\noptions = { optimization = "none", config = { key = "1" } }\n'
    (app.folder / "registry.toml").write_text(text)
    app.record(run_on(1))
    assert app.entries[0]["options"] == {"optimization": "all", "config.key": ""}


def test_samples_that_a_retrained_model_refuses_are_dropped(app):
    app.record(run_on(1))
    signature = ("float32", ["batch", 5])
    model = build_model([node("Neg", "x", "y")], {"x": signature}, {"y": signature})
    (app.folder / "model.onnx").write_bytes(model)
    app.record('ort.InferenceSession("model.onnx").run(None, {"x": np.ones((1, 5), "f")})')
    assert [sample["x"].shape for sample in app.samples()] == [(1, 5)]


def test_git_sees_the_samples_only_when_asked(app):
    def untracked():
        return subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)

    subprocess.run(["git", "init", "-q"], check=True)
    app.record(run_on(1))
    assert untracked().split() == ["app.py", "model.onnx", "registry.toml"]
    app.record(run_on(1), git=True)
    assert app.entries[0]["inputs"] in untracked().split()


@given(
    runs=st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0, 1, 1e6])), max_size=12),
    count=st.integers(1, 6),
    most_bytes=st.integers(0, 1500),
)
def test_the_chosen_samples_are_distinct_and_fill_their_limits(app, runs, count, most_bytes):
    arrays = [np.full((rows, 3), fill, "f") for rows, fill in runs]
    np.savez("runs.npz", **{f"{number}/x": array for number, array in enumerate(arrays)})
    file = read_onnx(app.folder / "model.onnx")
    samples, _ = choose_samples([app.folder / "runs.npz"], file, count, most_bytes)
    chosen = [sample["x"].tobytes() for sample in samples]
    room = most_bytes - sum(map(len, chosen))
    assert len(set(chosen)) == len(chosen) <= count
    assert room >= 0
    left_out = {array.tobytes() for array in arrays} - set(chosen)
    assert len(chosen) == count or all(len(content) > room for content in left_out)


@pytest.mark.parametrize("limit", ["rtol = 0.1", "max-slowdown = 1.25", "max_memory = 1.25"])
def test_a_limit_is_not_moved_to_the_release_in_use(app, limit):
    (app.folder / "registry.toml").write_text(f'[[models]]\npath = "model.onnx"\n{limit}\n')
    app.record(run_on(1))
    (entry,) = app.entries
    assert "inputs" in entry
    assert "baseline" not in entry


@pytest.mark.parametrize(
    "written",
    [
        'models = [{ path = "other.onnx" }]  # Ours.\n',
        'models = [{ path = "model.onnx" }]  # Ours.\n',
        'backends.openvino.versions = ">=2024"  # Ours.\n',
        'backends = { openvino = { versions = ">=2024" } }  # Ours.\n',
        '[backends.openvino]  # Ours.\n[[models]]\npath = "a.onnx"\n[backends.torch]\n',
        '[[models]]\npath = "model.onnx"  # Ours.\n[models.options]\n',
        '[[models]]\npath = "a"\n[[apps]]\ncommand = "x"  # Ours.\n[[models]]\npath = "b"',
    ],
)
def test_any_layout_of_the_manifest_is_added_to(app, written):
    (manifest := app.folder / "registry.toml").write_text(written)
    app.record(run_on(1))
    before, after = tomllib.loads(written), tomllib.loads(manifest.read_text())
    assert "# Ours." in manifest.read_text()
    assert after["backends"] == before.get("backends", {}) | {"onnx": after["backends"]["onnx"]}
    assert after.get("apps") == before.get("apps")
    for old, new in zip(before.get("models", []), after["models"], strict=False):
        assert old.items() <= new.items()
    assert len(app.samples(-1)) == 1


def test_a_new_copy_drops_only_the_samples_that_were_recorded_for_the_stale_one(tmp_path):
    source, old = tmp_path / "net.onnx", "registry-samples/aa/net-edited.xml"
    source.write_text("before")
    write_originals(tmp_path / old, {"net.onnx": source})
    source.write_text("after")
    own = ["ours.npz", "registry-samples/hard-cases.npz"]
    inputs = ["registry-samples/net-edited-0123abcd.npz", *own]
    document = tomlkit.parse(tomlkit.dumps({"models": [{"path": old, "inputs": inputs}]}))
    new = "registry-samples/bb/net-edited.xml"
    model = RecordedModel(new, "openvino", "2026.5.1", {}, None, 0, made_from=("net.onnx",))
    _replace_stale_copy(document, model, tmp_path)
    assert document.unwrap()["models"] == [{"path": new, "inputs": own}]
