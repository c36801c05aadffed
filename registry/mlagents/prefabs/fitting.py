"""Check whether a policy fits the agents of a prefab, a scene or a folder of them.

Scripts can add sensors and actuators but cannot take away what the file declares. So what the
agent has and the policy lacks is an error, and the reverse may be "cannot tell".
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from registry.errors import InputError
from registry.mlagents.contract import Contract, actions_text, not_a_policy
from registry.mlagents.prefabs.agents import Agent, DeclaredSensor, agents_using, read_agents
from registry.mlagents.runtime import names
from registry.packages.unity.assets import asset_guid
from registry.support.findings import Finding, Severity
from registry.support.wording import shape_text

_Fault = tuple[str, Severity, str]
_Shapes = Mapping[str, Sequence[int] | None]
_CANNOT_TELL, _FITS = "prefab-cannot-tell", "prefab-fits"


def prefab_findings(contract: Contract | None, model: Path, prefab: Path) -> list[Finding]:
    """Compare a model with every agent that names it or, if none does, with the closest agent."""
    if prefab.is_dir():
        return _folder_findings(contract, model, prefab)
    if contract is None:
        raise not_a_policy(model, "--prefab")
    agents = read_agents(prefab)
    if not agents:
        message = f"cannot tell whether {model.name} fits: any agent is in a prefab not found"
        fix = "Give the agent's own prefab, or keep this file in its project's Assets folder."
        return [Finding(_CANNOT_TELL, "warning", str(prefab), None, message, fix)]
    guid = asset_guid(model)
    if users := [agent for agent in agents if agent.uses(guid)]:
        return fit_agents(contract, model, users)
    findings = min((_fit(contract, model, agent) for agent in agents), key=_badness)
    if guid:
        message = f"no agent here refers to {model.name}, so the closest was compared with it"
        findings.append(Finding("prefab-other-model", "note", str(prefab), None, message))
    return findings


def _folder_findings(contract: Contract | None, model: Path, folder: Path) -> list[Finding]:
    guid = asset_guid(model)
    if guid is None:
        hint = "Give the copy that is in the project's Assets, or name one prefab or scene."
        raise InputError("it has no .meta file, so no agent can refer to it", file=model, hint=hint)
    users, unread = agents_using(guid, folder)
    if contract is None and not users:
        raise not_a_policy(model, "--prefab")
    findings = fit_agents(contract, model, users)
    if unread:
        others = f" or {len(unread) - 1} more" if unread[1:] else ""
        message = f"cannot tell whether an agent in this file{others} uses {model.name}"
        fix = "Run `git lfs pull`, or set Asset Serialization to Force Text."
        findings.append(Finding(_CANNOT_TELL, "warning", str(unread[0]), None, message, fix))
    if not users:
        message = f"no agent in this folder refers to {model.name}, so none was compared with it"
        fix = "Name one prefab or scene, to compare its closest agent."
        findings.append(Finding("prefab-other-model", "warning", str(folder), None, message, fix))
    return findings


def fit_agents(contract: Contract | None, model: Path, agents: Sequence[Agent]) -> list[Finding]:
    """Compare a model with the agents that use it. For one that never runs it, nothing is an error.

    Agents come in many copies, so a fault is reported once for each file, and a note just once.
    """
    distinct: dict[tuple[str, str], Finding] = {}
    for agent in agents:
        findings = _fit(contract, model, agent) if contract else _no_policy(model, agent)
        for finding in findings:
            place = "" if finding.severity == "note" else finding.file
            reported = _excused(finding, agent)
            distinct.setdefault((place, reported.message), reported)
    return list(distinct.values())


def _no_policy(model: Path, agent: Agent) -> list[Finding]:
    if agent.model != asset_guid(model):
        return []  # A script on the agent may run any kind of model.
    message = (
        f"the agent {agent.name!r} uses {model.name}, which is not an ML-Agents policy: "
        "it has no version_number and memory_size"
    )
    fix = "Give the agent a model that mlagents exported."
    return [Finding("agent-model-unusable", "error", str(agent.file), agent.line, message, fix)]


def _excused(finding: Finding, agent: Agent) -> Finding:
    if finding.severity != "error" or agent.excuse is None:
        return finding
    return replace(finding, severity="warning", message=f"{finding.message}, but {agent.excuse}")


def _badness(findings: Sequence[Finding]) -> tuple[int, int]:
    faults = [finding for finding in findings if finding.rule != _FITS]
    return sum(finding.severity == "error" for finding in faults), len(faults)


def _fit(contract: Contract, model: Path, agent: Agent) -> list[Finding]:
    faults = [*_actions(contract, agent), *_sensors(contract, agent)]
    if agent.deterministic and not contract.deterministic:
        cause = "it asks for deterministic inference, and the model has no deterministic outputs"
        faults.append(("prefab-deterministic", "error", cause))
    findings = []
    for rule, severity, cause in faults:
        claim = "cannot tell whether {} fits" if rule == _CANNOT_TELL else "{} does not fit"
        message = f"{claim.format(model.name)} the agent {agent.name!r}: {cause}"
        findings.append(Finding(rule, severity, str(agent.file), agent.line, message))
    message = f"{model.name} fits the agent {agent.name!r}"
    return findings or [Finding(_FITS, "note", str(agent.file), agent.line, message)]


def _actions(contract: Contract, agent: Agent) -> Iterator[_Fault]:
    if contract.continuous is None or contract.discrete is None:
        yield _CANNOT_TELL, "warning", "the model does not declare its actions"
        return
    surplus = contract.continuous - agent.continuous, contract.discrete - sum(agent.branches)
    # Actuators' branches come after the behaviour's own.
    leading = tuple(contract.branches or ())[: len(agent.branches)]
    extends = min(surplus) >= 0 and (contract.branches is None or leading == agent.branches)
    if extends and not any(surplus):
        return
    offered = actions_text(contract.continuous, contract.branches or contract.discrete)
    cause = (
        f"its actions are {actions_text(agent.continuous, agent.branches)}, "
        f"and the model's are {offered}"
    )
    if extends and (agent.may_act or not (agent.continuous or agent.branches)):
        yield _CANNOT_TELL, "note", f"{cause}; a script may be an actuator that adds the rest"
    else:
        yield "prefab-actions", "error", cause


def _sensors(contract: Contract, agent: Agent) -> Iterator[_Fault]:
    sensors = [sensor for sensor in agent.sensors if 0 not in sensor.shape]
    for first, second in pairwise(agent.sensors):
        if first.name == second.name:
            yield "prefab-sensors", "error", f"it has two sensors named {first.name!r}"
            return
    unexplained: list[str] = []
    groups = [(sensors, _numbered(contract, names.OBSERVATION))]
    if contract.api == 2:
        flat, tables, images = (_of_rank(sensors, rank) for rank in (1, 2, 3))
        groups = [
            (tables, _numbered(contract, names.OBSERVATION, gaps=False)),
            (images, _numbered(contract, names.VISUAL_OBSERVATION)),
        ]
        given = sum(sensor.shape[0] or 0 for sensor in flat)
        wanted = sum(contract.observations.get(names.VECTOR_OBSERVATION, ()))
        if given > wanted:
            cause = f"its vector sensors give {given} values, and the model takes {wanted}"
            yield "prefab-sensors", "error", cause
            return
        if given < wanted:
            unexplained.append(f"{wanted - given} of the {wanted} values in vector_observation")
    for declared, inputs in groups:
        left = _left_over(declared, inputs)
        if left is None:
            listed = ", ".join(f"{sensor.name} {shape_text(sensor.shape)}" for sensor in declared)
            taken = _inputs_text(contract.observations)
            yield "prefab-sensors", "error", f"its sensors are {listed}; the model takes {taken}"
            return
        if left:
            unexplained.append(_inputs_text(left))
    if unexplained:
        cause = f"no sensor in the file explains {' or '.join(unexplained)}; a script may add it"
        yield _CANNOT_TELL, "note" if agent.may_sense else "warning", cause
    if textures := [sensor.name for sensor in sensors if None in sensor.shape]:
        yield _CANNOT_TELL, "note", f"the size of {', '.join(textures)} is in a render texture"


def _of_rank(sensors: Sequence[DeclaredSensor], rank: int) -> list[DeclaredSensor]:
    return [sensor for sensor in sensors if len(sensor.shape) == rank]


def _numbered(contract: Contract, prefix: str, gaps: bool = True) -> _Shapes:
    """Return the numbered inputs in order. With ``gaps``, one that was not exported is None."""
    numbers = [names.number(name, prefix) for name in contract.observations]
    last = max((number for number in numbers if number is not None), default=-1)
    shapes = {}
    for number in range(last + 1):
        shape = contract.observations.get(f"{prefix}{number}")
        if gaps or shape is not None:
            shapes[f"{prefix}{number}"] = shape
    return shapes


def _left_over(sensors: Sequence[DeclaredSensor], inputs: _Shapes) -> _Shapes | None:
    """Return the inputs that no sensor feeds, or None if the sensors do not all fit, in order."""
    waiting, left = list(reversed(sensors)), {}
    for name, shape in inputs.items():
        if waiting and _feeds(waiting[-1], shape):
            waiting.pop()
        elif shape is not None and 0 not in shape:
            left[name] = shape
    return None if waiting else left


def _feeds(sensor: DeclaredSensor, shape: Sequence[int] | None) -> bool:
    if shape is None:
        return True
    if len(shape) != len(sensor.shape):
        return False
    return all(given in (None, size) for given, size in zip(sensor.shape, shape, strict=True))


def _inputs_text(inputs: _Shapes) -> str:
    listed = (f"{name} {shape_text(shape or ())}" for name, shape in inputs.items())
    return ", ".join(listed) or "no observation"
