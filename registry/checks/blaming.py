"""Tell a release's own failures from those of the packages that a ``-c`` file puts beside it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from registry.checks.trials import Trials
from registry.errors import UnavailableError
from registry.execution.executor import Executor
from registry.execution.job import Job
from registry.execution.releases import Release
from registry.packages.python.constraints import name_in
from registry.results.expectations import all_expectations, apply_expectations
from registry.results.result import Result
from registry.support.findings import Finding
from registry.support.paths import shown_path


def blame_dependencies(
    finished: dict[Job, Result], executor: Executor
) -> tuple[dict[Job, Result], list[Finding]]:
    """Run what failed again beside the packages of the release's own day, and name the culprits."""
    suspects = _suspects(finished, executor)
    if not suspects:
        return finished, []
    trials = Trials(executor, finished, refresh=False)
    blamed: dict[Job, Result] = {}
    findings = []
    for release, jobs in suspects.items():
        assert release.original is not None
        controls = trials.run(Job(release.original, job.subject) for job in jobs).values()
        jobs = [
            job for job, control in zip(jobs, controls, strict=True) if control.verdict == "pass"
        ]
        with suppress(UnavailableError):
            if not jobs or not trials.failure(release, [jobs[0].subject]):
                continue
            culprits = trials.culprits(release, jobs[0].subject)
            packages = [f"{name} {release.dependencies[name]}" for name in culprits]
            if culprits:
                blamed |= {job: _blamed(finished[job], packages) for job in jobs}
                findings.append(_finding(release, jobs[0], culprits, trials, executor))
    return finished | blamed, findings


def _suspects(finished: Mapping[Job, Result], executor: Executor) -> dict[Release, list[Job]]:
    suspects: dict[Release, list[Job]] = {}
    expectations = all_expectations(executor.project) if executor.settings.constraints else []
    for job, result in finished.items():
        release = job.release
        if release.original and release.original != release and result.verdict != "pass":
            status = apply_expectations(result, expectations).status
            if status in ("failed", "unavailable"):
                suspects.setdefault(release, []).append(job)
    return suspects


def _blamed(result: Result, packages: list[str]) -> Result:
    message = f"beside {' and '.join(packages)}: {result.message}"
    return replace(result, message=message, detail=result.detail | {"blamed": packages})


def _finding(
    release: Release, job: Job, culprits: list[str], trials: Trials, executor: Executor
) -> Finding:
    known = {name_in(bound): bound for bound in release.plugin.bounds_of(release.version)}
    packages, bounds = [], []
    for name in culprits:
        packages.append(f"{name} {release.dependencies[name]}")
        bounds.append(known.get(name) or trials.bound(release, job.subject, culprits, name))
    return Finding(
        "pin-breaks-bound",
        "error",
        shown_path(Path(executor.settings.constraints[-1])),
        None,
        f"{release} does not work beside {' and '.join(packages)}, which this installs",
        f"Add {' and '.join(bounds)} to the project's requirements.",
    )
