"""``report``: the matrix of a project's history, or of JSON files from other machines."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from registry.checks.answers import Answer, KnownVersions, find_answers
from registry.checks.history import History, read_history
from registry.checks.pins import known_versions, safe_requirements
from registry.checks.portable import PathHider, rerun_from_root
from registry.errors import InputError
from registry.execution.run import open_executor
from registry.project.model_check import File
from registry.project.project import Project, find_project
from registry.project.settings import Settings
from registry.results import history
from registry.results.documents import read_document
from registry.results.merging import is_experiment, merge
from registry.results.report import Report
from registry.results.result import Result
from registry.results.store import Store
from registry.support.findings import Finding
from registry.support.observer import Observer


@dataclass(frozen=True)
class Matrix:
    """All that the page shows. It holds none of this machine's absolute paths."""

    results: Sequence[Result]
    answers: Sequence[Answer] = ()
    findings: Sequence[Finding] = ()
    problems: Sequence[str] = ()
    """What cannot be read or reached, a sentence each."""
    title: str = ""


def report(
    files: Iterable[File] = (), *, store: bool = False, settings: Settings | None = None
) -> Report:
    """Merge those JSON files, or without any, show what the project has recorded.

    With ``store``, the files' results are recorded for the project too.
    """
    settings = settings or Settings()
    project = find_project(settings.directory)
    found, findings = _gather(files, store, project, settings.observer)
    deciding = [result for result in found.results if not is_experiment(result)]
    with open_executor(project, settings) as executor:
        safe = dict(sorted(safe_requirements(deciding, executor).items()))
    return Report(found.results, safe, findings)


def report_matrix(files: Sequence[File], *, store: bool, settings: Settings) -> Matrix:
    """Do as ``report`` does, for the page."""
    project = find_project(settings.directory)
    found, findings = _gather(files, store, project, settings.observer)
    deciding = [result for result in found.results if not is_experiment(result)]
    with open_executor(project, settings) as executor:

        def known_of(backend: str) -> set[Version] | None:
            known, is_whole = known_versions(backend, deciding, executor, ask=True)
            return known if is_whole else None

        matrix = build_matrix(found, project, known_of, findings)
    return replace(matrix, title="") if files else matrix


def build_matrix(
    found: History, project: Project, known_of: KnownVersions, findings: Sequence[Finding] = ()
) -> Matrix:
    """Work out the answers. The saved page and the served one both come from here."""
    hider = PathHider(project.root, found.past)
    results = [hider.result(result) for result in found.results]
    return Matrix(
        results=results,
        answers=find_answers(results, found.past, project, known_of),
        findings=[replace(finding, **hider.within(vars(finding))) for finding in findings],
        problems=[hider.text(problem) for problem in found.problems],
        title=project.root.name,
    )


def _gather(
    files: Iterable[File], store: bool, project: Project, observer: Observer
) -> tuple[History, list[Finding]]:
    paths = list(_expanded(files))
    if store and not paths:
        raise InputError("there is nothing to import", hint="Name the JSON files of results.")
    if not paths:
        return read_history(project, observer), []
    given, findings = [], []
    for path in paths:
        file_results, file_findings = read_document(path)
        if not file_results:
            observer.warn(f"{path} holds no results")
        given += file_results
        findings += file_findings
    if store:
        _import(project, given, observer)
    results = [rerun_from_root(result, project.root) for result in merge(given)]
    return History(results, given), list(dict.fromkeys(findings))


def _expanded(files: Iterable[File]) -> Iterator[Path]:
    """Expand patterns, which Windows shells leave to the program."""
    for file in files:
        name = os.fspath(file)
        matches = [] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
        yield from map(Path, sorted(matches) or [name])


def _import(project: Project, given: Sequence[Result], observer: Observer) -> None:
    store = Store(observer)
    news = history.record_imported(store, project.root, given)
    observer.note(f"imported {len(news)} of {len(given)} results into {project.root}")
    ran = [result for result in news if not result.static]
    loose = sum(not (result.fingerprint and result.platform and result.wheels) for result in ran)
    if loose:
        observer.warn(
            f"{loose} of them do not say which files, wheels and platform they are for, so they "
            "are shown in reports but verify nothing"
        )
