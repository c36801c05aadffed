"""Results from many runs as one set."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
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


def check_of(result: Result) -> tuple[Setup, str, str]:
    """Identify what a release was asked. One model may be checked with several sets of inputs."""
    return setup_of(result), result.subject, result.fingerprint if result.kind != "case" else ""


def gravity(result: Result) -> int:
    return _GRAVITY[result.status]


def merge(results: Iterable[Result]) -> list[Result]:
    """One result for each check. Where runs disagree, in whatever order, the worse one stands."""
    answers = defaultdict(list)
    for result in results:
        answers[result.version, check_of(result)].append(result)
    return [
        max(alike, key=lambda x: (x.status != "unavailable", not x.static, gravity(x), x.checked))
        for alike in answers.values()
    ]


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


def is_experiment(result: Result) -> bool:
    """Return True for a check that the manifest does not ask for, which decides nothing."""
    return bool(result.detail.get("experiment"))


def nameable_versions(texts: Iterable[str]) -> list[Version]:
    """Return the versions that a specifier can name, in order."""
    versions = set()
    for text in texts:
        with suppress(ValueError):
            versions.add(Version(text))
    return sorted(versions)


def version_order(version: str) -> tuple[Any, ...]:
    """A sort key for any version: a static backend's need not follow PEP 440."""
    for text in (version, *re.findall(r"^[0-9]{1,9}(?:\.[0-9]{1,9})*", version)):
        try:
            return 0, Version(text), text == version, version
        except ValueError:
            continue
    return 1, version
