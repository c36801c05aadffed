"""What the page tells of a cell when it is selected."""

from collections.abc import Iterator
from typing import Any

from registry.reports.grid import Cell, problem_name, rerun_of
from registry.reports.results_text import evidence
from registry.reports.text import printable
from registry.results.cost import describe_ratio, time_ratio

_MOST_CASES = 25


class CellFacts:
    """Every cell's facts, as labels and values in turn. Texts recur, so each is kept once."""

    def __init__(self) -> None:
        self._texts: dict[str, int] = {}
        self._cells: list[list[int]] = []

    def add(self, cell: Cell, before: Cell | None) -> int:
        """Keep a cell's facts, and return its number. ``before`` is across a boundary from it."""
        numbers = []
        for label, value in [*_facts(cell, before), ("Rerun", cell.rerun)]:
            if value:
                numbers += [self._number(label), self._number(value)]
        self._cells.append(numbers)
        return len(self._cells) - 1

    def data(self) -> dict[str, Any]:
        return {"texts": list(self._texts), "cells": self._cells}

    def _number(self, text: str) -> int:
        return self._texts.setdefault(printable(text), len(self._texts))


def _facts(cell: Cell, before: Cell | None) -> Iterator[tuple[str, str]]:
    worst = cell.worst
    if cell.static:
        yield "Static", "Judged from documentation. Nothing was run, so nothing is verified."
    if before:
        yield "Boundary", f"On {before.worst.version}, the release before: {before.words}"
    yield from (_suite_facts if worst.kind == "case" else _model_facts)(cell)
    options = [f"{name}={value}" for name, value in worst.options.items() if value != ""]
    python = worst.python and f"Python {worst.python}"
    yield "Setup", ", ".join(filter(None, [worst.platform, python, *options]))
    yield "Checked", worst.checked


def _model_facts(cell: Cell) -> Iterator[tuple[str, str]]:
    for result in cell.results:
        remarks = result.detail.get("notes", ()) if result.kind == "model" else evidence(result)
        yield "Result", "\n".join([result.message, *map(str, remarks)])
        yield "Inputs", str(result.detail.get("inputs", ""))
        if cost := result.detail.get("cost"):
            yield "Time", f"{describe_ratio(time_ratio(cost))} that of {cost['baseline']}"
            yield "Memory", f"{describe_ratio(cost['memory'])} that of {cost['baseline']}"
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
