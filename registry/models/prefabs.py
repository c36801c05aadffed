"""The agents in a prefab or scene: their actions, and the sensors that the file declares."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from registry.errors import InputError
from registry.models.assets import referring_to
from registry.models.scenes import MISSING_PREFAB, Scene, SceneReader, Script
from registry.runtime.names import name_order

_BEHAVIOR = "5d1c4e0b1822b495aa52bc52839ecb30"
_SENSORS = {
    "6bb6b867a41448888c1cd4f99643ad71": "ray",
    "f67c7e722ba14acd9153bb4488bff6e4": "ray",
    "282f342c2ab144bf38be65d4d0c4e07d": "camera",
    "132e1194facb64429b007ea1edf562d0": "texture",
    "dd8012d5925524537b27131fef517017": "buffer",
    "38b7cc1f5819445aa85e9a9b054552dc": "vector",
    "2a501962d056745d1a30e99146ee39fe": "grid",
}
# ML-Agents' decision requester, and its examples' model overrider.
_INERT = ("3a5c9d521e5ef4759a8246a07d52221e", "3a6da8f78a394c6ab027688eab81e04d")
BRANCH_LIMIT = 4096
LINK_LIMIT = 10_000_000
"""Each script counts once for each object and transform above it, and each agent there."""


class DeclaredSensor(NamedTuple):
    name: str
    shape: tuple[int | None, ...]
    """Channel-first. A render texture's size is in another asset."""


@dataclass(frozen=True)
class Agent:
    name: str
    file: Path
    line: int
    model: str
    """The guid of its model, if it has one."""
    assets: frozenset[str]
    """The guids that the scripts on its object refer to, such as models to swap in."""
    continuous: int
    branches: tuple[int, ...]
    deterministic: bool
    sensors: tuple[DeclaredSensor, ...]
    """In the order of a policy's inputs."""
    may_sense: bool
    """It has observable attributes, or a script that could be a sensor component."""
    may_act: bool
    """It has a script that could be an actuator component."""

    def uses(self, guid: str | None) -> bool:
        return guid in (self.model, *self.assets)


def read_agents(path: Path) -> list[Agent]:
    """None at all means that any agents are in prefabs that were not found."""
    scene = SceneReader(path, {_BEHAVIOR, *_SENSORS}).read(path)
    agents = _agents(scene)
    if not (agents or any(x.guid == MISSING_PREFAB for x in scene.scripts.values())):
        raise InputError("it has no agent: no object has Behavior Parameters", file=path)
    return agents


def agents_using(guid: str, folder: Path) -> tuple[list[Agent], list[Path]]:
    """The agents below a folder that use a model, and the files that could not be searched."""
    files, unread = referring_to(guid, folder)
    reader = SceneReader(folder, {_BEHAVIOR, *_SENSORS})
    agents = dict.fromkeys(agent for file in files for agent in _agents(reader.read(file)))
    return [agent for agent in agents if agent.uses(guid)], unread


def _agents(scene: Scene) -> list[Agent]:
    behaviors = {part: x for part, x in scene.scripts.items() if x.guid == _BEHAVIOR}
    owners = Counter(scene.above[part] for part in behaviors)
    own, below = _scripts_by_owner(scene, owners)
    return [
        _agent(behavior, own[scene.above[part]], below[scene.above[part]])
        for part, behavior in behaviors.items()
        if behavior in own[scene.above[part]]
    ]


def _scripts_by_owner(
    scene: Scene, owners: Counter[int]
) -> tuple[dict[int, list[Script]], dict[int, list[Script]]]:
    """The scripts on each of those objects, and those on its active descendants."""
    own: dict[int, list[Script]] = defaultdict(list)
    below: dict[int, list[Script]] = defaultdict(list)
    links = 0
    for part, script in scene.scripts.items():
        ancestry = list(scene.ancestry(part))
        links += len(ancestry) + sum(owners[x] for x in ancestry if x in owners)
        if links > LINK_LIMIT:
            message = f"its scripts, objects and agents pass the limit of {LINK_LIMIT:,} links"
            raise InputError(message, file=script.file, line=script.line)
        if part in scene.removed or not scene.removed.isdisjoint(ancestry):
            continue
        for place, above in enumerate(ancestry):
            if above in owners:
                (below if place else own)[above].append(script)
            if above in scene.inactive:
                break
    return own, below


