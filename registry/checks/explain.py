"""From what the jobs found to each model's final verdicts, with the evidence for them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from registry.checks.model_faults import with_faults
from registry.checks.models import SAMPLING_SUITES, Subjects
from registry.checks.movement import change_between, describe_change
from registry.checks.static import judge_statically
from registry.checks.subjects import ModelSubject
from registry.execution.executor import Executor
from registry.execution.job import Job
from registry.execution.releases import Release
from registry.formats.known import format_of
from registry.formats.onnx.format import ONNX
from registry.project.model_check import ModelCheck, entry_of
from registry.results.result import ReplayCounts, Result, suite_of
from registry.support.findings import Finding


def final_results(
    results: Mapping[Job, Result], subjects: Subjects, executor: Executor
) -> tuple[list[Result], list[Finding]]:
    """Return every model's results and findings, with those of static backends and prefabs.

    A pass becomes ``unavailable`` if nothing checked it, and fails if its sampling case does.
    """
    cases: dict[Release, list[Result]] = {}
    for job, result in results.items():
        if result.kind == "case":
            cases.setdefault(job.release, []).append(result)

    explained: list[Result] = []
    findings: list[Finding] = []
    for subject, releases in subjects.items():
        raw = {release: results[Job(release, subject)] for release in releases}
        # With its request, a later report can tell whether a result still holds.
        request = entry_of(replace(subject.check, backends=()), executor.project.root)
        baseline = results[Job(subject.baseline, subject)] if subject.baseline else None
        judged = []
        for release in releases:
            own_cases = cases.get(release.with_options(subject.options), ())
            result = _explain(release, raw, subject, own_cases)
            result = _with_change(result, _origin(release, raw, subject, baseline))
            judged.append(replace(result, detail=result.detail | {"request": request}))
        static_results, static_findings = judge_statically(subject, executor)
        model_findings = [*subject.findings, *_prefab_findings(subject)]
        explained += with_faults(judged + static_results, model_findings)
        findings += model_findings + static_findings
        findings += _baseline_findings(subject, baseline)
    return explained, findings


def _explain(
    release: Release, raw: Mapping[Release, Result], subject: ModelSubject, cases: Sequence[Result]
) -> Result:
    result, check = raw[release], subject.check
    replay = result.detail.get("replay")
    nothing_runs = all(other.verdict in ("run-error", "unavailable") for other in raw.values())
    doubt = _doubt_about_inputs(subject)
    if subject.problem and result.verdict == "pass":
        result = _unchecked(result, f"{check.subject} runs, but {subject.problem}")
    elif subject.problem and nothing_runs and doubt and result.verdict == "run-error":
        result = _unchecked(result, f"{doubt}: {result.message}")
    elif result.verdict == "pass" and _is_its_own_oracle(release, subject):
        cause = "nothing but itself gives its outputs; give --expected to check it too"
        result = _unchecked(result, f"{check.subject} runs on the baseline, but {cause}")
    elif result.verdict == "pass":
        result = _require_right_draws(result, subject, cases)

    detail, message = result.detail | {"inputs": subject.inputs}, result.message
    if replay:
        detail["replay"] = ReplayCounts(demo=str(check.demo)) | replay
        message = _with_replay(message, replay, check)
    if result.verdict == "mismatch" and "case" not in detail:
        detail["notes"] = [*detail.get("notes", ()), *_opinions(release, raw, subject)]
    if result.verdict == "load-error" and _has_finding(subject, "output-not-produced"):
        detail["notes"] = ["the model is at fault: it lists an output that nothing produces"]
    return replace(result, message=message, detail=detail)


def _is_its_own_oracle(release: Release, subject: ModelSubject) -> bool:
    """Return True for the baseline, if only that gave the outputs."""
    return subject.is_baseline_the_oracle and _is_same(release, subject.baseline)


def _is_same(release: Release, other: Release | None) -> bool:
    """Return True for one version with the same options, however each is installed."""
    return other is not None and (other.target, other.options) == (release.target, release.options)


def _origin(
    release: Release, raw: Mapping[Release, Result], subject: ModelSubject, baseline: Result | None
) -> Result | None:
    """Choose what a release's outputs are compared with: the baseline, or else the oldest pass."""
    if baseline and "outputs" in baseline.detail:
        return None if _is_same(release, subject.baseline) else baseline
    for other, result in raw.items():
        if other.plugin is release.plugin and "outputs" in result.detail:
            return None if _is_same(release, other) else result
    return None


