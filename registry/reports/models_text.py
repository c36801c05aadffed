"""Checks and bisections of a user's models, for a terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from registry.checks.movement import describe_change
from registry.checks.pins import safe_versions
from registry.checks.specifiers import MOST_EXCLUSIONS
from registry.reports.apps_text import apps_tables
from registry.reports.costs_text import cost_tables
from registry.reports.findings import findings_summary, findings_text
from registry.reports.results_text import by_release, problems, setups, suites_table, summary
from registry.reports.text import (
    one_line,
    paragraph,
    safe_line,
    sections,
    table,
    wide_table,
)
from registry.results.report import Report
from registry.results.result import FAILS_TODAY, Result, exit_code, spans
from registry.support.paths import shown_path
from registry.support.wording import abridged, shell_line

if TYPE_CHECKING:
    from registry.checks.bisect.outcome import Bisection

_WIDEST_NAME = 30
_MOST_NODES = 40


def check_report(report: Report) -> str:
    """Lead with the user's own models and apps, and end with the safe specifiers."""
    own = [result for result in report.results if result.kind != "case"]
    cases = [result for result in report.results if result.kind == "case"]
    models = [result for result in report.results if result.kind == "model"]
    first = [finding for finding in report.findings if finding.rule == FAILS_TODAY]
    # Beside the user's own results, the suites get one line unless they decide something.
    shown = report.results
    if own and cases:
        shown = own + [case for case in cases if case.status != "expected"]
    has_suites_table = not own or exit_code(cases) != 0
    parts = [
        *(paragraph(f"warning: {finding.message}. {finding.fix}") for finding in first),
        "" if cases else "\n".join(setups(models)),
        *problems(shown),
        _models_table(models),
        *apps_tables(report.results),
        "\n".join(_changes(models)),
        *cost_tables(models, is_brief=True),
        "\n".join(_replays(models)),
        suites_table(cases) if has_suites_table else "",
        findings_text([finding for finding in report.findings if finding not in first]),
        _summary(report),
        _pinned(report.pinned) if report.pinned else "",
        "\n".join([*_newest(report), *_safe(report)]),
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
        "\n".join(setups(found.results)),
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


def _safe(report: Report) -> Iterator[str]:
    """Yield each backend's requirement, or its versions where those are easier to read."""
    for backend, requirement in report.safe.items():
        if requirement and requirement.count("!=") > MOST_EXCLUSIONS:
            versions = ", ".join(map(str, safe_versions(report.results)[backend]))
            yield paragraph(f"Safe: {backend} {versions}")
        else:
            yield safe_line(backend, requirement)


def _summary(report: Report) -> str:
    ran, static = ([x for x in report.results if x.static == wanted] for wanted in (False, True))
    lines = [summary(ran)] if ran or not static else []
    own = [result for result in ran if result.kind != "case"]
    cases = [result for result in ran if result.kind == "case"]
    if own and cases:
        lines = [summary(own), paragraph(f"Conformance suites: {summary(cases)}")]
    if static:
        lines.append(paragraph(f"Static, from documentation and not run: {summary(static)}"))
    if errors := [x for x in report.findings if x.severity == "error"]:
        lines.append(f"{findings_summary(errors)} above")
    return "\n".join(lines)


def _changes(results: Sequence[Result]) -> Iterator[str]:
    """Say which passing releases give identical outputs, and how far the others have moved."""
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for result in results:
        if change := result.detail.get("change"):
            alike[result.subject, result.backend, describe_change(change)].append(result.version)
    subjects = list(dict.fromkeys(result.subject for result in results))
    names = dict(zip(subjects, _tails(subjects), strict=True))
    for (subject, backend, text), versions in alike.items():
        yield paragraph(
            f"{names[subject]} on {backend} {', '.join(dict.fromkeys(versions))}: {text}"
        )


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


def _models_table(results: Sequence[Result]) -> str:
    cells: dict[str, dict[str, Result]] = defaultdict(dict)
    for release, found in by_release(results).items():
        row = cells[release]
        for result in found:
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
    if result.detail.get("faults"):
        return "runs, but see the ERROR"
    if result.verdict == "pass" and result.detail.get("exact"):
        return "pass (exact)"
    if result.verdict == "pass" and result.detail.get("error"):
        return f"pass ({result.detail['error']:.0e})"
    return text
