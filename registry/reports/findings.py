"""Findings as text, SARIF and GitHub annotations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, get_args
from urllib.parse import quote

from registry import __version__
from registry.reports.text import one_line, paragraph, printable
from registry.support.findings import Finding, Severity
from registry.support.wording import counted


def findings_text(findings: Sequence[Finding]) -> str:
    """Each finding on one line that editors can jump from, with its fix below."""
    lines = []
    for each in findings:
        lines.append(one_line(f"{place_of(each)}: {each.severity}: {each.message} [{each.rule}]"))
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
        lines.append(f"::{command} {properties}::{_escaped(with_fix(each))}")
    return "\n".join(lines)


def sarif(findings: Sequence[Finding], rules: Mapping[str, str]) -> dict[str, Any]:
    """A SARIF 2.1.0 log for GitHub's code scanning. ``rules`` says what each rule looks for.

    It has no ``partialFingerprints``: GitHub's upload action works those out from the files.
    """
    names = sorted({*rules, *(each.rule for each in findings)})
    texts = ("shortDescription", "fullDescription", "help")
    described = [{"id": x, **dict.fromkeys(texts, _message(rules.get(x) or x))} for x in names]
    results = []
    for each in findings:
        location = {
            "artifactLocation": {"uri": quote(each.file, errors="surrogateescape")},
            # With no end column, a region runs to the end of its line.
            "region": {"startLine": each.line or 1, "startColumn": 1, "endLine": each.line or 1},
        }
        results.append(
            {
                "ruleId": each.rule,
                "ruleIndex": names.index(each.rule),
                "level": each.severity,
                "message": _message(with_fix(each)),
                "locations": [{"physicalLocation": location}],
            }
        )
    driver = {"name": "registry", "version": __version__, "rules": described}
    return {
        "version": "2.1.0",
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF reads ``{0}`` as a placeholder and ``[a](b)`` as a link."""
    plain = text.replace("{", "{{").replace("}", "}}").replace("](", "] (")
    return {"text": plain.encode(errors="backslashreplace").decode()}


def place_of(finding: Finding) -> str:
    return finding.file if finding.line is None else f"{finding.file}:{finding.line}"


def with_fix(finding: Finding) -> str:
    return f"{finding.message}\n{finding.fix}" if finding.fix else finding.message


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
