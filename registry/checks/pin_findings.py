"""Compare what a project's files would install with the results."""

from collections.abc import Collection, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from registry.checks.pins import safe_versions
from registry.execution.gate import read_gate_files
from registry.execution.selecting import pinnable_projects
from registry.hooks.loading import installed
from registry.packages.python.constraints import (
    CONSTRAINTS,
    name_in,
    project_pins,
)
from registry.project.project import Project
from registry.project.settings import Settings
from registry.project.targets import Versions
from registry.results.result import Result
from registry.support.findings import Finding, Severity
from registry.support.paths import shown_path


def unsafe_pins(project: Project, results: Sequence[Result], settings: Settings) -> list[Finding]:
    """Find the project's files that allow none of the safe releases."""
    safe = {name: versions for name, versions in safe_versions(results).items() if versions}
    is_whole_check = not (settings.python or settings.constraints)
    findings = []
    for path, limits in project_pins(project.root, pinnable_projects()).items():
        findings += _unchecked_variants(path, limits, results)
        for backend, versions in safe.items():
            distribution = installed().backend(backend).project
            limit = limits.get(distribution)
            if not limit or any(map(limit.admits, versions)):
                continue
            statuses = {
                result.status
                for result in results
                if result.backend == backend and limit.admits(result.version)
            }
            fix = f"The newest safe release is {versions[-1]}."
            if "failed" in statuses:
                what = "fails"
            elif statuses:
                continue  # It could not be checked, and the results say so.
            elif not limit.to_range().is_empty:
                what = "this run did not check"
                fix += f" `registry check -c {shown_path(path)}` checks this one."
            else:
                what = "no release can meet"
            is_ours = path.name == CONSTRAINTS
            severity: Severity = "error" if is_whole_check and is_ours else "warning"
            message = f"it asks for {distribution}{limit}, which {what}"
            findings.append(Finding("pin-not-safe", severity, shown_path(path), None, message, fix))
    return findings


def _unchecked_variants(
    path: Path, limits: Collection[str], results: Sequence[Result]
) -> list[Finding]:
    """Find the distributions that a file installs in place of a backend that was checked."""
    checked = {result.backend for result in results}
    findings = []
    for name in sorted(set(limits).intersection(installed().variants) - checked):
        if installed().family_name(name) in checked:
            message = f"it asks for {name}, which this run did not check"
            fix = f"`registry check -c {shown_path(path)}` checks it."
            findings.append(
                Finding("pin-not-safe", "warning", shown_path(path), None, message, fix)
            )
    return findings


def broken_bounds(results: Sequence[Result], project: Project, settings: Settings) -> list[Finding]:
    """Find where the ``-c`` files let in a package that a release is known to break with.

    A release that has just broken beside such a package has a finding already.
    """
    paths = [Path(file) for file in settings.constraints]
    if settings.python or not paths:
        return []
    files = read_gate_files(paths, project)
    releases = dict.fromkeys(
        (result.backend, result.version) for result in results if not result.static
    )
    for result in results:
        if "blamed" in result.detail:
            releases.pop((result.backend, result.version), None)
    findings = {}
    for backend, version in releases:
        plugin = installed().backend(backend)
        for bound in plugin.bounds_of(version):
            for allowance, uses in files.allowances(plugin.project, [name_in(bound)]).items():
                limits = [files.versions(name_in(bound), setting) for setting in uses]
                for limit in dict.fromkeys(limits) if allowance.versions.admits(version) else ():
                    findings[bound, limit] = _broken(
                        bound, limit, f"{backend} {version}", paths[-1]
                    )
    return list(filter(None, findings.values()))


def _broken(bound: str, limit: Versions, release: str, path: Path) -> Finding | None:
    name, needed = name_in(bound), Versions((Requirement(bound).specifier,))
    is_disjoint = limit.to_range().is_disjoint(needed.to_range())
    # Installers pass over pre-releases, so <2.0a0 keeps the bound <2.
    beyond = limit.to_range(prereleases=False) - needed.to_range(prereleases=False)
    if beyond.is_empty and not is_disjoint:
        return None
    allowed = f"but this allows {name}{limit}" if limit else f"and this allows any {name}"
    return Finding(
        "pin-breaks-bound",
        "error" if is_disjoint else "warning",
        shown_path(path),
        None,
        f"{release} needs {bound} and does not declare it, {allowed}",
        f"Add {bound} to the project's requirements.",
    )
