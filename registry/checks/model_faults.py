"""Keep a model from passing while a finding says that it, or its agent, cannot work."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from registry.results.result import Result
from registry.support.findings import Finding

_MISFITS = ("prefab-sensors", "prefab-actions", "prefab-deterministic")


def with_faults(results: Iterable[Result], findings: Sequence[Finding]) -> list[Result]:
    """Apply one model's findings to its results.

    A static pass becomes a failure. A release that really ran the model correctly keeps its
    verdict, which pins and the history go by, and gains ``detail.faults``.
    """
    errors = []
    for finding in findings:
        if finding.severity == "error" and not finding.rule.startswith("demo-"):
            errors.append(finding)
    changed = []
    for result in results:
        if not errors or result.verdict != "pass":
            changed.append(result)
        elif result.static:
            changed.append(_failed(result, errors[0]))
        else:
            rules = {*result.detail.get("faults", ()), *(error.rule for error in errors)}
            changed.append(replace(result, detail=result.detail | {"faults": sorted(rules)}))
    return changed


def _failed(result: Result, error: Finding) -> Result:
    message = f"static check: {error.message}"
    if error.rule in _MISFITS:
        return replace(result, verdict="mismatch", message=message, oracle=error.file)
    return replace(result, verdict="load-error", message=message)
