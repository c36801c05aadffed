"""Choose an executor, and run jobs on it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec

from registry.environments.cache import cache_in_use
from registry.errors import InputError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.job import Job
from registry.execution.local import LocalExecutor
from registry.execution.releases import Release
from registry.execution.subject import require_unchanged
from registry.project.project import Project
from registry.project.settings import Settings
from registry.results.history import wrong_values_in
from registry.results.result import Result
from registry.results.store import Store
from registry.support.digests import digest


@contextmanager
def open_executor(
    project: Project, settings: Settings, deadline: float = math.inf
) -> Iterator[Executor]:
    """Yield the executor that the settings ask for. ``cache prune`` waits for the block to end."""
    kind = LocalExecutor if settings.scheduler is None else _cluster_executor(settings)
    with cache_in_use(), closing(kind(project, settings, deadline)) as executor:
        yield executor


def run_jobs(jobs: Iterable[Job], executor: Executor) -> dict[Job, Result]:
    """Return each job's result, in the order given. A job that is given twice runs once."""
    unique, settings = list(dict.fromkeys(jobs)), executor.settings
    with settings.observer.activity("Checking", len(unique)) as advance:
        results = executor.run(unique, advance) if unique else {}
    for subject in {job.subject for job in unique}:
        require_unchanged(subject.sources)
    wrong_values = wrong_values_in(Store(settings.observer), executor.project.root)
    releases = {job.release for job in unique}
    packages = {release: _packages_digest(release) for release in releases}
    finished = {}
    for job in unique:
        result = replace(results[job], rerun=job.rerun(settings))
        if result.wheels:
            result = replace(
                result, detail=result.detail | {"packages_digest": packages[job.release]}
            )
        finished[job] = wrong_values.unless_lucky(result)
    return finished


def _packages_digest(release: Release) -> str:
    """Hash the wheels beside a backend, since a mended build may keep its version."""
    install = release.environment or release.locked
    wheels: list[str] = []
    for package in install.packages if install else ():
        if package.name != release.plugin.project:
            wheels += package.wheels.values()
    return digest(sorted(wheels))[:16]


def _cluster_executor(settings: Settings) -> type[Executor]:
    if not (settings.scheduler or "").strip():
        raise InputError("--scheduler is empty", hint="Give an address such as tcp://host:8786.")
    if settings.python:
        raise InputError("--python names an interpreter here, so it cannot go with --scheduler")
    if find_spec("distributed") is None:
        raise UnavailableError(
            "--scheduler needs Dask, which is not installed",
            hint="Install backend-registry with its `cluster` extra.",
        )
    from registry.execution.dask.executor import DaskExecutor

    return DaskExecutor
