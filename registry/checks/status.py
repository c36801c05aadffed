"""Whether a release is good. ``check``, ``report``, ``--pin`` and ``serve`` all ask here."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from registry.packages.python.constraints import PYTHONS, name_in
from registry.results.merging import as_stale, check_of, setup_of, version_order
from registry.results.result import Evidence, Kind, Result, Today

ReleaseStatus = Literal["good", "failed", "unchecked"]


def release_status(results: Collection[Result], *, is_complete: bool) -> ReleaseStatus:
    """Judge one release. ``is_complete`` says that it has a result for every check asked of it.

    Expected failures and skipped cases do not count against it. But something must have passed on
    each platform and set of options, and not every case may have been skipped.
    """
    if any(result.status == "failed" for result in results):
        return "failed"
    if not is_complete or any(
        result.status == "unavailable" or result.static for result in results
    ):
        return "unchecked"
    setups = {setup_of(result) for result in results}
    passed = {setup_of(result) for result in results if result.status == "passed"}
    cases = [result for result in results if result.kind == "case"]
    is_all_skipped = bool(cases) and all(case.status == "skipped" for case in cases)
    return "good" if setups and setups == passed and not is_all_skipped else "unchecked"


def good_releases(results: Collection[Result]) -> list[str]:
    """Return the versions of one backend that passed all that any of them was asked."""
    asked = set(map(check_of, results))
    by_version: dict[str, list[Result]] = {}
    for result in results:
        by_version.setdefault(result.version, []).append(result)
    good = []
    for version, found in by_version.items():
        if release_status(found, is_complete=set(map(check_of, found)) == asked) == "good":
            good.append(version)
    return sorted(good, key=version_order)


class Tried(NamedTuple):
    """A good release under one Python, and what it needs beside today's packages."""

    backend: str
    version: str
    python: int
    today: Today

    @property
    def pythons(self) -> list[int]:
        declared = SpecifierSet(self.today["pythons"])
        return [python for python in PYTHONS if f"3.{python}" in declared]

    def bounds_on(self, other: "Tried") -> set[str]:
        """Return those of its bounds that would change what another release is installed with."""
        if other.python > max(self.pythons, default=self.python):
            return set()
        return {bound for bound in self.today["bounds"] if name_in(bound) in other.today["newest"]}

    def tolerates(self, other: "Tried") -> bool:
        return other.bounds_on(self) <= {*self.today["bounds"], *self.today["shared"]}


def tried_today(results: Sequence[Result]) -> Tried | None:
    """Sum up one install's results. Return None unless each was also had beside today's packages.

    Only then may a good release be pinned or offered.
    """
    trials = [result.detail["today"] for result in results if "today" in result.detail]
    minor = re.match(r"3\.(\d+)", results[0].python) if results else None
    if minor is None or len(trials) < len(results):
        return None
    bounds, shared, newest = set(), set(trials[0]["shared"]), dict(trials[0]["newest"])
    for trial in trials:
        bounds.update(trial["bounds"])
        shared.intersection_update(trial["shared"])
        for name, version in trial["newest"].items():
            if newest.setdefault(name, version) != version:
                newest[name] = min(newest[name], version, key=version_order)
    pythons = ",".join(sorted({trial["pythons"] for trial in trials}))
    today = Today(bounds=sorted(bounds), shared=sorted(shared), newest=newest, pythons=pythons)
    return Tried(results[0].backend, results[0].version, int(minor[1]), today)


def installable_together(candidates: Iterable[Tried]) -> list[Tried]:
    """Keep the releases that passed within each other's bounds. Earlier ones are preferred.

    A pin or an index puts its bounds on whichever release is installed.
    """
    kept: list[Tried] = []
    for candidate in candidates:
        if all(candidate.tolerates(other) and other.tolerates(candidate) for other in kept):
            kept.append(candidate)
    return kept


class Install(NamedTuple):
    """One way that a release was installed. With no wheels, it is what ``--python`` found."""

    version: str
    platform: str
    python: str = ""
    wheels: tuple[str, ...] = ()


def install_of(result: Result) -> tuple[object, ...]:
    """Identify the environment and options that a result of this run came from."""
    return setup_of(result), result.version, result.python, result.wheels


def latest_by_install(results: Iterable[Result]) -> dict[Install, list[Result]]:
    """Keep the latest result of each check, from one backend's results in the order recorded."""
    latest: dict[Install, dict[tuple[str, str], Result]] = {}
    for result in sorted(results, key=lambda result: result.checked):
        found = install = Install(result.version, result.platform)
        if result.wheels:
            minor = ".".join(result.python.split(".")[:2])
            install = found._replace(python=minor, wheels=result.wheels)
        check = result.subject, result.fingerprint
        # What was seen with --python counts until the release is next checked there.
        latest.get(found, {}).pop(check, None)
        checks = latest.setdefault(install, {})
        checks[check] = _with_trial_of(checks.get(check), result)
    return {install: list(checks.values()) for install, checks in latest.items() if checks}


def _with_trial_of(earlier: Result | None, result: Result) -> Result:
    """Keep what was learnt beside today's packages, when a plainer run ends the same way."""
    if earlier is None or earlier.verdict != result.verdict or "today" not in earlier.detail:
        return result
    return replace(result, detail=Evidence(today=earlier.detail["today"]) | result.detail)


def required_subjects(result: Result, required: Mapping[str, Container[str]]) -> list[str]:
    """Name the required subjects that a result is for, however a model's path was typed."""
    names = required if result.kind == "model" else [result.subject]
    return [name for name in names if result.fingerprint in required.get(name, ())]


def missing_results(
    results: Sequence[Result], required: Mapping[str, set[str]], kinds: Mapping[str, Kind]
) -> Iterator[Result]:
    """Yield an ``unavailable`` result for each required check that a release lacks.

    ``kinds`` tells of the subjects that are not a suite's cases.
    """
    places: dict[tuple[str, str], dict[str, Result]] = {}
    for result in results:
        places.setdefault((result.version, result.platform), {})[result.subject] = result
    present = {(result.version, result.platform, result.fingerprint) for result in results}
    for (version, platform), latest in places.items():
        example = next(iter(latest.values()))
        for subject, fingerprints in required.items():
            for fingerprint in sorted(fingerprints):
                if (version, platform, fingerprint) in present:
                    continue
                if subject in latest:
                    yield replace(as_stale(latest[subject]), fingerprint=fingerprint)
                    continue
                yield Result(
                    backend=example.backend,
                    version=version,
                    subject=subject,
                    kind=kinds.get(subject, "case"),
                    verdict="unavailable",
                    message="it has not been checked on this release",
                    options=example.options,
                    platform=platform,
                    fingerprint=fingerprint,
                    rerun="registry check",
                )
