"""Hold what a project's files would install against the results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from registry.checks.candidates import pinnable_projects
from registry.checks.models.safe import safe_versions
from registry.hooks.loading import installed
from registry.packages.python.constraints import (
    CONSTRAINTS,
    project_pins,
    read_constraints,
    witnesses,
)
from registry.packages.python.versions import Versions
from registry.results.result import Result
from registry.support.findings import Finding, Severity
from registry.support.paths import shown_path


def unsafe_pins(root: Path, results: Sequence[Result], *, strict: bool) -> Iterator[Finding]:
    """Where the project installs none of the safe releases. ``strict`` is for our own file."""
    safe = {name: versions for name, versions in safe_versions(results).items() if versions}
    for path, limits in project_pins(root, pinnable_projects()).items():
        for backend, versions in safe.items():
            project = installed().backend(backend).project
            if not (limit := limits.get(project)) or any(map(limit.admits, versions)):
                continue
            own = {x.status for x in results if x.backend == backend and limit.admits(x.version)}
            fix = f"The newest safe release is {versions[-1]}."
            if "failed" in own:
                what = "fails"
            elif own:
                continue  # It could not be checked, and the results say so.
            elif any(map(limit.admits, witnesses(limit))):
                what = "this run did not check"
                fix += f" `registry check -c {shown_path(path)}` checks this one."
            else:
                what = "no release can meet"
            severity: Severity = "error" if strict and path.name == CONSTRAINTS else "warning"
            message = f"it asks for {project}{limit}, which {what}"
            yield Finding("pin-not-safe", severity, shown_path(path), None, message, fix)


def broken_bounds(paths: Sequence[Path], results: Sequence[Result]) -> Iterator[Finding]:
    """A release is checked beside the packages of its day, and these files may choose others."""
    needs: dict[str, Result] = {}
    releases = {(x.backend, x.version): x for x in results if not x.static}
    for result in releases.values():
        for bound in installed().backend(result.backend).bounds_of(result.version):
            needs[bound] = result
    for bound, result in needs.items():
        requirement = Requirement(bound)
        name, needed = canonicalize_name(requirement.name), Versions((requirement.specifier,))
        limit = read_constraints(paths, [name]).get(name, Versions())
        fits = {needed.admits(x) for x in witnesses(limit, needed) if limit.admits(x)}
        if fits != {True}:
            yield Finding(
                "pin-breaks-bound",
                "warning" if True in fits else "error",
                shown_path(paths[-1]),
                None,
                f"{result.backend} {result.version} needs {bound} and does not declare it, "
                + (f"but this allows {name}{limit}" if limit else f"and this allows any {name}"),
                f"Add {bound} to the project's requirements.",
            )
