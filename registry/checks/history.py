"""Add a command's results to the project's history, and read back those that stand today."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from registry.checks.portable import rerun_from_root
from registry.checks.required import ContentReader, Reading, content_of
from registry.checks.staleness import CurrentProject
from registry.checks.status import install_of, latest_by_install, missing_results
from registry.errors import InputError
from registry.execution.job import Job
from registry.project.project import Project, find_project
from registry.project.targets import parse_target
from registry.results import history
from registry.results.expectations import all_expectations, apply_expectations
from registry.results.merging import as_stale, gravity, setup_of
from registry.results.result import Result
from registry.results.store import Store
from registry.support.observer import SILENT, Observer


@dataclass(frozen=True)
class History:
    """What a report or a page shows."""

    results: Sequence[Result]
    """Those that stand today, with experiments marked."""
    past: Sequence[Result]
    """The runs behind them, under every Python."""
    problems: Sequence[str] = ()
    """Why any of the manifest's models cannot be read."""


def save_history(
    project: Project, finished: Mapping[Job, Result], reported: Iterable[Result], observer: Observer
) -> None:
    """Record the reported results, but for static ones, and every other case that ran."""
    results = [result for result in reported if not result.static]
    known = {(install_of(result), result.subject) for result in results}
    cases = [result for result in finished.values() if result.kind == "case"]
    cases = [case for case in cases if (install_of(case), case.subject) not in known]
    expectations = all_expectations(project) if cases else []
    results += [apply_expectations(case, expectations) for case in cases]
    store = Store(observer)
    history.record(store, project.root, results)


def forget_wrong_values(targets: Sequence[str], observer: Observer) -> list[Result]:
    """Forget the wrong values that this folder's project has seen on those releases."""
    if not targets:
        raise InputError("no release is named", hint="Try `registry cache forget onnx==1.20.1`.")
    parsed = [parse_target(target) for target in targets]

    def is_named(result: Result) -> bool:
        return any(target.names(result.backend, result.version) for target in parsed)

    return history.forget(Store(observer), find_project(".").root, is_named)


def read_history(
    project: Project,
    observer: Observer,
    reading: Reading = lambda path: None,
    read_content: ContentReader = content_of,
) -> History:
    """Hold the project's recorded results against its files, of which ``reading`` hears first."""
    recorded = history.recorded(Store(observer), project.root)
    if not recorded:
        return History([], [])
    backends = sorted({result.backend for result in recorded})
    current = CurrentProject(project, observer, reading, read_content, backends)
    recorded = [rerun_from_root(result, project.root) for result in recorded]
    results = _mark_experiments(standing_results(recorded, current, observer), current, observer)
    past = [result for result in recorded if not current.has_other_wheels(result)]
    return History(results, past, list(dict.fromkeys(map(str, current.unreadable))))


def standing_results(
    recorded: Sequence[Result], current: CurrentProject, observer: Observer
) -> list[Result]:
    """Return the latest result for each subject, release, platform and set of options.

    ``recorded`` is oldest first. Results for the files as they are now come before any others, so
    undoing an edit brings them back. If there are none, the latest is marked stale.
    """
    histories = defaultdict(list)
    for original in recorded:
        for result in current.renamed(current.with_expectations(original)):
            histories[setup_of(result), result.version, result.subject].append(result)
    results, gone = [], {}
    for past in histories.values():
        latest = past[-1]
        if current.is_listed(latest) or not current.is_subject_gone(latest):
            results += _up_to_date(past, current) or [as_stale(latest)]
        elif latest.detail.get("imported"):
            results.append(latest)
        else:
            gone[latest.subject] = "file" if latest.kind == "model" else latest.kind
    for subject, noun in gone.items():
        observer.note(f"{subject} is left out, since there is no such {noun} now")
    results += list(_unchecked_models(results, current))
    return _without_dropped_releases(results, current, observer)


