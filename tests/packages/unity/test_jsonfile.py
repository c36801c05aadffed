import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.packages.unity.jsonfile import Document

SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
KEYS = st.text(max_size=3)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=8)
OBJECTS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)


def read(text):
    return Document(Path("x.json"), text.encode())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        ('{\n"a": 1\n\n"b": 2\n}', "missing-comma", 2),
        ('{"a": [\n{}\n{}]}', "missing-comma", 2),
        ('{"a": [\n1,\n\n]}', "trailing-comma", 2),
        ('{\n"a": 1,\n"\\u0061": 2}', "duplicate-key", 3),
        ('{\n// Why not\n"a": 1}', "invalid-json", 2),
        ("{\n'a': 1}", "invalid-json", 2),
        ('{\n"a": NaN}', "invalid-json", 2),
        ('{\n"a": "C:\\Users"}', "invalid-json", 2),
        ('{\n"a": 1\n\n', "invalid-json", 2),
        ("{}\n}", "invalid-json", 2),
        ("", "invalid-json", 1),
        ("null", "invalid-json", 1),
        pytest.param("[" * 100_000, "invalid-json", 1, id="deep"),
    ],
)
def test_a_slip_is_reported_once_at_its_line(text, rule, line, newline):
    assert [(f.rule, f.line) for f in read(text.replace("\n", newline)).findings] == [(rule, line)]


@given(OBJECTS)
def test_a_trailing_comma_is_read_past_and_its_edit_undoes_it(value):
    clean = json.dumps(value, indent=1, ensure_ascii=False)
    slipped = read(clean[:-2] + ",\n}")
    assert slipped.value == value
    ((edit,),) = (finding.edits for finding in slipped.findings)
    assert slipped.text[: edit.start] + edit.text + slipped.text[edit.end :] == clean


@given(OBJECTS, st.integers(0), st.text('{}[]",:\\ \n1e-', max_size=2))
def test_nothing_passes_that_is_not_json(value, position, junk):
    text = json.dumps(value)
    position %= len(text)
    document = read(text[:position] + junk + text[position + 1 :])
    assert document.findings or document.value == json.loads(document.text)
