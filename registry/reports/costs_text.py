"""What each release costs, for a terminal: a bar for its time and one for its memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from registry.reports.findings import findings_text
from registry.reports.results_text import by_release, problems, setups, summary
from registry.reports.text import paragraph, printable, sections, size_text, table, width
from registry.results.cost import Cost, Ratio, slowest
from registry.results.report import Report
from registry.results.result import Result, first_slower

_WIDEST_BAR = 12


def bench_report(report: Report) -> str:
    return sections(
        "\n".join(setups(report.results)),
        *problems(report.results),
        *cost_tables(report.results),
        findings_text(report.findings),
        summary(report.results),
    )


def cost_tables(results: Sequence[Result], *, is_brief: bool = False) -> Iterator[str]:
    """Yield a table for each model and baseline, and then name each first slower release.

    If it ``is_brief``, a model that is within its limits on every release gets one line.
    """
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if "cost" in result.detail:
            groups[result.subject, result.detail["cost"]["baseline"]].append(result)
    for (subject, baseline), group in groups.items():
        if is_brief and all(result.verdict == "pass" for result in group):
            time = max(result.time_ratio or 0 for result in group)
            memory = max(result.memory_ratio or 0 for result in group)
            most = f"at most {time:.2f} times the time and {memory:.2f} times the memory"
            yield paragraph(f"{subject} takes {most} that it does on {baseline}")
        else:
            yield f"{printable(subject)}, over {baseline}\n{_table(group)}"
    lines = []
    for result in first_slower(results):
        operators = ", ".join(result.detail["cost"]["operators"]) if "cost" in result.detail else ""
        cause = f", in {operators}" if operators else ""
        release = f"{result.backend} {result.version}"
        lines.append(paragraph(f"{result.subject} is first slower on {release}{cause}"))
    yield "\n".join(lines)


def _table(results: Sequence[Result]) -> str:
    """Give each release three rows, so that they fit a narrow terminal."""
    named = [(name, result) for name, found in by_release(results).items() for result in found]
    longest = 1.0
    for result in results:
        longest = max(longest, *(ratio["value"] for *_, ratio in _measures(result.detail["cost"])))
    rows = []
    for name, result in named:
        verdict = result.verdict.upper() if result.status == "failed" else result.verdict
        labels, measures = [name, f"  {verdict}", ""], _measures(result.detail["cost"])
        for label, (measure, size, ratio) in zip(labels, measures, strict=True):
            interval = f"{ratio['low']:.2f}-{ratio['high']:.2f}" * (ratio["low"] < ratio["high"])
            figures = f"{ratio['value']:.2f}  {interval:9}  {_bar(ratio['value'] / longest)}"
            rows.append([label, measure, size, figures])
    return table(rows)


def _measures(cost: Cost) -> list[tuple[str, str, Ratio]]:
    threads = slowest(cost)
    timing = cost["times"][threads]
    return [
        (f"run, {threads}", seconds_text(timing["seconds"]), timing["ratio"]),
        ("load", seconds_text(cost["load_seconds"]), cost["load"]),
        ("memory", size_text(cost["peak_bytes"]), cost["memory"]),
    ]


def _bar(share: float) -> str:
    room = min(max(width() - 66, 0), _WIDEST_BAR)
    return "#" * max(round(share * room), min(room, 1))


def seconds_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms"