def standing_failures(
    project: Project, installs: Iterable[Sequence[Result]], observer: Observer
) -> list[Result]:
    """Return the recorded failures that still count against releases which have just passed.

    Those are of the same checks on another platform or Python, or of others in the manifest.
    """
    releases, fingerprints = set(), set[str]()
    for results in installs:
        releases.add((results[0].backend, results[0].version))
        fingerprints.update(result.fingerprint for result in results)
    recorded = history.recorded(Store(observer), project.root)
    recorded = [result for result in recorded if (result.backend, result.version) in releases]
    expectations = all_expectations(project)
    if not any(apply_expectations(result, expectations).status == "failed" for result in recorded):
        return []  # This spares reading the models.
    current = CurrentProject(project, SILENT)
    failures = []
    for result in standing_results(recorded, current, SILENT):
        is_asked = result.fingerprint in fingerprints or current.is_listed(result)
        if result.status == "failed" and is_asked:
            failures.append(result)
    return failures


def _mark_experiments(
    results: Sequence[Result], current: CurrentProject, observer: Observer
) -> list[Result]:
    """Mark what the safe range does not go by: other backends, options and models than listed."""
    listing = set()
    for result in results:
        if result.kind != "case" and current.is_listed(result):
            listing.add(result.backend)
    marked = []
    for result in results:
        detail = result.detail.copy()
        detail.pop("experiment", None)
        if not _decides(result, current, result.backend in listing):
            detail["experiment"] = True
            if result.status == "failed" and current.has_manifest_options(result):
                observer.warn(
                    f"{result.subject} fails on {result.backend} {result.version}, but the "
                    "manifest does not list it, so it does not narrow the safe range"
                )
        marked.append(replace(result, detail=detail))
    return marked


def _decides(result: Result, current: CurrentProject, has_listed_models: bool) -> bool:
    """Return True if the manifest asks for this check, or does not say what it asks for."""
    if result.static or not current.required:
        return True
    if result.backend not in current.required:
        return not current.kinds
    if has_listed_models:
        return current.is_listed(result)
    return current.has_manifest_options(result)


def _up_to_date(past: Sequence[Result], current: CurrentProject) -> list[Result]:
    """Pick from the history of one subject on one release."""
    latest = past[-1]
    usable = [result for result in past if not current.has_other_wheels(result)]
    if not current.is_listed(latest):
        holding = list(filter(current.is_up_to_date, usable))
        return _worst_latest(holding, holding[-1].fingerprint) if holding else []
    standing = []
    # A model that is listed twice has two results.
    for fingerprint in sorted(current.required[latest.backend][latest.subject]):
        standing += _worst_latest(usable, fingerprint)
    if not latest.fingerprint:
        standing.append(latest)
    return standing


def _worst_latest(past: Iterable[Result], fingerprint: str) -> list[Result]:
    """Return the latest result with that fingerprint, unless one under another Python is worse."""
    installs = latest_by_install(result for result in past if result.fingerprint == fingerprint)
    in_order = sorted(installs.items(), key=lambda item: item[1][0].checked)
    by_python = {install.python: result for install, (result,) in in_order}
    return sorted(by_python.values(), key=lambda result: (gravity(result), result.checked))[-1:]


def _unchecked_models(results: Sequence[Result], current: CurrentProject) -> Iterator[Result]:
    """Yield a result for each of the manifest's models and apps that a release has not run."""
    stale = {
        (setup_of(result), result.version, result.subject)
        for result in results
        if result.verdict == "unavailable"
    }
    for backend, required in current.required.items():
        found = [result for result in results if result.backend == backend]
        found = list(filter(current.has_manifest_options, found))
        listed = {name: required[name] for name in sorted(current.kinds.keys() & required.keys())}
        for missing in missing_results(found, listed, current.kinds):
            if (setup_of(missing), missing.version, missing.subject) not in stale:
                yield missing


def _without_dropped_releases(
    results: Sequence[Result], current: CurrentProject, observer: Observer
) -> list[Result]:
    """Keep only the failures of a release whose gaps no check will fill."""
    lacking = {
        (result.backend, result.version): result
        for result in results
        if result.verdict == "unavailable"
    }
    dropped = [release for release in lacking if current.is_release_dropped(lacking[release])]
    if dropped:
        listed = ", ".join(map(" ".join, dropped))
        observer.note(f"left out, since the lock does not have them and they are stale: {listed}")
    return [
        result
        for result in results
        if (result.backend, result.version) not in dropped or result.status == "failed"
    ]
