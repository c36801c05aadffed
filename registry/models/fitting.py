"""Does a policy fit the agents of a prefab or scene?

Scripts can add sensors and actuators but cannot take away what the file declares. So what the
agent has and the policy lacks is an error, and the reverse may be "cannot tell".
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from registry.models.contract import Contract, actions_text, not_a_policy
from registry.models.prefabs import Agent, DeclaredSensor, read_agents
from registry.models.scenes import asset_guid
from registry.runtime import names
from registry.support.findings import Finding, Severity

_Fault = tuple[str, Severity, str]
_Shapes = Mapping[str, Sequence[int] | None]
_CANNOT_TELL = "prefab-cannot-tell"


def prefab_findings(contract: Contract | None, model: Path, prefab: Path) -> list[Finding]:
    """Every agent that names the model must fit it. If none does, the closest agent is judged."""
    if contract is None:
        raise not_a_policy(model, "--prefab")
    agents = read_agents(prefab)
    if not agents:
        message = f"cannot tell whether {model.name} fits: any agent is in a prefab not found"
        fix = "Give the agent's own prefab, or keep this file in its project's Assets folder."
        return [Finding(_CANNOT_TELL, "warning", str(prefab), None, message, fix)]
    guid = asset_guid(model)
    if users := [agent for agent in agents if guid in (agent.model, *agent.assets)]:
        findings = [finding for agent in users for finding in _fit(contract, model, agent)]
        return list({each.message: each for each in reversed(findings)}.values())[::-1]
    findings = min((_fit(contract, model, agent) for agent in agents), key=_badness)
    if guid:
        message = f"no agent here refers to {model.name}, so the closest was compared with it"
        findings.append(Finding("prefab-other-model", "note", str(prefab), None, message))
    return findings


def _badness(findings: Sequence[Finding]) -> tuple[int, int]:
    return sum(each.severity == "error" for each in findings), len(findings)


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
    return findings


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
    groups = [(sensors, _numbered(contract, names.OBSERVATION, gaps=contract.api != 2))]
    if contract.api == 2:
        flat, tables, images = ([x for x in sensors if len(x.shape) == n] for n in (1, 2, 3))
        groups = [(tables, groups[0][1]), (images, _numbered(contract, names.VISUAL_OBSERVATION))]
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
            listed = ", ".join(f"{x.name} {_shape_text(x.shape)}" for x in declared)
            taken = _inputs_text(contract.observations)
            yield "prefab-sensors", "error", f"its sensors are {listed}; the model takes {taken}"
            return
        unexplained += [_inputs_text(left)] if left else []
    if unexplained:
        cause = f"no sensor in the file explains {' or '.join(unexplained)}; a script may add it"
        yield _CANNOT_TELL, "note" if agent.may_sense else "warning", cause
    if textures := [sensor.name for sensor in sensors if None in sensor.shape]:
        yield _CANNOT_TELL, "note", f"the size of {', '.join(textures)} is in a render texture"


def _numbered(contract: Contract, prefix: str, gaps: bool = True) -> _Shapes:
    """In order. An input that the exporter dropped has no shape."""
    numbers = {names.number(name, prefix) for name in contract.observations} - {None}
    places = range(max(filter(None, numbers), default=0) + 1) if numbers else ()
    shapes = {f"{prefix}{n}": contract.observations.get(f"{prefix}{n}") for n in places}
    return {name: shape for name, shape in shapes.items() if gaps or shape is not None}


def _left_over(sensors: Sequence[DeclaredSensor], inputs: _Shapes) -> _Shapes | None:
    """The inputs that no sensor feeds; None if the sensors cannot all find one, in order."""
    waiting, left = list(reversed(sensors)), {}
    for name, shape in inputs.items():
        if waiting and _feeds(waiting[-1], shape):
            waiting.pop()
        elif shape is not None and 0 not in shape:
            left[name] = shape
    return None if waiting else left


def _feeds(sensor: DeclaredSensor, shape: Sequence[int] | None) -> bool:
    return shape is None or (
        len(shape) == len(sensor.shape)
        and all(own in (None, size) for own, size in zip(sensor.shape, shape, strict=True))
    )


def _inputs_text(inputs: _Shapes) -> str:
    listed = (f"{name} {_shape_text(shape or ())}" for name, shape in inputs.items())
    return ", ".join(listed) or "no observation"


def _shape_text(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
