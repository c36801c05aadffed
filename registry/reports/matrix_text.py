"""The matrix for a terminal, with platforms and options kept apart."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from registry.reports.findings import findings_text
from registry.reports.grid import Cell, Lane, passed_everything, shared_folder, split_lanes
from registry.reports.results_text import problems, summary
from registry.reports.text import one_line, paragraph, safe_line, sections, wide_table
from registry.results.merging import is_stale
from registry.results.report import Report
from registry.results.result import Result

NO_RESULTS = "There are no results yet. Run `registry check`, or name JSON files of results."
EXPERIMENT = "Experiment, outside the manifest"
_WIDEST_NAME = 40


def matrix_text(report: Report) -> str:
    """It ends with the safe specifiers."""
    lanes, experiments = split_lanes(report.results)
    parts = [findings_text(report.findings)]
    for lane in lanes:
        parts += [one_line(f"== {lane.title}"), *_lane(lane)]
    for lane in experiments:
        parts += [one_line(f"== {EXPERIMENT}: {lane.title}"), *_lane(lane)]
    parts.append(summary(report.results) if report.results else NO_RESULTS)
    return sections(*parts, "\n".join(_safe(report)))


def _lane(lane: Lane) -> Iterator[str]:
    yield from problems([_labelled(result) for result in lane.results if not is_stale(result)])
    if stale := [row.name for row, cells in lane.cells.items() if _has_stale(cells.values())]:
        yield paragraph(f"STALE, changed since they were checked: {', '.join(stale)}")
    is_wide = any(len(row.name) > _WIDEST_NAME for row in lane.cells)
    folder = shared_folder(list(lane.cells)) if is_wide else ""
    rows = [
        [row.name.removeprefix(folder), *(_words(cells.get(x)) for x in lane.versions)]
        for row, cells in lane.cells.items()
    ]
    if folder:
        yield one_line(f"Models are in {folder}")
    yield wide_table([["", *lane.versions], *rows])


def _labelled(result: Result) -> Result:
    subject = f"{result.subject} (static)" if result.static else result.subject
    return replace(result, subject=one_line(subject), rerun=one_line(result.rerun))


def _has_stale(cells: Iterable[Cell]) -> bool:
    return any(is_stale(result) for cell in cells for result in cell.results)


def _words(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    return cell.words.upper() if cell.state == "failed" else cell.words


def _safe(report: Report) -> Iterator[str]:
    for backend in report.safe:
        if passed := passed_everything(report.results, backend):
            yield paragraph(f"Passed everything: {backend} {', '.join(passed)}")
    for backend, requirement in report.safe.items():
        yield safe_line(backend, requirement)