def _with_change(result: Result, origin: Result | None) -> Result:
    if origin is None or "outputs" not in result.detail:
        return result
    name = f"{origin.backend} {origin.version}"
    change = change_between(origin.detail["outputs"], result.detail["outputs"], name)
    message = f"{result.message}; {describe_change(change)}"
    return replace(result, message=message, detail=result.detail | {"change": change})


def _with_replay(message: str, replay: ReplayCounts, check: ModelCheck) -> str:
    name = Path(check.demo or "").name
    count = f"replay of {name}: {replay['differing']} of {replay['actions']} actions differ"
    if replay["differing"]:
        return f"{count}, the first at step {replay['first_step']}: {message}"
    return f"{message}; {count}"


def _doubt_about_inputs(subject: ModelSubject) -> str | None:
    check = subject.check
    if not check.inputs:
        return f"nothing runs {check.subject} on the generated inputs, so give --inputs or --shape"
    if format_of(check.path) is not ONNX or subject.refuses_inputs:
        return f"nothing runs {check.subject} on these inputs, so check their shapes and values"
    return None


def _has_finding(subject: ModelSubject, rule: str) -> bool:
    return any(finding.rule == rule for finding in subject.findings)


def _unchecked(result: Result, message: str) -> Result:
    return replace(result, verdict="unavailable", message=message, detail={})


def _require_right_draws(result: Result, subject: ModelSubject, cases: Sequence[Result]) -> Result:
    """Keep a pass for a model with random operators only if their sampling cases pass too."""
    for operator in subject.random_operators:
        tests = [
            case
            for case in cases
            if suite_of(case.subject) in SAMPLING_SUITES and operator in case.operators
        ]
        for case in tests:
            if case.verdict not in ("pass", "unsupported"):
                note = "if only the outputs without randomness are used, pass --deterministic"
                return replace(
                    result,
                    verdict=case.verdict,
                    message=f"it uses {operator}, and {case.subject} does not pass: {case.message}",
                    oracle=case.oracle,
                    detail={"case": case.subject, "notes": [note]},
                )
        if not any(case.verdict == "pass" for case in tests):
            message = f"{result.subject} uses {operator}, for which no sampling case ran"
            return _unchecked(result, message)
    return result


def _opinions(
    release: Release, raw: Mapping[Release, Result], subject: ModelSubject
) -> Iterator[str]:
    """Yield what else is known about a mismatch."""
    check = subject.check
    agreeing = [other for other in raw if raw[other].verdict == "pass" and not other.plugin.oracle]
    independent = [other for other in agreeing if other.plugin is not release.plugin]
    if independent:
        yield f"second opinion: {independent[-1]} agrees with the oracle"
    if agreeing or any(result.detail.get("unoptimized") == "pass" for result in raw.values()):
        return
    if check.expected:
        yield "nothing checked agrees with the expected outputs: are they this model's?"
    elif len(raw) > 1 and not subject.is_baseline_the_oracle:
        yield "nothing checked agrees with the oracle, which can be wrong too"


def _prefab_findings(subject: ModelSubject) -> list[Finding]:
    check = subject.check
    if not check.prefab:
        return []
    from registry.mlagents.prefabs.fitting import prefab_findings

    return prefab_findings(subject.contract, Path(check.path), Path(check.prefab))


def _baseline_findings(subject: ModelSubject, baseline: Result | None) -> list[Finding]:
    if baseline is None or baseline.status != "failed":
        return []
    name = f"{baseline.backend} {baseline.version}"
    message = f"the baseline {name} gives {baseline.verdict} itself, so nothing is compared with it"
    return [subject.check.warning("baseline-fails", f"{message}: {baseline.message}")]
