"""Run the conformance suites on releases."""

import difflib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from registry.checks.bench import case_task
from registry.checks.candidates import Candidate
from registry.checks.matrix import Matrix, Subject
from registry.checks.settings import Settings
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.results.expectations import all_expectations, apply_expectations, own_expectations
from registry.results.result import Result, suite_of
from registry.suites.catalogue import BuiltCase, built_cases
from registry.support.digests import code_digest, digest

# Starting another worker costs about as much as this many cases.
_CASES_PER_WORKER = 50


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
    with Matrix(settings or Settings()) as matrix:
        cases = select_cases(suites)
        return run_cases(matrix, matrix.candidates(targets), cases)


def select_cases(selectors: Iterable[str]) -> list[BuiltCase]:
    plugins = installed()
    chosen: dict[str, BuiltCase] = {}
    for selector in list(selectors) or [x.name for x in plugins.suites.values() if x.default]:
        name, _, pattern = selector.strip().lower().partition("/")
        suite = plugins.suite(name)
        cases = {case.subject: case for case in built_cases(suite)}
        matching = [x for x in cases if fnmatchcase(x.lower(), f"{suite.name}/{pattern or '*'}")]
        if not matching:
            close = difflib.get_close_matches(selector, cases, n=3, cutoff=0)
            raise InputError(
                f"suite {suite.name} has no case {pattern!r}",
                hint=f"The closest are: {', '.join(close)}." if close else None,
            )
        chosen |= {subject: cases[subject] for subject in matching}
    return list(chosen.values())


def case_subject(case: BuiltCase) -> Subject:
    content = digest(case.content, case.oracle, code_digest(case.driver))
    return Subject(case.subject, "case", content, ("check-backend", "--suite", case.subject))


def run_cases(
    matrix: Matrix, candidates: Sequence[Candidate], cases: Sequence[BuiltCase]
) -> list[Result]:
    """The cases that the user asked for, so this is where their expected failures are vetted."""
    _warn_of_unknown_cases(matrix)
    return case_results(matrix, candidates, cases)


def case_results(
    matrix: Matrix, candidates: Sequence[Candidate], cases: Sequence[BuiltCase]
) -> list[Result]:
    subjects = {case_subject(case): case for case in cases}
    cells = [(candidate, subject) for candidate in candidates for subject in subjects]
    results = matrix.stored(cells)
    tasks = {cell: case_task(subjects[cell[1]]) for cell in cells if cell not in results}
    results |= matrix.run(tasks, per_worker=_CASES_PER_WORKER)
    expectations = all_expectations(matrix.project)
    judged = [apply_expectations(results[cell], expectations) for cell in cells]
    matrix.record(judged)
    return judged


def _warn_of_unknown_cases(matrix: Matrix) -> None:
    for expectation in own_expectations(matrix.project):
        try:
            installed().backend(expectation.target.backend)
            if "*" not in suite_of(expectation.case):
                select_cases([expectation.case])
        except InputError as error:
            matrix.settings.observer.warn(
                f"{matrix.project.manifest_path}: an expected failure matches nothing: {error}"
            )
