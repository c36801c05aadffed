"""Take the oracle through a policy's episodes, so that releases can follow it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from registry.checks.bench import Task
from registry.checks.models.draft import Draft
from registry.checks.models.inputs import Sample
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.request import ModelCheck
from registry.checks.models.ties import Ties
from registry.errors import InputError, PolicyError, UnavailableError, VerdictError
from registry.models import episodes
from registry.models.contract import not_a_policy
from registry.recordings.reader import DemoReader
from registry.runtime import names, wire
from registry.runtime.episodes import seen_file
from registry.runtime.inputs import listed_inputs
from registry.runtime.policy import Policy
from registry.runtime.samples import read_sample
from registry.support.findings import Finding, Severity
from registry.support.observer import SILENT

_STEPS_AT_ONCE = 32


@dataclass
class Course:
    """What a release is to follow."""

    options: dict[str, Any] = field(default_factory=dict)
    """For the ``Runner``."""
    episodes: list[Path] = field(default_factory=list)
    replay: list[Path] = field(default_factory=list)
    problem: str = ""
    """Why a replay that was asked for has no oracle."""


def open_demo(draft: Draft) -> DemoReader | None:
    if not draft.check.demo:
        return None
    if draft.contract is None:
        raise not_a_policy(draft.check.path, "--demo")
    demo = DemoReader(draft.check.demo, observer=SILENT)
    for warning in demo.warnings:
        _report_on(demo, draft, "demo-truncated", "warning", warning)
    return demo


def with_runnable_sizes(draft: Draft) -> ModelCheck:
    """A recurrent torch export of API 2 is valid for one agent only, whatever it declares.

    The reference would broadcast its way through more, and backends be blamed for refusing.
    """
    check, inputs = draft.check, listed_inputs(draft.model)
    memory = inputs.get(names.RECURRENT_IN)
    if not (draft.contract and draft.contract.api == 2 and memory and len(memory.dims) == 3):
        return check
    return replace(check, shape=check.shape or {x.spec.name: x.dims for x in inputs.values()})


def refuse_random_actions(draft: Draft) -> None:
    """Without its random outputs, such a policy would pass on its constants alone."""
    actions = {names.CONTINUOUS, names.DISCRETE, names.DEPRECATED_ACTION}
    drawn = actions.intersection(map(names.plain, draft.random_outputs))
    if drawn and draft.contract and not draft.contract.deterministic:
        raise InputError(
            f"--deterministic would leave {min(drawn)} unchecked: it has no deterministic twin",
            file=draft.check.path,
            hint="mlagents exports those from 0.28 on.",
        )


def prepare_course(
    draft: Draft, demo: DemoReader | None, oracle: Oracle, oracles: Oracles
) -> Course:
    check, contract = draft.check, draft.contract
    makes_up = not (check.inputs or check.shape)
    if contract is None or not (makes_up or demo is not None):
        return Course()
    options = {
        "seed": check.seed or 0,
        "deterministic": check.deterministic and contract.deterministic,
        "old_layout": contract.old_layout,
    }
    leader = _Leader(draft, oracle, oracles, Ties(draft, oracle, oracles), Course(options))
    course = leader.course
    try:
        policy = leader.policy(demo)
        if makes_up:
            course.episodes = leader.lead("step", policy, episodes.made_up(policy, check.seed or 0))
        if demo is not None and (records := _fitting(draft, demo, policy)):
            course.replay = leader.lead("replay", policy, records)
    except PolicyError as error:
        if demo is not None:
            cause = f"{check.subject} cannot run as a policy: {error.message}"
            _report_on(demo, draft, "demo-not-replayed", "error", cause)
        _report_not_run(draft, error.message)
    except (VerdictError, UnavailableError) as error:
        cause = f"{oracle} fails on its episodes ({str(error)[:200]})"
        if demo is not None or isinstance(error, UnavailableError):
            course.problem = cause
        else:
            _report_not_run(draft, cause)
        if demo is not None:  # Static backends pass with no oracle, and would hide this.
            _report_on(demo, draft, "demo-not-replayed", "warning", cause)
    return course


def step_sample(path: Path) -> Sample:
    """A step as a plain sample, with the memories that the oracle had."""
    step, feed = read_sample(path), read_sample(seen_file(path))["feed"]
    noise = {name: feed.pop(name) for name in step["extra"] if name != names.PREVIOUS_ACTION}
    name = f"the batch with step {step['rows'].min()}"
    return Sample(name, feed, noise, step.get("expected", {}), step.get("ties", {}))


def _fitting(draft: Draft, demo: DemoReader, policy: Policy) -> episodes.Episodes | None:
    try:
        records = episodes.recorded(demo, policy, draft.model)
    except PolicyError as error:
        cause = f"it does not fit {draft.check.subject}: {error.message}"
        _report_on(demo, draft, "demo-mismatch", "error", cause)
        return None
    fit = f"its sensors and actions fit {Path(draft.check.path).name}"
    _report_on(demo, draft, "demo-fits", "note", fit)
    return records


def _report_on(demo: DemoReader, draft: Draft, rule: str, severity: Severity, text: str) -> None:
    draft.findings.append(Finding(rule, severity, str(demo.path), None, text))


def _report_not_run(draft: Draft, cause: str) -> None:
    message = f"only its graph is compared, since it cannot run as a policy: {cause}"
    draft.report("policy-not-run", "warning", message)


@dataclass
class _Leader:
    draft: Draft
    oracle: Oracle
    oracles: Oracles
    ties: Ties
    course: Course

    def policy(self, demo: DemoReader | None) -> Policy:
        """Its branches become an option, so that no release has to infer them."""
        try:
            policy = self._record([], self.course.options)
        except PolicyError as refusal:
            if demo is None:
                raise
            try:  # Model API 2 may not reveal its branches.
                policy = self._record(
                    [], {**self.course.options, "branches": demo.actions.branches}
                )
            except PolicyError:
                raise refusal from None
        self.course.options["branches"] = policy.branches
        return policy

    def lead(self, name: str, policy: Policy, records: episodes.Episodes) -> list[Path]:
        """Write each step's file, with what is expected of it."""
        draft = self.draft
        paths: list[Path] = []
        observed = (x.spec.shape for x in listed_inputs(draft.model).values() if x.is_observation)
        alone = any(shape and isinstance(shape[0], int) for shape in observed)
        for step in episodes.steps(records, memory=bool(policy.memory), alone=alone):
            if draft.randomness:
                step["extra"] |= draft.randomness.draw(draft.check.seed or 0, len(paths))
            paths.append(draft.folder / f"{name}{len(paths)}")
            paths[-1].write_bytes(wire.dumps(step))
        self._record(paths, self.course.options)
        for start in range(0, len(paths), _STEPS_AT_ONCE):
            self._add_expected(paths[start : start + _STEPS_AT_ONCE])
        return paths

    def _add_expected(self, paths: list[Path]) -> None:
        draft = self.draft
        seen = [read_sample(seen_file(path)) for path in paths]
        samples = [Sample("", each["feed"]) for each in seen]
        with suppress(VerdictError):
            self.ties.allow_scored(zip(samples, (each["outputs"] for each in seen), strict=True))
        unused = draft.random_outputs if draft.check.deterministic else ()
        compared = [spec.name for spec in draft.model.outputs if spec.name not in unused]
        for path, each, sample in zip(paths, seen, samples, strict=True):
            expected = {name: x for name, x in each["outputs"].items() if name in compared}
            answer = {"expected": expected, "ties": sample.ties, "discrete": each["discrete"]}
            path.write_bytes(wire.dumps(read_sample(path) | answer))

    def _record(self, paths: list[Path], options: Mapping[str, Any]) -> Policy:
        arguments = {"model": self.ties.scoring, "steps": paths, "options": options}
        arguments["unoptimized"] = self.oracle.unoptimized
        task = Task("registry.runtime.episodes:record", arguments)
        answer = self.oracles.bench(self.oracle.candidate).confirmed(task)
        if isinstance(answer, str):
            raise PolicyError(answer)
        return Policy(**answer)
