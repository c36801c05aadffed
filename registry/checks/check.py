"""``check``: all that the manifest asks for."""

from collections.abc import Iterable

from registry.checks.blaming import blame_dependencies
from registry.checks.check_backend import case_jobs, case_results
from registry.checks.costs import measure_costs
from registry.checks.explain import final_results
from registry.checks.history import save_history
from registry.checks.listed_apps import run_listed_apps, try_apps_within_bounds
from registry.checks.models import make_jobs, prepare_models, select_releases
from registry.checks.pin_checks import with_pinned_models, with_project_options
from registry.checks.pin_findings import broken_bounds, unsafe_pins
from registry.checks.pins import safe_requirements, write_pins
from registry.checks.required import agent_gates
from registry.checks.static import running_releases
from registry.checks.today import try_today
from registry.errors import InputError
from registry.execution.releases import every_install
from registry.execution.run import open_executor, run_jobs
from registry.packages.resolving import resolve
from registry.project.model_check import ModelCheck, resolve_checks
from registry.project.project import Project, find_project
from registry.project.settings import Settings
from registry.results.report import Report
from registry.suites.catalogue import select_cases
from registry.support.findings import Finding
from registry.support.paths import shown_path
from registry.support.wording import abridged

_MOST_CHANGES = 8


def check(
    *, backends: Iterable[str] = (), pin: bool = False, settings: Settings | None = None
) -> Report:
    """Check the project's locks and pins, its models and apps, and the default suites.

    ``backends`` holds targets to use in place of the manifest's. In a Unity project, every agent's
    model is checked, whether or not the manifest lists it.
    """
    settings, given = settings or Settings(), list(backends)
    project = find_project(settings.directory)
    findings = _stale_locks(project, settings)
    checks, targets = _manifest_checks(project, given, settings)
    gates = agent_gates(project, checks)
    for gate in gates:
        checks = gate.add_models(checks, given)

    with open_executor(project, settings) as executor:
        selection = select_releases(checks, executor)
        releases = every_install(running_releases(targets, executor))
        if pin:
            selection = with_pinned_models(selection, executor, releases)
            releases = with_project_options(releases, executor)
        with prepare_models(selection, executor) as subjects:
            cases = select_cases(())
            suite_jobs = case_jobs(releases, cases, executor)
            finished = run_jobs(make_jobs(subjects, cases) + suite_jobs, executor)
            finished, blame = blame_dependencies(finished, executor)
            model_results, model_findings = final_results(finished, subjects, executor)
            for gate in gates:
                model_results, model_findings = gate.judge(subjects, model_results, model_findings)
            model_results = measure_costs(model_results, finished, executor)
            app_results, app_findings = run_listed_apps(releases, executor)
            results = case_results(suite_jobs, finished, project) + model_results + app_results
            # `serve` needs this trial too. With -c or --python, the user has chosen the packages.
            if pin or not (settings.constraints or settings.python):
                results = try_today(results, finished, executor, pin=pin)
                results = try_apps_within_bounds(results, releases, executor)

    save_history(project, finished, results, settings.observer)
    findings += app_findings + model_findings + blame + broken_bounds(results, project, settings)
    pinned = None
    if pin:
        pinned, refusals = write_pins(results, executor)
        findings += refusals
    if pin or not given:
        findings += unsafe_pins(project, results, settings)
    return Report(results, safe_requirements(results, executor), findings, pinned)


def _manifest_checks(
    project: Project, given: list[str], settings: Settings
) -> tuple[list[ModelCheck], list[str]]:
    """Return the manifest's models, and the targets that the suites run on."""
    manifest = project.manifest
    if manifest is None or not (manifest.backends or manifest.models or manifest.apps):
        raise InputError(
            "there are no backends or models to check",
            file=project.manifest_path or settings.directory,
            hint="List them in registry.toml; `registry init` writes a starter.",
        )
    checks = []
    if manifest.models:
        options = ModelCheck("", backends=given)
        checks = resolve_checks((), options, project, constrained=bool(settings.constraints))
    targets = list(manifest.backends)
    for model_check in checks:
        targets += model_check.backends
    for app in manifest.apps:
        targets += app.backends
    if not (given or targets) and manifest.apps:
        hint = "List it under [backends], or as the app's `backends`."
        raise InputError("no backend to run the apps on", file=project.manifest_path, hint=hint)
    return checks, given or targets


def _stale_locks(project: Project, settings: Settings) -> list[Finding]:
    resolutions = resolve(
        project.root,
        check=True,
        offline=settings.offline,
        mirrors=settings.mirrors,
        observer=settings.observer,
    )
    findings = []
    for resolution in resolutions:
        if resolution.changes:
            message = (
                f"the lock is out of date: {abridged(resolution.changes, _MOST_CHANGES, '; ')}"
            )
            lock, fix = shown_path(resolution.lock), "Run `registry resolve`."
            findings.append(Finding("lock-out-of-date", "error", lock, None, message, fix))
    return findings
