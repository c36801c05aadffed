"""Findings as text, SARIF and GitHub annotations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args
from urllib.parse import quote

from registry import __version__
from registry.reports.text import one_line, paragraph, printable
from registry.support.findings import Finding, Severity


def findings_text(findings: Sequence[Finding]) -> str:
    """Each finding on one line that editors can jump from, with its fix below."""
    lines = []
    for each in findings:
        place = each.file if each.line is None else f"{each.file}:{each.line}"
        lines.append(one_line(f"{place}: {each.severity}: {each.message} [{each.rule}]"))
        if each.fix:
            lines.append(paragraph(each.fix, 4))
    return "\n".join(lines)


def findings_summary(findings: Sequence[Finding]) -> str:
    counts = Counter(each.severity for each in findings)
    parts = [
        counted(counts[severity], severity) for severity in get_args(Severity) if counts[severity]
    ]
    return ", ".join(parts) or "No findings"


def github_annotations(findings: Sequence[Finding]) -> str:
    """Workflow commands, which GitHub Actions shows beside the lines that they name."""
    lines = []
    for each in findings:
        place = {"file": each.file, "line": each.line, "title": each.rule}
        properties = ",".join(
            f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in place.items()
            if value is not None
        )
        command = "notice" if each.severity == "note" else each.severity
        lines.append(f"::{command} {properties}::{_escaped(_with_fix(each))}")
    return "\n".join(lines)


def sarif(findings: Sequence[Finding], rules: Mapping[str, str]) -> dict[str, Any]:
    """A SARIF 2.1.0 log. ``rules`` says what each rule looks for."""
    used = sorted({each.rule for each in findings})
    described = [{"id": rule, "shortDescription": {"text": rules.get(rule, rule)}} for rule in used]
    results = []
    for each in findings:
        location = {
            "artifactLocation": {"uri": quote(each.file, errors="surrogateescape")},
            "region": {"startLine": each.line or 1},
        }
        results.append(
            {
                "ruleId": each.rule,
                "ruleIndex": used.index(each.rule),
                "level": each.severity,
                "message": {"text": _with_fix(each)},
                "locations": [{"physicalLocation": location}],
            }
        )
    driver = {"name": "registry", "version": __version__, "rules": described}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _with_fix(finding: Finding) -> str:
    return f"{finding.message}\n{finding.fix}" if finding.fix else finding.message


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
