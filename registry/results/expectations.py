"""Failures that are known, and that must keep failing."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from registry.packages.python.project import BUNDLED_MANIFEST, Project
from registry.packages.python.versions import Target, parse_target
from registry.results.result import Result


@dataclass(frozen=True)
class ExpectedFailure:
    backend: str
    case: str
    reason: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def target(self) -> Target:
        return parse_target(self.backend)

    def covers(self, result: Result) -> bool:
        return (
            fnmatchcase(result.subject.lower(), self.case if "/" in self.case else f"{self.case}/*")
            and self.target.names(result.backend, result.version)
            and all(
                str(result.options.get(name)).lower() == str(value).lower()
                for name, value in self.options.items()
            )
        )


def own_expectations(project: Project) -> list[ExpectedFailure]:
    entries = project.manifest.expected_failures if project.manifest else []
    return [ExpectedFailure(**entry.model_dump()) for entry in entries]


def all_expectations(project: Project) -> list[ExpectedFailure]:
    # Tests validate the bundled manifest, so no command has to import pydantic for it.
    bundled = tomllib.loads(BUNDLED_MANIFEST.read_text("utf-8")).get("expected-failures", [])
    return [*own_expectations(project), *(ExpectedFailure(**entry) for entry in bundled)]


def apply_expectations(result: Result, expectations: Iterable[ExpectedFailure]) -> Result:
    if result.kind != "case" or result.verdict in ("unsupported", "unavailable"):
        return result
    for expectation in expectations:
        if expectation.covers(result):
            return replace(result, expected=result.verdict != "pass", reason=expectation.reason)
    return result
