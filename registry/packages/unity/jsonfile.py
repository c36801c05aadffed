"""JSON as strictly as Unity reads it, with the line of every value and of every slip."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from registry.errors import InputError
from registry.hooks.ecosystems import Edit, Fault
from registry.packages.addresses import public
from registry.support.files import decode, read_bytes
from registry.support.findings import Severity
from registry.support.parsing import NESTING_LIMIT, TOO_DEEP, load_json, without_repeats

Keys = tuple[str | int, ...]
MARK = "\ufeff"
VALUE_LIMIT = 250_000
SLIP_LIMIT = 1000
CONFLICT = re.compile(r"^<{7}(?: |\r?$)", re.MULTILINE)
_TOKEN = re.compile(
    r"[ \t\r\n]*+(?:(?P<comment>//[^\r\n]*|/\*(?s:.*?)\*/)"
    r'|(?P<string>"(?:[^"\\\r\n]|\\.)*+")|(?P<other>[\w.+-]+|(?s:.))|(?P<end>\Z))'
)


class Document:
    """A JSON object. Slips such as a missing comma are recorded in ``faults`` and read past.

    ``value`` is None if the text cannot be read at all.
    """

    def __init__(self, file: Path, data: bytes) -> None:
        self.file = file
        self._editable = not data.startswith((b"\xff\xfe", b"\xfe\xff"))
        self.marked = not self._editable or data.startswith(MARK.encode())
        self.text = MARK * self.marked + decode(data, file)
        self.faults: list[Fault] = []
        self.value: dict[str, Any] | None = None
        try:
            value = load_json(
                self.text.removeprefix(MARK),
                VALUE_LIMIT,
                object_pairs_hook=without_repeats,
                parse_constant=_refuse,
            )
        except ValueError:
            value, self.faults = self._scan.value, self._scan.faults
        if isinstance(value, dict):
            self.value = value
        elif not self.faults:
            self.faults = [self.fault("invalid-json", (), "not a JSON object", "Start it with {.")]

    @classmethod
    def read(cls, file: Path) -> "Document":
        return cls(file, read_bytes(file))

    def strict(self) -> dict[str, Any]:
        """The value, if Unity would read it."""
        raise_first(self.faults)
        assert self.value is not None
        return self.value

    def fault(
        self,
        rule: str,
        keys: Keys,
        message: str,
        fix: str,
        severity: Severity = "error",
        edits: tuple[Edit, ...] = (),
    ) -> Fault:
        """A fault at the value that ``keys`` lead to, or at the nearest one around it."""
        spans = self._scan.spans
        while keys and keys not in spans:
            keys = keys[:-1]
        line = self.line_at(spans[keys][0]) if keys else 1
        return Fault(rule, self.file, line, public(message), fix, severity, edits)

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


def raise_first(faults: Iterable[Fault]) -> None:
    for fault in faults:
        if fault.severity == "error":
            raise InputError(fault.message, file=fault.file, line=fault.line, hint=fault.fix)


def _refuse(constant: str) -> None:
    raise ValueError(constant)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class _UnreadableError(Exception):
    """Its arguments are a message and a fix."""


class _Scan:
    """The slow reading, for when a place is needed. Messages quote no value: it may be a secret."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.spans: dict[Keys, tuple[int, int]] = {}
        self.faults: list[Fault] = []
        self.value: Any = None
        self._counted = count(1)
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
            # With the structure in doubt, so is every comma.
            self.faults = [replace(fault, edits=()) for fault in self.faults]
            at = self._last if self._next.kind == "end" else self._next
            self._report("invalid-json", at.start, *error.args)

    def _tokenize(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(self.document.text, int(self.document.marked)):
            kind = str(match.lastgroup)
            if len(self.faults) > SLIP_LIMIT:
                message = f"reading stops here, past the limit of {SLIP_LIMIT:,} slips"
                raise _UnreadableError(message, "Mend the others first.")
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
            ended = "the file ends; " * (self._next.kind == "end")
            raise _UnreadableError(f"not JSON: {ended}expected {what}", "Correct the syntax.")

    def _value(self, keys: Keys) -> Any:
        if len(keys) >= NESTING_LIMIT and self._next.text in ("{", "["):
            raise _UnreadableError(TOO_DEEP, "Flatten it.")
        if next(self._counted) > VALUE_LIMIT:
            message = f"it holds more than the limit of {VALUE_LIMIT:,} values"
            raise _UnreadableError(message, "Move the data to a file of its own.")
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
            if (first := starts.setdefault(key, start)) != start:
                message = f"{key!r} is listed twice; first on line {self.document.line_at(first)}"
                self._report("duplicate-key", start, message, "Keep one of the two.")
            self._expect(self._next.text == ":", "a colon")
            self._take()
            members[key] = self._value((*keys, key))
        return members

    def _members(self, close: str) -> Iterator[int]:
        """Stop at the start of each member, and see to the commas between them."""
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
        self.faults.append(Fault(rule, self.document.file, line, public(message), fix, edits=edits))
