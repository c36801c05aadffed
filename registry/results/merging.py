"""Results from many runs as one set, and the releases that passed all of it."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from packaging.version import Version

from registry.results.result import Result

_GRAVITY = {"skipped": 0, "passed": 1, "expected": 2, "unavailable": 3, "failed": 4}


class Setup(NamedTuple):
    """Results are comparable from release to release only within one of these."""

    backend: str
    platform: str
    options: str


def setup_of(result: Result) -> Setup:
    return Setup(result.backend, result.platform, json.dumps(dict(result.options), sort_keys=True))


def question(result: Result) -> tuple[Setup, str, str]:
    """What a release was asked. One model file may be checked with several sets of inputs."""
    return setup_of(result), result.subject, result.fingerprint if result.kind == "model" else ""


def gravity(result: Result) -> int:
    return _GRAVITY[result.status]


def merge(results: Iterable[Result]) -> list[Result]:
    """One result for each check. Where runs disagree, in whatever order, the worse one stands."""
    answers = defaultdict(list)
    for result in results:
        answers[result.version, question(result)].append(result)
    return [
        max(alike, key=lambda x: (x.status != "unavailable", not x.static, gravity(x), x.checked))
        for alike in answers.values()
    ]


def safe_releases(results: Collection[Result]) -> list[str]:
    """Of one backend's releases, those that really ran and passed all that any was asked."""
    asked = set(map(question, results))
    by_version = defaultdict(list)
    for result in results:
        by_version[result.version].append(result)
    safe = [
        version
        for version, own in by_version.items()
        if all(x.status not in ("failed", "unavailable") and not x.static for x in own)
        and set(map(question, own)) == asked
        and set(map(setup_of, own)) == {setup_of(x) for x in own if x.status == "passed"}
    ]
    return sorted(safe, key=version_order)


def as_stale(result: Result) -> Result:
    """A verdict on files that have changed says nothing of them, so it becomes ``unavailable``."""
    return replace(
        result,
        verdict="unavailable",
        message=f"stale: it has changed since it was checked, when it was: {result.verdict}",
        expected=False,
        reason=None,
        detail={"stale": True},
    )


def is_stale(result: Result) -> bool:
    return result.verdict == "unavailable" and bool(result.detail.get("stale"))


def version_order(version: str) -> tuple[Any, ...]:
    """A sort key for any version: a static backend's need not follow PEP 440."""
    for text in (version, *re.findall(r"^[0-9]{1,9}(?:\.[0-9]{1,9})*", version)):
        try:
            return 0, Version(text), text == version, version
        except ValueError:
            continue
    return 1, version
