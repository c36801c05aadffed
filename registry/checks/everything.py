"""``check``: all that the manifest asks for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from registry.checks.conformance import run_cases, select_cases
from registry.checks.matrix import Matrix
from registry.checks.models.check import Report, conclude, run_models, with_pins_judged
from registry.checks.models.request import ModelCheck, requested_checks
from registry.checks.settings import Settings
from registry.checks.static import running
from registry.errors import InputError
from registry.packages.resolving import resolve
from registry.support.findings import Finding
from registry.support.paths import shown_path
from registry.support.wording import abridged

_MOST_CHANGES = 8


def check(
    *, backends: Iterable[str] = (), pin: bool = False, settings: Settings | None = None
) -> Report:
    """Check the project's locks and pins, its models, and the default suites on its backends.

    ``backends`` holds targets to use in place of the manifest's.
    """
    given = list(backends)
    with Matrix(settings or Settings()) as matrix:
        findings = list(_stale_locks(matrix))
        manifest = matrix.project.manifest
        if manifest is None or not (manifest.backends or manifest.models):
            raise InputError(
                "there are no backends or models to check",
                file=matrix.project.manifest_path or Path(matrix.settings.directory),
                hint="List them in registry.toml; `registry init` writes a starter.",
            )
        options = ModelCheck("", backends=given)
        constrained, checks = bool(matrix.settings.constraints), []
        if manifest.models:
            checks = requested_checks((), options, matrix.project, constrained=constrained)
        models, more = run_models(matrix, checks)
        targets = [*manifest.backends, *(x for each in checks for x in each.backends)]
        cases = run_cases(matrix, running(matrix, given or targets), select_cases(()))
        report = conclude(matrix, [*cases, *models], [*findings, *more], pin=pin)
        return report if given and not pin else with_pins_judged(matrix, report)


def _stale_locks(matrix: Matrix) -> Iterator[Finding]:
    settings = matrix.settings
    for each in resolve(
        matrix.project.root,
        check=True,
        offline=settings.offline,
        mirrors=settings.mirrors,
        observer=settings.observer,
    ):
        if each.changes:
            message = f"the lock is out of date: {abridged(each.changes, _MOST_CHANGES, '; ')}"
            yield Finding(
                "lock-out-of-date",
                "error",
                shown_path(each.lock),
                None,
                message,
                "Run `registry resolve`.",
            )
