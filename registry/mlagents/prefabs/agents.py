"""The agents in a prefab or scene: their actions, and the sensors that the file declares."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from registry.errors import InputError
from registry.mlagents.prefabs.scenes import MISSING_PREFAB, Scene, SceneReader, Script
from registry.mlagents.runtime.names import name_order
from registry.packages.unity.assets import (
    BEHAVIOR_SCRIPT,
    SENSOR_SCRIPTS,
    asset_guid,
    find_assets,
    mentioned_guids,
    referring_to,
)

# Scripts that add no sensor or actuator: ML-Agents' DecisionRequester and ModelOverrider.
_INERT = ("3a5c9d521e5ef4759a8246a07d52221e", "3a6da8f78a394c6ab027688eab81e04d")
BRANCH_LIMIT = 4096
# Values of Behavior Type. The default, 0, runs the model if there is one and no trainer.
HEURISTIC_ONLY, INFERENCE_ONLY = 1, 2
_IMAGE_KINDS = ("camera", "render texture", "grid")


class DeclaredSensor(NamedTuple):
    name: str
    shape: tuple[int | None, ...]
    """Channel-first. A render texture's size is in another asset."""


class ImageSensor(NamedTuple):
    """How a camera, render texture or grid sensor is set up."""

    name: str
    file: Path
    line: int
    channels: int
    """The channels in one frame."""
    stacks: int
    png: bool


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
    images: tuple[ImageSensor, ...]
    behavior_type: int
    overridden: bool = False
    """It is in a base prefab, and every instance of that changes or removes it."""

    @property
    def excuse(self) -> str | None:
        """Say why the agent never runs its model, or return None if it does."""
        if self.behavior_type == HEURISTIC_ONLY:
            return "the agent is Heuristic Only"
        return "every instance of the prefab overrides the agent" if self.overridden else None

    def uses(self, guid: str | None) -> bool:
        return guid in (self.model, *self.assets)


def read_agents(path: Path) -> list[Agent]:
    """Return a file's agents. The list is empty only if a prefab in the file was not found."""
    scene = SceneReader(path, {BEHAVIOR_SCRIPT, *SENSOR_SCRIPTS}).read(path)
    agents = _agents(scene)
    is_incomplete = any(script.guid == MISSING_PREFAB for script in scene.scripts.values())
    if not (agents or is_incomplete):
        raise InputError("it has no agent: no object has Behavior Parameters", file=path)
    return agents


def agents_using(guid: str, folder: Path) -> tuple[list[Agent], list[Path]]:
    """Return the agents below a folder that use a model, and the files that are not text."""
    files, unread = referring_to(guid, folder)
    return [agent for agent in _agents_in(files, folder) if agent.uses(guid)], unread


def all_agents(folder: Path) -> tuple[list[Agent], list[Path]]:
    """Return every agent below a folder, and the files that are not text."""
    files, unread = referring_to(BEHAVIOR_SCRIPT, folder)
    return _agents_in(files, folder), unread


def _agents_in(files: Sequence[Path], folder: Path) -> list[Agent]:
    """Read the distinct agents, and mark those that every instance of their prefab overrides."""
    reader = SceneReader(folder, {BEHAVIOR_SCRIPT, *SENSOR_SCRIPTS})
    by_file = {file: _agents(reader.read(file)) for file in files}
    bases = _base_prefabs(reader)
    is_used: dict[Agent, bool] = {}
    for file, agents in by_file.items():
        is_base = file.resolve() in bases
        for agent in agents:
            is_used[agent] = is_used.get(agent, False) or not is_base
    return [replace(agent, overridden=not used) for agent, used in is_used.items()]


def _base_prefabs(reader: SceneReader) -> set[Path]:
    """Return the prefabs that are in other files, and that nothing could spawn by themselves."""
    if not reader.nested:
        return set()
    spawnable: set[str] = set()
    for scene in reader.known.values():
        for script in scene.scripts.values():
            spawnable |= script.assets
    for file in find_assets(reader.start, ".asset"):
        spawnable |= mentioned_guids(file) or set()
    bases = set()
    for file in reader.nested:
        if asset_guid(file) not in spawnable and "Resources" not in file.parts:
            bases.add(file.resolve())
    return bases


