"""Where the marks go in a plot of one model's error, time or memory across one lane's releases."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from registry.reports.grid import Cell, Lane, Row
from registry.results.cost import Cost, Ratio, describe_ratio, time_ratio

# The scale of errors is logarithmic, so zero and "no number at all" each get a line of their own.
LEFT, RIGHT = 58, 392
NO_VALUE, TOP, BOTTOM, EXACT = 10, 30, 94, 114
_LEAST_SPAN = (-8, 0)
_LEAST_RATIO = 1.5
_LETTER, _LINE = 5.8, 13
_LONGEST_LABEL = 24
# By name: how to read the ratio, the limit that it is held to, and the verdict for passing that.
_MEASURES: dict[str, tuple[Callable[[Cost], Ratio], str, str]] = {
    "Time": (time_ratio, "slowdown", "slower"),
    "Memory": (lambda cost: cost["memory"], "memory", "larger"),
}


@dataclass(frozen=True)
class Mark:
    y: float
    failed: bool
    text: str
    limit: float | None = None
    """The height of the limit that it was held to."""
    series: object = None
    """Only the marks of one series are joined by a line."""


@dataclass(frozen=True)
class Column:
    """One release's place in a plot."""

    version: str
    x: float
    mark: Mark | None


@dataclass(frozen=True)
class Plot:
    measure: str
    lane: Lane
    ticks: list[tuple[float, str]]
    columns: list[Column]

    @property
    def step(self) -> float:
        return (RIGHT - LEFT) / len(self.columns)

    @property
    def is_upright(self) -> bool:
        """Return True if the releases' labels must be turned to fit."""
        return self._label_length + _LETTER > self.step

    @property
    def height(self) -> int:
        return round(EXACT + 16 + (self._label_length if self.is_upright else _LINE))

    @property
    def lines(self) -> list[list[tuple[float, float]]]:
        by_series: dict[object, list[tuple[float, float]]] = {}
        for column in self.columns:
            if column.mark:
                by_series.setdefault(column.mark.series, []).append((column.x, column.mark.y))
        return list(by_series.values())

    @property
    def limits(self) -> list[tuple[float, float, float]]:
        """Return each stretch of the limit's line, as its left end, its right end and height."""
        stretches: list[tuple[float, float, float]] = []
        marked = [(column.x, column.mark.limit) for column in self.columns if column.mark]
        for limit, run in groupby(marked, lambda pair: pair[1]):
            places = [x for x, _ in run]
            if limit is not None:
                left, right = places[0] - self.step / 2, places[-1] + self.step / 2
                stretches.append((round(left, 1), round(right, 1), limit))
        return stretches

    @property
    def labelled(self) -> set[str]:
        """Choose the releases to label: first those where a failure starts or ends, then others."""
        marked = [(column, column.mark.failed) for column in self.columns if column.mark]
        failing, passing = [], []
        for (before, had_failed), (after, fails) in pairwise(marked):
            if had_failed != fails:
                failing.append(after if fails else before)
                passing.append(before if fails else after)
        chosen: list[Column] = []
        for column in [*failing, *passing, self.columns[-1], *self.columns]:
            if all(abs(column.x - other.x) >= _LINE for other in chosen):
                chosen.append(column)
        return {column.version for column in chosen}

    @property
    def _label_length(self) -> float:
        return min(max(len(column.version) for column in self.columns), _LONGEST_LABEL) * _LETTER


