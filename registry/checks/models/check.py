"""``check_model``: which releases run these models correctly?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from registry.checks.matrix import Matrix
from registry.checks.models.pin_findings import broken_bounds, unsafe_pins
from registry.checks.models.pinning import constraint_lines, write_constraints
from registry.checks.models.request import (
    File,
    ModelCheck,
    backend_name,
    manifest_checks,
    requested_checks,
)
from registry.checks.models.safe import safe_requirements
from registry.checks.models.sweep import sweep_models
from registry.checks.settings import Settings
from registry.errors import InputError
from registry.packages.python.constraints import CONSTRAINTS
from registry.packages.python.project import Project
from registry.results.result import Result, exit_code
from registry.support.findings import Finding
from registry.support.scratch import scratch_folder


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    safe: Mapping[str, str | None] = field(default_factory=dict)
    """By backend, a requirement that admits just the releases that passed; None if none did."""
    findings: Sequence[Finding] = ()
    pinned: Path | None = None
    """The constraints file that was written."""

    @property
    def exit_code(self) -> int:
        return 1 if any(x.severity == "error" for x in self.findings) else exit_code(self.results)


def check_model(
    models: Iterable[File | ModelCheck] = (),
    *,
    options: ModelCheck | None = None,
    pin: bool = False,
    settings: Settings | None = None,
) -> Report:
    """Check those models, or else the manifest's. ``options``, but for its path, go to each."""
    with Matrix(settings or Settings()) as matrix:
        constrained = bool(matrix.settings.constraints)
        checks = requested_checks(models, options, matrix.project, constrained=constrained)
        if pin:
            _require_every_model(checks, matrix.project)
        report = conclude(matrix, *run_models(matrix, checks), pin=pin)
        return with_pins_judged(matrix, report) if pin else report


def _require_every_model(checks: Sequence[ModelCheck], project: Project) -> None:
    """The pin is the whole project's, so one model's answer must not widen it."""

    def backends(check: ModelCheck) -> set[str]:
        return set(map(backend_name, check.backends or project.targets))

    paths = {Path(check.path).resolve() for check in checks}
    pinned = {name for check in checks for name in backends(check)}
    others = (x for x in manifest_checks(project) if Path(x.path).resolve() not in paths)
    if left := [x.subject for x in others if pinned & backends(x)]:
        raise InputError(
            f"--pin would speak for models that are not being checked: {', '.join(left)}",
            hint="Name no model, to check all that the manifest lists.",
        )


def run_models(matrix: Matrix, checks: Iterable[ModelCheck]) -> tuple[list[Result], list[Finding]]:
    with scratch_folder() as scratch:
        sweeps = sweep_models(matrix, checks, scratch)
    results = [result for sweep in sweeps for result in sweep.results]
    return results, [finding for sweep in sweeps for finding in sweep.findings]


def conclude(
    matrix: Matrix, results: Sequence[Result], findings: Sequence[Finding], *, pin: bool
) -> Report:
    safe = safe_requirements(matrix, results, refresh=pin)
    if not matrix.settings.python and (files := [*map(Path, matrix.settings.constraints)]):
        findings = [*findings, *broken_bounds(files, results)]
    path = matrix.project.root / CONSTRAINTS
    lines = constraint_lines(safe, results) if pin else []
    if lines:
        write_constraints(path, lines)
        if given := ", ".join(f"{k}={x}" for k, x in matrix.settings.options.items()):
            matrix.settings.observer.warn(
                f"the pin holds only with {given}; set that in registry.toml and in production"
            )
    for backend in (name for name, requirement in safe.items() if pin and requirement is None):
        matrix.settings.observer.warn(f"no {backend} release is safe, so its pin is left as it was")
    if pin and not safe and any(result.static for result in results):
        matrix.settings.observer.warn("nothing is pinned: static verdicts verify no release")
    return Report(results, safe, findings, path if lines else None)


def with_pins_judged(matrix: Matrix, report: Report) -> Report:
    is_whole = not (matrix.settings.python or matrix.settings.constraints)
    found = unsafe_pins(matrix.project.root, report.results, strict=is_whole)
    return replace(report, findings=[*report.findings, *found])
