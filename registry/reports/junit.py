"""Results as JUnit XML, valid under the schema of Jenkins's xUnit plugin (junit-10.xsd)."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from registry.reports.findings import place_of, with_fix
from registry.reports.grid import lanes_of
from registry.reports.results_text import evidence
from registry.results.result import Result, unchecked_releases
from registry.support.findings import Finding
from registry.support.wording import ascii_markup

_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_ELEMENTS = {
    "failed": "failure",
    "unavailable": "error",
    "skipped": "skipped",
    "expected": "skipped",
}


def junit_report(results: Sequence[Result], findings: Sequence[Finding] = ()) -> str:
    """A suite for each release, with platforms and options kept apart, and one for findings.

    It has a failure or an error whenever the exit code is not 0.
    """
    suites: dict[str, list[Element]] = defaultdict(list)
    for suite, case in _cases(results, findings):
        suites[suite].append(case)
    root = Element("testsuites", _counts([x for cases in suites.values() for x in cases]))
    root.set("name", "registry")
    del root.attrib["skipped"]  # The schema allows it only on a suite.
    for suite, cases in suites.items():
        SubElement(root, "testsuite", _counts(cases), name=suite).extend(cases)
        _name_apart(suite, cases)
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return '<?xml version="1.0"?>\n' + ascii_markup(text)


def _cases(results: Sequence[Result], findings: Sequence[Finding]) -> Iterator[tuple[str, Element]]:
    lanes = lanes_of(results)
    backends = Counter(lane.backend for lane in lanes)
    for lane in lanes:
        place = f" ({lane.place or 'unknown platform'})" if backends[lane.backend] > 1 else ""
        for result in lane.results:
            yield f"{result.backend} {result.version}{place}", _result_case(result)
    unchecked = {" ".join(x): "every case was skipped" for x in unchecked_releases(results)}
    for suite, why in (unchecked if results else {"registry": "there are no results"}).items():
        yield suite, _case("nothing was checked", "error", "unavailable", why, why)
    for each in findings:
        if each.severity == "error":
            name = f"{place_of(each)} [{each.rule}]"
            yield "findings", _case(name, "failure", each.rule, each.message, with_fix(each))


def _result_case(result: Result) -> Element:
    name = f"{result.subject} (static)" if result.static else result.subject
    if result.status == "passed":
        return Element("testcase", name=name)
    lines = [result.message, *evidence(result)]
    if result.rerun:
        lines.append(f"rerun: {result.rerun}")
    if result.reason is not None:
        kind = "expected failure" if result.expected else "unexpected pass"
        lines.insert(0, f"{kind}: {result.reason}")
    return _case(name, _ELEMENTS[result.status], result.verdict, lines[0], "\n".join(lines))


def _case(name: str, tag: str, kind: str, message: str, text: str) -> Element:
    """Some servers show only the text, so it holds the message too."""
    case = Element("testcase", name=name)
    SubElement(case, tag, type=kind, message=message).text = text
    return case


def _name_apart(suite: str, cases: Sequence[Element]) -> None:
    """Of cases with one class and name, GitLab keeps only the first."""
    seen = Counter[str]()
    for case in cases:
        name = case.attrib["name"]
        seen[name] += 1
        unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
        case.attrib = {"classname": suite, "name": unique}


def _counts(cases: Sequence[Element]) -> dict[str, str]:
    counts = Counter(problem.tag for case in cases for problem in case)
    return {
        "tests": str(len(cases)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
    }