def error_plots(row: Row, lanes: Sequence[Lane]) -> list[Plot]:
    """Plot the distance from the oracle for each lane, on one scale, if a release measured one."""
    cells = list(_cells(row, lanes))
    if row.kind == "suite" or all(_error(cell) is None for cell in cells):
        return []
    powers: list[float] = list(_LEAST_SPAN)
    for cell in cells:
        powers += [math.log10(value) for value in (_error(cell), _error_limit(cell)) if value]
    low, high = 2 * math.floor(min(powers) / 2), 2 * math.ceil(max(powers) / 2)

    def height(power: float) -> float:
        return round(BOTTOM - (power - low) / (high - low) * (BOTTOM - TOP), 1)

    def place(value: float) -> float:
        return height(math.log10(value)) if value else EXACT

    def mark(cell: Cell) -> Mark | None:
        error, limit, failed = _error(cell), _error_limit(cell), _is_wrong(cell)
        if error is None:
            return Mark(NO_VALUE, failed, cell.words) if failed else None
        text = f"{cell.words}, {error:.2g}"
        if limit is None:
            return Mark(place(error), failed, text)
        return Mark(place(error), failed, f"{text}; the limit is {limit:.2g}", place(limit))

    ticks: list[tuple[float, str]] = [(NO_VALUE, "no value"), (EXACT, "exact")]
    for power in (low, (low + high) // 2, high):
        ticks.append((height(power), f"1e{power}" if power else "1"))
    return _plots("Error", ticks, row, lanes, mark)


def cost_plots(row: Row, lanes: Sequence[Lane]) -> list[Plot]:
    """Plot time and memory over the baseline's for each lane, if they were measured."""
    costs = list(filter(None, map(_cost, _cells(row, lanes))))
    plots = []
    for measure in _MEASURES if costs else ():
        plots += _cost_plots(measure, costs, row, lanes)
    return plots


def _cost_plots(measure: str, costs: Sequence[Cost], row: Row, lanes: Sequence[Lane]) -> list[Plot]:
    ratio_of, limit_name, verdict = _MEASURES[measure]
    highest = _LEAST_RATIO
    for cost in costs:
        highest = max(highest, ratio_of(cost)["value"], cost["limits"].get(limit_name) or 0)

    def height(ratio: float) -> float:
        return round(EXACT - ratio / highest * (EXACT - NO_VALUE), 1)

    def mark(cell: Cell) -> Mark | None:
        cost = _cost(cell)
        if cost is None:
            return None
        ratio, limit = ratio_of(cost), cost["limits"].get(limit_name)
        text = f"{describe_ratio(ratio)} that of {cost['baseline']}"
        return Mark(
            y=height(ratio["value"]),
            failed=cell.worst.verdict == verdict,
            text=f"{text}; the limit is {limit:g}" if limit else text,
            limit=height(limit) if limit else None,
            series=(cost["machine"], cost["baseline"]),
        )

    ticks = [(height(highest), f"{highest:.3g}\N{MULTIPLICATION SIGN}"), (EXACT, "0")]
    if min(height(1) - NO_VALUE, EXACT - height(1)) > _LINE:
        ticks.append((height(1), "1\N{MULTIPLICATION SIGN}"))
    return _plots(measure, ticks, row, lanes, mark)


def _plots(
    measure: str,
    ticks: list[tuple[float, str]],
    row: Row,
    lanes: Sequence[Lane],
    mark_of: Callable[[Cell], Mark | None],
) -> list[Plot]:
    """Make a plot for each lane that has a mark to show."""
    plots = []
    for lane in lanes:
        cells = _cells_in(lane, row)
        step = (RIGHT - LEFT) / len(lane.versions)
        columns = []
        for number, version in enumerate(lane.versions):
            mark = mark_of(cells[version]) if version in cells else None
            columns.append(Column(version, round(LEFT + (number + 0.5) * step, 1), mark))
        if any(column.mark for column in columns):
            plots.append(Plot(measure, lane, ticks, columns))
    return plots


def _cells_in(lane: Lane, row: Row) -> Mapping[str, Cell]:
    return {} if lane.static else lane.cells.get(row, {})


def _cells(row: Row, lanes: Sequence[Lane]) -> Iterator[Cell]:
    for lane in lanes:
        yield from _cells_in(lane, row).values()


def _cost(cell: Cell) -> Cost | None:
    return None if cell.state == "stale" else cell.worst.detail.get("cost")


def _error(cell: Cell) -> float | None:
    error = _finite(cell.worst.detail.get("error"))
    if cell.static or cell.state not in ("passed", "failed"):
        return None
    return None if _is_wrong(cell) and not error else error


def _is_wrong(cell: Cell) -> bool:
    """Return True for a failure, unless the outputs were right and only cost too much."""
    return cell.state == "failed" and cell.worst.verdict not in ("slower", "larger")


def _error_limit(cell: Cell) -> float | None:
    """Return the widest tolerance, unless the error of a pass came from a step with another."""
    limit, error = _finite(cell.worst.detail.get("limit")), _error(cell)
    if limit is None or error is None or (error > limit and not _is_wrong(cell)):
        return None
    return limit


def _finite(value: object) -> float | None:
    return value if isinstance(value, (int, float)) and 0 <= value < math.inf else None
