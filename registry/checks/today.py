"""Run each good release again beside the packages that an installer would choose today.

A release is first run beside the packages of its own day, so that its verdict never changes. But
pip and uv take the newest that it allows, and old releases allow too much.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, permutations

from packaging.requirements import Requirement

from registry.checks.pin_file import kept_constraints
from registry.checks.status import Tried, install_of
from registry.checks.trials import Trials
from registry.errors import ConflictError, RegistryError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.fingerprints import local_digest
from registry.execution.job import Job
from registry.execution.releases import Release
from registry.execution.subject import Subject
from registry.hooks.loading import installed
from registry.packages.python.constraints import PYTHONS, Limits, Setting, name_in
from registry.packages.python.wheels import python_specifier, worker_pythons
from registry.project.targets import parse_versions
from registry.results.result import Result, Today
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.processes import cores, parallel_map
from registry.support.sealed import read_sealed, write_sealed

_NOT_RUN = "it could not be run beside the packages that an installer would choose today"


@dataclass(eq=False)
class _Candidate:
    """One install of a release that has not failed, and what its trial has shown so far."""

    release: Release
    python: str
    subjects: list[Subject] = field(default_factory=list)
    bounds: list[str] = field(default_factory=list)
    newest: dict[str, str] = field(default_factory=dict)
    """The newest version of each package that existed before the trial was planned."""
    trial: Release | None = None
    tried: Tried | None = None
    problem: str = ""


def try_today(
    results: Sequence[Result], finished: dict[Job, Result], executor: Executor, *, pin: bool
) -> list[Result]:
    """Return the results, with ``today`` in the detail of each release that passes there too.

    If one cannot be tried, that is a warning; but for a ``pin``, the release is unavailable.
    """
    candidates = _candidates(results, finished)
    trials = Trials(executor, finished, refresh=pin)

    def plan(candidate: _Candidate) -> list[Job]:
        try:
            candidate.release = _as_locked(candidate.release, executor)
            candidate.bounds = candidate.release.plugin.bounds_of(candidate.release.version)
            candidate.newest = _newest(candidate, trials)
            trial = _beside(candidate, trials)
        except (ConflictError, UnavailableError) as error:
            candidate.problem = str(error)
            return []
        return [Job(trial, subject) for subject in candidate.subjects]

    # Nearly all pass at the first try, so those tries run together.
    planned = parallel_map(plan, candidates.values(), cores())
    trials.run(chain.from_iterable(planned))
    for candidate in candidates.values():
        try:
            if not candidate.problem:
                _find_bounds(candidate, trials, executor)
                candidate.tried = _tried(candidate)
        except (ConflictError, UnavailableError) as error:
            candidate.problem = str(error)
    _share_bounds(list(candidates.values()), trials)
    if pin:
        _try_as_pinned(list(candidates.values()), trials, executor)
    return [
        _concluded(result, candidates.get(install_of(result)), executor, pin) for result in results
    ]


def _candidates(results: Sequence[Result], finished: dict[Job, Result]) -> dict[object, _Candidate]:
    sound = {install_of(result) for result in results if result.status == "passed"}
    sound -= {
        install_of(result) for result in results if result.status in ("failed", "unavailable")
    }
    candidates: dict[object, _Candidate] = {}
    for job, result in finished.items():
        install, release = install_of(result), job.release.original or job.release
        # The reference that is installed with the host is no release that anyone installs.
        is_hosts = release.plugin.oracle and not release.locked
        if install in sound and result.verdict == "pass" and not is_hosts:
            candidate = candidates.setdefault(install, _Candidate(release, result.python))
            candidate.subjects.append(job.subject)
    return candidates


def _as_locked(release: Release, executor: Executor) -> Release:
    """Swap what ``--python`` has for the index's release, which is what a pin would install."""
    if release.locked:
        return release
    planner = executor.planner()
    try:
        selected = planner.selector().select(release.plugin, parse_versions(f"=={release.version}"))
    except RegistryError as error:
        raise UnavailableError(str(error)) from error
    if selected[0].release is None:
        raise UnavailableError(selected[0].problem)
    return replace(planner.plan(release.plugin, selected[0].release), options=release.options)


def _beside(candidate: _Candidate, trials: Trials, shared: Sequence[str] = ()) -> Release:
    """Plan the very wheel that was checked, with today's packages."""
    release, limits = candidate.release, Limits().adding([*candidate.bounds, *shared])
    assert release.locked is not None
    hashes = release.locked.package(release.plugin.project).wheels.values()
    return trials.beside(release, candidate.python, limits, hashes)


def _newest(candidate: _Candidate, trials: Trials) -> dict[str, str]:
    release = candidate.release
    assert release.locked is not None
    names = list(_beside(candidate, trials).dependencies)
    backend = release.locked.package(release.plugin.project)
    return trials.today.newest(backend, names, candidate.python)


