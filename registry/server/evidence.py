"""From a project's recorded results to the wheels that they vouch for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from packaging.version import InvalidVersion, Version

from registry.checks.current import Fingerprints
from registry.checks.standing import latest_by_install, subjects_answered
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
    """Of the wheels that fit there; none if it was not installed from a lock."""
    results: Sequence[Result]
    asked: int

    @cached_property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.status == "failed"]

    @property
    def passed(self) -> bool:
        ran = any(x.kind == "case" and x.status == "passed" for x in self.results)
        return ran and len(self.results) == self.asked and not self.failures

    def is_replaced(self, listed: Collection[str | None]) -> bool:
        """Whether, going by the hashes of the release's files, its wheels are known to be gone."""
        return bool(self.hashes) and None not in listed and self.hashes.isdisjoint(listed)


@dataclass(frozen=True)
class Standing:
    """What is known of one release's files."""

    verified: frozenset[str]
    """File names."""
    platforms: Sequence[str]
    """Where it is verified."""
    failure: str
    """Why it failed, on one line; empty if it failed nowhere."""

    @property
    def status(self) -> Literal["verified", "failed", "unchecked"]:
        return "verified" if self.verified else "failed" if self.failure else "unchecked"


def current_runs(
    results: Iterable[Result], asked: Fingerprints, expectations: Sequence[Expectation]
) -> dict[Version, list[Run]]:
    """``results`` are one backend's, in the order that they were recorded."""
    current = [
        apply_expectations(replace(x, subject=name), expectations)
        for x in results
        if x.verdict != "unavailable" and not x.static
        for name in subjects_answered(x, asked)
    ]
    runs: dict[Version, list[Run]] = {}
    for install, own in latest_by_install(current).items():
        hashes = frozenset(each.removeprefix("sha256:") for each in install.wheels)
        with suppress(InvalidVersion):
            run = Run(install.platform, hashes, own, sum(map(len, asked.values())))
            runs.setdefault(Version(install.version), []).append(run)
    return runs


def standings(
    runs: Mapping[Version, Sequence[Run]], wheels: Iterable[Wheel]
) -> dict[Version, Standing]:
    releases: dict[Version, list[Wheel]] = {}
    for wheel in wheels:
        releases.setdefault(wheel.version, []).append(wheel)
    return {x: _standing(runs.get(x, ()), own) for x, own in sorted(releases.items())}


def _standing(runs: Sequence[Run], wheels: Sequence[Wheel]) -> Standing:
    listed = {wheel.file.sha256 for wheel in wheels}
    failed = [run for run in runs if run.failures and not run.is_replaced(listed)]
    barred = {name for run in failed for name in _covered(run, wheels)}
    barred |= {
        wheel.file.filename for wheel in wheels if failed and "any" in platforms_of(wheel.suffix)
    }
    offered: dict[str, set[str]] = {}
    for run in runs:
        is_sound = run.passed and all(run.platform != each.platform for each in failed)
        if is_sound and run.hashes <= listed and (names := _covered(run, wheels) - barred):
            offered.setdefault(run.platform, set()).update(names)
    failure = _reason(failed[0].failures) if failed else ""
    return Standing(frozenset().union(*offered.values()), sorted(offered), failure)


def _covered(run: Run, wheels: Collection[Wheel]) -> set[str]:
    """The wheels that were checked, and the index's builds for other Pythons on their platform."""
    checked = [wheel for wheel in wheels if wheel.file.sha256 in run.hashes]
    # Beside a wheel for this platform, one for any platform fits but is never installed.
    checked = [wheel for wheel in checked if "any" not in platforms_of(wheel.suffix)] or checked
    platforms = {name for wheel in checked for name in platforms_of(wheel.suffix)}
    pythons = {minor for wheel in checked for minor in pythons_of(wheel.suffix)}
    siblings = [
        wheel
        for wheel in wheels
        if wheel.file.sha256
        and not wheel.file.url.startswith("file:")  # A local file can be replaced at will.
        and platforms_of(wheel.suffix) & platforms
        and pythons_of(wheel.suffix)
        and pythons.isdisjoint(pythons_of(wheel.suffix))
    ]
    return {wheel.file.filename for wheel in (*checked, *siblings)}


def _reason(failures: Sequence[Result]) -> str:
    first, *others = sorted(failures, key=lambda result: result.kind != "model")
    what = f"{first.verdict}: {first.message[:_LONGEST_MESSAGE]}"
    if first.verdict == "pass":
        what = "it passes, but is listed as an expected failure"
    more = f" (and {len(others)} more)" if others else ""
    text = f"{first.subject} fails on {first.platform}, Python {first.python}{more}; {what}"
    return printable(" ".join(text.split()))
