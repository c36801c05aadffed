"""One verdict, and what a set of them means for the exit code."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, TypedDict

from registry.results.cost import Cost, time_ratio

SCHEMA = 1
"""The format of every JSON document."""
VERDICTS = (
    *("pass", "mismatch", "load-error", "run-error"),
    *("crash", "timeout", "unsupported", "unavailable"),
    *("slower", "larger"),
)
FAILS_TODAY = "app-fails-today"
"""The rule of the finding that an app fails before anything is changed."""
Kind = Literal["case", "model", "app"]
Status = Literal["passed", "failed", "skipped", "expected", "unavailable"]


class ReplayCounts(TypedDict, total=False):
    """How the actions of a replayed demonstration compare with the oracle's."""

    demo: str
    actions: int
    differing: int
    first_step: int | None


class Today(TypedDict):
    """What a release needs to pass beside the packages that an installer chose when it was run."""

    bounds: list[str]
    """The requirements that it has and does not declare."""
    shared: list[str]
    """Other releases' bounds, within which it passed too."""
    newest: dict[str, str]
    """The newest version that each of its dependencies had."""
    pythons: str
    """A specifier for the Pythons under which it can be installed within its bounds."""


class Change(TypedDict, total=False):
    """How far a correct release's outputs are from those of the baseline or the oldest release."""

    origin: str
    identical: bool
    largest: float
    cosine: float
    """The lowest of any output."""
    top1: float
    """The share of rows whose largest value is in the same place."""
    reshaped: bool


class Move(TypedDict):
    """A package that a release forces to another version. None means that it is not installed."""

    name: str
    before: str | None
    after: str | None


class Evidence(TypedDict, total=False):
    """What backs a verdict. It is written out as a result's ``detail``."""

    # A pass.
    exact: bool
    error: float
    """The largest difference between finite floats. A mismatch has it too."""
    limit: float
    """The largest difference that any one value was allowed. A mismatch has it too."""
    outputs: str
    """A digest of the release's outputs."""
    change: Change
    precision: str
    refused: list[str]
    """The unusual samples on which the backend raised an error."""

    # A mismatch.
    output: str
    kind: str
    """What differs: ``value``, ``shape``, ``dtype``, ``missing`` or ``action``."""
    index: list[int]
    actual: str
    expected: str
    share: float
    also: list[str]
    """The other outputs that differ."""
    sample: int
    batch: tuple[str, int]
    """Which of a policy's ``episodes`` or ``replay`` steps differs first."""
    case: str
    """The sampling case whose failure fails a model with random operators."""

    # Any failure.
    signal: str
    intermittent: bool
    unusual: str
    """What is unusual about the only kind of sample that fails."""
    unoptimized: str
    """The verdict with optimisation off."""
    notes: list[str]

    # Any result for a model.
    inputs: str
    cost: Cost
    replay: ReplayCounts
    faults: list[str]
    """On a pass: the rules by which the model cannot work in its agent all the same."""
    request: dict[str, Any]
    """The ``[[models]]`` entry that describes the check."""

    # Any result for an app.
    current: bool
    """Whether the project installs this release today."""
    moved: list[Move]
    packages: dict[str, str]
    """The version of everything that was installed."""
    tail: list[str]
    """Unless it passed: the last lines of the command's output."""

    # A result from `check`, or for a pin.
    today: Today
    blamed: list[str]
    """The packages, with their versions, without which it would have passed."""

    # A result from a job on a locked release.
    packages_digest: str
    """Stands for the wheels of the packages beside the backend."""

    # A result from the history.
    experiment: bool
    folder: str
    imported: bool
    stale: bool


@dataclass(frozen=True, kw_only=True)
class Result:
    """The verdict of one subject on one release."""

    backend: str
    version: str
    subject: str
    """``suite/case``, a model's path, or an app's name."""
    kind: Kind
    verdict: str
    message: str
    oracle: str = ""
    operators: tuple[str, ...] = ()
    expected: bool = False
    """It failed, and is listed as an expected failure."""
    reason: str | None = None
    """Why it is listed as an expected failure. On a pass, the listing is wrong."""
    static: bool = False
    detail: Evidence = field(default_factory=Evidence)
    options: Mapping[str, Any] = field(default_factory=dict)
    platform: str = ""
    python: str = ""
    wheels: tuple[str, ...] = ()
    """The hashes of the backend's wheels that fit; empty if it was not installed from a lock."""
    fingerprint: str = ""
    """A digest of what was checked, and by which rules; the same on every machine."""
    checked: str = ""
    """When it was run, in UTC."""
    stored: bool = False
    """It came from the store and was not run again."""
    rerun: str = ""
    """The command that runs just this again."""

    @property
    def time_ratio(self) -> float | None:
        """The time of a run over the baseline's, if that was measured."""
        return time_ratio(self.detail["cost"])["value"] if "cost" in self.detail else None

    @property
    def load_ratio(self) -> float | None:
        return self.detail["cost"]["load"]["value"] if "cost" in self.detail else None

    @property
    def memory_ratio(self) -> float | None:
        return self.detail["cost"]["memory"]["value"] if "cost" in self.detail else None

    @property
    def status(self) -> Status:
        if self.verdict == "unavailable":
            return "unavailable"
        if self.verdict == "pass":
            return "passed" if self.reason is None else "failed"
        if self.expected:
            return "expected"
        return "skipped" if self.verdict == "unsupported" and self.kind == "case" else "failed"


def json_entry(result: Result) -> dict[str, Any]:
    """Return a result as a JSON document lists it."""
    ratios = ("time_ratio", "load_ratio", "memory_ratio") if result.kind == "model" else ()
    return vars(result) | {name: getattr(result, name) for name in ratios}


def suite_of(subject: str) -> str:
    """Return the ``writers`` of ``writers/rank-2``."""
    return subject.partition("/")[0]


def exit_code(results: Collection[Result]) -> int:
    """Return 1 if something failed, else 3 if something went unchecked, else 0."""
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


def first_slower(results: Iterable[Result]) -> list[Result]:
    """Return the first ``slower`` result of each model and backend. Releases come oldest first."""
    first: dict[tuple[str, str], Result] = {}
    for result in results:
        if result.verdict == "slower":
            first.setdefault((result.subject, result.backend), result)
    return list(first.values())


def unchecked_releases(results: Collection[Result]) -> list[tuple[str, str]]:
    """The releases on which every case was skipped."""
    judged = {(each.backend, each.version) for each in results if each.status != "skipped"}
    releases = dict.fromkeys((each.backend, each.version) for each in results)
    return [release for release in releases if release not in judged]
