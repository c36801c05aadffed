"""``report``: the matrix of a project's recorded results, or of JSON files from other machines."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from registry.checks.matrix import Matrix
from registry.checks.models.check import Report
from registry.checks.models.request import File
from registry.checks.models.safe import safe_requirements
from registry.checks.present import Present
from registry.checks.recorded import for_the_manifest, standing_results
from registry.checks.settings import Settings
from registry.errors import InputError
from registry.results import history
from registry.results.documents import read_document
from registry.results.merging import merge
from registry.results.result import Result


def report(
    files: Iterable[File] = (), *, store: bool = False, settings: Settings | None = None
) -> Report:
    """Merge those JSON files, or without any, show what the project has recorded.

    With ``store``, the files' results are recorded for the project too.
    """
    paths = list(_expanded(files))
    if store and not paths:
        raise InputError("there is nothing to import", hint="Name the JSON files of results.")
    documents = [read_document(path) for path in paths]
    with Matrix(settings or Settings()) as matrix:
        observer = matrix.settings.observer
        for path, (own, _) in zip(paths, documents, strict=True):
            if not own:
                observer.warn(f"{path} holds no results")
        given = [result for own, _ in documents for result in own]
        if paths:
            results = deciding = merge(given)
        elif recorded := history.recorded(matrix.store, matrix.project.root):
            now = Present(matrix.project, observer)
            results = standing_results(recorded, now, observer)
            deciding = list(for_the_manifest(results, now))
        else:
            return Report([])
        if store:
            _import(matrix, given)
        findings = list(dict.fromkeys(x for _, own in documents for x in own))
        safe = dict(sorted(safe_requirements(matrix, deciding).items()))
        return Report(results, safe, findings)


def _expanded(files: Iterable[File]) -> Iterator[Path]:
    """Windows shells leave patterns to the program."""
    for name in (os.fspath(file) for file in files):
        matches = [] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
        yield from map(Path, sorted(matches) or [name])


def _import(matrix: Matrix, given: Sequence[Result]) -> None:
    observer = matrix.settings.observer
    news = history.record_imported(matrix.store, matrix.project.root, given)
    observer.note(f"imported {len(news)} of {len(given)} results into {matrix.project.root}")
    ran = [result for result in news if not result.static]
    if loose := sum(not (x.fingerprint and x.platform and x.wheels) for x in ran):
        observer.warn(
            f"{loose} of them do not say which files, wheels and platform they are for, so they "
            "are shown in reports but verify nothing"
        )
