"""The manifest's apps as a part of ``check``. Their machinery is imported only if there are any."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.packages.python.constraints import name_in
from registry.project.app_check import AppCheck, manifest_apps
from registry.results.result import Result
from registry.support.findings import Finding


def run_listed_apps(
    releases: Sequence[Release], executor: Executor
) -> tuple[list[Result], list[Finding]]:
    """Run each of the manifest's apps on the releases of the backends that it uses."""
    results, findings = [], []
    for app in manifest_apps(executor.project):
        from registry.checks.apps import run_app

        chosen = [release for release in releases if app.applies_to(release.plugin)]
        if chosen:
            app_results, app_findings = run_app(app, chosen, executor, keep_pythons=True)
            results += app_results
            findings += app_findings
    return results, findings


def try_apps_within_bounds(
    results: Sequence[Result], releases: Sequence[Release], executor: Executor
) -> list[Result]:
    """Run an app again where a pin or an index would rule out the packages that it passed beside.

    A failure within the release's own bounds stands. One within another release's bounds only
    means that the two cannot share a pin.
    """
    apps = {app.subject: app for app in manifest_apps(executor.project)}
    revised = []
    for result in results:
        if result.kind == "app" and "today" in result.detail:
            result = _within_bounds(result, apps[result.subject], releases, executor)
        revised.append(result)
    return revised


def _within_bounds(
    result: Result, app: AppCheck, releases: Sequence[Release], executor: Executor
) -> Result:
    from registry.checks.apps import run_app

    today = result.detail["today"]
    install = result.backend, result.wheels, result.python, result.options
    release = next(
        found
        for found in releases
        if found.environment
        and (found.plugin.name, found.wheels, found.python, found.options) == install
    )

    def run_within(bounds: Sequence[str]) -> Result:
        if _ran_within(result, bounds):
            return result
        (again,), _ = run_app(app, [release], executor, keep_pythons=True, bounds=bounds)
        return replace(again, fingerprint=result.fingerprint)

    result = run_within(today["bounds"])
    if result.verdict != "pass":
        return replace(result, message=f"within {', '.join(today['bounds'])}: {result.message}")
    if run_within([*today["bounds"], *today["shared"]]).verdict != "pass":
        today = today | {"shared": []}
    return replace(result, detail=result.detail | {"today": today})


def _ran_within(result: Result, bounds: Sequence[str]) -> bool:
    for bound in bounds:
        version = result.detail["packages"].get(name_in(bound))
        if version and not Requirement(bound).specifier.contains(version, prereleases=True):
            return False
    return True
