"""Read JSON as strictly as Unity does, and find the line of every value and syntax error."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from registry.errors import InputError
from registry.hooks.ecosystems import Edit, with_edits
from registry.packages.addresses import public
from registry.support.files import decode, read_bytes
from registry.support.findings import Finding, Severity
from registry.support.parsing import NESTING_LIMIT, TOO_DEEP, load_json, without_repeats

Keys = tuple[str | int, ...]
MARK = "\ufeff"
CONFLICT = re.compile(r"^<{7}(?: |\r?$)", re.MULTILINE)
_TOKEN = re.compile(
    r"[ \t\r\n]*+(?:(?P<comment>//[^\r\n]*|/\*(?s:.*?)\*/)"
    r'|(?P<string>"(?:[^"\\\r\n]|\\.)*+")|(?P<other>[\w.+-]+|(?s:.))|(?P<end>\Z))'
)


class Document:
    """A JSON object. Errors such as a missing comma go into ``findings``, and reading goes on.

    ``value`` is None if the text cannot be read at all.
    """

    def __init__(self, file: Path, data: bytes) -> None:
        self.file = file
        encoding = json.detect_encoding(data)
        self._editable = encoding.startswith("utf-8")
        self.marked = encoding != "utf-8"
        text = decode(data, file)
        self.text = MARK + text if self.marked else text
        self.findings: list[Finding] = []
        self.value: dict[str, Any] | None = None
        try:
            value = load_json(text, object_pairs_hook=without_repeats, parse_constant=_refuse)
        except ValueError:
            value, self.findings = self._scan.value, self._scan.findings
        if isinstance(value, dict):
            self.value = value
        elif not self.findings:
            self.findings = [
                self.finding("invalid-json", (), "not a JSON object", "Start it with {.")
            ]

    @classmethod
    def read(cls, file: Path) -> "Document":
        return cls(file, read_bytes(file))

    def strict(self) -> dict[str, Any]:
        """Return the value, or raise if Unity would not read it."""
        raise_first(self.findings)
        assert self.value is not None
        return self.value

    def finding(
        self,
        rule: str,
        keys: Keys,
        message: str,
        fix: str | None,
        severity: Severity = "error",
        edits: tuple[Edit, ...] = (),
    ) -> Finding:
        """Make a finding at the value that ``keys`` lead to, or at the nearest one around it."""
        spans = self._scan.spans
        while keys and keys not in spans:
            keys = keys[:-1]
        line = self.line_at(spans[keys][0]) if keys else 1
        finding = Finding(rule, severity, str(self.file), line, public(message), fix)
        return with_edits(finding, edits)

    def replacing(self, keys: Keys, value: str) -> tuple[Edit, ...]:
        span = self._scan.spans.get(keys)
        return self.edit(*span, json.dumps(value, ensure_ascii=False)) if span else ()

    def edit(self, start: int, end: int, text: str = "") -> tuple[Edit, ...]:
        return (Edit(self.file, start, end, text),) if self._editable else ()

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [match.end() for match in re.finditer(r"\r\n?|\n", self.text)]

    @cached_property
    def _scan(self) -> "_Scan":
        return _Scan(self)


def raise_first(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.severity == "error":
            raise InputError(
                finding.message, file=finding.file, line=finding.line, hint=finding.fix
            )


def _refuse(constant: str) -> None:
    raise ValueError(constant)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class _UnreadableError(Exception):
    """The scan cannot go on. The arguments are a message and a fix."""


class _Scan:
    """A slow parser that records positions. Messages quote no value, since it may be a secret."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.spans: dict[Keys, tuple[int, int]] = {}
        self.findings: list[Finding] = []
        self.value: Any = None
        if conflict := CONFLICT.search(document.text):
            fix = "Finish the merge: keep one side and delete the markers."
            self._report("merge-conflict", conflict.start(), "an unresolved merge conflict", fix)
            return
        self._tokens = self._tokenize()
        self._last = self._next = _Token("start", "", 0, 0)
        try:
            self._take()
            value = self._value(())
            self._expect(self._next.kind == "end", "the end of the file")
            self.value = value
        except _UnreadableError as error:
            # The structure is unknown, so the automatic fixes for commas may be wrong. Drop them.
            self.findings = [with_edits(finding, ()) for finding in self.findings]
            at = self._last if self._next.kind == "end" else self._next
            self._report("invalid-json", at.start, *error.args)

    def _tokenize(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(self.document.text, int(self.document.marked)):
            kind = str(match.lastgroup)
            if kind == "comment":
                message = "JSON has no comments"
                self._report("invalid-json", match.start(kind), message, "Delete the comment.")
            else:
                yield _Token(kind, match[kind], *match.span(kind))

    def _take(self) -> _Token:
        self._last, self._next = self._next, next(self._tokens, self._next)
        return self._last

    def _expect(self, found: bool, what: str) -> None:
        if not found:
            ended = "the file ends; " if self._next.kind == "end" else ""
            raise _UnreadableError(f"not JSON: {ended}expected {what}", "Correct the syntax.")

    def _value(self, keys: Keys) -> Any:
        if len(keys) >= NESTING_LIMIT and self._next.text in ("{", "["):
            raise _UnreadableError(TOO_DEEP, "Flatten it.")
        start = self._next.start
        if self._next.text == "{":
            value: Any = self._object(keys)
        elif self._next.text == "[":
            value = [self._value((*keys, index)) for index in self._members("]")]
        else:
            value = self._scalar()
        self.spans[keys] = (start, self._last.end)
        return value

    def _scalar(self) -> Any:
        try:
            value = json.loads(self._next.text, parse_constant=_refuse)
        except ValueError:
            escapes = r"a string without raw tabs, and with every \ doubled"
            self._expect(False, escapes if self._next.kind == "string" else "a value")
        self._take()
        return value

    def _object(self, keys: Keys) -> dict[str, Any]:
        members: dict[str, Any] = {}
        starts: dict[str, int] = {}
        for _ in self._members("}"):
            self._expect(self._next.kind == "string", "a key in double quotes")
            start, key = self._next.start, self._scalar()
            first = starts.setdefault(key, start)
            if first != start:
                message = f"{key!r} is listed twice; first on line {self.document.line_at(first)}"
                self._report("duplicate-key", start, message, "Keep one of the two.")
            self._expect(self._next.text == ":", "a colon")
            self._take()
            members[key] = self._value((*keys, key))
        return members

    def _members(self, close: str) -> Iterator[int]:
        """Yield at the start of each member, and check the commas between them."""
        self._take()
        index = 0
        while self._next.text != close:
            yield index
            index += 1
            if self._next.text == ",":
                comma = self._take()
                if self._next.text == close:
                    edits = self.document.edit(comma.start, comma.end)
                    message = f"a comma too many: none may come before {close}"
                    self._report("trailing-comma", comma.start, message, "Delete it.", edits)
            elif self._next.text != close:
                self._missing_comma(close)
        self._take()

    def _missing_comma(self, close: str) -> None:
        self._expect(self._next.kind == "string" or self._next.text == "{", f"a comma or {close}")
        end = self._last.end
        if self.document.line_at(end) == self.document.line_at(self._next.start):
            self._report("missing-comma", end, "a comma is missing in this line", "Add it.")
        else:
            message = "a comma is missing at the end of this line"
            edits = self.document.edit(end, end, ",")
            self._report("missing-comma", end, message, "Add it.", edits)

    def _report(
        self, rule: str, offset: int, message: str, fix: str, edits: tuple[Edit, ...] = ()
    ) -> None:
        line = self.document.line_at(offset)
        finding = Finding(rule, "error", str(self.document.file), line, public(message), fix)
        self.findings.append(with_edits(finding, edits))
