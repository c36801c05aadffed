"""Unity's JSON files: the verdict and value against ``json``, and each position and edit."""

import json
import re
from pathlib import Path

from registry.packages.unity.jsonfile import Document
from registry.support.parsing import NESTING_LIMIT

WORDS = [
    *b'true null NaN -Infinity 1e999 \\u0061 \\ud800 \\" // /* */ "a": [[[[[[[[ ]]]]]]]]'.split(),
    *(b"\r\n", b"\n<<<<<<< ", b"https://me:pw@host/?token=1", "\ufeff".encode()),
]
FILE = Path("manifest.json")


def seeds():
    value = {"dependencies": {"com.a": "1.0.0", "é": "file:../a"}, "list": [1.5, {"a": None}, []]}
    text = json.dumps(value, indent=1, ensure_ascii=False)
    yield from (text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16"))
    yield text.replace(",", "").encode()
    yield text.replace("\n}", ", // why\n}").replace("\n", "\r\n").encode()
    yield b'{"a":' + b"[" * (NESTING_LIMIT - 1) + b"]" * (NESTING_LIMIT - 1) + b"}"


def check(data):
    document = Document(FILE, data)
    text = document.text
    expected = _strictly(text.removeprefix("\ufeff"))
    assert bool(document.findings) == (expected is None)
    for finding in document.findings:
        assert 1 <= finding.line <= _line(text, len(text))
        finding.message.encode()
    if expected is not None:
        assert document.value == expected
        for keys, value in list(_values(expected))[-6:]:
            _check_place(document, keys, value)
    elif edits := [edit for finding in document.findings for edit in getattr(finding, "edits", ())]:
        mended = Document(FILE, _edited(text, edits).encode())
        assert mended.value == document.value
        assert len(mended.findings) == len(document.findings) - len(edits)


def _check_place(document, keys, value):
    for edit in document.replacing(keys, "new") if keys else ():
        assert json.loads(document.text[edit.start : edit.end]) == value
        assert document.finding("rule", keys, "", "").line == _line(document.text, edit.start)
        changed = Document(FILE, _edited(document.text, [edit]).encode()).strict()
        assert dict(_values(changed))[keys] == "new"
    assert not keys or document.replacing(keys, "new") or not document.edit(0, 0)


def _strictly(text):
    def unique(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    try:
        value = json.loads(text, object_pairs_hook=unique, parse_constant=int)
        depth = max(len(keys) + isinstance(x, dict | list) for keys, x in _values(value))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and depth <= NESTING_LIMIT else None


def _values(value, keys=()):
    yield keys, value
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(member, (*keys, key))


def _line(text, offset):
    return len(re.split(r"\r\n|\r|\n", text[:offset]))


def _edited(text, edits):
    for edit in sorted(edits, key=lambda each: -each.start):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text
