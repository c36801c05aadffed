"""Prepare one model for checking: read it, gather samples, and ask an oracle about them."""

from dataclasses import replace
from pathlib import Path

from registry.checks.subjects import ModelSubject
from registry.errors import UnavailableError, VerdictError
from registry.execution.subject import RunSamples, Step
from registry.formats.known import format_of
from registry.mlagents import policies
from registry.mlagents.review import review_model
from registry.oracles.baseline import is_right, with_given_tolerance
from registry.oracles.oracle import Oracle, Oracles
from registry.oracles.study import StepBuilder, Study
from registry.oracles.tolerance import has_given_tolerance
from registry.project.data_sets import has_outputs
from registry.project.model_check import ModelCheck
from registry.support.digests import bytes_digest, digest, file_digest


def prepare_model(check: ModelCheck, oracles: Oracles, folder: Path, *, runs: bool) -> ModelSubject:
    """Make a model's subject, with files in ``folder``. Only review it unless it ``runs``."""
    notes: list[str] = []
    check = _with_outputs_of_data_sets(check, notes)
    references, baseline = oracles.references(check.format), oracles.baseline(check)
    oracles.panel.borrowed.clear()
    file = format_of(check.path).read(Path(check.path))
    review = review_model(file, check.subject, references, folder)
    demo, demo_findings = policies.open_demo(check, review.contract)

    study, policy = Study(), policies.PolicySteps()
    randomness = file.without_randomness(folder) if runs else None
    if randomness and check.deterministic:
        policies.refuse_random_actions(check, review.contract, randomness.outputs)
    if runs:
        sized = policies.with_runnable_sizes(check, review.contract, file.model)
        builder = StepBuilder(sized, file, randomness, folder, notes.append)
        study = _study(builder, references, baseline)
    if review.contract and study.oracle:
        leader = policies.Leader(check, review.contract, file, randomness, study.oracle, folder)
        policy = leader.steps(demo)
    # The replay goes first, so that its count is known whatever else differs.
    steps: list[Step] = [step for step in (policy.replay, *study.steps, policy.episodes) if step]

    is_from_baseline = baseline is not None and study.oracle is baseline
    subject = ModelSubject(
        name=check.subject,
        kind="model",
        steps=tuple(steps),
        oracle=_name_oracles(check, study, oracles),
        operators=file.model.operators,
        content="",
        check=check,
        side_files=file.model.side_files,
        inputs="; ".join(filter(None, [study.inputs, *policy.describe(check)])),
        random_operators=randomness.operators if randomness and not check.deterministic else (),
        problem=study.problem or policy.problem or file.blind_spot,
        notes=tuple(dict.fromkeys(notes)),
        refuses_inputs=study.refuses_inputs,
        is_baseline_the_oracle=is_from_baseline and not study.is_baseline_verified,
        findings=review.findings + demo_findings + policy.findings,
        facts=review.facts,
        contract=review.contract,
    )
    return replace(subject, local_content=None if subject.problem else _digest_of(subject))


def _with_outputs_of_data_sets(check: ModelCheck, notes: list[str]) -> ModelCheck:
    """Expect the outputs that lie beside the inputs in ``test_data_set_N`` folders."""
    having = [has_outputs(Path(path)) for path in check.inputs]
    if check.expected or check.baseline or not any(having):
        return check
    if all(having):
        return replace(check, expected=check.inputs)
    notes.append(
        f"the folders' outputs are not used, since other inputs of {check.subject} have none"
    )
    return check


def _study(builder: StepBuilder, references: list[Oracle], baseline: Oracle | None) -> Study:
    """Ask the references, and the baseline only if none of them can run the model."""
    check = builder.check
    if baseline is None or check.expected:
        return builder.study(references)
    if not has_given_tolerance(check):
        return builder.study([*references, baseline])

    # The user's tolerances say how far a release may be from the baseline, if that is right itself.
    measured = replace(builder, check=replace(check, rtol=None, atol=None))
    study = measured.study([*references, baseline])
    if study.problem:
        return study
    if study.oracle is baseline:
        return replace(study, steps=with_given_tolerance(study.steps, check, None))
    try:
        if not is_right(baseline, study.steps):
            return replace(study, steps=with_given_tolerance(study.steps, check, None))
        steps = with_given_tolerance(study.steps, check, baseline)
    except (UnavailableError, VerdictError) as error:
        return replace(study, problem=f"the baseline {baseline} is unavailable ({error})")
    return replace(study, steps=steps, oracle=baseline, is_baseline_verified=True)


def _name_oracles(check: ModelCheck, study: Study, oracles: Oracles) -> str:
    names = [Path(file).name for file in check.expected]
    if study.oracle:
        names.append(str(study.oracle))
        for operator, releases in oracles.panel.borrowed.items():
            names.append(f"{operator} from {', '.join(map(str, releases))}, which agree")
    return " and ".join(names)


def _digest_of(subject: ModelSubject) -> str:
    """Hash the samples and their expected outputs, which can differ from machine to machine."""
    contents = []
    for step in subject.steps:
        if isinstance(step, RunSamples):
            contents += [file_digest(path) for path in (*step.samples, *step.unusual)]
        else:
            contents += [file_digest(path) for path in step.files]
            contents.append(bytes_digest(step.expected or b""))
    return digest(subject.oracle, contents)
