"""A wrong value that was seen once stays a failure, until the user says to forget it."""

from dataclasses import replace

import pytest

import registry
from registry.results import history
from registry.results.result import Result
from registry.results.store import Store

WRONG = Result(
    backend="toy",
    version="1.0",
    subject="model.onnx",
    kind="model",
    verdict="mismatch",
    message="wrong",
    wheels=("abc",),
    fingerprint="same",
    checked="2025-01-02T00:00:00Z",
    detail={"packages_digest": "old"},
)
RIGHT = replace(WRONG, verdict="pass", checked="2025-01-03T00:00:00Z")


def verdicts(report):
    return {x.version: x.verdict for x in report.results if x.kind == "model"}


@pytest.mark.parametrize("run", [pytest.param(1, id="at once"), pytest.param(6, id="on a repeat")])
def test_neither_a_lucky_run_nor_an_upgrade_admits_the_release(toy, tmp_path, monkeypatch, run):
    runs = str(tmp_path / "runs")
    count = f"open({runs!r}, 'a').write('.') and os.path.getsize({runs!r})"
    toy.release("1.0")
    toy.release("1.1", f'if "Neg" in operators and ({count}) == {run}: skew()')
    toy.manifest(f'[backends.toy]\nversions = ">=1"\n[[models]]\npath = "{toy.model()}"')
    failing = {"1.0": "pass", "1.1": "mismatch"}
    assert verdicts(registry.check_model()) == failing

    monkeypatch.setattr("registry.execution.fingerprints.program_digest", lambda: "upgraded")
    for fresh in (False, True):
        report = registry.check_model(pin=True, settings=registry.Settings(fresh=fresh))
        assert verdicts(report) == verdicts(registry.report()) == failing
        assert "toy-runtime==1.0" in toy.pin()
    assert "`registry cache forget toy==1.1`" in report.results[-1].detail["notes"][0]

    assert "model.onnx on toy 1.1" in toy.run("cache", "forget", "toy==1.1").stdout
    assert verdicts(registry.report()) == {"1.0": "pass"}
    assert verdicts(registry.check_model()) == {"1.0": "pass", "1.1": "pass"}


@pytest.mark.parametrize("is_wrong_first", [True, False])
@pytest.mark.parametrize("when", ["2025-01-01T00:00:00Z", "2025-01-03T00:00:00Z"])
def test_a_pass_from_elsewhere_does_not_undo_it_in_any_order(tmp_path, is_wrong_first, when):
    today = replace(RIGHT, checked=when, detail=RIGHT.detail | {"today": {}})
    results = [WRONG, replace(RIGHT, checked=when), today]
    for result in results if is_wrong_first else reversed(results):
        history.record_imported(Store(), tmp_path, [result])
    assert [result.verdict for result in history.recorded(Store(), tmp_path)] == ["mismatch"]


@pytest.mark.parametrize(
    ("wrong", "right", "verdict"),
    [
        ({}, {"verdict": "crash"}, "mismatch"),
        ({}, {"detail": {"packages_digest": "mended"}}, "pass"),
        ({"detail": {"intermittent": True}}, {"detail": {"packages_digest": "new"}}, "mismatch"),
        ({"wheels": ()}, {"wheels": ()}, "pass"),
        ({"verdict": "crash"}, {}, "pass"),
    ],
)
def test_what_a_later_result_replaces(tmp_path, wrong, right, verdict):
    for result in (replace(WRONG, **wrong), replace(RIGHT, **right)):
        history.record(Store(), tmp_path, [result])
    assert history.recorded(Store(), tmp_path)[-1].verdict == verdict
