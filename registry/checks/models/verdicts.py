"""From what a worker saw to a model's verdict, with the evidence that goes with it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_results, select_cases
from registry.checks.matrix import Matrix
from registry.checks.models.plan import Plan
from registry.checks.models.request import ONNX, ModelCheck
from registry.results.result import Result

_SUITES = ("sampling", "bernoulli")
Sampling = Mapping[tuple[str, str], Sequence[Result]]


def sampling_results(
    matrix: Matrix, needs: Iterable[tuple[Candidate, Collection[str]]]
) -> Sampling:
    """The sampling cases for those random operators, by backend and version."""
    needs = [(candidate, operators) for candidate, operators in needs if operators]
    if not needs:
        return {}
    wanted = {operator for _, operators in needs for operator in operators}
    cases = [case for case in select_cases(_SUITES) if wanted.intersection(case.operators)]
    by_release: dict[tuple[str, str], list[Result]] = {}
    for result in case_results(matrix, list(dict.fromkeys(x for x, _ in needs)), cases):
        by_release.setdefault((result.backend, result.version), []).append(result)
    return by_release


def explained(
    raw: Mapping[Candidate, Result], check: ModelCheck, plan: Plan, sampling: Sampling
) -> list[Result]:
    results = []
    nothing_runs = all(result.verdict in ("run-error", "unavailable") for result in raw.values())
    is_invalid = any(finding.rule == "output-not-produced" for finding in plan.findings)
    doubt = _doubt_about_inputs(check, plan)
    for candidate, result in raw.items():
        if plan.problem and result.verdict == "pass":
            result = _unchecked(result, f"{check.subject} runs, but {plan.problem}")
        elif plan.problem and nothing_runs and doubt and result.verdict == "run-error":
            result = _unchecked(result, f"{doubt}: {result.message}")
        elif result.verdict == "pass":
            result = _gated(result, plan, sampling.get((result.backend, result.version), ()))
        detail = {**result.detail, "inputs": plan.inputs}
        if replay := raw[candidate].detail.get("replay"):
            detail["replay"] = {"demo": str(check.demo), **replay}
            result = replace(result, message=_with_replay(result.message, replay, check))
        if result.verdict == "mismatch" and "case" not in detail:
            detail["notes"] = [*detail.get("notes", ()), *_opinions(candidate, raw, check, plan)]
            detail["baseline_spread"] = plan.spread
        if result.verdict == "load-error" and is_invalid:
            detail["notes"] = ["the model is at fault: it lists an output that nothing produces"]
        results.append(replace(result, detail=detail))
    return results


def _with_replay(message: str, replay: Mapping[str, int], check: ModelCheck) -> str:
    name = Path(check.demo or "").name
    count = f"replay of {name}: {replay['differing']} of {replay['actions']} actions differ"
    if replay["differing"]:
        return f"{count}, the first at step {replay['first_step']}: {message}"
    return f"{message}; {count}"


def _doubt_about_inputs(check: ModelCheck, plan: Plan) -> str | None:
    if not check.inputs:
        return f"nothing runs {check.subject} on the generated inputs, so give --inputs or --shape"
    if check.format != ONNX or any(finding.rule == "inputs-refused" for finding in plan.findings):
        return f"nothing runs {check.subject} on these inputs, so check their shapes and values"
    return None


def _unchecked(result: Result, message: str) -> Result:
    return replace(result, verdict="unavailable", message=message, detail={})


def _gated(result: Result, plan: Plan, cases: Sequence[Result]) -> Result:
    """A model that draws random numbers is right only where they are drawn rightly."""
    for operator in plan.random_operators:
        own = [case for case in cases if operator in case.operators]
        if failed := [case for case in own if case.verdict not in ("pass", "unsupported")]:
            case = failed[0]
            note = "if only the outputs without randomness are used, pass --deterministic"
            return replace(
                result,
                verdict=case.verdict,
                message=f"it uses {operator}, and {case.subject} does not pass: {case.message}",
                oracle=case.oracle,
                detail={"case": case.subject, "notes": [note]},
            )
        if not any(case.verdict == "pass" for case in own):
            return _unchecked(
                result, f"{result.subject} uses {operator}, for which no sampling case ran"
            )
    return result


def _opinions(
    candidate: Candidate, raw: Mapping[Candidate, Result], check: ModelCheck, plan: Plan
) -> Iterator[str]:
    if plan.spread is not None:
        yield f"the baseline differs from itself by {plan.spread:.3g} with optimisation on and off"
    agreeing = [x for x, result in raw.items() if result.verdict == "pass" and not x.plugin.oracle]
    if others := [x for x in agreeing if x.plugin is not candidate.plugin]:
        yield f"second opinion: {others[-1]} agrees with the oracle"
    by_reference = not (check.expected or check.baseline or plan.oracle_target)
    cured = any(result.detail.get("unoptimized") == "pass" for result in raw.values())
    if check.expected and not (agreeing or cured):
        yield "nothing checked agrees with the expected outputs: are they this model's?"
    if by_reference and not (agreeing or cured):
        yield "nothing checked agrees with the reference, which can be wrong too"
