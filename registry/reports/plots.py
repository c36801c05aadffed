"""Where the marks go in a plot of one model's error across releases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from registry.reports.grid import Cell, Lane, Row

# The scale is logarithmic, so zero and "no number at all" each get a line of their own.
LEFT, RIGHT = 58, 392
NO_VALUE, TOP, BOTTOM, EXACT = 10, 30, 94, 114
_LEAST_SPAN = (-8, 0)
_LETTER = 5.6


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    failed: bool
    text: str


@dataclass
class Plot:
    ticks: list[tuple[float, str]]
    lines: list[list[Point]] = field(default_factory=list)
    """One for each lane."""
    labels: list[tuple[float, str, str]] = field(default_factory=list)
    """Along the bottom: place, anchor and text."""
    dividers: list[float] = field(default_factory=list)


def error_plot(row: Row, lanes: Sequence[Lane]) -> Plot | None:
    """None if no release measured an error."""
    lanes = [lane for lane in lanes if row in lane.cells and not lane.static]
    errors = [_error(cell) for lane in lanes for cell in lane.cells[row].values()]
    if row.kind != "model" or all(error is None for error in errors):
        return None
    powers = [*_LEAST_SPAN, *(math.log10(error) for error in errors if error)]
    low, high = 2 * math.floor(min(powers) / 2), 2 * math.ceil(max(powers) / 2)

    def height(power: float) -> float:
        return round(BOTTOM - (power - low) / (high - low) * (BOTTOM - TOP), 1)

    ticks = [(height(x), f"1e{x}" if x else "1") for x in (low, (low + high) // 2, high)]
    plot = Plot([(NO_VALUE, "no value"), *ticks, (EXACT, "exact")])
    step = (RIGHT - LEFT) / sum(len(lane.versions) for lane in lanes)
    start: float = LEFT
    for lane in lanes:
        plot.lines.append([])
        for number, version in enumerate(lane.versions):
            cell = lane.cells[row].get(version)
            if cell and ((error := _error(cell)) is not None or cell.state == "failed"):
                y = NO_VALUE if error is None else height(math.log10(error)) if error else EXACT
                text = f"{lane.title} {version}: {cell.words}" + (f", {error:.2g}" if error else "")
                x = round(start + (number + 0.5) * step, 1)
                plot.lines[-1].append(Point(x, y, cell.state == "failed", text))
        end = start + len(lane.versions) * step
        plot.labels += _labels(lane, start, end)
        plot.dividers.append(round(start, 1))
        start = end
    return plot


def _error(cell: Cell) -> float | None:
    error = cell.worst.detail.get("error")
    if cell.static or not isinstance(error, (int, float)) or not 0 <= error < math.inf:
        return None
    return None if cell.state == "failed" and not error else error


def _labels(lane: Lane, start: float, end: float) -> list[tuple[float, str, str]]:
    """The backend's name between its first and last versions, or as much of that as fits."""
    room = int((end - start) / _LETTER)
    first, last = lane.versions[0], lane.versions[-1]
    middle = round((start + end) / 2, 1), "middle", lane.backend[: room + 2]
    if first == last or 2 * max(len(first), len(last)) + len(lane.backend) + 4 > room:
        return [middle]
    half = (end - start) / len(lane.versions) / 2
    left, right = (max(3, half - len(text) * _LETTER / 2) for text in (first, last))
    return [(round(start + left, 1), "start", first), middle, (round(end - right, 1), "end", last)]
