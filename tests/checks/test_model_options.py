"""A model's own backend options must reach whatever runs it, and no other model."""

import shlex

import pytest

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.project.manifest import parse_manifest

MANIFEST = """
[backends.toy]
versions = ">=1"

[[models]]
path = "plain.onnx"

[[models]]
path = "fancy.onnx"
options = { mode = "fancy" }
"""


@pytest.fixture
def project(toy):
    """Release 1.1 is wrong only in the fancy mode."""
    toy.release("1.0")
    toy.release("1.1", 'if mode == "fancy": skew()')
    toy.model("plain.onnx")
    toy.model("fancy.onnx")
    toy.manifest(MANIFEST)
    return toy


def failures(document):
    return [result for result in document["results"] if result["verdict"] != "pass"]


def test_they_decide_its_verdict_its_rerun_and_the_pin(project):
    (failed,) = failures(project.json("check-model", "--pin", code=1))
    assert (failed["subject"], failed["version"]) == ("fancy.onnx", "1.1")
    assert project.pin()[0] == "toy-runtime==1.0"

    found = project.json("bisect", "fancy.onnx", code=1)
    assert found["reproducer"]

    project.manifest(MANIFEST.replace('"fancy" }', '"plain" }'))
    assert "mismatch" not in project.run("report").stdout
    assert project.run(*shlex.split(failed["rerun"])[1:]).returncode == 1


def test_the_command_line_overrides_them_but_not_for_the_pin(project):
    assert not failures(project.json("check-model", "--option", "mode=plain"))
    project.run("check-model", "--option", "mode=plain", "--pin")
    assert project.pin()[0] == "toy-runtime==1.0"


def test_a_model_is_timed_with_them(toy):
    toy.release("1.0", 'assert mode == "fancy"')
    toy.model("fancy.onnx")
    toy.manifest(MANIFEST.replace('[[models]]\npath = "plain.onnx"', ""))
    (result,) = toy.json("bench")["results"]
    assert "cost" in result["detail"]


def test_tables_and_lists_have_one_spelling():
    plugin = installed().backend("onnx")
    nested = {"provider": ["A", "B"], "config": {"session": {"x": 1}, "gone": ""}, "reload": "no"}
    values = plugin.configure(nested)
    assert values == plugin.configure({"provider": "A,B", "config.session.x": "1"})
    assert plugin.keywords(values)["config"] == {"session.x": "1"}
    assert plugin.to_repeat(values, {"config.gone": "", "device": "CPU"}) == {
        "provider": "A,B",
        "config.session.x": "1",
        "config.gone": "",
    }


def test_options_that_are_not_used_leave_earlier_fingerprints_alone():
    onnx, openvino = installed().backend("onnx"), installed().backend("openvino")
    assert set(onnx.configure({})) == {"provider", "optimization", "disabled_optimizers", "threads"}
    assert set(openvino.configure({})) == {"device", "precision", "threads"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{ colour = 1 }", "no backend has an option 'colour'"),
        ('{ optimization = "most" }', "optimization"),
        ('{ config = "a=1" }', "config is a table"),
        ("{ config.spin = true }", "must be text or a number"),
        ("{ threads.most = 1 }", "no option 'threads.most'"),
    ],
)
def test_a_bad_one_is_refused_with_its_line(options, message, tmp_path):
    text = f'[backends.onnx]\n[[models]]\npath = "m.onnx"\noptions = {options}\n'
    (error,) = parse_manifest(text, tmp_path / "registry.toml")
    assert isinstance(error, InputError)
    assert message in error.message
    assert error.line == 4
