"""``bench``: which releases are slower or larger with these models?"""

from collections.abc import Iterable

from registry.checks.costs import apply_limits, measure_costs
from registry.checks.explain import final_results
from registry.checks.history import save_history
from registry.checks.models import make_jobs, prepare_models, select_releases, targets_of
from registry.checks.pins import safe_requirements
from registry.checks.static import is_static
from registry.errors import InputError
from registry.execution.run import open_executor, run_jobs
from registry.project.model_check import File, ModelCheck, resolve_checks
from registry.project.project import find_project
from registry.project.settings import Settings
from registry.results.cost import Limits
from registry.results.report import Report
from registry.results.result import Result


def bench(
    models: Iterable[File | ModelCheck] = (),
    *,
    options: ModelCheck | None = None,
    settings: Settings | None = None,
) -> Report:
    """Check those models as ``check_model`` does, and measure each release beside a baseline."""
    settings = settings or Settings()
    project = find_project(settings.directory)
    checks = resolve_checks(
        models, options, project, constrained=bool(settings.constraints), observer=settings.observer
    )
    for check in checks:
        if all(map(is_static, targets_of(check, project, settings))):
            raise InputError("a static backend runs nothing that could be timed", file=check.path)

    with open_executor(project, settings) as executor:
        selection = select_releases(checks, executor)
        with prepare_models(selection, executor) as subjects:
            finished = run_jobs(make_jobs(subjects), executor)
            results, findings = final_results(finished, subjects, executor)
            results = measure_costs(results, finished, executor, is_bench=True)

    # The default limits decide this command's answer. Only a model's own count for the project.
    save_history(project, finished, results, settings.observer)
    results = [apply_limits(result, _limits_of(result)) for result in results if not result.static]
    return Report(results, safe_requirements(results, executor), findings)


def _limits_of(result: Result) -> Limits:
    request = result.detail["request"]
    return Limits(request.get("max-slowdown"), request.get("max-memory")).or_default()
