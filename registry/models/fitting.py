"""Does a policy fit the agents of a prefab, a scene or a folder of them?

Scripts can add sensors and actuators but cannot take away what the file declares. So what the
agent has and the policy lacks is an error, and the reverse may be "cannot tell".
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from registry.errors import InputError
from registry.models.assets import asset_guid
from registry.models.contract import Contract, actions_text, not_a_policy
from registry.models.prefabs import Agent, DeclaredSensor, agents_using, read_agents
from registry.runtime import names
from registry.support.findings import Finding, Severity
from registry.support.wording import shape_text

_Fault = tuple[str, Severity, str]
_Shapes = Mapping[str, Sequence[int] | None]
_CANNOT_TELL, _FITS = "prefab-cannot-tell", "prefab-fits"


def prefab_findings(contract: Contract | None, model: Path, prefab: Path) -> list[Finding]:
    """Every agent that names the model must fit it. If none does, the closest agent is judged."""
    if contract is None:
        raise not_a_policy(model, "--prefab")
    if prefab.is_dir():
        return _folder_findings(contract, model, prefab)
    agents = read_agents(prefab)
    if not agents:
        message = f"cannot tell whether {model.name} fits: any agent is in a prefab not found"
        fix = "Give the agent's own prefab, or keep this file in its project's Assets folder."
        return [Finding(_CANNOT_TELL, "warning", str(prefab), None, message, fix)]
    guid = asset_guid(model)
    if users := [agent for agent in agents if agent.uses(guid)]:
        return _fit_all(contract, model, users)
    findings = min((_fit(contract, model, agent) for agent in agents), key=_badness)
    if guid:
        message = f"no agent here refers to {model.name}, so the closest was compared with it"
        findings.append(Finding("prefab-other-model", "note", str(prefab), None, message))
    return findings


def _folder_findings(contract: Contract, model: Path, folder: Path) -> list[Finding]:
    if (guid := asset_guid(model)) is None:
        hint = "Give the copy that is in the project's Assets, or name one prefab or scene."
        raise InputError("it has no .meta file, so no agent can refer to it", file=model, hint=hint)
    users, unread = agents_using(guid, folder)
    findings = _fit_all(contract, model, users)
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


def _fit_all(contract: Contract, model: Path, agents: Sequence[Agent]) -> list[Finding]:
    """Agents come in many copies. A fault is told once a file, and a note just once."""
    distinct: dict[tuple[str, str], Finding] = {}
    for each in (finding for agent in agents for finding in _fit(contract, model, agent)):
        distinct.setdefault(("" if each.severity == "note" else each.file, each.message), each)
    return list(distinct.values())


def _badness(findings: Sequence[Finding]) -> tuple[int, int]:
    faults = [each for each in findings if each.rule != _FITS]
    return sum(each.severity == "error" for each in faults), len(faults)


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
            listed = ", ".join(f"{x.name} {shape_text(x.shape)}" for x in declared)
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
    listed = (f"{name} {shape_text(shape or ())}" for name, shape in inputs.items())
    return ", ".join(listed) or "no observation"
