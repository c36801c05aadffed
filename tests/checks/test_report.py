import json
from dataclasses import replace

import numpy as np
import pytest
from packaging.requirements import Requirement

from registry import InputError, ModelCheck, Observer, Settings, check_backend, check_model
from registry.checks.report import report
from registry.execution import fingerprints
from registry.results.history import record, recorded
from registry.results.merging import is_stale
from registry.results.store import Store
from tests.helpers.results import result, save

MANIFEST = '[backends.reference]\n[[models]]\npath = "model.onnx"\n'


class Heard(Observer):
    def __init__(self):
        self.said = []
        self.note = self.warn = self.said.append


def shown():
    return {x.subject: "stale" if is_stale(x) else x.verdict for x in report().results}


def test_the_range_admits_only_what_passed_on_every_platform(toy):
    versions = ["1.0", "1.1", "1.1.1", "1.2", "1.3", "1.4", "1.5", "1.6"]
    for version in versions:
        toy.release(version)
    linux = [result(x) for x in ("1.0", "1.1", "1.3", "1.4", "1.5")]
    windows = [replace(x, platform="win32-amd64") for x in linux if x.version != "1.4"]
    windows[2] = replace(windows[2], verdict="crash")
    save(toy.folder / "linux.json", linux)
    save(toy.folder / "windows.json", windows)
    document = toy.json("report", "*.json", code=1)
    assert len(document["results"]) == 9
    safe = Requirement(document["safe"]["toy"])
    assert (safe.name, [*safe.specifier.filter(versions)]) == ("toy-runtime", ["1.0", "1.1", "1.5"])
    assert report().results == []


def test_without_the_index_the_range_is_one_release(toy):
    path, heard = save(toy.folder / "r.json", [result("1.0"), result("1.2")]), Heard()
    found = report([path], settings=Settings(offline=True, observer=heard))
    assert (found.safe, found.exit_code) == ({"toy": "toy-runtime==1.2"}, 0)
    assert "only the newest safe toy" in heard.said[0]


def test_static_and_unknown_backends(toy):
    static = result("4.2.0-exp.1", backend="barracuda", static=True)
    unknown = [result(x, backend="other") for x in ("1.0", "2.0", "nightly")]
    assert report([save(toy.folder / "r.json", [static, *unknown])]).safe == {"other": "==2.0"}


def test_exit_codes(toy):
    finding = {"rule": "lock-out-of-date", "severity": "error", "file": "l", "message": "m"}
    assert report().exit_code == 3
    assert report([save(toy.folder / "r.json", [result(verdict="unavailable")])]).exit_code == 3
    assert report([save(toy.folder / "r.json", [result()], findings=[finding])]).exit_code == 1
    assert toy.run("report", "missing.json").returncode == 2
    with pytest.raises(InputError, match="nothing to import"):
        report(store=True)


def test_a_listed_model_goes_stale_and_comes_back(toy):
    toy.manifest(MANIFEST)
    toy.model()
    check_model()
    assert shown() == {"model.onnx": "pass"}
    toy.model(operators=["Abs"])
    assert shown() == {"model.onnx": "stale"}
    assert (report().safe, report().exit_code) == ({"reference": None}, 3)
    check_model()
    toy.model()
    assert shown() == {"model.onnx": "pass"}
    toy.manifest(f"{MANIFEST}rtol = 0.0")
    assert shown() == {"model.onnx": "stale"}
    toy.manifest(f'{MANIFEST}[[models]]\npath = "{toy.model("new.onnx", ["Relu"])}"')
    assert shown() == {"model.onnx": "pass", "new.onnx": "unavailable"}
    (toy.folder / "model.onnx").unlink()
    assert shown() == {"model.onnx": "stale", "new.onnx": "unavailable"}


def test_a_manifest_that_names_no_backend_still_asks_for_all_its_models(toy):
    models = toy.model(), toy.model("second.onnx", ["Abs"])
    toy.manifest("".join(f'[[models]]\npath = "{model}"\n' for model in models))
    check_model(["model.onnx"], options=ModelCheck("", backends=["reference"]))
    assert shown() == {"model.onnx": "pass", "second.onnx": "unavailable"}
    assert report().safe == {"reference": None}


def test_a_backend_that_the_manifest_does_not_name_gets_no_safe_range(toy):
    toy.manifest(MANIFEST.replace("reference", "toy"))
    check_model([toy.model()], options=ModelCheck("", backends=["reference"]))
    found = report()
    assert (found.safe, [result.detail["experiment"] for result in found.results]) == ({}, [True])


