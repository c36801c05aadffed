"""Prepare a model for checking: its samples, and what the oracle makes of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from registry.checks.bench import Task
from registry.checks.models.inputs import Sample, describe_inputs, gather_samples
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.plan import Plan
from registry.checks.models.request import ONNX, ModelCheck
from registry.errors import InputError, MismatchError, RunError, UnavailableError, VerdictError
from registry.models import choices, graphs
from registry.models.randomness import derandomize
from registry.models.reading import describe_model, describe_opaque, read_proto
from registry.models.samples import conflicting_dimension
from registry.runtime import wire
from registry.runtime.compare import compare
from registry.runtime.model import Model
from registry.support.digests import digest, file_digest
from registry.support.findings import Finding, Severity


@dataclass(frozen=True)
class Trial:
    plan: Plan
    task: Task
    oracle: Oracle | None


@dataclass
class _Draft:
    check: ModelCheck
    folder: Path
    model: Model
    proto: onnx.ModelProto | None
    """With no randomness left in it, like ``steady``. None for formats other than ONNX."""
    steady: Model
    samples: list[Sample]
    random_outputs: tuple[str, ...] = ()
    random_operators: tuple[str, ...] = ()
    findings: list[Finding] = field(default_factory=list)

    def report(self, rule: str, severity: Severity, message: str) -> None:
        self.findings.append(Finding(rule, severity, self.check.subject, None, message))


def prepare_trial(
    check: ModelCheck, order: Sequence[Oracle], oracles: Oracles, folder: Path
) -> Trial:
    """``order`` holds the oracles to try. Files for the workers go in ``folder``."""
    draft = _read(check, folder)
    given = [sample.expected for sample in draft.samples]
    needs_oracle = not check.expected or any(x.keys() & set(draft.random_outputs) for x in given)
    oracle, spread, problem = None, None, ""
    if needs_oracle:
        oracle, problem = _consult(draft, order, oracles)
    if oracle:
        spread = _own_spread(draft, oracle, oracles)
        _warn_if_blind(draft)
    if check.expected:
        _prefer_given(draft, given)
    if check.deterministic:
        _drop_random_outputs(draft)
    if scorer := oracle or (None if needs_oracle else next(oracles.references(check), None)):
        with suppress(VerdictError, UnavailableError):
            _allow_for_ties(draft, scorer, oracles)
    files = [folder / f"sample{number}" for number in range(len(draft.samples))]
    for path, sample in zip(files, draft.samples, strict=True):
        path.write_bytes(wire.dumps(vars(sample)))
    sources = [", ".join(Path(file).name for file in check.expected), str(oracle or "")]
    plan = Plan(
        side_files={
            str(x.relative_to(draft.model.path.parent)): file_digest(x)
            for x in draft.model.side_files
        },
        oracle=" and ".join(filter(None, sources)),
        oracle_target=f"{oracle.candidate.plugin.name}=={oracle.candidate.version}"
        if oracle and oracle.unoptimized
        else "",
        evidence=digest([*map(file_digest, files)]),
        inputs=describe_inputs(check, draft.samples),
        operators=draft.model.operators,
        random_operators=() if check.deterministic else draft.random_operators,
        spread=spread,
        problem=problem,
        findings=tuple(draft.findings),
    )
    return Trial(plan, _task(draft, plan, files), oracle)


def _task(draft: _Draft, plan: Plan, files: list[Path]) -> Task:
    check = draft.check
    arguments = {"model": draft.model, "samples": files, "rtol": check.rtol, "atol": check.atol}
    if plan.random_operators:
        arguments |= {"derandomized": draft.steady, "random_outputs": draft.random_outputs}
    function = "registry.runtime.samples:check_samples"
    diagnosis = None if plan.problem else "registry.runtime.samples:diagnose"
    return Task(function, arguments, plan.oracle, plan.operators, diagnosis=diagnosis)


def _read(check: ModelCheck, folder: Path) -> _Draft:
    path = Path(check.path)
    proto = read_proto(path) if check.format == ONNX else None
    model = describe_opaque(path) if proto is None else describe_model(proto, path)
    draft = _Draft(check, folder, model, proto, model, gather_samples(check, model, proto))
    if proto is None:
        return draft
    for name in graphs.dangling_outputs(proto.graph):
        draft.report("output-not-produced", "error", f"nothing in it produces its output {name!r}")
    if fixed := derandomize(proto):
        draft.proto = fixed.proto
        draft.steady = graphs.save_variant(fixed.proto, model, folder / "derandomized.onnx")
        draft.random_outputs, draft.random_operators = fixed.outputs, fixed.operators
        for number, sample in enumerate(draft.samples):
            sample.noise = fixed.draw(check.seed or 0, number)
    return draft


def _consult(draft: _Draft, order: Sequence[Oracle], oracles: Oracles) -> tuple[Oracle | None, str]:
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
    for sample in draft.samples if draft.check.inputs else ():
        if conflict := conflicting_dimension(sample.inputs, draft.model.inputs):
            raise InputError(f"in {sample.name}, {conflict}", file=draft.check.path)
    return (
        None,
        f"there is no oracle: {_refusal(*refusals[0])}" if refusals else "there is no oracle",
    )


def _refusal(oracle: Oracle, error: Exception) -> str:
    return f"{oracle.candidate} cannot run it ({str(error)[:200]})"


def _own_spread(draft: _Draft, oracle: Oracle, oracles: Oracles) -> float | None:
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


def _warn_if_blind(draft: _Draft) -> None:
    first, *others = draft.samples
    alike = [x for x in others if _shapes(x.inputs) == _shapes(first.inputs)]
    changed = [x for x in alike if not _same(x.inputs, first.inputs)]
    outputs = [value for sample in draft.samples for value in sample.expected.values()]
    graph = draft.proto.graph if draft.proto else None
    if outputs and all(x.size and x.dtype.kind == "f" and np.isnan(x).all() for x in outputs):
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


def _prefer_given(draft: _Draft, given: list[dict[str, Any]]) -> None:
    """A file cannot foretell random outputs, so for those the oracle's values stay."""
    for sample, arrays in zip(draft.samples, given, strict=True):
        drawn = {x: sample.expected[x] for x in draft.random_outputs if x in sample.expected}
        sample.expected = {**arrays, **drawn}
    compared = draft.samples[0].expected
    if left := [spec.name for spec in draft.model.outputs if spec.name not in compared]:
        message = f"no expected values are given for {', '.join(left)}"
        draft.report("outputs-not-compared", "warning", message)


def _drop_random_outputs(draft: _Draft) -> None:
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


def _allow_for_ties(draft: _Draft, oracle: Oracle, oracles: Oracles) -> None:
    """Learn what the outputs would be if each near-tie between scores had gone the other way."""
    if draft.proto is None or not (found := choices.find_choices(draft.proto.graph)):
        return
    exposed = choices.with_choices_exposed(draft.proto, found)
    model = graphs.save_variant(exposed, draft.model, draft.folder / "scores.onnx")
    answers = oracles.compute(oracle, model, [sample.feed for sample in draft.samples])
    for sample, values in zip(draft.samples, answers, strict=True):
        if isinstance(values, str):
            continue
        if picks := choices.rival_picks(found, values, draft.check.rtol, draft.check.atol):
            forced = choices.with_choices_given(draft.proto, picks[0])
            model = graphs.save_variant(forced, draft.model, draft.folder / "ties.onnx")
            feeds = [
                sample.feed | {choices.given_name(name): x for name, x in pick.items()}
                for pick in picks
            ]
            for outputs in oracles.compute(oracle, model, feeds):
                for name, value in outputs.items() if isinstance(outputs, dict) else ():
                    if not np.array_equal(value, values[name]):
                        sample.ties.setdefault(name, []).append(value)
