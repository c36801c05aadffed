import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.reports.models_text import check_report
from registry.reports.text import command_line, fitted, safe_line, table
from registry.results.report import Report
from tests.helpers.results import result

WORDS = st.lists(st.text("ab-/ '\"\\:#[\u2003", min_size=1, max_size=12), max_size=30)


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")


@given(st.lists(st.text("ab-", min_size=1, max_size=20), min_size=1))
def test_folding_fits_and_loses_no_word(words):
    for text in (fitted(" ".join(words)), fitted(table([["label", " ".join(words)]]))):
        assert max(map(len, text.split("\n"))) <= 40
        assert text.split()[-len(words) :] == words


@given(WORDS)
def test_no_folded_line_is_a_workflow_command(words):
    for line in fitted("::".join(words)).split("\n"):
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


@given(st.lists(st.sampled_from(["--inputs", "--fresh", "it's", "a b/" * 12, "x" * 30, "onnx>=1"])))
def test_a_folded_command_means_the_same(words):
    shown = fitted(command_line("", shlex.join(["registry", *words])))
    assert shlex.split(shown.replace("\\\n", "")) == ["registry", *words]


def test_a_long_specifier_folds_between_clauses():
    requirement = "name>=1," + ",".join(f"!=1.{n}.*" for n in range(20))
    lines = safe_line("name", requirement).split("\n")
    assert max(map(len, lines)) <= 40
    assert "".join(map(str.strip, lines)) == f"Safe: {requirement}"


def test_suites_that_decide_nothing_get_one_line_after_the_models(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    known = result(subject="signs/neg", verdict="mismatch", expected=True, reason="Known")
    text = check_report(Report([result(subject="signs/abs"), known, result()], {}, [], None))
    assert text.splitlines() == [
        "         m.onnx",
        "toy 1.0  pass",
        "",
        "1 passed",
        "Conformance suites: 1 passed, 1 failed as expected",
    ]


def test_no_number_of_failing_cases_hides_a_failing_model():
    cases = [result(subject=f"signs/{number}", verdict="crash") for number in range(50)]
    text = check_report(Report([*cases, result(verdict="mismatch")], {}, [], None))
    assert text.startswith("FAILED m.onnx: mismatch")
    assert "FAIL 50" in text
