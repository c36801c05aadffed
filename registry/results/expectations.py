"""Failures that are known, and that must keep failing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from registry.hooks.loading import installed
from registry.hooks.suites import ExpectedFailure
from registry.packages.python.project import Project
from registry.packages.python.versions import Target, parse_target
from registry.results.result import Result


@dataclass(frozen=True, kw_only=True)
class Expectation(ExpectedFailure):
    """An expected failure whose target has been read."""

    target: Target

    def covers(self, result: Result) -> bool:
        pattern = self.case if "/" in self.case else f"{self.case}/*"
        return (
            fnmatchcase(result.subject.lower(), pattern.lower())
            and self.target.names(result.backend, result.version)
            and all(
                str(result.options.get(name)).lower() == str(value).lower()
                for name, value in self.options.items()
            )
        )


def own_expectations(project: Project) -> list[Expectation]:
    return _read(project.manifest.expected_failures if project.manifest else [])


def all_expectations(project: Project) -> list[Expectation]:
    """The project's, then the plugins', which apply to every project."""
    return own_expectations(project) + _read(installed().expected_failures)


def apply_expectations(result: Result, expectations: Iterable[Expectation]) -> Result:
    """Whatever was expected of the result before is forgotten."""
    if result.expected or result.reason is not None:
        result = replace(result, expected=False, reason=None)
    if result.kind != "case" or result.verdict in ("unsupported", "unavailable"):
        return result
    for expectation in expectations:
        if expectation.covers(result):
            return replace(result, expected=result.verdict != "pass", reason=expectation.reason)
    return result


def _read(entries: Iterable[object]) -> list[Expectation]:
    return [Expectation(**x, target=parse_target(x["backend"])) for x in map(vars, entries)]
