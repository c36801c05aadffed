"""The matrix as one HTML page that needs nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import jinja2
from markupsafe import Markup

from registry import __version__
from registry.checks.report import Matrix
from registry.reports.evidence import CellFacts
from registry.reports.grid import (
    Cell,
    Lane,
    Row,
    distribution_of,
    rows_of,
    shared_folder,
    split_lanes,
)
from registry.reports.plots import cost_plots, error_plots
from registry.reports.text import printable
from registry.support.wording import abridged, ascii_markup, counted, quote_for_any_shell

TITLE = "Compatibility matrix"
_FOLDER = Path(__file__).with_name("templates")
_STYLES = ("page.css", "matrix.css", "plots.css", "evidence.css")
_SCRIPTS = ("helpers.js", "filters.js", "evidence.js", "matrix.js", "live.js", "page.js")
_NOTHING = Markup()
_MOST_SPANS = 3
# State, mark and meaning. No two marks are alike, so colour is never needed.
_LEGEND = {
    "passed": ("passed", "\N{CHECK MARK}", "pass"),
    "mismatch": ("failed", "\N{NOT EQUAL TO}", "mismatch"),
    "load-error": ("failed", "L", "load error"),
    "run-error": ("failed", "R", "run error"),
    "crash": ("failed", "C", "crash"),
    "timeout": ("failed", "T", "timeout"),
    "unsupported": ("failed", "U", "unsupported"),
    "slower": ("failed", "\N{DOWNWARDS ARROW}", "slower"),
    "larger": ("failed", "M", "more memory"),
    "failed": ("failed", "2", "cases failed"),
    "expected": ("expected", "K", "known failure"),
    "skipped": ("skipped", "\N{EN DASH}", "skipped"),
    "unavailable": ("unavailable", "?", "could not be checked"),
    "stale": ("stale", "S", "stale"),
}


@dataclass(frozen=True)
class Table:
    """The project's own results, or its experiments."""

    name: str
    lanes: Sequence[Lane]

    @cached_property
    def rows(self) -> list[Row]:
        return rows_of(self.lanes)

    @cached_property
    def folder(self) -> str:
        return shared_folder(self.rows)

    @property
    def columns(self) -> int:
        return sum(len(lane.versions) for lane in self.lanes)

    def short_name(self, row: Row) -> str:
        """Leave out the folder that every model is in."""
        if row.kind != "model":
            return row.name
        return row.name.removeprefix(self.folder) or row.name

    def count(self, row: Row, *states: str) -> int:
        """Count a row's cells that are in one of those states."""
        total = 0
        for lane in self.lanes:
            total += sum(cell.state in states for cell in lane.cells.get(row, {}).values())
        return total

    def failing_spans(self, row: Row) -> str:
        """Name the releases on which a row fails, for a screen too narrow to show them all."""
        has_several = len({lane.backend for lane in self.lanes}) > 1
        spans = []
        for lane in self.lanes:
            for span in lane.failing_spans(row):
                spans.append(f"{lane.distribution} {span}" if has_several else span)
        return abridged(list(dict.fromkeys(spans)), _MOST_SPANS)


def html_report(matrix: Matrix, *, setup: Markup = _NOTHING, is_live: bool = False) -> str:
    """Write the page. ``setup`` goes below the matrix. A live page asks its server for news."""
    lanes, experiment_lanes = split_lanes(matrix.results)
    own, experiments = Table("matrix", lanes), Table("experiments", experiment_lanes)
    every_lane = lanes + experiment_lanes
    symbols: set[str] = set()
    for lane in every_lane:
        for cells in lane.cells.values():
            symbols.update(map(_symbol, cells.values()))
    script = _joined(_SCRIPTS)
    template = templates_in(_FOLDER).get_template("page.html.jinja")
    page = template.render(
        title=matrix.title or TITLE,
        matrix=matrix,
        own=own,
        experiments=experiments,
        setup=setup,
        is_live=is_live,
        version=__version__,
        summary=_summary(own, matrix),
        headings=list(dict.fromkeys(lane.heading for lane in every_lane)),
        legend=[entry for symbol, entry in _LEGEND.items() if symbol in symbols],
        any_static=any(result.static for result in matrix.results),
        facts=CellFacts(),
        mark=_mark,
        distribution_of=distribution_of,
        install_arguments=_install_arguments,
        error_plots=error_plots,
        cost_plots=cost_plots,
        style=Markup(_joined(_STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return ascii_markup(page)


@cache
def templates_in(folder: Path) -> jinja2.Environment:
    """Load templates that escape all text, and spell out its control characters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _joined(names: Sequence[str]) -> str:
    return "\n".join((_FOLDER / name).read_text("ascii") for name in names)


def _summary(table: Table, matrix: Matrix) -> str:
    """Say how much was checked, and when."""
    if not table.rows:
        return ""
    kinds = [row.kind for row in table.rows]
    subjects = " and ".join(counted(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))
    releases = set[tuple[str, str]]()
    for lane in table.lanes:
        releases.update((lane.backend, version) for version in lane.versions)
    text = f"{subjects} on {counted(len(releases), 'release')}"
    newest = max(result.checked for result in matrix.results)
    return f"{text}, last checked {newest[:10]}" if newest else text


def _install_arguments(requirements: Sequence[str]) -> str | None:
    """Quote requirements for any shell. Return None if one has a character that rules that out."""
    words = []
    for requirement in requirements:
        # A marker's strings may have either kind of quote, and cmd knows only double ones.
        word = quote_for_any_shell(requirement.replace('"', "'"))
        if word is None:
            return None
        words.append(word if word.startswith('"') else f'"{word}"')
    return " ".join(words)


def _symbol(cell: Cell) -> str:
    if cell.state != "failed" or cell.worst.kind == "case":
        return cell.state
    return cell.worst.verdict if cell.worst.verdict in _LEGEND else cell.state


def _mark(cell: Cell) -> str:
    if _symbol(cell) == "failed":
        return str(cell.count) if cell.count < 100 else "99+"
    return _LEGEND[_symbol(cell)][1]
