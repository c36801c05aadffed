"""The matrix as one HTML page that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from registry import __version__
from registry.reports.grid import (
    Cell,
    lanes_of,
    passed_everything,
    problem_name,
    rerun_of,
    rows_of,
    shared_folder,
)
from registry.reports.plots import error_plot
from registry.reports.results_text import evidence
from registry.reports.text import printable
from registry.results.result import Result
from registry.support.findings import Finding
from registry.support.wording import ascii_markup

TITLE = "Compatibility matrix"
_FOLDER = Path(__file__).with_name("templates")
_MOST_CASES = 25
_NOTHING = Markup()
# State, mark and meaning. No two marks are alike, so colour is never needed.
_LEGEND = {
    "passed": ("passed", "\N{CHECK MARK}", "pass"),
    "mismatch": ("failed", "\N{NOT EQUAL TO}", "mismatch"),
    "load-error": ("failed", "L", "load error"),
    "run-error": ("failed", "R", "run error"),
    "crash": ("failed", "C", "crash"),
    "timeout": ("failed", "T", "timeout"),
    "unsupported": ("failed", "U", "unsupported"),
    "failed": ("failed", "2", "cases failed"),
    "expected": ("expected", "K", "known failure"),
    "skipped": ("skipped", "\N{EN DASH}", "skipped"),
    "unavailable": ("unavailable", "?", "could not be checked"),
    "stale": ("stale", "S", "stale"),
}


def html_report(
    results: Sequence[Result],
    *,
    safe: Mapping[str, str | None],
    title: str = TITLE,
    preface: Markup = _NOTHING,
    findings: Sequence[Finding] = (),
) -> str:
    """``safe`` holds a requirement, or None, by backend. ``preface`` goes above the matrix."""
    lanes = lanes_of(results)
    rows = rows_of(lanes)
    cells = [cell for lane in lanes for row in lane.cells.values() for cell in row.values()]
    script = (_FOLDER / "matrix.js").read_text("ascii")
    shown = set(map(_symbol, cells))
    page = _template().render(
        title=title,
        preface=preface,
        findings=findings,
        version=__version__,
        lanes=lanes,
        rows=rows,
        folder=shared_folder(rows),
        releases=len({(result.backend, result.version) for result in results}),
        columns=sum(len(lane.versions) for lane in lanes),
        safe=[(name, x, passed_everything(results, name)) for name, x in safe.items()],
        newest=max((result.checked for result in results), default=""),
        legend=[entry for symbol, entry in _LEGEND.items() if symbol in shown],
        any_static=any(result.static for result in results),
        mark=_mark,
        plots={row: plot for row in rows if (plot := error_plot(row, lanes))},
        evidence=_Evidence(),
        style=Markup((_FOLDER / "matrix.css").read_text("ascii")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return ascii_markup(page)


class _Evidence:
    """What the script shows for each cell. Texts recur, so each is kept once, by number."""

    def __init__(self) -> None:
        self._texts: dict[str, int] = {}
        self._cells: list[list[int]] = []

    def add(self, cell: Cell, before: Cell | None) -> int:
        facts = [*_facts(cell, before), ("Rerun", cell.rerun)]
        texts = (printable(text) for fact in facts if fact[1] for text in fact)
        self._cells.append([self._texts.setdefault(text, len(self._texts)) for text in texts])
        return len(self._cells) - 1

    def data(self) -> dict[str, Any]:
        return {"texts": list(self._texts), "cells": self._cells}


def _facts(cell: Cell, before: Cell | None) -> Iterator[tuple[str, str]]:
    worst = cell.worst
    if cell.static:
        yield "Static", "Judged from documentation. Nothing was run, so nothing is verified."
    if before:
        yield "Boundary", f"On {before.worst.version}, the release before: {before.words}"
    yield from (_model_facts if worst.kind == "model" else _suite_facts)(cell)
    options = [f"{name}={value}" for name, value in worst.options.items()]
    python = worst.python and f"Python {worst.python}"
    yield "Setup", ", ".join(filter(None, [worst.platform, python, *options]))
    yield "Checked", worst.checked


def _model_facts(cell: Cell) -> Iterator[tuple[str, str]]:
    for result in cell.results:
        yield "Result", "\n".join([result.message, *map(str, result.detail.get("notes", ()))])
        yield "Inputs", str(result.detail.get("inputs", ""))
    yield "Oracle", cell.worst.oracle
    yield "Operators", ", ".join(cell.worst.operators)


def _suite_facts(cell: Cell) -> Iterator[tuple[str, str]]:
    others = [result for result in cell.results if result.status != "passed"]
    yield "Cases", f"{len(cell.results) - len(others)} of {len(cell.results)} passed"
    for result in others[:_MOST_CASES]:
        lines = [f"{result.subject}: {result.message}", *evidence(result)]
        if result.reason is not None:
            lines.append(f"listed as an expected failure: {result.reason}")
        if result.status == "failed":
            lines.append(rerun_of(result))
        label = "known" if result.expected else problem_name(result)
        yield label.capitalize(), "\n".join(lines)
    if others[_MOST_CASES:]:
        yield "More", f"{len(others) - _MOST_CASES} more did not pass; --format json lists them"


def _symbol(cell: Cell) -> str:
    is_named = cell.state == "failed" and cell.worst.kind == "model"
    return cell.worst.verdict if is_named and cell.worst.verdict in _LEGEND else cell.state


def _mark(cell: Cell) -> str:
    if _symbol(cell) == "failed":
        return str(cell.count) if cell.count < 100 else "99+"
    return _LEGEND[_symbol(cell)][1]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("matrix.html.jinja")
