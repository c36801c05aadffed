"""Read the JSON that the checking commands print, trusting none of it."""

import json
import math
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    ValidationError,
)

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.results.result import SCHEMA, VERDICTS, Kind, Result
from registry.support.files import read_text
from registry.support.findings import Finding, Severity
from registry.support.parsing import load_json, without_repeats

RESULTS_LIMIT = 256 * 2**20
_HINT = "Give what check, check-backend or check-model printed with --format json."
_CASE = re.compile(r"([a-z0-9_-]+)/[\w.+=/-]+")
_SUFFIX = re.compile(r"\.[a-z]\w*$", re.IGNORECASE)


def _requirement(text: str) -> str:
    if Requirement(text).url or not text.isprintable():
        raise ValueError("a bound is a package's name and a specifier")
    return text


class _Today(BaseModel):
    bounds: list[Annotated[str, AfterValidator(_requirement)]]
    shared: list[Annotated[str, AfterValidator(_requirement)]]
    newest: dict[str, Annotated[str, AfterValidator(lambda text: str(Version(text)))]]
    pythons: Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))]


_Positive = Annotated[float, Field(gt=0)]


class _Ratio(BaseModel):
    value: _Positive
    low: _Positive
    high: _Positive


class _Timing(BaseModel):
    ratio: _Ratio
    seconds: _Positive
    trials: int


class _Cost(BaseModel):
    baseline: str
    machine: str
    times: Annotated[dict[str, _Timing], Field(min_length=1)]
    load: _Ratio
    load_seconds: _Positive
    memory: _Ratio
    peak_bytes: int
    added_by_import: int
    leaked_bytes: int
    operators: dict[str, float]
    limits: dict[str, _Positive | None]


class _Move(BaseModel):
    name: str
    before: str | None
    after: str | None


class _Detail(BaseModel):
    """The part of ``detail`` that reports read. The rest passes through."""

    model_config = ConfigDict(extra="allow")

    error: StrictFloat | None = None
    limit: StrictFloat | None = None
    notes: list[str] | None = None
    today: _Today | None = None
    cost: _Cost | None = None
    moved: list[_Move] = []
    tail: list[str] = []


class _Result(BaseModel):
    backend: str
    version: str
    subject: str
    verdict: str
    kind: Kind | None = None
    message: str | None = None
    oracle: str | None = None
    operators: tuple[str, ...] | None = None
    expected: StrictBool | None = None
    reason: str | None = None
    static: StrictBool | None = None
    detail: _Detail | None = None
    options: dict[str, Any] | None = None
    platform: str | None = None
    python: str | None = None
    wheels: tuple[str, ...] | None = None
    fingerprint: str | None = None
    checked: str | None = None
    rerun: str | None = None


class _Finding(BaseModel):
    rule: str
    severity: Severity
    file: str
    line: int | None = None
    message: str
    fix: str | None = None


class _Document(BaseModel):
    results: list[_Result]
    findings: list[_Finding] = []


def read_document(path: Path) -> tuple[list[Result], list[Finding]]:
    """A file's results and findings. One bad entry refuses the whole file."""
    try:
        document = _Document.model_validate(_parse(path))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{x}]" if isinstance(x, int) else f".{x}" for x in first["loc"])
        cause = "should be an object" if first["type"] == "model_type" else first["msg"].lower()
        raise InputError(f"{place.lstrip('.')}: {cause}", file=path, hint=_HINT) from None
    results = []
    for number, entry in enumerate(document.results):
        try:
            results.append(_result(entry))
        except ValueError as error:
            raise InputError(f"results[{number}].{error}", file=path, hint=_HINT) from None
    return results, [Finding(**finding.model_dump()) for finding in document.findings]


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, RESULTS_LIMIT)
    if not text.strip():
        raise InputError("it is empty", file=path, hint="Did the job that wrote it finish?")
    try:
        data = load_json(
            text, object_pairs_hook=without_repeats, parse_constant=_finite, parse_float=_finite
        )
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg}"
        raise InputError(cause, file=path, line=error.lineno, hint=_HINT) from None
    except ValueError as error:
        raise InputError(str(error), file=path, hint=_HINT) from None
    if not isinstance(data, dict) or type(data.get("schema")) is not int or data["schema"] < 1:
        raise InputError(f'it does not have "schema": {SCHEMA}', file=path, hint=_HINT)
    if data["schema"] > SCHEMA:
        raise InputError(
            f"schema {data['schema']} is newer than this program, which reads {SCHEMA}",
            file=path,
            hint="Upgrade backend-registry.",
        )
    return data


def _finite(text: str) -> float | None:
    """Python writes NaN and Infinity, which would make our own output invalid JSON."""
    return number if math.isfinite(number := float(text)) else None


def _result(entry: _Result) -> Result:
    fields = {name: value for name, value in entry if value is not None}
    for name in ("backend", "version", "verdict", "platform"):
        fields[name] = fields.get(name, "").strip().lower()
    for name in ("backend", "version", "subject"):
        if not fields[name].strip():
            raise ValueError(f"{name}: it is empty")
    if fields["verdict"] not in VERDICTS:
        raise ValueError(f"verdict: {entry.verdict!r} is not one of {', '.join(VERDICTS)}")
    fields["detail"] = entry.detail.model_dump(exclude_unset=True) if entry.detail else {}
    for name in ("notes", "today", "cost"):
        if fields["detail"].get(name, ()) is None:
            del fields["detail"][name]
    fields.setdefault("message", "")
    fields["checked"] = _in_utc(entry.checked) if entry.checked else ""
    if fields.setdefault("kind", _kind(entry.subject)) != "case":
        # Only a suite's case can be expected to fail.
        fields.update(expected=False, reason=None)
    elif entry.expected:
        fields.setdefault("reason", "no reason is given")
        fields["expected"] = fields["verdict"] != "pass"
    return Result(**fields)


def _in_utc(text: str) -> str:
    """Times are compared as text, so they need one spelling."""
    try:
        time = datetime.fromisoformat(text.strip())
        time = time.astimezone(timezone.utc) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise ValueError(f"checked: {text!r} is not an ISO 8601 time") from None
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _kind(subject: str) -> str:
    """In doubt it is a model, for which ``unsupported`` is a failure and not a skip."""
    if not (case := _CASE.fullmatch(subject)):
        return "model"
    if not _SUFFIX.search(subject):
        return "case"
    formats = tuple(x for plugin in installed().backends.values() for x in plugin.formats)
    is_case = case[1] in installed().suites and not subject.lower().endswith(formats)
    return "case" if is_case else "model"
