"""Prepare the further steps that a policy is checked with: made-up episodes, and a replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from registry.errors import InputError, PolicyError, UnavailableError, VerdictError
from registry.execution.sample import Sample
from registry.execution.subject import CallDriver
from registry.formats.model_format import Derandomized, ModelFile
from registry.mlagents import episodes
from registry.mlagents.contract import Contract, not_a_policy
from registry.mlagents.drivers.episodes import read_step, seen_file
from registry.mlagents.recordings.reader import DemoReader
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import listed_inputs
from registry.mlagents.runtime.policy import Policy
from registry.oracles.oracle import Oracle
from registry.oracles.tolerance import (
    given_tolerance,
    has_given_tolerance,
    measured_tolerance,
    scaled_tolerance,
)
from registry.project.model_check import ModelCheck
from registry.support.findings import Finding, Severity
from registry.support.observer import SILENT
from registry.worker import wire
from registry.worker.model import Model


@dataclass
class PolicySteps:
    episodes: CallDriver | None = None
    replay: CallDriver | None = None
    findings: list[Finding] = field(default_factory=list)
    problem: str = ""
    """Why a replay that was asked for has no oracle."""

    def describe(self, check: ModelCheck) -> list[str]:
        """Describe the inputs of these steps, for a report."""
        parts = []
        if self.episodes:
            parts.append(f"{len(episodes.LENGTHS)} made-up episodes")
        if self.replay and check.demo:
            parts.append(f"a replay of {Path(check.demo).name}")
        return parts


def open_demo(
    check: ModelCheck, contract: Contract | None
) -> tuple[DemoReader | None, list[Finding]]:
    """Open the check's demonstration, if it has one, and return it with its warnings."""
    if not check.demo:
        return None, []
    if contract is None:
        raise not_a_policy(check.path, "--demo")
    demo = DemoReader(check.demo, observer=SILENT)
    return demo, [_about(demo, "demo-truncated", "warning", text) for text in demo.warnings]


def with_runnable_sizes(check: ModelCheck, contract: Contract | None, model: Model) -> ModelCheck:
    """Fix the sizes of a recurrent torch export of API 2, which is valid for one agent only.

    The reference would accept more agents by broadcasting, and backends would fail for refusing.
    """
    if contract is None or contract.api != 2 or check.shape:
        return check
    inputs = listed_inputs(model)
    memory = inputs.get(names.RECURRENT_IN)
    if memory is None or len(memory.dims) != 3:
        return check
    return replace(check, shape={item.spec.name: item.dims for item in inputs.values()})


def refuse_random_actions(
    check: ModelCheck, contract: Contract | None, random_outputs: Sequence[str]
) -> None:
    """Refuse ``--deterministic`` for a policy that would then pass on its constants alone."""
    actions = {names.CONTINUOUS, names.DISCRETE, names.DEPRECATED_ACTION}
    drawn = actions.intersection(map(names.plain, random_outputs))
    if drawn and contract and not contract.deterministic:
        raise InputError(
            f"--deterministic would leave {min(drawn)} unchecked: it has no deterministic twin",
            file=check.path,
            hint="mlagents exports those from 0.28 on.",
        )


def step_sample(step: CallDriver, batch: int) -> Sample:
    """Turn one batch of episodes into a plain sample, with the memories that the oracle had."""
    assert step.expected is not None
    expected = wire.loads(step.expected)["steps"][batch]
    return replace(
        Sample.from_data(expected["sample"]),
        name=f"the batch with step {expected['rows'].min()}",
        inputs=read_step(seen_file(step.files[batch]))["inputs"],
    )


