"""Results laid out as a matrix: a row for each model or suite, a column for each release."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, takewhile

from registry.checks.status import good_releases
from registry.hooks.loading import installed
from registry.results.merging import (
    Setup,
    gravity,
    is_experiment,
    is_stale,
    setup_of,
    version_order,
)
from registry.results.result import Result, suite_of
from registry.support.wording import shell_line


@dataclass(frozen=True)
class Row:
    kind: str
    name: str


@dataclass(frozen=True)
class Cell:
    results: Sequence[Result]
    """The gravest first."""

    @property
    def worst(self) -> Result:
        return self.results[0]

    @property
    def state(self) -> str:
        """A status, or ``stale``."""
        return "stale" if is_stale(self.worst) else self.worst.status

    @property
    def static(self) -> bool:
        return any(result.static for result in self.results)

    @property
    def count(self) -> int:
        """How many of its results share its state."""
        return sum(result.status == self.worst.status for result in self.results)

    @property
    def words(self) -> str:
        if self.state == "stale":
            text = "stale"
        elif self.worst.kind == "case" and self.state in ("failed", "expected"):
            text = f"{self.count} {'failed' if self.state == 'failed' else 'known'}"
        else:
            text = self.worst.verdict
        return f"{text} (static)" if self.static else text

    @property
    def rerun(self) -> str:
        """The command for the whole cell."""
        case = self.worst.subject
        whole = f"--suite {suite_of(case)} "
        return rerun_of(self.worst).replace(f"--suite {case} ", whole)


@dataclass(frozen=True)
class Lane:
    """The releases of one backend, on one platform, with one set of options."""

    backend: str
    place: str
    """The platform, and the options in which it differs from the backend's other lanes."""
    versions: Sequence[str]
    safe: Sequence[str]
    """Those that passed every row that the backend has, in this lane."""
    results: Sequence[Result]
    cells: dict[Row, dict[str, Cell]]

    @property
    def static(self) -> bool:
        return all(result.static for result in self.results)

    @property
    def title(self) -> str:
        return f"{self.backend} ({self.place})" if self.place else self.backend

    @property
    def distribution(self) -> str:
        return distribution_of(self.backend)

    @property
    def heading(self) -> str:
        """Return its title with the name of the package, which need not be the backend's."""
        return f"{self.distribution} ({self.place})" if self.place else self.distribution

    @cached_property
    def failed(self) -> set[str]:
        """Return the releases that have a failure."""
        return {result.version for result in self.results if result.status == "failed"}

    def failing_spans(self, row: Row) -> list[str]:
        """Name each run of neighbouring releases on which a row fails, as ``1.20 to 1.22``."""
        failing = set()
        for version, cell in self.cells.get(row, {}).items():
            if cell.state == "failed":
                failing.add(version)
        spans = []
        for fails, run in groupby(self.versions, lambda version: version in failing):
            versions = list(run)
            if fails:
                spans.append(" to ".join(dict.fromkeys([versions[0], versions[-1]])))
        return spans

    def boundaries(self, row: Row) -> dict[str, str]:
        """For each release at which the row's verdict changes, the judged release before it."""
        cells = self.cells.get(row, {})
        judged = [x for x in self.versions if x in cells and cells[x].worst.status != "unavailable"]
        return {
            after: before
            for before, after in pairwise(judged)
            if cells[before].words != cells[after].words
        }


def lanes_of(results: Sequence[Result], beside: Sequence[Result] = ()) -> list[Lane]:
    """Group results into lanes, named so as to differ from those of the results ``beside`` too."""
    by_setup: dict[Setup, list[Result]] = defaultdict(list)
    rows: dict[str, set[Row]] = defaultdict(set)
    for result in results:
        by_setup[setup_of(result)].append(result)
        rows[result.backend].add(_row_of(result))
    setups = list({*by_setup, *map(setup_of, beside)})
    lanes = []
    for setup in sorted(by_setup):
        lane = _lane(setup, by_setup[setup], setups)
        lanes.append(lane if lane.cells.keys() == rows[lane.backend] else replace(lane, safe=[]))
    return sorted(lanes, key=lambda lane: lane.static)


def split_lanes(results: Sequence[Result]) -> tuple[list[Lane], list[Lane]]:
    """Return the project's own lanes, and apart from them those of experiments."""
    own = [result for result in results if not is_experiment(result)]
    experiments = list(filter(is_experiment, results))
    return lanes_of(own), lanes_of(experiments, own) if experiments else []


def rows_of(lanes: Sequence[Lane]) -> list[Row]:
    """Sort the rows by kind, which puts models before suites."""
    return sorted({row for lane in lanes for row in lane.cells}, key=_row_order)


def shared_folder(rows: Sequence[Row]) -> str:
    """The folder that holds every model, with its last separator."""
    folders = [re.findall(r"[^/\\]*[/\\]", row.name) for row in rows if row.kind == "model"]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
    return "".join(parts[0] for parts in shared)


def passed_everything(results: Sequence[Result], backend: str) -> list[str]:
    own = [result for result in results if result.backend == backend]
    return good_releases([result for result in own if not is_experiment(result)])


def distribution_of(backend: str) -> str:
    """Name the package that has a backend, if its plugin is installed."""
    plugin = installed().runnable(backend)
    return plugin.project if plugin else backend


def problem_name(result: Result) -> str:
    """What to call a result that did not go as it should."""
    return "unexpected pass" if result.verdict == "pass" else result.verdict


def rerun_of(result: Result) -> str:
    """Its own command, or the plainest one if it came from a file that has none."""
    target = f"{result.backend}=={result.version}"
    if result.kind == "case":
        words = ["check-backend", "--suite", result.subject, target]
    else:
        words = ["check-model", result.subject, "--backend", target]
    return result.rerun or shell_line(["registry", *words, "--fresh"])


def _lane(setup: Setup, results: list[Result], setups: Sequence[Setup]) -> Lane:
    members: dict[Row, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=gravity, reverse=True):
        members[_row_of(result)][result.version].append(result)
    cells = {
        row: {version: Cell(alike) for version, alike in members[row].items()}
        for row in sorted(members, key=_row_order)
    }
    versions = sorted({result.version for result in results}, key=version_order)
    place = ", ".join(filter(None, [setup.platform, *_telling_options(setup, setups)]))
    results = sorted(results, key=lambda result: versions.index(result.version))
    return Lane(setup.backend, place, versions, good_releases(results), results, cells)


def _row_of(result: Result) -> Row:
    if result.kind == "case":
        return Row("suite", suite_of(result.subject))
    return Row(result.kind, result.subject)


def _telling_options(setup: Setup, setups: Sequence[Setup]) -> Iterator[str]:
    others = [json.loads(each.options) for each in setups if each.backend == setup.backend]
    for name, value in json.loads(setup.options).items():
        # Even a GPU build runs on the CPU unless an option says otherwise.
        is_telling = setup.backend in installed().variants and value != ""
        if is_telling or any(other.get(name) != value for other in others):
            yield f"{name}={value}"


def _row_order(row: Row) -> tuple[str, str, str]:
    return row.kind, row.name.casefold(), row.name
