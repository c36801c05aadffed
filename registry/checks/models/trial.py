"""Prepare a model for checking: its samples, and what the oracle makes of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from registry.checks.bench import Task
from registry.checks.models.draft import Draft
from registry.checks.models.inputs import describe_inputs, gather_samples
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.plan import Plan
from registry.checks.models.policies import (
    Course,
    open_demo,
    prepare_course,
    refuse_random_actions,
    with_runnable_sizes,
)
from registry.checks.models.request import ONNX, ModelCheck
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
from registry.models.episodes import LENGTHS
from registry.models.randomness import derandomize
from registry.models.reading import describe_model, describe_opaque, read_proto
from registry.models.review import review_model
from registry.models.samples import Arrays, conflicting_dimension
from registry.runtime import wire
from registry.runtime.compare import compare
from registry.runtime.model import Model
from registry.support.digests import digest, file_digest

RUN_TRIAL = "registry.runtime.trials:run_trial"


@dataclass(frozen=True)
class Trial:
    plan: Plan
    task: Task
    oracle: Oracle | None


def prepare_trial(
    check: ModelCheck, order: Sequence[Oracle] | None, oracles: Oracles, folder: Path
) -> Trial:
    """``order`` holds the oracles to try, or is None if nothing is to run.

    Files for the workers go in ``folder``.
    """
    draft = _read(check, oracles, folder)
    demo = open_demo(draft)
    oracle, spread, problem = None, None, ""
    if order is not None:
        _add_samples(draft)
        oracle, spread, problem = _add_expected(draft, order, oracles)
    course = prepare_course(draft, demo, oracle, oracles) if oracle else Course()
    files = [folder / f"sample{number}" for number in range(len(draft.samples))]
    for path, sample in zip(files, draft.samples, strict=True):
        path.write_bytes(wire.dumps(vars(sample)))
    sources = [", ".join(Path(file).name for file in check.expected), str(oracle or "")]
    inputs = [describe_inputs(check, draft.samples)] if draft.samples else []
    inputs += [f"{len(LENGTHS)} made-up episodes"] if course.episodes else []
    inputs += [f"a replay of {demo.path.name}"] if demo and course.replay else []
    plan = Plan(
        side_files={
            str(x.relative_to(draft.model.path.parent)): file_digest(x)
            for x in draft.model.side_files
        },
        oracle=" and ".join(filter(None, sources)),
        oracle_target=f"{oracle.candidate.plugin.name}=={oracle.candidate.version}"
        if oracle and oracle.unoptimized
        else "",
        evidence=digest([*map(file_digest, (*files, *course.episodes, *course.replay))]),
        inputs="; ".join(inputs),
        operators=draft.model.operators,
        random_operators=draft.randomness.operators
        if draft.randomness and not check.deterministic
        else (),
        spread=spread,
        problem=problem or course.problem,
        findings=tuple(draft.findings),
        facts=draft.facts,
        contract=draft.contract,
    )
    return Trial(plan, _task(draft, plan, files, course), oracle)


def _task(draft: Draft, plan: Plan, files: list[Path], course: Course) -> Task:
    check = draft.check
    arguments = {"model": draft.model, "samples": files, "rtol": check.rtol, "atol": check.atol}
    if plan.random_operators:
        arguments |= {"derandomized": draft.steady, "random_outputs": draft.random_outputs}
    if course.episodes or course.replay:
        arguments |= {
            "options": course.options,
            "episodes": course.episodes,
            "replay": course.replay,
        }
    diagnosis = None if plan.problem else "registry.runtime.trials:diagnose"
    return Task(RUN_TRIAL, arguments, plan.oracle, plan.operators, diagnosis=diagnosis)


def _read(check: ModelCheck, oracles: Oracles, folder: Path) -> Draft:
    path = Path(check.path)
    proto = read_proto(path) if check.format == ONNX else None
    model = describe_opaque(path) if proto is None else describe_model(proto, path)
    if proto is None:
        return Draft(check, folder, model, proto, model)

    def run(variant: Model, feed: Arrays) -> Arrays:
        for reference in oracles.references(check):
            return dict(oracles.compute(reference, variant, [feed])[0])
        raise UnavailableError("no reference backend is installed")

    review = review_model(proto, model, check.subject, run, folder)
    return Draft(check, folder, model, proto, model, **vars(review))


def _add_samples(draft: Draft) -> None:
    draft.samples = gather_samples(with_runnable_sizes(draft), draft.model, draft.proto)
    if draft.proto and (fixed := derandomize(draft.proto)):
        draft.proto, draft.randomness = fixed.proto, fixed
        draft.steady = graphs.save_variant(
            fixed.proto, draft.model, draft.folder / "derandomized.onnx"
        )
        for number, sample in enumerate(draft.samples):
            sample.noise = fixed.draw(draft.check.seed or 0, number)


def _add_expected(
    draft: Draft, order: Sequence[Oracle], oracles: Oracles
) -> tuple[Oracle | None, float | None, str]:
    """Returns the oracle, how far it differs from itself, and why there is none."""
    check, given = draft.check, [sample.expected for sample in draft.samples]
    drawn = any(x.keys() & set(draft.random_outputs) for x in given)
    needs_oracle = not check.expected or drawn or check.demo
    oracle, spread, problem = None, None, ""
    if needs_oracle:
        oracle, problem = _consult(draft, order, oracles)
    if oracle:
        spread = _own_spread(draft, oracle, oracles)
        _warn_if_blind(draft)
        with suppress(VerdictError, UnavailableError):
            allow_rounding(draft, oracle, oracles)
    if check.expected:
        _prefer_given(draft, given)
    if check.deterministic:
        refuse_random_actions(draft)
        _drop_random_outputs(draft)
    if scorer := oracle or (None if needs_oracle else next(oracles.references(check), None)):
        with suppress(VerdictError, UnavailableError):
            Ties(draft, scorer, oracles).allow(draft.samples)
    return oracle, spread, problem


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
    return (
        None,
        f"there is no oracle: {_refusal(*refusals[0])}" if refusals else "there is no oracle",
    )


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
        if not oracles.has_switches(oracle):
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


def _warn_if_blind(draft: Draft) -> None:
    first, *others = draft.samples
    alike = [x for x in others if _shapes(x.inputs) == _shapes(first.inputs)]
    changed = [x for x in alike if not _same(x.inputs, first.inputs)]
    outputs = [value for sample in draft.samples for value in sample.expected.values()]
    graph = draft.proto.graph if draft.proto else None
    if outputs and not any(x.size for x in outputs):
        cause = "every output is empty on these inputs"
    elif outputs and all(x.size and x.dtype.kind == "f" and np.isnan(x).all() for x in outputs):
        cause = "every output is NaN on these inputs"
    elif (
        graph
        and first.inputs
        and graphs.dependents(graph, first.inputs).isdisjoint(x.name for x in graph.output)
    ):
        cause = "the outputs do not depend on the inputs"
    elif changed and all(_same(x.expected, first.expected) for x in changed):
        cause = "the outputs do not depend on these inputs"
    else:
        return
    draft.report("outputs-ignore-inputs", "warning", f"{cause}, so a pass says little")


def _shapes(arrays: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return all(
        np.array_equal(x, other.get(name, ()), x.dtype.kind == "f") for name, x in one.items()
    )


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
        had_any = bool(sample.expected)
        sample.expected = {
            k: x for k, x in sample.expected.items() if k not in draft.random_outputs
        }
        if had_any and not sample.expected:
            raise InputError(
                "--deterministic leaves nothing to compare: every output depends on randomness",
                file=draft.check.path,
            )