class Leader:
    """Runs the oracle through a policy's episodes, to get the outputs that releases must match."""

    def __init__(
        self,
        check: ModelCheck,
        contract: Contract,
        file: ModelFile,
        randomness: Derandomized | None,
        oracle: Oracle,
        folder: Path,
    ) -> None:
        self._check, self._model, self._randomness = check, file.model, randomness
        self._oracle, self._folder = oracle, folder
        self._steady = randomness.file if randomness else file
        self._options: dict[str, Any] = {
            "seed": check.seed or 0,
            "deterministic": check.deterministic and contract.deterministic,
            "old_layout": contract.old_layout,
        }

    def steps(self, demo: DemoReader | None) -> PolicySteps:
        check, steps = self._check, PolicySteps()
        makes_up = not (check.inputs or check.shape)
        if not makes_up and demo is None:
            return steps
        try:
            policy = self._policy(demo)
            if makes_up:
                made_up = episodes.made_up(policy, check.seed or 0)
                steps.episodes = self._lead("episodes", policy, made_up)
            if demo is not None:
                self._add_replay(steps, policy, demo)
        except PolicyError as error:
            if demo is not None:
                cause = f"{check.subject} cannot run as a policy: {error.message}"
                steps.findings.append(_about(demo, "demo-not-replayed", "error", cause))
            steps.findings.append(self._not_run(error.message))
        except (VerdictError, UnavailableError) as error:
            cause = f"{self._oracle} fails on its episodes ({str(error)[:200]})"
            if demo is not None or isinstance(error, UnavailableError):
                steps.problem = cause
            else:
                steps.findings.append(self._not_run(cause))
            if demo is not None:  # Static backends pass with no oracle, and would hide this.
                steps.findings.append(_about(demo, "demo-not-replayed", "warning", cause))
        return steps

    def _policy(self, demo: DemoReader | None) -> Policy:
        """Ask the oracle for the ``Policy``. Keep its branches, so no release has to infer them."""
        try:
            policy = self._run_oracle([], self._options)
        except PolicyError as refusal:
            if demo is None:
                raise
            try:  # Model API 2 may not reveal its branches.
                policy = self._run_oracle([], self._options | {"branches": demo.actions.branches})
            except PolicyError:
                raise refusal from None
        self._options["branches"] = policy.branches
        return policy

    def _add_replay(self, steps: PolicySteps, policy: Policy, demo: DemoReader) -> None:
        try:
            records = episodes.recorded(demo, policy, self._model)
        except PolicyError as error:
            cause = f"it does not fit {self._check.subject}: {error.message}"
            steps.findings.append(_about(demo, "demo-mismatch", "error", cause))
            return
        fit = f"its sensors and actions fit {Path(self._check.path).name}"
        steps.findings.append(_about(demo, "demo-fits", "note", fit))
        steps.replay = self._lead("replay", policy, records)

    def _lead(self, name: str, policy: Policy, records: episodes.Episodes) -> CallDriver:
        """Write each step's file, and get its expected outputs from the oracle."""
        inputs = listed_inputs(self._model).values()
        shapes = [item.spec.shape for item in inputs if item.is_observation]
        alone = any(shape and isinstance(shape[0], int) for shape in shapes)
        paths: list[Path] = []
        expected = []
        for step in episodes.steps(records, memory=bool(policy.memory), alone=alone):
            if self._randomness:
                step["extra"] |= self._randomness.draw(self._check.seed or 0, len(paths))
            paths.append(self._folder / f"{name}{len(paths)}")
            paths[-1].write_bytes(wire.dumps(step))
            expected.append({"rows": step["rows"], "done": step["done"]})
        self._run_oracle(paths, self._options)
        for step, path in zip(expected, paths, strict=True):
            step |= self._answer(path)
        return CallDriver(
            "registry.mlagents.drivers.episodes:follow",
            {"model": self._steady.model},
            wire.dumps({"options": self._options}),
            wire.dumps({"name": name, "policy": vars(policy), "steps": expected}),
            files=tuple(paths),
            comparison="registry.mlagents.comparing:compare_steps",
        )

    def _answer(self, path: Path) -> dict[str, Any]:
        """Read the oracle's outputs for one step, and give them tolerances."""
        check, seen = self._check, read_step(seen_file(path))
        unused = self._randomness.outputs if self._randomness and check.deterministic else ()
        expected, tolerances = {}, {}
        for name, array in seen["outputs"].items():
            if name in unused:
                continue
            expected[name], tolerances[name] = array, scaled_tolerance(array)
            if name in seen["noise"]:
                tolerances[name] = measured_tolerance(seen["noise"][name])
            if has_given_tolerance(check):
                tolerances[name] = given_tolerance(check, tolerances[name])
        sample = Sample("", {}, expected, tolerances)
        return {"sample": sample.to_data(), "discrete": seen["discrete"]}

    def _run_oracle(self, paths: Sequence[Path], options: Mapping[str, Any]) -> Policy:
        arguments = {"options": options}
        driver = "registry.mlagents.drivers.leading:lead"
        answer = self._oracle.call(driver, self._steady.model, arguments, files=tuple(paths))
        if isinstance(answer, str):
            raise PolicyError(answer)
        return Policy(**answer)

    def _not_run(self, cause: str) -> Finding:
        message = f"only its graph is compared, since it cannot run as a policy: {cause}"
        return self._check.warning("policy-not-run", message)


def _about(demo: DemoReader, rule: str, severity: Severity, message: str) -> Finding:
    return Finding(rule, severity, str(demo.path), None, message)
