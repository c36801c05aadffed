"""``check_model``: which releases run these models correctly?"""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from registry.checks.matrix import Matrix
from registry.checks.models.pinning import CONSTRAINTS, constraint_lines, write_constraints
from registry.checks.models.request import File, ModelCheck, requested_checks
from registry.checks.models.safe import safe_requirements
from registry.checks.models.sweep import sweep_models
from registry.checks.settings import Settings
from registry.results.result import Result, exit_code
from registry.support.findings import Finding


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
        results, findings = run_models(matrix, requested_checks(models, options, matrix.project))
        return conclude(matrix, results, findings, pin=pin)


def run_models(matrix: Matrix, checks: Iterable[ModelCheck]) -> tuple[list[Result], list[Finding]]:
    with tempfile.TemporaryDirectory(prefix="registry-") as scratch:
        sweeps = sweep_models(matrix, checks, Path(scratch))
    results = [result for sweep in sweeps for result in sweep.results]
    return results, [finding for sweep in sweeps for finding in sweep.findings]


def conclude(
    matrix: Matrix, results: Sequence[Result], findings: Sequence[Finding], *, pin: bool
) -> Report:
    safe = safe_requirements(matrix, results, refresh=pin)
    path = matrix.project.root / CONSTRAINTS
    lines = constraint_lines(safe, results) if pin else []
    if lines:
        write_constraints(path, lines)
    for backend in (name for name, requirement in safe.items() if pin and requirement is None):
        matrix.settings.observer.warn(f"no {backend} release is safe, so its pin is left as it was")
    if pin and not safe and any(result.static for result in results):
        matrix.settings.observer.warn("nothing is pinned: static verdicts verify no release")
    return Report(results, safe, findings, path if lines else None)