def test_a_pass_under_earlier_rules_is_stale(toy, monkeypatch):
    toy.manifest(MANIFEST)
    toy.model()
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "RULES_VERSION", 1)
        check_model()
    assert (shown(), report().exit_code) == ({"model.onnx": "stale"}, 3)


def test_a_model_outside_any_manifest_goes_stale_too(toy):
    given = ModelCheck(toy.model("a b.onnx"), inputs=[toy.arrays("x.npz", x=np.ones((1, 3), "f4"))])
    made = ModelCheck(toy.model(), shape={"batch": 2}, seed=3, rtol=0.5, deterministic=True)
    check_model([given, made], options=ModelCheck("", backends=["reference"]))
    assert shown() == {"a b.onnx": "pass", "model.onnx": "pass"}
    toy.arrays("x.npz", x=np.zeros((1, 3), "f4"))
    assert shown() == {"a b.onnx": "stale", "model.onnx": "pass"}
    (toy.folder / "model.onnx").unlink()
    assert shown() == {"a b.onnx": "stale"}


@pytest.mark.parametrize(("folder", "typed"), [(".", "./model.onnx"), ("sub", "../model.onnx")])
def test_a_listed_model_is_the_same_however_its_path_was_typed(toy, monkeypatch, folder, typed):
    toy.manifest(MANIFEST)
    toy.model()
    (toy.folder / "sub").mkdir()
    monkeypatch.chdir(folder)
    check_model([typed])
    assert shown() == {"model.onnx": "pass"}
    monkeypatch.chdir(toy.folder)
    assert (shown(), report().exit_code) == ({"model.onnx": "pass"}, 0)
    toy.model(operators=["Abs"])
    assert shown() == {"model.onnx": "stale"}
    check_model()
    assert shown() == {"model.onnx": "pass"}


def test_a_model_checked_in_a_subfolder_is_not_lost_or_taken_for_another(toy, monkeypatch):
    toy.manifest(MANIFEST)
    toy.model()
    (toy.folder / "sub").mkdir()
    toy.model("sub/model.onnx", ["Abs"])
    monkeypatch.chdir("sub")
    check_model(["model.onnx"])
    monkeypatch.chdir(toy.folder)
    assert shown() == {"sub/model.onnx": "pass", "model.onnx": "unavailable"}
    toy.model("sub/model.onnx", ["Relu"])
    assert shown()["sub/model.onnx"] == "stale"


def test_another_checkouts_path_to_a_listed_model(toy):
    toy.manifest(MANIFEST)
    toy.model()
    theirs = replace(check_model().results[0], subject="C:/ci/model.onnx", platform="win32-amd64")
    report([save(toy.folder / "r.json", [theirs])], store=True)
    assert [(x.subject, x.verdict) for x in report().results] == [("model.onnx", "pass")] * 2


def remember(toy, *results):
    store = Store()
    record(store, toy.folder, results)


def test_a_suite_outside_any_manifest_goes_stale_too(toy):
    first, second, _ = check_backend(["reference"], suites=["signs"])
    remember(toy, replace(first, version="0.1", fingerprint="older code"))
    remember(toy, replace(second, subject="signs/removed"))
    found = report().results
    assert [(x.version, x.subject) for x in found if is_stale(x)] == [("0.1", first.subject)]
    assert len(found) == 4


def test_a_rebuilt_wheel_makes_its_results_stale(toy):
    toy.manifest()
    toy.release("1.0")
    assert toy.run("resolve").returncode == 0
    check_backend(["toy"], suites=["signs/abs"])
    assert shown() == {"signs/abs": "pass"}
    toy.release("1.0", "skew()")
    assert toy.run("resolve", "--upgrade").returncode == 0
    assert shown() == {"signs/abs": "stale"}


def test_expected_failures_are_judged_by_the_manifest_as_it_is_now(toy):
    remember(toy, result(subject="signs/abs", verdict="crash", expected=True, reason="known"))
    assert [x.status for x in report().results] == ["failed"]
    toy.manifest('[[expected-failures]]\nbackend = "toy"\ncase = "signs/abs"\nreason = "again"')
    assert [(x.status, x.reason) for x in report().results] == [("expected", "again")]


@pytest.mark.parametrize(
    ("failed", "passed", "verdict"),
    [
        ({}, {"python": "3.12.1"}, "crash"),
        ({}, {"wheels": ()}, "crash"),
        ({"wheels": (), "checked": "2026-03"}, {}, "crash"),
        ({"wheels": ()}, {}, "pass"),
        ({}, {"python": "3.11.9", "wheels": ("rebuilt",)}, "pass"),
    ],
)
def test_a_pass_elsewhere_hides_no_failure(toy, failed, passed, verdict):
    first = result(subject=toy.model(), python="3.11.7", wheels=("a",), checked="2026-01")
    remember(toy, replace(first, verdict="crash", **failed))
    remember(toy, replace(first, checked="2026-02", **passed))
    assert shown() == {"model.onnx": verdict}


