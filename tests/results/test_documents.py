import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import Report
from registry.errors import InputError
from registry.reports.junit import junit_report
from registry.reports.markdown import markdown_report
from registry.reports.matrix_text import matrix_text
from registry.results.documents import read_document
from registry.results.merging import merge
from tests.helpers.results import page_of, result, save

LEAST = {"backend": "onnx", "version": "1.0", "subject": "é.onnx", "verdict": "pass"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda x: st.lists(x) | st.dictionaries(st.sampled_from(["error", "notes", "inputs"]), x),
    max_leaves=3,
)


def read(tmp_path, **fields):
    (found,), _ = read_document(save(tmp_path / "r.json", [LEAST | fields]))
    return found


def test_numbers_that_json_lacks_are_not_passed_on(tmp_path):
    found = read(tmp_path, detail={"error": float("nan"), "share": float("inf")})
    assert found.detail == {"error": None, "share": None}


def test_every_field_survives(tmp_path):
    whole = result(
        operators=("Neg",),
        detail={"error": 0.5, "notes": ["a"], "index": [1]},
        options={"threads": 1},
        wheels=("sha256:00",),
        fingerprint="f",
        checked="2026-01-02T03:04:05Z",
        rerun="registry check",
    )
    assert read_document(save(tmp_path / "r.json", [whole])) == ([whole], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_read_as_windows_saves_them(tmp_path, encoding):
    entry = LEAST | {"verdict": " PASS", "oracle": None, "from_the_future": 1}
    text = json.dumps({"schema": 1, "results": [entry]}, indent=2, ensure_ascii=False)
    (tmp_path / "r.json").write_text(text, encoding, newline="\r\n")
    (found,), _ = read_document(tmp_path / "r.json")
    assert (found.subject, found.status) == ("é.onnx", "passed")


@pytest.mark.parametrize(
    ("subject", "status"),
    [
        ("tensors/int64", "skipped"),
        ("tensors/scale=0.5", "skipped"),
        ("tensors/a.b", "skipped"),
        ("tensors/m.onnx", "failed"),
        ("models/m.nn", "failed"),
        ("/models/m", "failed"),
    ],
)
def test_the_subject_tells_a_case_from_a_model(tmp_path, subject, status):
    assert read(tmp_path, subject=subject, verdict="unsupported").status == status


def test_times_are_brought_to_utc(tmp_path):
    assert read(tmp_path, checked="2026-01-02 08:34:05+05:30").checked == "2026-01-02T03:04:05Z"


def test_expected_excuses_only_a_failing_case(tmp_path):
    assert read(tmp_path, subject="s/a", verdict="crash", expected=True).status == "expected"
    assert read(tmp_path, subject="s/a", expected=True).status == "failed"
    assert read(tmp_path, verdict="crash", expected=True).status == "failed"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"verdict": "ok"}, r"verdict: 'ok' is not one of"),
        ({"version": 1.2}, "version: input should be a valid string"),
        ({"subject": " "}, "subject: it is empty"),
        ({"expected": "false"}, "expected: input should be a valid boolean"),
        ({"checked": "yesterday"}, "checked: 'yesterday' is not"),
        ({"detail": {"notes": 3}}, "detail.notes"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, fields, cause):
    with pytest.raises(InputError, match=rf"r.json: results\[0\].{cause}"):
        read(tmp_path, **fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ('{"schema": 1,\n"results": [', "r.json:2: not valid JSON"),
        ("[" * 5000, "nested past the limit"),
        ("[]", '"schema": 1'),
        ('{"schema": 2, "results": []}', "schema 2 is newer"),
        ('{"schema": 1}', "results: field required"),
        ('{"schema": 1, "results": [1]}', r"results\[0\]: should be an object"),
        ('{"verdict": "crash", "verdict": "pass"}', "'verdict' is given twice"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_document(tmp_path / "r.json")


@pytest.mark.parametrize("name", ["detail", "options", "subject", "version"])
@given(value=JSON)
def test_whatever_is_accepted_can_be_shown(tmp_path, name, value):
    with suppress(InputError):
        report = Report(merge([read(tmp_path, verdict="mismatch", **{name: value})]))
        assert "mismatch" in page_of(report.results)
        for show in (matrix_text, lambda x: junit_report(x.results, x.findings), markdown_report):
            assert "mismatch" in show(report)
