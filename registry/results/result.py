"""One verdict, and what a set of them means for the exit code."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal

SCHEMA = 1
"""The format of every JSON document."""
VERDICTS = (
    *("pass", "mismatch", "load-error", "run-error"),
    *("crash", "timeout", "unsupported", "unavailable"),
)
Status = Literal["passed", "failed", "skipped", "expected", "unavailable"]


@dataclass(frozen=True)
class Outcome:
    """What happened when something was run. This much of a result is stored."""

    verdict: str
    message: str
    oracle: str = ""
    operators: tuple[str, ...] = ()
    detail: Mapping[str, Any] = field(default_factory=dict)
    checked: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    backend: str
    version: str
    subject: str
    """``suite/case``, or a model's path."""
    kind: Literal["case", "model"]
    verdict: str
    message: str
    oracle: str = ""
    operators: tuple[str, ...] = ()
    expected: bool = False
    """It failed, and is listed as an expected failure."""
    reason: str | None = None
    """Why it is listed as an expected failure. On a pass, the listing is wrong."""
    static: bool = False
    detail: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    platform: str = ""
    python: str = ""
    wheels: tuple[str, ...] = ()
    """The hashes of the backend's wheels that fit; empty if it was not installed from a lock."""
    fingerprint: str = ""
    """A digest of what was checked, and by what code; the same on every machine."""
    checked: str = ""
    """When it was run, in UTC."""
    stored: bool = False
    """It came from the store and was not run again."""
    rerun: str = ""
    """The command that runs just this again."""

    @property
    def status(self) -> Status:
        if self.verdict == "unavailable":
            return "unavailable"
        if self.verdict == "pass":
            return "passed" if self.reason is None else "failed"
        if self.expected:
            return "expected"
        return "skipped" if self.verdict == "unsupported" and self.kind == "case" else "failed"


def suite_of(subject: str) -> str:
    """The ``writers`` of ``writers/rank-2``."""
    return subject.partition("/")[0]


def exit_code(results: Collection[Result]) -> int:
    """1 if something failed; else 3 if something, or everything on a release, went unchecked."""
    statuses = {result.status for result in results}
    if "failed" in statuses:
        return 1
    return 3 if "unavailable" in statuses or not results or unchecked_releases(results) else 0


def spans(results: Iterable[Result]) -> list[tuple[str, str]]:
    """Neighbouring releases with one verdict, as ``("1.20.0 to 1.20.1", "mismatch")``."""
    runs = [(list(run), verdict) for verdict, run in groupby(results, lambda x: x.verdict)]
    return [
        (" to ".join(dict.fromkeys([run[0].version, run[-1].version])), verdict)
        for run, verdict in runs
    ]


def unchecked_releases(results: Collection[Result]) -> list[tuple[str, str]]:
    """The releases on which every case was skipped."""
    judged = {(each.backend, each.version) for each in results if each.status != "skipped"}
    releases = dict.fromkeys((each.backend, each.version) for each in results)
    return [release for release in releases if release not in judged]
