"""From a project's recorded results to the wheels that they vouch for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

from packaging.version import InvalidVersion, Version

from registry.checks.required import Required
from registry.checks.status import (
    Tried,
    latest_by_install,
    release_status,
    required_subjects,
    tried_today,
)
from registry.packages.python.constraints import PYTHONS
from registry.packages.python.pages import Wheel
from registry.packages.python.wheels import platforms_of, pythons_of
from registry.reports.text import printable
from registry.results.expectations import Expectation, apply_expectations
from registry.results.result import Result

_LONGEST_MESSAGE = 300


@dataclass(frozen=True)
class Run:
    """The latest current results of one release, on one platform and Python, from one install."""

    platform: str
    hashes: frozenset[str]
    """Of the wheel that ran; none if it was not installed from a lock."""
    results: Sequence[Result]
    asked: int

    @cached_property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def passed(self) -> bool:
        return release_status(self.results, is_complete=len(self.results) == self.asked) == "good"

    @cached_property
    def tried(self) -> Tried | None:
        """What it needs beside today's packages; None unless it passed everything there too."""
        return tried_today(self.results) if self.passed and len(self.hashes) == 1 else None


@dataclass(frozen=True)
class Standing:
    """What is known of one release's files."""

    verified: Mapping[str, Sequence[Tried]]
    """The trials of each verified file, by its name."""
    platforms: Sequence[str]
    """Where it is verified."""
    failure: str
    """Why it failed, on one line; empty if it failed nowhere."""
    pythons: Sequence[str]
    """Those that its verified wheels ran under."""
    missing_pythons: Sequence[str]
    """Those that it has a wheel for on a verified platform, which has not been verified."""

    @property
    def trials(self) -> list[Tried]:
        return list(chain.from_iterable(self.verified.values()))

    @property
    def status(self) -> Literal["verified", "failed", "unchecked"]:
        if self.verified:
            return "verified"
        return "failed" if self.failure else "unchecked"


def are_replaced(ran: Collection[str], listed: Collection[str | None]) -> bool:
    """Return True if the hashes of a release's files show that the wheels which ran are gone."""
    return bool(ran) and None not in listed and set(ran).isdisjoint(listed)


def current_runs(
    results: Iterable[Result], asked: Required, expectations: Sequence[Expectation]
) -> dict[Version, list[Run]]:
    """Group one backend's current results into runs. They must be in the order recorded."""
    current = []
    for result in results:
        if result.verdict == "unavailable" or result.static:
            continue
        for name in required_subjects(result, asked):
            current.append(apply_expectations(replace(result, subject=name), expectations))
    runs: dict[Version, list[Run]] = {}
    for install, latest in latest_by_install(current).items():
        hashes = frozenset(digest.removeprefix("sha256:") for digest in install.wheels)
        with suppress(InvalidVersion):
            run = Run(install.platform, hashes, latest, sum(map(len, asked.values())))
            runs.setdefault(Version(install.version), []).append(run)
    return runs


def standings(
    runs: Mapping[Version, Sequence[Run]], wheels: Iterable[Wheel], offerable: Collection[Tried]
) -> dict[Version, Standing]:
    """Judge each release that has wheels, oldest first."""
    releases: dict[Version, list[Wheel]] = {}
    for wheel in wheels:
        releases.setdefault(wheel.version, []).append(wheel)
    found = {}
    for version in sorted(releases):
        found[version] = _standing(runs.get(version, ()), releases[version], offerable)
    return found


def _standing(
    runs: Sequence[Run], wheels: Sequence[Wheel], offerable: Collection[Tried]
) -> Standing:
    listed = {wheel.file.sha256 for wheel in wheels}
    failed = [run for run in runs if run.failures and not are_replaced(run.hashes, listed)]
    # A wheel for any platform must have failed on none.
    barred = {"any"} if failed else set()
    for run in failed:
        barred |= _tags_of(wheel for wheel in wheels if wheel.file.sha256 in run.hashes)

    verified: dict[Wheel, list[Tried]] = {}
    platforms, ran = set(), set()
    for run in runs:
        if run.tried is None or run.tried not in offerable:
            continue
        if any(run.platform == other.platform for other in failed):
            continue
        for wheel in wheels:
            if wheel.file.sha256 in run.hashes and barred.isdisjoint(_tags_of([wheel])):
                verified.setdefault(wheel, []).append(run.tried)
                platforms.add(run.platform)
                ran.add(run.tried.python)

    tags, missing = _tags_of(verified), set[int]()
    for wheel in wheels:
        if tags & _tags_of([wheel]):
            missing.update(pythons_of(wheel.suffix).intersection(PYTHONS))
    for wheel in verified:
        missing -= pythons_of(wheel.suffix)
    return Standing(
        verified={wheel.file.filename: tried for wheel, tried in verified.items()},
        platforms=sorted(platforms),
        failure=_reason(failed[0].failures) if failed else "",
        pythons=[f"3.{minor}" for minor in sorted(ran)],
        missing_pythons=[f"3.{minor}" for minor in sorted(missing)],
    )


def _tags_of(wheels: Iterable[Wheel]) -> set[str]:
    """Return the wheels' platform tags."""
    return set[str]().union(*[platforms_of(wheel.suffix) for wheel in wheels])


def _reason(failures: Sequence[Result]) -> str:
    first, *others = sorted(failures, key=lambda result: result.kind != "model")
    what = f"{first.verdict}: {first.message[:_LONGEST_MESSAGE]}"
    if first.verdict == "pass":
        what = "it passes, but is listed as an expected failure"
    more = f" (and {len(others)} more)" if others else ""
    text = f"{first.subject} fails on {first.platform}, Python {first.python}{more}; {what}"
    return printable(" ".join(text.split()))