def _agent(behavior: Script, own: Sequence[Script], below: Sequence[Script]) -> Agent:
    sensing = [*own, *below] if _number(behavior, "usechildsensors", 1) else own
    acting = [*own, *below] if _number(behavior, "usechildactuators", 1) else own
    sensors = [_component_sensor(script) for script in sensing if script.guid in _SENSORS]
    if size := _number(behavior, "brainparameters.vectorobservationsize"):
        stacks = _number(behavior, "brainparameters.numstackedvectorobservations", 1)
        sensors.append(_stacked(f"VectorSensor_size{size}", (size,), stacks))
    continuous, branches = _actions(behavior)
    return Agent(
        name=behavior.fields.get("behaviorname", ""),
        file=behavior.file,
        line=behavior.line,
        model=behavior.fields.get("model.guid", "").lower(),
        assets=frozenset().union(*(x.assets for x in own if x.guid != _BEHAVIOR)),
        continuous=continuous,
        branches=branches,
        deterministic=bool(_number(behavior, "deterministicinference", 0)),
        sensors=tuple(sorted(sensors, key=lambda sensor: name_order(sensor.name))),
        may_sense=bool(_number(behavior, "observableattributehandling", 0))
        or any(map(_is_unknown, sensing)),
        may_act=any(map(_is_unknown, acting)),
    )


def _is_unknown(script: Script) -> bool:
    return not (script.is_agent or script.guid in (_BEHAVIOR, *_SENSORS, *_INERT))


def _actions(behavior: Script) -> tuple[int, tuple[int, ...]]:
    continuous = _number(behavior, "brainparameters.actionspec.numcontinuousactions", 0)
    branches = tuple(_sizes(behavior, "brainparameters.actionspec.branchsizes"))
    upgraded = _number(behavior, "brainparameters.hasupgradedbrainparameterswithactionspec", 0)
    if continuous or branches or upgraded:
        return continuous, branches
    sizes = tuple(_sizes(behavior, "brainparameters.vectoractionsize"))
    is_continuous = _number(behavior, "brainparameters.vectoractionspacetype", 0)
    return (sum(sizes[:1]), ()) if is_continuous else (0, sizes)


def _component_sensor(script: Script) -> DeclaredSensor:
    name, kind = script.fields.get("sensorname", ""), _SENSORS[script.guid]
    tags = _number(script, "detectabletags.array.size", 0)
    channels = 1 if _number(script, "grayscale", 0) else 3
    shape: tuple[int | None, ...]
    match kind:
        case "ray":
            shape = ((tags + 2) * (2 * _number(script, "raysperdirection") + 1),)
        case "camera":
            shape = (channels, _number(script, "height"), _number(script, "width"))
        case "texture":
            shape = (channels, None, None)
        case "buffer":
            shape = (_number(script, "maxnumobservables"), _number(script, "observablesize"))
        case "vector":
            shape = (_number(script, "observationsize"),)
        case _:
            name += "-OneHot"
            shape = (tags, _number(script, "gridsize.x"), _number(script, "gridsize.z"))
    return _stacked(name, shape, _number(script, "observationstacks", 1))


def _stacked(name: str, shape: tuple[int | None, ...], stacks: int) -> DeclaredSensor:
    if stacks <= 1:
        return DeclaredSensor(name, shape)
    first, *rest = shape
    return DeclaredSensor(f"StackingSensor_size{stacks}_{name}", (first and first * stacks, *rest))


def _sizes(script: Script, path: str) -> Iterator[int]:
    count = _number(script, f"{path}.array.size", 0)
    if count > BRANCH_LIMIT:
        message = f"it has more than the limit of {BRANCH_LIMIT:,} branches"
        raise InputError(message, file=script.file, line=script.line)
    return (_number(script, f"{path}.array.data[{place}]", 0) for place in range(count))


def _number(script: Script, path: str, default: int | None = None) -> int:
    text = script.fields.get(path, "").strip()
    if text.isascii() and text.isdecimal() and len(text) <= 10:
        return int(text)
    if text or default is None:
        found = f"{text[:40]!r}, not a whole number from 0 up" if text else "missing"
        raise InputError(f"the field {path} is {found}", file=script.file, line=script.line)
    return default
