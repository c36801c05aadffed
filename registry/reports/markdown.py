"""The matrix as GitHub-flavoured Markdown, for a job summary or a pull request."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from registry.reports.grid import Cell, Lane, passed_everything, problem_name, rerun_of, split_lanes
from registry.reports.matrix_text import EXPERIMENT, NO_RESULTS
from registry.reports.results_text import evidence, summary
from registry.reports.text import one_line
from registry.results.report import Report
from registry.results.result import Result, suite_of
from registry.support.wording import ascii_markup

_MOST_COLUMNS = 12
_MOST_PROBLEMS = 40
# An underscore inside a word is plain text already. A colon or a dot can make a link.
_ACTIVE = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LIST_MARK = re.compile(r"^([-+=]|\d+[.)](?= |$))")


def markdown_report(report: Report) -> str:
    parts = [
        "# Compatibility matrix",
        " ".join(summary(report.results).split()) if report.results else NO_RESULTS,
        "\n".join(_safe(report)),
        "\n".join(
            f"- **{x.severity}** in {_text(x.file)}: {_text(x.message)} ({_text(x.rule)})"
            for x in report.findings
        ),
    ]
    lanes, experiments = split_lanes(report.results)
    for lane in lanes:
        parts += [f"## {_text(lane.title)}", *_lane(lane, decides=True)]
    for lane in experiments:
        parts += [f"## {EXPERIMENT}: {_text(lane.title)}", *_lane(lane, decides=False)]
    return ascii_markup("\n\n".join(filter(None, parts)))


def _safe(report: Report) -> Iterator[str]:
    for backend, requirement in report.safe.items():
        answer = _code(requirement) if requirement else "no release that was checked"
        passed = _text(", ".join(passed_everything(report.results, backend)))
        yield f"- **Safe for {_text(backend)}:** {answer}" + (f" ({passed})" if passed else "")


def _lane(lane: Lane, *, decides: bool) -> Iterator[str]:
    for start in range(0, len(lane.versions), _MOST_COLUMNS):
        versions = lane.versions[start : start + _MOST_COLUMNS]
        rows = [["", *map(_text, versions)], [":--", *[":-:"] * len(versions)]]
        for row, cells in lane.cells.items():
            rows.append([_text(row.name), *(_cell(cells.get(version)) for version in versions)])
        if decides:
            answers = ["yes" if version in lane.safe else "no" for version in versions]
            rows.append(["**Passed everything**", *answers])
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in sorted(lane.results, key=lambda x: x.status != "failed"):
        if result.status in ("failed", "unavailable"):
            whole_suite = result.status == "unavailable" and result.kind == "case"
            name = suite_of(result.subject) if whole_suite else result.subject
            groups[name, result.verdict].append(result)
    yield "\n".join([_problem(name, alike) for (name, _), alike in groups.items()][:_MOST_PROBLEMS])
    if len(groups) > _MOST_PROBLEMS:
        yield f"There are {len(groups) - _MOST_PROBLEMS} more; `--format json` lists them all."


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    return f"**{cell.words}**" if cell.state == "failed" else cell.words


def _problem(name: str, alike: Sequence[Result]) -> str:
    last = alike[-1]
    what = problem_name(last) + (" (static)" if last.static else "")
    message = f"listed as an expected failure: {last.reason}" if last.reason else last.message
    versions = _text(", ".join(dict.fromkeys(result.version for result in alike)))
    lines = [f"- **{what}**: {_text(name)} on {versions}"]
    lines += [f"  - {_text(line)}" for line in (message, *evidence(last)) if line.strip()]
    return "\n".join([*lines, f"  - rerun: {_code(rerun_of(last))}"])


def _text(text: str) -> str:
    escaped = html.escape(one_line(text).strip(), quote=False)
    escaped = _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", escaped)
    return _LIST_MARK.sub(lambda match: f"{match[0][:-1]}&#{ord(match[0][-1])};", escaped)


def _code(text: str) -> str:
    """Nothing can be escaped in a code span, so only harmless text goes in one."""
    is_harmless = text.isascii() and text.isprintable() and not re.search(r"`|<(?!=)", text)
    return f"`{text}`" if is_harmless else _text(text)