def _agents(scene: Scene) -> list[Agent]:
    attached: dict[int, list[Script]] = defaultdict(list)  # The scripts on each object.
    below: dict[int, list[Script]] = defaultdict(list)  # Those on its active descendants.
    behaviors = []
    for part, script in scene.scripts.items():
        ancestry = scene.ancestry(part)
        if not ancestry or part in scene.removed or not scene.removed.isdisjoint(ancestry):
            continue
        attached[ancestry[0]].append(script)
        if script.guid == BEHAVIOR_SCRIPT:
            behaviors.append((script, ancestry[0]))
        for child, parent in pairwise(ancestry):
            if child in scene.inactive:
                break
            below[parent].append(script)
    return [_agent(behavior, attached[owner], below[owner]) for behavior, owner in behaviors]


def _agent(behavior: Script, attached: Sequence[Script], below: Sequence[Script]) -> Agent:
    sensing = [*attached, *below] if _number(behavior, "usechildsensors", 1) else attached
    acting = [*attached, *below] if _number(behavior, "usechildactuators", 1) else attached
    sensors = [_component_sensor(script) for script in sensing if script.guid in SENSOR_SCRIPTS]
    if size := _number(behavior, "brainparameters.vectorobservationsize"):
        stacks = _number(behavior, "brainparameters.numstackedvectorobservations", 1)
        sensors.append(_stacked(f"VectorSensor_size{size}", (size,), stacks))
    continuous, branches = _actions(behavior)
    images = [script for script in sensing if SENSOR_SCRIPTS.get(script.guid) in _IMAGE_KINDS]
    assets = [script.assets for script in attached if script.guid != BEHAVIOR_SCRIPT]
    model = behavior.fields.get("model.guid", "").lower()
    return Agent(
        name=behavior.fields.get("behaviorname", ""),
        file=behavior.file,
        line=behavior.line,
        model=model if model.strip("0") else "",
        assets=frozenset().union(*assets),
        continuous=continuous,
        branches=branches,
        deterministic=bool(_number(behavior, "deterministicinference", 0)),
        sensors=tuple(sorted(sensors, key=lambda sensor: name_order(sensor.name))),
        may_sense=bool(_number(behavior, "observableattributehandling", 0))
        or any(map(_is_unknown, sensing)),
        may_act=any(map(_is_unknown, acting)),
        images=tuple(map(_image_sensor, images)),
        behavior_type=_number(behavior, "behaviortype", 0),
    )


def _is_unknown(script: Script) -> bool:
    return not (script.is_agent or script.guid in (BEHAVIOR_SCRIPT, *SENSOR_SCRIPTS, *_INERT))


def _actions(behavior: Script) -> tuple[int, tuple[int, ...]]:
    continuous = _number(behavior, "brainparameters.actionspec.numcontinuousactions", 0)
    branches = tuple(_sizes(behavior, "brainparameters.actionspec.branchsizes"))
    upgraded = _number(behavior, "brainparameters.hasupgradedbrainparameterswithactionspec", 0)
    if continuous or branches or upgraded:
        return continuous, branches
    sizes = tuple(_sizes(behavior, "brainparameters.vectoractionsize"))
    is_continuous = _number(behavior, "brainparameters.vectoractionspacetype", 0)
    if is_continuous:
        return sum(sizes[:1]), ()
    return 0, sizes


def _component_sensor(script: Script) -> DeclaredSensor:
    name, kind = script.fields.get("sensorname", ""), SENSOR_SCRIPTS[script.guid]
    tags = _number(script, "detectabletags.array.size", 0)
    channels = _channels(script)
    shape: tuple[int | None, ...]
    match kind:
        case "ray":
            shape = ((tags + 2) * (2 * _number(script, "raysperdirection") + 1),)
        case "camera":
            shape = (channels, _number(script, "height"), _number(script, "width"))
        case "render texture":
            shape = (channels, None, None)
        case "buffer":
            shape = (_number(script, "maxnumobservables"), _number(script, "observablesize"))
        case "vector":
            shape = (_number(script, "observationsize"),)
        case _:
            name += "-OneHot"
            shape = (channels, _number(script, "gridsize.x"), _number(script, "gridsize.z"))
    return _stacked(name, shape, _number(script, "observationstacks", 1))


def _channels(script: Script) -> int:
    if SENSOR_SCRIPTS[script.guid] == "grid":
        return _number(script, "detectabletags.array.size", 0)
    return 1 if _number(script, "grayscale", 0) else 3


def _image_sensor(script: Script) -> ImageSensor:
    is_grid = SENSOR_SCRIPTS[script.guid] == "grid"
    return ImageSensor(
        name=script.fields.get("sensorname", ""),
        file=script.file,
        line=script.line,
        channels=_channels(script),
        stacks=max(_number(script, "observationstacks", 1), 1),
        png=bool(_number(script, "compressiontype" if is_grid else "compression", 1)),
    )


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
