"""Failures that are known, and that must keep failing where they were confirmed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from registry.hooks.loading import installed
from registry.hooks.suites import ExpectedFailure
from registry.project.project import Project
from registry.project.targets import Target, Versions, parse_target, parse_versions
from registry.results.result import Result

_FAR_FUTURE = "999999999999"


@dataclass(frozen=True, kw_only=True)
class Expectation(ExpectedFailure):
    """An expected failure whose target has been read."""

    target: Target
    strict: Versions | None
    """The versions on which a pass is a failure."""

    def covers(self, result: Result) -> bool:
        pattern = self.case if "/" in self.case else f"{self.case}/*"
        return (
            fnmatchcase(result.subject.lower(), pattern.lower())
            and self.target.backend in (result.backend, installed().family_name(result.backend))
            and self.target.versions.admits(result.version)
            and all(
                str(result.options.get(name)).lower() == str(value).lower()
                for name, value in self.options.items()
            )
        )


def own_expectations(project: Project) -> list[Expectation]:
    entries = project.manifest.expected_failures if project.manifest else []
    return [_read(entry, strict=Versions()) for entry in entries]


def all_expectations(project: Project) -> list[Expectation]:
    """The project's, then the plugins', which apply to every project."""
    plugins = [_read(entry, _confirmed_on(entry)) for entry in installed().expected_failures]
    return own_expectations(project) + plugins


def apply_expectations(result: Result, expectations: Iterable[Expectation]) -> Result:
    """Whatever was expected of the result before is forgotten."""
    if result.expected or result.reason is not None:
        result = replace(result, expected=False, reason=None)
    if result.kind != "case" or result.verdict in ("unsupported", "unavailable"):
        return result
    for expectation in expectations:
        if not expectation.covers(result):
            continue
        if result.verdict != "pass":
            return replace(result, expected=True, reason=expectation.reason)
        if expectation.strict is not None and expectation.strict.admits(result.version):
            return replace(result, reason=expectation.reason)
    return result


def _confirmed_on(entry: ExpectedFailure) -> Versions | None:
    """Return the versions that a plugin can speak for. Its users cannot edit it for a later one."""
    if entry.confirmed:
        return parse_versions(f"<={entry.confirmed}")
    versions = parse_target(entry.backend).versions
    return None if versions.admits(_FAR_FUTURE) else versions


def _read(entry: object, strict: Versions | None) -> Expectation:
    fields = vars(entry)
    return Expectation(**fields, target=parse_target(fields["backend"]), strict=strict)