def _find_bounds(candidate: _Candidate, trials: Trials, executor: Executor) -> None:
    """Add bounds until every subject passes. What is found is cached, since the search is slow."""
    trial, timeout = _beside(candidate, trials), executor.settings.timeout
    contents = [(subject.content, subject.local_content) for subject in candidate.subjects]
    installs = [local_digest(release, timeout) for release in (candidate.release, trial)]
    path = cache_folder("solutions") / f"{digest(installs, contents)}.bounds"
    is_reusable = all(installs) and not executor.settings.fresh
    reasons: dict[str, str] = (read_sealed(path) if is_reusable else None) or {}
    while True:
        candidate.bounds = _tightest([*candidate.bounds, *reasons])
        candidate.trial = trial = _beside(candidate, trials)
        failure = trials.failure(trial, candidate.subjects)
        if failure is None:
            break
        subject, result = failure
        cause = f"{subject.name}: {result.message}"
        culprits = trials.culprits(trial, subject)
        found = {trials.bound(trial, subject, culprits, name): name for name in culprits}
        if found.keys() <= reasons.keys():
            raise UnavailableError(f"no bound on one of them mends {cause}")
        for bound, name in found.items():
            reasons[bound] = f"beside {name} {trial.dependencies[name]}, {cause}"
        write_sealed(path, reasons)
    for bound in sorted(reasons.keys() & set(candidate.bounds)):
        note = f"{trial} needs {bound} and does not declare it: {reasons[bound]}"
        executor.settings.observer.note(note)


def _tightest(bounds: Sequence[str]) -> list[str]:
    """Drop each bound that another on the same package makes needless."""
    needless = set()
    for bound, other in permutations(set(bounds), 2):
        wide, narrow = Requirement(bound), Requirement(other)
        if name_in(bound) == name_in(other) and narrow.marker is None:
            inner, outer = narrow.specifier.to_range(), wide.specifier.to_range()
            if inner != outer and (inner - outer).is_empty:
                needless.add(bound)
    return sorted(set(bounds) - needless)


def _tried(candidate: _Candidate) -> Tried:
    release, trial = candidate.release, candidate.trial
    assert release.locked is not None
    assert trial is not None
    backend = release.locked.package(release.plugin.project)
    # Its own day's packages are within its bounds, and are locked for every Python.
    pythons = set(PYTHONS).intersection(worker_pythons(backend.wheels))
    for name in [name_in(bound) for bound in candidate.bounds if ";" not in bound]:
        wheels: list[str] = []
        for package in release.locked.packages:
            if package.name == name:
                wheels += package.wheels
        pythons &= worker_pythons(wheels) or pythons
    python = int(candidate.python.split(".")[1])
    today = Today(
        bounds=candidate.bounds,
        shared=[],
        newest={
            name: candidate.newest.get(name, version)
            for name, version in trial.dependencies.items()
        },
        pythons=python_specifier(pythons | {python}),
    )
    return Tried(release.plugin.name, release.version, python, today)


def _share_bounds(candidates: Sequence[_Candidate], trials: Trials) -> None:
    """Try each release within the others' bounds, which a pin or an index puts on it too."""
    everything = [candidate.tried for candidate in candidates if candidate.tried]
    for candidate in candidates:
        if candidate.tried is None:
            continue
        foreign: set[str] = set()
        for other in everything:
            foreign |= other.bounds_on(candidate.tried)
        shared = sorted(foreign.difference(candidate.bounds))
        if shared and not _passes(candidate, trials, shared):
            shared = [bound for bound in shared if _passes(candidate, trials, [bound])][:1]
        candidate.tried.today["shared"] = shared


def _passes(candidate: _Candidate, trials: Trials, shared: Sequence[str]) -> bool:
    with suppress(ConflictError, UnavailableError):
        return trials.failure(_beside(candidate, trials, shared), candidate.subjects) is None
    return False


def _try_as_pinned(candidates: Sequence[_Candidate], trials: Trials, executor: Executor) -> None:
    """Try each release as the pin would install it, which is usually what has just run.

    The file's other lines hold too, and the index may have a later build than the lock has.
    """
    backends = {candidate.release.plugin.name for candidate in candidates}
    kept = kept_constraints(executor.project, backends)
    for candidate in candidates:
        if candidate.tried is None or candidate.trial is None:
            continue
        family = [member.project for member in installed().family_of(candidate.release.plugin)]
        limits = kept.limits(Setting(candidate.tried.python), (), family)[0]
        try:
            pinned = trials.beside(
                candidate.release, candidate.python, limits.adding(candidate.bounds)
            )
            failure = trials.failure(pinned, candidate.subjects)
        except (ConflictError, UnavailableError) as error:
            candidate.problem = f"as constraints.txt would install it: {error}"
            continue
        if failure:
            candidate.problem = f"as constraints.txt would install it: {failure[1].message}"


def _concluded(
    result: Result, candidate: _Candidate | None, executor: Executor, pin: bool
) -> Result:
    if candidate is None:
        return result
    if candidate.tried and not candidate.problem:
        return replace(result, detail=result.detail | {"today": candidate.tried.today})
    message = f"{_NOT_RUN}: {candidate.problem}"
    if pin:
        return replace(result, verdict="unavailable", message=message, expected=False, reason=None)
    executor.settings.observer.warn(f"`serve` may not offer {candidate.release}, since {message}")
    return result
