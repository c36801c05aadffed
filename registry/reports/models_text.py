"""Checks and bisections of a user's models, for a terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from registry.checks.models.check import Report
from registry.checks.models.safe import safe_versions
from registry.reports.findings import findings_summary, findings_text
from registry.reports.results_text import problems, suites_table, summary
from registry.reports.text import (
    one_line,
    paragraph,
    printable,
    safe_line,
    sections,
    table,
    wide_table,
)
from registry.results.result import Result, spans
from registry.support.paths import shown_path
from registry.support.wording import abridged, shell_line

if TYPE_CHECKING:
    from registry.checks.bisect.outcome import Bisection

_WIDEST_NAME = 30
_MOST_NODES = 40


def check_report(report: Report) -> str:
    """It ends with the safe specifiers."""
    cases = [result for result in report.results if result.kind == "case"]
    models = [result for result in report.results if result.kind == "model"]
    safe = [safe_line(*each) for each in report.safe.items()]
    parts = [
        "\n".join(_setups(models)),
        *problems(report.results),
        suites_table(cases),
        _models_table(models),
        "\n".join(_replays(models)),
        findings_text(report.findings),
        _summary(report),
        _pinned(report.pinned) if report.pinned else "",
        "\n".join([*_newest(report), *safe]),
    ]
    return sections(*parts)


def bisection_report(found: "Bisection") -> str:
    explained = [
        x for x in found.results if x.version == found.release or x.status == "unavailable"
    ]
    lines = [
        f"{x.before.version} -> {x.after.version}: {x.before.verdict} -> {x.after.verdict}"
        for x in found.boundaries
    ] or ["none: every release that was judged has the same verdict"]
    facts = [["Boundaries" if not n else "", line] for n, line in enumerate(lines)]
    if found.optimizers:
        facts.append(["Optimisers", ", ".join(found.optimizers)])
    if found.workaround:
        facts.append(["Workaround", found.workaround])
    if found.reproducer:
        facts.append(["Reproducer", str(found.reproducer)])
    mark = " (static)" if any(x.static for x in found.results) else ""
    nodes = abridged(found.nodes, _MOST_NODES)
    parts = [
        "\n".join(_setups(found.results)),
        findings_text(found.findings),
        table([[f"  {span}", verdict + mark] for span, verdict in spans(found.results)]),
        *problems(explained if found.release else found.results),
        table(facts),
        paragraph(f"Nodes ({len(found.nodes)}): {nodes}") if nodes else "",
        "\n".join("- " + paragraph(note, 2).lstrip() for note in found.notes),
    ]
    return sections(*parts)


def _pinned(path: Path) -> str:
    name = shell_line([shown_path(path)])
    rows = [["  install", f"pip install -c {name} ..."], ["  in CI", f"registry check -c {name}"]]
    return f"Pinned in {one_line(shown_path(path))}\n{table(rows)}"


def _newest(report: Report) -> Iterator[str]:
    for backend, versions in safe_versions(report.results).items():
        if versions[1:]:
            yield f"Newest safe: {backend} {versions[-1]}"


def _summary(report: Report) -> str:
    ran, static = ([x for x in report.results if x.static == wanted] for wanted in (False, True))
    lines = [summary(ran)] if ran or not static else []
    if static:
        lines.append(paragraph(f"Static, from documentation and not run: {summary(static)}"))
    if errors := [x for x in report.findings if x.severity == "error"]:
        lines.append(f"{findings_summary(errors)} above")
    return "\n".join(lines)


def _replays(results: Sequence[Result]) -> Iterator[str]:
    """Those that no failure has told of."""
    agreeing: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for each in results:
        if (replay := each.detail.get("replay")) and each.verdict == "pass":
            key = replay["demo"], each.subject, replay["actions"]
            agreeing[key].append(f"{each.backend} {each.version}")
    for (demo, subject, count), releases in agreeing.items():
        yield paragraph(
            f"Replay of {demo} through {subject}: 0 of {count} actions differ on "
            + ", ".join(releases)
        )


def _setups(results: Sequence[Result]) -> Iterator[str]:
    ran = (x for x in results if "inputs" in x.detail and "case" not in x.detail)
    for subject, inputs, oracle in dict.fromkeys(
        (x.subject, x.detail["inputs"], x.oracle) for x in ran
    ):
        yield printable(subject)
        yield paragraph(f"inputs: {inputs}", 2)
        yield paragraph(f"oracle: {oracle or 'none'}", 2)


def _models_table(results: Sequence[Result]) -> str:
    cells: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in results:
        row = cells[f"{result.backend} {result.version}"]
        # One file may be listed twice, with different inputs. Its worse verdict shows.
        if result.subject not in row or row[result.subject].verdict == "pass":
            row[result.subject] = result
    subjects = list(dict.fromkeys(result.subject for result in results))
    rows = [[release, *(_cell(row.get(x)) for x in subjects)] for release, row in cells.items()]
    names = [
        x if len(x) <= _WIDEST_NAME else f"...{x[3 - _WIDEST_NAME :]}" for x in _tails(subjects)
    ]
    return wide_table([["", *names], *rows]) if rows else ""


def _tails(paths: Sequence[str]) -> Iterator[str]:
    """The shortest end of each path that no other has."""
    ends = {x: [x[m.end() :] for m in re.finditer(r"^|[/\\]", x)][::-1] for x in paths}
    counts = Counter(end for own in ends.values() for end in own)
    for path, own in ends.items():
        yield next((end for end in own if counts[end] == 1), path)


def _cell(result: Result | None) -> str:
    if result is None:
        return "-"
    text = result.verdict.upper() if result.status == "failed" else result.verdict
    if result.static:
        return f"{text} (static)"
    if result.verdict == "pass" and "exact" in result.detail:
        return "pass (exact)" if result.detail["exact"] else f"pass ({result.detail['error']:.0e})"
    return text
