"""Results as JUnit XML: a test suite for each release."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from registry.reports.results_text import evidence
from registry.results.result import Result
from registry.support.findings import Finding

_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_ELEMENTS = {
    "failed": "failure",
    "unavailable": "error",
    "skipped": "skipped",
    "expected": "skipped",
}


def junit_report(results: Sequence[Result], findings: Sequence[Finding] = ()) -> str:
    results = [*results, *(_as_failure(each) for each in findings if each.severity == "error")]
    releases = defaultdict(list)
    for result in results:
        releases[f"{result.backend} {result.version}".strip()].append(result)
    root = ElementTree.Element("testsuites", _counts(results), name="registry")
    for name, members in releases.items():
        suite = ElementTree.SubElement(root, "testsuite", _counts(members), name=name)
        suite.extend([_case(name, result) for result in members])
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    # ASCII survives whatever encoding stdout has.
    return '<?xml version="1.0"?>\n' + text.encode("ascii", "xmlcharrefreplace").decode()


def _as_failure(finding: Finding) -> Result:
    return Result(
        backend="findings",
        version="",
        subject=finding.file,
        kind="model",
        verdict=finding.rule,
        message=finding.message,
    )


def _counts(results: Sequence[Result]) -> dict[str, str]:
    counts = Counter(_ELEMENTS.get(result.status) for result in results)
    return {
        "tests": str(len(results)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
    }


def _case(release: str, result: Result) -> ElementTree.Element:
    name = f"{result.subject} (static)" if result.static else result.subject
    case = ElementTree.Element("testcase", classname=release, name=name)
    if tag := _ELEMENTS.get(result.status):
        message = result.message
        if result.reason is not None:
            kind = "expected failure" if result.expected else "unexpected pass"
            message = f"{kind}: {result.reason}"
        problem = ElementTree.SubElement(case, tag, type=result.verdict, message=message)
        rerun = [f"rerun: {result.rerun}"] if result.rerun else []
        problem.text = "\n".join([result.message, *evidence(result), *rerun])
    return case
