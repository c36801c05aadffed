"""Fill in what each sample's outputs should be, from the user's files or from an oracle."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from registry.checks.models.blindness import warn_if_blind
from registry.checks.models.draft import Draft
from registry.checks.models.oracles import Oracle, Oracles, has_switches
from registry.checks.models.policies import refuse_random_actions
from registry.checks.models.rounding import allow_rounding
from registry.checks.models.ties import Ties
from registry.errors import (
    InputError,
    LoadError,
    MismatchError,
    RunError,
    UnavailableError,
    VerdictError,
)
from registry.models import graphs
from registry.models.samples import conflicting_dimension
from registry.runtime.compare import compare


@dataclass(frozen=True)
class Baseline:
    """Where expected outputs came from, if not from files alone."""

    oracle: Oracle | None = None
    spread: float | None = None
    """How far the oracle differs from itself with optimisation on and off."""
    problem: str = ""
    """Why there is no oracle, though one is needed."""


def add_expected(draft: Draft, order: Sequence[Oracle], oracles: Oracles) -> Baseline:
    check, given = draft.check, [sample.expected for sample in draft.samples]
    gives_random_outputs = any(x.keys() & set(draft.random_outputs) for x in given)
    needs_oracle = not check.expected or gives_random_outputs or check.demo
    oracle, problem = _consult(draft, order, oracles) if needs_oracle else (None, "")
    spread = None
    if oracle:
        spread = _own_spread(draft, oracle, oracles)
        warn_if_blind(draft)
        with suppress(VerdictError, UnavailableError):
            allow_rounding(draft, oracle, oracles)
    if check.expected:
        _prefer_given(draft, given)
    if check.deterministic:
        refuse_random_actions(draft)
        _drop_random_outputs(draft)
    if scorer := oracle if needs_oracle else next(oracles.references(check), None):
        with suppress(VerdictError, UnavailableError):
            Ties(draft, scorer, oracles).allow(draft.samples)
    return Baseline(oracle, spread, problem)


def _consult(draft: Draft, order: Sequence[Oracle], oracles: Oracles) -> tuple[Oracle | None, str]:
    """Fill in the expected outputs from the first oracle that can; or say why none could."""
    refusals: list[tuple[Oracle, Exception]] = []
    for oracle in order:
        try:
            answers = oracles.compute(oracle, draft.steady, [x.feed for x in draft.samples])
            errors = [answer for answer in answers if isinstance(answer, str)]
            if errors and draft.check.inputs:
                raise RunError(errors[0])
        except (VerdictError, UnavailableError) as error:
            refusals.append((oracle, error))
            if oracle.unoptimized:
                oracles.bench(oracle.candidate).stop_worker()
            continue
        if oracle.unoptimized:
            cause = _refusal(*refusals[0]) if refusals else "there is no reference for this format"
            message = f"{cause}; so releases are compared with {oracle}, not an independent oracle"
            draft.report("no-reference", "warning", message)
        if errors:
            message = f"{len(errors)} generated samples are left out: {oracle} fails ({errors[0]})"
            draft.report("samples-left-out", "warning", message)
        pairs = zip(draft.samples, answers, strict=True)
        draft.samples = [replace(x, expected=y) for x, y in pairs if not isinstance(y, str)]
        return oracle, ""
    _find_fault_in_files(draft, refusals)
    cause = f": {_refusal(*refusals[0])}" if refusals else ""
    return None, f"there is no oracle{cause}"


def _find_fault_in_files(draft: Draft, refusals: list[tuple[Oracle, Exception]]) -> None:
    """When nothing runs a model, the user's files are the first suspects."""
    for sample in draft.samples if draft.check.inputs else ():
        if conflict := conflicting_dimension(sample.inputs, draft.model.inputs):
            raise InputError(f"in {sample.name}, {conflict}", file=draft.check.path)
    is_unloadable = any(isinstance(error, LoadError) for _, error in refusals)
    if draft.proto and is_unloadable and (fault := graphs.structural_fault(draft.proto)):
        raise InputError(f"not a valid model: {fault}", file=draft.check.path)
    all_load = refusals[1:] and all(isinstance(error, RunError) for _, error in refusals)
    if draft.check.inputs and all_load and refusals[0][0].candidate.plugin.oracle:
        message = "the reference and every release load the model, and fail on these inputs"
        draft.report("inputs-refused", "warning", message)


def _refusal(oracle: Oracle, error: Exception) -> str:
    return f"{oracle.candidate} cannot run it ({str(error)[:200]})"


def _own_spread(draft: Draft, oracle: Oracle, oracles: Oracles) -> float | None:
    """The largest difference between the oracle with its optimisers on and with them off."""
    try:
        if not has_switches(oracles.bench(oracle.candidate)):
            return None
        opposite = replace(oracle, unoptimized=not oracle.unoptimized)
        answers = oracles.compute(opposite, draft.steady, [x.feed for x in draft.samples])
    except (VerdictError, UnavailableError):
        return None
    gaps = [0.0]
    for sample, answer in zip(draft.samples, answers, strict=True):
        for name, value in sample.expected.items() if isinstance(answer, dict) else ():
            try:
                gaps.append(compare(answer, {name: value})["error"])
            except MismatchError as mismatch:
                gaps.append(mismatch.detail.get("error", 0.0))
    return max(gaps)


def _prefer_given(draft: Draft, given: list[dict[str, Any]]) -> None:
    """A file cannot foretell random outputs, so for those the oracle's values stay."""
    for sample, arrays in zip(draft.samples, given, strict=True):
        drawn = {x: sample.expected[x] for x in draft.random_outputs if x in sample.expected}
        sample.expected = {**arrays, **drawn}
    compared = draft.samples[0].expected
    if left := [spec.name for spec in draft.model.outputs if spec.name not in compared]:
        message = f"no expected values are given for {', '.join(left)}"
        draft.report("outputs-not-compared", "warning", message)


def _drop_random_outputs(draft: Draft) -> None:
    for sample in draft.samples:
        kept = {name: x for name, x in sample.expected.items() if name not in draft.random_outputs}
        if sample.expected and not kept:
            raise InputError(
                "--deterministic leaves nothing to compare: every output depends on randomness",
                file=draft.check.path,
            )
        sample.expected = kept
