"""Results for a terminal: what went wrong, then a table of releases by suites."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from registry.hooks.loading import installed
from registry.reports.text import command_line, one_line, paragraph, printable, sections, wide_table
from registry.results.result import Result, Status, suite_of, unchecked_releases

_MOST_FAILURES = 40


def suites_report(results: Sequence[Result]) -> str:
    is_excusable = any(x.status == "failed" and x.verdict != "pass" for x in results)
    advice = "To accept a known failure, list it under [[expected-failures]] in registry.toml."
    parts = [*problems(results), advice * is_excusable, suites_table(results), summary(results)]
    return sections(*parts)


def forgotten_report(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        where = f"{result.backend} {result.version}, {result.platform}"
        lines.append(paragraph(f"Forgot the mismatch of {result.subject} on {where}"))
    return "\n".join(lines) or "This project has seen no wrong value on those releases"


def setups(results: Sequence[Result]) -> Iterator[str]:
    """Say what each model was fed, and what it was compared with."""
    described: dict[tuple[str, str, str, str], None] = {}
    for result in results:
        if "inputs" in result.detail and "case" not in result.detail:
            own = result.detail.get("request", {}).get("options", {})
            options = ", ".join(f"{name}={value}" for name, value in own.items())
            described[result.subject, options, result.detail["inputs"], result.oracle] = None
    for subject, options, inputs, oracle in described:
        yield printable(subject)
        if options:
            yield paragraph(f"options: {options}", 2)
        yield paragraph(f"inputs: {inputs}", 2)
        yield paragraph(f"oracle: {oracle or 'none'}", 2)


def problems(results: Sequence[Result]) -> Iterator[str]:
    """A block for each failure, with the releases that fail alike taken together."""
    groups: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        if result.status in ("failed", "expected"):
            key = result.status, result.subject, result.backend, result.verdict, _ending(result)
            groups[key].append(result)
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
    yield from map(
        paragraph, dict.fromkeys(ran_with(result.backend, result.options) for result in results)
    )


def _ending(result: Result) -> str:
    """Return how an app's run ended, without the times and versions that always differ."""
    if result.kind != "app":
        return ""
    return re.sub(r"0x\w+|[\d=]+", "", "\n".join([result.message, *result.detail.get("tail", ())]))


def describe_moves(result: Result) -> str:
    """Say which other packages an app's release has changed."""
    changes: dict[str, list[str]] = {"moves": [], "adds": [], "drops": []}
    for move in result.detail.get("moved", ()):
        if move["before"] is None:
            changes["adds"].append(f"{move['name']} {move['after']}")
        elif move["after"] is None:
            changes["drops"].append(move["name"])
        else:
            changes["moves"].append(f"{move['name']} {move['before']} -> {move['after']}")
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in changes.items() if names)


def ran_with(backend: str, options: Mapping[str, object]) -> str:
    """Say what a variant's verdicts are for, since even a GPU build runs on the CPU by default."""
    if backend not in installed().variants:
        return ""
    values = installed().variants[backend].configure({}) | dict(options)
    named = ", ".join(f"{name}={value}" for name, value in values.items() if value != "")
    return f"The verdicts for {backend} are for {named or 'its only set-up'}."


def by_release(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group results under their release's name, and its Python where it ran under several."""
    pythons = defaultdict(set)
    for result in results:
        pythons[result.backend, result.version].add(result.python)
    groups = defaultdict(list)
    for result in results:
        name = f"{result.backend} {result.version}"
        if len(pythons[result.backend, result.version]) > 1:
            name += f", Python {result.python.rpartition('.')[0] or '?'}"
        groups[name].append(result)
    return groups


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
    return f"{alike[0].backend} {', '.join(dict.fromkeys(result.version for result in alike))}"


def _unavailable(alike: Sequence[Result], results: Sequence[Result]) -> str:
    """It names the models, unless nothing at all could be checked on those releases."""
    releases = {(x.backend, x.version): x for x in alike}
    is_partial = any(
        x.status != "unavailable" and (x.backend, x.version) in releases for x in results
    )
    models = ", ".join(dict.fromkeys(x.subject for x in alike if is_partial and x.kind != "case"))
    heading = f"UNAVAILABLE {models and f'{models} on '}{_releases(list(releases.values()))}"
    return "\n".join([paragraph(heading), paragraph(alike[0].message, 2), *_output(alike[0])])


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
    lines += [paragraph(line, 2) for line in _remarks(last)]
    lines += _output(last)
    if last.rerun:
        lines.append(command_line("  rerun: ", last.rerun))
    return "\n".join(lines)


def evidence(result: Result) -> Iterator[str]:
    """What else is known of a failure, a sentence or a line of output each."""
    yield from _remarks(result)
    yield from result.detail.get("tail", ())


def _output(result: Result) -> list[str]:
    return [f"  | {one_line(line)}" for line in result.detail.get("tail", ())]


def _remarks(result: Result) -> Iterator[str]:
    if result.detail.get("moved"):
        yield f"{result.version} {describe_moves(result)}"
    if result.verdict == "mismatch" and result.oracle:
        yield f"compared with: {result.oracle}"
    yield from map(str, result.detail.get("notes", ()))


def suites_table(results: Sequence[Result]) -> str:
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for release, found in by_release(results).items():
        for result in found:
            cells[release][suite_of(result.subject)].append(result)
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
