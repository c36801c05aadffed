"""``check_backend``: run the conformance suites on releases."""

from collections.abc import Iterable, Mapping, Sequence

from registry.checks.blaming import blame_dependencies
from registry.checks.history import save_history
from registry.errors import InputError
from registry.execution.executor import Executor
from registry.execution.job import Job
from registry.execution.releases import Release, every_install
from registry.execution.run import open_executor, run_jobs
from registry.execution.subject import Subject
from registry.hooks.loading import installed
from registry.project.project import Project, find_project
from registry.project.settings import Settings
from registry.results.expectations import all_expectations, apply_expectations, own_expectations
from registry.results.result import Result, suite_of
from registry.suites.catalogue import select_cases


def check_backend(
    targets: Iterable[str],
    *,
    suites: Iterable[str] = (),
    settings: Settings | None = None,
) -> list[Result]:
    """Run suites on each release that the targets mean.

    ``suites`` holds suites' names, cases such as ``writers/rank-2``, or patterns such as
    ``writers/stack*``. Without any, the default suites run.
    """
    settings = settings or Settings()
    project = find_project(settings.directory)
    with open_executor(project, settings) as executor:
        cases = select_cases(suites)
        jobs = case_jobs(every_install(executor.releases(targets)), cases, executor)
        finished, _ = blame_dependencies(run_jobs(jobs, executor), executor)
    save_history(project, finished, [], settings.observer)
    return case_results(jobs, finished, project)


def case_jobs(
    releases: Sequence[Release], cases: Sequence[Subject], executor: Executor
) -> list[Job]:
    """Pair each release with each case, and warn of expected failures that match nothing."""
    for expectation in own_expectations(executor.project):
        try:
            installed().backend(expectation.target.backend)
            if "*" not in suite_of(expectation.case):
                select_cases([expectation.case])
        except InputError as error:
            executor.settings.observer.warn(
                f"{executor.project.manifest_path}: an expected failure matches nothing: {error}"
            )
    jobs = []
    for release in releases:
        jobs += [Job(release, case) for case in cases]
    return jobs


def case_results(
    jobs: Iterable[Job], finished: Mapping[Job, Result], project: Project
) -> list[Result]:
    """Return those jobs' results, with the expected failures marked."""
    expectations = all_expectations(project)
    return [apply_expectations(finished[job], expectations) for job in jobs]
