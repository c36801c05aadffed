"""Where the marks go in a plot of one model's error across releases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from registry.reports.grid import Cell, Lane, Row

# The scale is logarithmic, so zero and "no number at all" each get a line of their own.
LEFT, RIGHT = 58, 392
NO_VALUE, TOP, BOTTOM, EXACT = 10, 30, 94, 114
_LEAST_SPAN = (-8, 0)
_LETTER = 6.2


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

    def level(error: float | None) -> float:
        if error is None:
            return NO_VALUE
        return height(math.log10(error)) if error else EXACT

    ticks = [(height(x), f"1e{x}" if x else "1") for x in (low, (low + high) // 2, high)]
    plot = Plot([(NO_VALUE, "no value"), *ticks, (EXACT, "exact")])
    # A lane with few releases still needs room for its name.
    longest = max(len(lane.versions) for lane in lanes)
    shares = [max(len(lane.versions), longest / 3) for lane in lanes]
    is_one_backend = len(lanes) > 1 and len({lane.backend for lane in lanes}) == 1
    start: float = LEFT
    for lane, share in zip(lanes, shares, strict=True):
        end = start + (RIGHT - LEFT) * share / sum(shares)
        step = (end - start) / len(lane.versions)
        plot.lines.append([])
        for number, version in enumerate(lane.versions):
            cell = lane.cells[row].get(version)
            if cell and ((error := _error(cell)) is not None or cell.state == "failed"):
                text = f"{lane.title} {version}: {cell.words}" + (f", {error:.2g}" if error else "")
                x = round(start + (number + 0.5) * step, 1)
                plot.lines[-1].append(Point(x, level(error), cell.state == "failed", text))
        plot.labels += _labels(lane, lane.place if is_one_backend else lane.backend, start, end)
        plot.dividers.append(round(start, 1))
        start = end
    return plot


def _error(cell: Cell) -> float | None:
    error: float = cell.worst.detail.get("error", math.nan)
    is_number = isinstance(error, (int, float)) and 0 <= error < math.inf
    if cell.static or cell.state not in ("passed", "failed") or not is_number:
        return None
    return None if cell.state == "failed" and not error else error


def _labels(lane: Lane, name: str, start: float, end: float) -> list[tuple[float, str, str]]:
    """The lane's name between its first and last versions, or as much of that as fits."""
    room = int((end - start) / _LETTER)
    first, last = lane.versions[0], lane.versions[-1]
    middle = round((start + end) / 2, 1), "middle", name[:room]
    if first == last or 2 * max(len(first), len(last)) + len(name) + 4 > room:
        return [middle]
    half = (end - start) / len(lane.versions) / 2
    left, right = (max(3, half - len(text) * _LETTER / 2) for text in (first, last))
    return [(round(start + left, 1), "start", first), middle, (round(end - right, 1), "end", last)]
