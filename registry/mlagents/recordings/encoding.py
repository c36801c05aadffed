"""Encode sensors, agents and actions as messages."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from registry.errors import InputError, ShapeError
from registry.mlagents.recordings import messages, observations, png
from registry.mlagents.recordings.batches import to_batch
from registry.mlagents.recordings.data import VALUE_LIMIT
from registry.mlagents.runtime.agents import flags
from registry.mlagents.runtime.sensors import Sensor, check_sensors, sort_sensors
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.writer import ObservationWriter, numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_PROPERTIES = {
    1: (observations.PLAIN,),
    2: (observations.VARIABLE, observations.PLAIN),
    3: observations.CHANNELS_FIRST,
}
_KEPT_DRAFTS = 256


@dataclass(frozen=True, eq=False)
class AgentInfo:
    """One agent at one step. True in ``mask`` forbids an action."""

    sensors: Sequence[Sensor]
    _: KW_ONLY
    id: int = 0
    reward: float = 0
    done: bool = False
    max_step_reached: bool = False
    mask: ArrayLike | None = None
    group_id: int = 0
    group_reward: float = 0


class _Draft(NamedTuple):
    """An observation's message as bytes, and a writer that fills the floats inside it."""

    wire: NDArray[np.uint8]
    floats: NDArray[np.uint8]
    writer: ObservationWriter


class Encoder:
    """Turns sensors into messages. It reuses its buffers, so give each thread its own.

    With ``png``, sensors that have textures are compressed. ``channels_last`` stores images as
    trainers before mlagents 1.0 expect them. ``goals`` names the sensors that are goal signals.
    """

    def __init__(
        self, *, png: bool = False, channels_last: bool = False, goals: Collection[str] = ()
    ) -> None:
        self._png, self._channels_last = png, channels_last
        self._goals = frozenset([goals] if isinstance(goals, str) else goals)
        self._drafts: dict[tuple[str, tuple[int, ...]], _Draft] = {}

    def observation(self, sensor: Sensor) -> bytes:
        """Encode an ``ObservationProto``. Cells that the sensor skips are zero."""
        textures = sensor.textures() if self._png else None
        if textures is not None:
            return self._compressed(sensor, textures)
        draft = self._drafts.get((sensor.name, sensor.shape)) or self._draft(sensor)
        draft.floats.fill(0)
        sensor.write(draft.writer)
        return draft.wire.tobytes()

    def agent(self, agent: AgentInfo) -> bytes:
        """Encode an ``AgentInfoProto``, with the sensors in the order of their names."""
        mask = flags(() if agent.mask is None else agent.mask, "an action mask")
        if mask.ndim != 1:
            raise ShapeError(f"an action mask is one row of flags, not shape {list(mask.shape)}")
        try:
            message = messages.Agent(
                id=agent.id,
                reward=float(agent.reward),
                done=bool(agent.done),
                max_step_reached=bool(agent.max_step_reached),
                mask=mask.tolist(),
                group_id=agent.group_id,
                group_reward=float(agent.group_reward),
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"ids are 32-bit integers and rewards numbers: {error}") from error
        message.observations.extend(list(map(self.observation, sort_sensors(agent.sensors))))
        return bytes(message.SerializeToString())

    def step(self, behaviors: Mapping[str, Iterable[AgentInfo]]) -> bytes:
        """Encode a ``UnityRLOutputProto`` from each behaviour's agents that decide or end."""
        step = messages.Step()
        for name, agents in behaviors.items():
            batch = step.entries.add(behavior=name.encode(), batch={}).batch
            shapes = None
            for agent in agents:
                shapes = checked_shapes(agent, shapes)
                batch.agents.add().MergeFromString(self.agent(agent))
        return bytes(step.SerializeToString())

    def _described(self, sensor: Sensor) -> Any:
        if math.prod(sensor.shape) > VALUE_LIMIT:
            raise ShapeError(f"sensor {sensor.name!r} passes the limit of {VALUE_LIMIT:,} values")
        stored = Shape.of(1, sensor.shape, self._channels_last)
        properties = _PROPERTIES[len(sensor.shape)]
        return messages.Observation(
            name=sensor.name.encode(),
            shape=stored.dims[1:],
            properties=observations.CHANNELS_LAST if stored.channels_last else properties,
            type=observations.GOAL if sensor.name in self._goals else 0,
        )

    def _draft(self, sensor: Sensor) -> _Draft:
        """Build a reusable message. Fields may come in any order, so the floats go at its end."""
        description, size = self._described(sensor), 4 * math.prod(sensor.shape)
        run = messages.PackedFloats(values=bytes(size)).SerializeToString()
        data = description.SerializeToString()
        data += messages.Observation(floats=run).SerializeToString()
        padding = -len(data) % 4  # Aligns the floats.
        wire = np.frombuffer(bytearray(padding) + data, np.uint8)[padding:]
        floats = wire[len(wire) - size :]
        writer = ObservationWriter.for_buffer(
            floats.view("<f4"), sensor.shape, channels_last=self._channels_last
        )
        if len(self._drafts) >= _KEPT_DRAFTS:
            self._drafts.clear()
        draft = self._drafts[sensor.name, sensor.shape] = _Draft(wire, floats, writer)
        return draft

    def _compressed(self, sensor: Sensor, textures: Sequence[NDArray[np.uint8]]) -> bytes:
        message, mapping = self._described(sensor), sensor.channel_mapping
        fitting = ((*sensor.shape[1:], 3), np.dtype(np.uint8))
        forms = {(texture.shape, texture.dtype) for texture in textures}
        if forms != {fitting} or len(mapping) > 3 * len(textures):
            raise ShapeError(f"the textures of {sensor.name!r} do not fit {list(sensor.shape)}")
        message.compression = observations.PNG
        message.png = png.encode(textures)
        message.mapping.extend(mapping)
        message.mapping.extend([-1] * (3 * len(textures) - len(mapping)))
        return bytes(message.SerializeToString())


def encode_actions(behaviors: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> bytes:
    """Encode a ``UnityRLInputProto`` from each behaviour's continuous and discrete actions.

    Both have a row per agent.
    """
    reply = messages.Reply()
    for name, given in behaviors.items():
        continuous, discrete = map(numbers, given)
        if (continuous.ndim, discrete.ndim) != (2, 2) or len(continuous) != len(discrete):
            raise ShapeError(
                f"the actions of {name!r} need a row per agent, "
                f"not shapes {list(continuous.shape)} and {list(discrete.shape)}"
            )
        actions = list(map(action_message, continuous, discrete))
        reply.entries.add(behavior=name.encode(), batch={"actions": actions})
    return bytes(reply.SerializeToString())


def action_message(continuous: ArrayLike, discrete: ArrayLike) -> Any:
    """Build an action. As in Unity, fill the deprecated field too.

    Trainers read the previous action from that field.
    """
    floats, ints = to_batch(continuous).tolist(), to_batch(discrete, np.int32).tolist()
    action = messages.Action(continuous=floats, discrete=ints, old_values=floats + ints)
    return messages.PackedAction.FromString(action.SerializeToString())


def checked_shapes(
    agent: AgentInfo, expected: list[tuple[int, ...]] | None
) -> list[tuple[int, ...]]:
    """Return the shapes of an agent's sensors, which must be those of the agents before it."""
    sensors = sort_sensors(agent.sensors)
    if expected is not None:
        check_sensors(sensors, expected)
    return [sensor.shape for sensor in sensors]
