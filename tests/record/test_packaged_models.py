"""A model that comes in a package is found by a teammate, whose environment is elsewhere."""

import shutil
import sys

import pytest

import registry
from registry.project.model_check import manifest_checks
from registry.project.project import find_project

PORTABLE = "site-packages/sorter/models/model.onnx"


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


def install(app, environment, site="lib/python3.11/site-packages"):
    """Lay out an environment with a package that carries the model, and return that file."""
    file = environment / site / "sorter/models/model.onnx"
    file.parent.mkdir(parents=True)
    (environment / "pyvenv.cfg").touch()
    return shutil.copyfile(app.folder / "model.onnx", file)


def record(app, file, fill=1):
    app.record(f'ort.InferenceSession({str(file)!r}).run(None, {{"x": x(1, {fill})}})')


def checked_file(app):
    (check,) = manifest_checks(find_project(app.folder))
    return check.path


def check(app):
    return registry.check_model([], settings=registry.Settings(python=sys.executable, observer=app))


@pytest.mark.parametrize("site", ["lib/python3.13/site-packages", "Lib/site-packages"])
def test_a_teammate_checks_and_records_the_same_entry(app, site):
    record(app, install(app, app.folder / ".venv"))
    (entry,) = app.entries
    assert entry["path"] == PORTABLE
    shutil.rmtree(app.folder / ".venv")
    theirs = install(app, app.folder / "env", site)
    assert checked_file(app) == theirs
    record(app, theirs, 2)
    assert app.entries == [entry]
    assert len(app.samples()) == 2


def test_a_check_says_which_environment_it_took_the_model_from(app, monkeypatch, tmp_path):
    record(app, install(app, app.folder / ".venv"))
    active = install(app, tmp_path / "active")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    (result,) = check(app).results
    assert (result.subject, result.verdict) == (PORTABLE, "pass")
    assert f"is taken from {active.parents[2]}" in app.said


def test_an_environment_that_would_not_be_found_is_named_in_full(app):
    install(app, app.folder / ".venv")
    used = install(app, app.folder / "other")
    record(app, used)
    assert app.entries[0]["path"] == f"other/lib/python3.11/{PORTABLE}"
    assert checked_file(app) == used


def test_a_whole_path_that_is_gone_falls_back_and_keeps_its_entry(app):
    written = f"/home/someone/env/lib/python3.9/{PORTABLE}"
    (app.folder / "registry.toml").write_text(f'[[models]]\npath = "{written}"\n')
    record(app, file := install(app, app.folder / ".venv"))
    assert [entry["path"] for entry in app.entries] == [written]
    assert checked_file(app) == file


def test_a_model_that_the_package_dropped_is_not_taken_from_an_older_environment(app):
    record(app, file := install(app, app.folder / ".venv"))
    install(app, app.folder / "old")
    file.unlink()
    with pytest.raises(registry.InputError, match="there is no such file") as raised:
        check(app)
    assert "It comes with the package sorter" in raised.value.hint


def test_a_clone_without_the_samples_is_told_how_to_get_them(app):
    record(app, "model.onnx")
    shutil.rmtree(app.folder / "registry-samples")
    with pytest.raises(registry.InputError, match="there is no such file") as raised:
        check(app)
    assert "--git" in raised.value.hint
