"""Prepare a model for checking: its samples, and what the oracle makes of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from registry.checks.bench import Task
from registry.checks.models.draft import Draft
from registry.checks.models.expecting import Baseline, add_expected
from registry.checks.models.inputs import describe_inputs, gather_samples
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.plan import Plan, side_digests
from registry.checks.models.policies import Course, open_demo, prepare_course, with_runnable_sizes
from registry.checks.models.request import ONNX, ModelCheck
from registry.errors import UnavailableError
from registry.models import graphs
from registry.models.episodes import LENGTHS
from registry.models.randomness import derandomize
from registry.models.reading import describe_model, describe_opaque, read_proto
from registry.models.review import review_model
from registry.models.samples import Arrays
from registry.runtime.model import Model
from registry.support.digests import digest, file_digest

RUN_TRIAL = "registry.runtime.trials:run_trial"


@dataclass(frozen=True)
class Trial:
    plan: Plan
    task: Task


def prepare_trial(
    check: ModelCheck, order: Sequence[Oracle] | None, oracles: Oracles, folder: Path
) -> Trial:
    """``order`` holds the oracles to try, or is None if nothing is to run.

    Files for the workers go in ``folder``.
    """
    draft = _read(check, oracles, folder)
    demo = open_demo(draft)
    baseline = Baseline()
    if order is not None:
        _add_samples(draft)
        baseline = add_expected(draft, order, oracles)
    oracle = baseline.oracle
    course = prepare_course(draft, demo, oracle, oracles) if oracle else Course()
    files = [x.write(folder / f"sample{number}") for number, x in enumerate(draft.samples)]
    plan = _plan(draft, baseline, files, course)
    return Trial(plan, _task(draft, plan, files, course))


def _plan(draft: Draft, baseline: Baseline, files: list[Path], course: Course) -> Plan:
    check, oracle = draft.check, baseline.oracle
    sources = [", ".join(Path(file).name for file in check.expected), str(oracle or "")]
    stand_in = oracle.candidate if oracle and oracle.unoptimized else None
    randomness = None if check.deterministic else draft.randomness
    return Plan(
        side_files=side_digests(draft.model),
        oracle=" and ".join(filter(None, sources)),
        oracle_target=f"{stand_in.plugin.name}=={stand_in.version}" if stand_in else "",
        evidence=digest([*map(file_digest, (*files, *course.episodes, *course.replay))]),
        inputs="; ".join(_what_is_fed(draft, course)),
        operators=draft.model.operators,
        random_operators=randomness.operators if randomness else (),
        spread=baseline.spread,
        problem=baseline.problem or course.problem,
        findings=tuple(draft.findings),
        facts=draft.facts,
        contract=draft.contract,
    )


def _what_is_fed(draft: Draft, course: Course) -> Iterator[str]:
    if draft.samples:
        yield describe_inputs(draft.check, draft.samples)
    if course.episodes:
        yield f"{len(LENGTHS)} made-up episodes"
    if draft.check.demo and course.replay:
        yield f"a replay of {Path(draft.check.demo).name}"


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
    if check.format != ONNX:
        model = describe_opaque(path)
        return Draft(check, folder, model, proto=None, steady=model)
    proto = read_proto(path)
    model = describe_model(proto, path)

    def run(variant: Model, feed: Arrays) -> Arrays:
        for reference in oracles.references(check):
            return dict(oracles.compute(reference, variant, [feed])[0])
        raise UnavailableError("no reference backend is installed")

    review = review_model(proto, model, check.subject, run, folder)
    return Draft(check, folder, model, proto, steady=model, **vars(review))


def _add_samples(draft: Draft) -> None:
    draft.samples = gather_samples(with_runnable_sizes(draft), draft.model, draft.proto)
    if draft.proto and (fixed := derandomize(draft.proto)):
        draft.proto, draft.randomness = fixed.proto, fixed
        draft.steady = graphs.save_variant(
            fixed.proto, draft.model, draft.folder / "derandomized.onnx"
        )
        for number, sample in enumerate(draft.samples):
            sample.noise = fixed.draw(draft.check.seed or 0, number)
