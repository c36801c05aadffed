"""docs/plugins.md lists exactly the public fields, and its examples work."""

import dataclasses
import re
from pathlib import Path

import pytest

import registry
from registry import hooks

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text("utf-8")
SUITE, DEBUGGING, RECORDER, STATIC_BACKEND = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("name", [name for name in hooks.__all__ if name != "hookimpl"])
def test_a_class_has_the_fields_that_are_listed(name):
    section = PAGE.partition(f"## `{name}`\n")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", section, re.M)))
    assert sorted(listed) == sorted(x.name for x in dataclasses.fields(getattr(hooks, name)))


def test_the_examples_add_a_suite_and_a_static_backend(toy, install):
    install({"mine.py": SUITE + STATIC_BACKEND})
    (case,) = registry.check_backend(["reference"], suites=["edges"])
    assert (case.subject, case.verdict) == ("edges/relu-negative", "pass")
    models = [toy.model("neg.onnx"), toy.model("relu.onnx", ["Relu"])]
    results = registry.check_model(
        models, options=registry.ModelCheck("", backends=["chip"])
    ).results
    assert [(x.verdict, x.static) for x in results] == [("unsupported", True), ("pass", True)]


def test_the_debugging_example_runs_an_adapter_here(toy, capsys):
    toy.model()
    exec(DEBUGGING, {})
    assert "[[-1., -2., -3.]]" in capsys.readouterr().out


def test_the_recorder_example_is_the_one_that_the_tests_record_with():
    recorder = Path(__file__).parents[1] / "helpers/toy_plugin/toy_backend/recorder.py"
    assert RECORDER in recorder.read_text("utf-8")
