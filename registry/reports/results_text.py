"""Results for a terminal: what went wrong, then a table of releases by suites."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from registry.reports.text import command_line, paragraph, sections, wide_table
from registry.results.result import Result, Status, suite_of, unchecked_releases

_MOST_FAILURES = 40


def suites_report(results: Sequence[Result]) -> str:
    is_excusable = any(x.status == "failed" and x.verdict != "pass" for x in results)
    advice = "To accept a known failure, list it under [[expected-failures]] in registry.toml."
    parts = [*problems(results), advice * is_excusable, suites_table(results), summary(results)]
    return sections(*parts)


def problems(results: Sequence[Result]) -> Iterator[str]:
    """A block for each failure, with the releases that fail alike taken together."""
    groups: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        if result.status in ("failed", "expected"):
            groups[result.status, result.subject, result.backend, result.verdict].append(result)
    failures = [alike for key, alike in groups.items() if key[0] == "failed"]
    known = [_known(alike) for key, alike in groups.items() if key[0] == "expected"]
    yield "\n".join(known)
    yield from map(_failure, failures[:_MOST_FAILURES])
    if more := len(failures[_MOST_FAILURES:]):
        yield f"... and {more} more failures; --format json lists them all."
    causes: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "unavailable":
            causes[result.backend, result.message].append(result)
    yield from (_unavailable(alike, results) for alike in causes.values())
    for backend, version in unchecked_releases(results):
        yield paragraph(f"UNCHECKED {backend} {version}: it supports none of these cases")


def summary(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    labels: dict[Status, str] = {
        "passed": "passed",
        "failed": "failed",
        "expected": "failed as expected",
        "skipped": "unsupported",
        "unavailable": "not checked",
    }
    words = [f"{n} {label}" for status, label in labels.items() if (n := counts[status])]
    stored = sum(result.stored for result in results)
    origin = f" ({stored} from stored results)" if stored else ""
    return paragraph((", ".join(words) or "Nothing was checked") + origin)


def _releases(alike: Sequence[Result]) -> str:
    return f"{alike[0].backend} {', '.join(result.version for result in alike)}"


def _unavailable(alike: Sequence[Result], results: Sequence[Result]) -> str:
    """It names the models, unless nothing at all could be checked on those releases."""
    releases = {(x.backend, x.version): x for x in alike}
    is_partial = any(
        x.status != "unavailable" and (x.backend, x.version) in releases for x in results
    )
    models = ", ".join(dict.fromkeys(x.subject for x in alike if is_partial and x.kind == "model"))
    heading = f"UNAVAILABLE {models and f'{models} on '}{_releases(list(releases.values()))}"
    return f"{paragraph(heading)}\n{paragraph(alike[0].message, 2)}"


def _known(alike: Sequence[Result]) -> str:
    heading = paragraph(f"KNOWN {alike[0].subject}: {alike[0].verdict} on {_releases(alike)}")
    return f"{heading}\n{paragraph(str(alike[0].reason), 2)}"


def _failure(alike: Sequence[Result]) -> str:
    last = alike[-1]
    what = "unexpected pass" if last.verdict == "pass" else last.verdict
    lines = [paragraph(f"FAILED {last.subject}: {what} on {_releases(alike)}")]
    differ = len({result.message for result in alike}) > 1
    if last.verdict == "pass":
        lines.append(paragraph(f"It is listed as an expected failure: {last.reason}", 2))
    else:
        lines.append(paragraph(f"{last.version}: {last.message}" if differ else last.message, 2))
    lines += [paragraph(line, 2) for line in evidence(last)]
    if last.rerun:
        lines.append(command_line("  rerun: ", last.rerun))
    return "\n".join(lines)


def evidence(result: Result) -> Iterator[str]:
    """What else is known of a failure, a sentence each."""
    if result.verdict == "mismatch" and result.oracle:
        yield f"compared with: {result.oracle}"
    yield from map(str, result.detail.get("notes", ()))


def suites_table(results: Sequence[Result]) -> str:
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[f"{result.backend} {result.version}"][suite_of(result.subject)].append(result)
    suites = list(dict.fromkeys(suite for row in cells.values() for suite in row))
    rows = [[release, *(_cell(row[x]) for x in suites)] for release, row in cells.items()]
    return wide_table([["", *suites], *rows]) if rows else ""


def _cell(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    if counts["failed"]:
        return f"FAIL {counts['failed']}"
    if counts["unavailable"] or not results:
        return "n/a"
    if counts["expected"]:
        return f"known {counts['expected']}"
    if not counts["passed"]:
        return "skip"
    return f"ok {counts['passed']}" + (f"/{len(results)}" if counts["skipped"] else "")