def test_a_stored_pass_does_not_undo_a_later_imported_failure(toy):
    toy.manifest(MANIFEST)
    toy.model()
    crash = replace(check_model().results[0], verdict="crash", checked="2999-01-01T00:00:00Z")
    report([save(toy.folder / "r.json", [crash])], store=True)
    assert check_model().results[0].stored
    assert shown() == {"model.onnx": "crash"}
    check_model(settings=Settings(fresh=True))
    assert shown() == {"model.onnx": "pass"}


def test_an_import_is_all_or_nothing_and_keeps_no_unavailable(toy):
    good = save(toy.folder / "a.json", [result(), result("1.1", verdict="unavailable")])
    bad = save(toy.folder / "b.json", [result("1.2"), result("1.3", verdict="fine")])
    with pytest.raises(InputError):
        report([good, bad], store=True)
    assert report().results == []
    run = toy.run("report", "--import", good, "--format=json")
    assert (run.returncode, len(json.loads(run.stdout)["results"])) == (3, 2)
    assert "imported 1 of 2" in run.stderr
    assert "verify nothing" in run.stderr
    assert [x.version for x in report().results] == ["1.0"]


@pytest.mark.parametrize(
    ("checked", "verdict"),
    [("2026-01-01T00:00:00Z", "crash"), ("", "crash"), ("2026-03-01T00:00:00Z", "pass")],
)
def test_only_a_later_pass_overturns_a_failure(toy, checked, verdict):
    failure = result(verdict="crash", checked="2026-02-01T00:00:00Z")
    for each in (failure, result(checked=checked)):
        report([save(toy.folder / "r.json", [each])], store=True)
    assert shown() == {"m.onnx": verdict}


def test_an_import_keeps_each_pythons_wheels_unless_one_fails(toy):
    def imported(*results):
        report([save(toy.folder / "r.json", results)], store=True)
        store = Store()
        return [(x.python, x.verdict) for x in recorded(store, toy.folder)]

    passes = [result(python="3.11"), result(python="3.12")]
    assert imported(*passes) == [("3.11", "pass"), ("3.12", "pass")]
    crash = result(python="3.11", verdict="crash")
    assert imported(crash, result(python="3.13")) == [("3.12", "pass"), ("3.11", "crash")]
    imported(result(python="3.10"))
    assert shown() == {"m.onnx": "crash"}


def test_an_import_that_cannot_be_stored_is_an_error(toy, home):
    home.rmdir(), home.touch()
    run = toy.run("report", "--import", save(toy.folder / "r.json", [result()]))
    assert run.returncode == 3
    assert "could not be stored" in run.stderr


def test_a_release_that_left_the_lock_is_shown_until_it_is_stale(toy):
    for version, fault in {"1.0": "", "1.1": "skew()", "2.0": ""}.items():
        toy.release(version, fault)
    models = f'[[models]]\npath = "{toy.model()}"\n'
    toy.manifest(f'[backends.toy]\nversions = ">=2"\n{models}')
    toy.run("resolve")
    check_model(options=ModelCheck("", backends=["toy>=1"]))
    assert [x.version for x in report().results] == ["1.0", "1.1", "2.0"]
    toy.manifest(f'[backends.toy]\nversions = ">=2"\n{models}[[models]]\npath = "b.onnx"')
    toy.model("b.onnx", ["Abs"])
    check_model()
    assert {(x.version, x.verdict) for x in report().results} == {
        ("1.1", "mismatch"),
        ("2.0", "pass"),
    }
    toy.model(operators=["Relu"])
    assert report().exit_code == 3
    check_model()
    assert (report().safe, report().exit_code) == ({"toy": "toy-runtime==2.0"}, 0)


def test_an_experiment_on_one_release_costs_the_others_nothing(toy):
    toy.release("1.0", "if mode == 'fancy': skew()")
    toy.release("1.1")
    toy.release("1.2", "if 'Abs' in operators: skew()")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    toy.run("resolve")
    check_model()
    on = {x: ModelCheck("", backends=[f"toy=={x}"]) for x in ("1.0", "1.2")}
    check_model(options=on["1.0"], settings=Settings(options={"mode": "fancy"}))
    assert report().safe == {"toy": "toy-runtime>=1.0,<=1.2"}
    check_model([toy.model("other.onnx", ["Abs"])], options=on["1.2"])
    heard = Heard()
    assert report(settings=Settings(observer=heard)).safe == check_model().safe
    assert any("other.onnx fails on toy 1.2" in message for message in heard.said)
