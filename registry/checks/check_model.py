"""``check_model``: which releases run these models correctly?"""

from collections.abc import Iterable

from registry.checks.blaming import blame_dependencies
from registry.checks.costs import measure_costs
from registry.checks.explain import final_results
from registry.checks.history import save_history
from registry.checks.models import make_jobs, prepare_models, select_releases
from registry.checks.pin_checks import require_every_model, require_no_apps, with_pinned_models
from registry.checks.pin_findings import broken_bounds, unsafe_pins
from registry.checks.pins import safe_requirements, write_pins
from registry.checks.today import try_today
from registry.execution.run import open_executor, run_jobs
from registry.project.model_check import File, ModelCheck, resolve_checks
from registry.project.project import find_project
from registry.project.settings import Settings
from registry.results.report import Report


def check_model(
    models: Iterable[File | ModelCheck] = (),
    *,
    options: ModelCheck | None = None,
    pin: bool = False,
    settings: Settings | None = None,
) -> Report:
    """Check those models, or else the manifest's. With ``pin``, write down the safe releases.

    ``options`` apply to each model. Their own path is ignored.
    """
    settings = settings or Settings()
    project = find_project(settings.directory)
    checks = resolve_checks(
        models, options, project, constrained=bool(settings.constraints), observer=settings.observer
    )
    if pin:
        require_every_model(checks, project)

    with open_executor(project, settings) as executor:
        selection = select_releases(checks, executor)
        if pin:
            require_no_apps(selection, project)
            selection = with_pinned_models(selection, executor)
        with prepare_models(selection, executor) as subjects:
            finished = run_jobs(make_jobs(subjects), executor)
            finished, blame = blame_dependencies(finished, executor)
            results, findings = final_results(finished, subjects, executor)
            results = measure_costs(results, finished, executor)
            if pin:
                results = try_today(results, finished, executor, pin=True)

    save_history(project, finished, results, settings.observer)
    findings += blame + broken_bounds(results, project, settings)
    pinned = None
    if pin:
        pinned, refusals = write_pins(results, executor)
        findings += refusals + unsafe_pins(project, results, settings)
    return Report(results, safe_requirements(results, executor), findings, pinned)
