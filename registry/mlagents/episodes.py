"""Episodes for a policy, made up or recorded, cut into the steps that a worker runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.errors import PolicyError
from registry.mlagents.contract import actions_text
from registry.mlagents.recordings.data import ObservationSpec, Records
from registry.mlagents.recordings.reader import DemoReader
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import bind, listed_inputs
from registry.mlagents.runtime.policy import Policy
from registry.worker.model import Model

DEMO_BYTES = 2**31
LENGTHS = (6, 6, 4, 3)
"""The lengths of the made-up episodes. The last record of each is its end."""
_MOST_AGENTS = 64
_STEP_VALUES = 2**22


@dataclass(frozen=True)
class Episodes:
    """A row per record, with images channel-first."""

    observations: Sequence[NDArray[np.float32]]
    ids: NDArray[Any]
    done: NDArray[np.bool_]
    masks: NDArray[np.bool_]
    previous: NDArray[np.int64]
    """The discrete actions before each record."""


def made_up(policy: Policy, seed: int) -> Episodes:
    random, count = np.random.default_rng(seed), sum(LENGTHS)
    ids = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    observations = []
    for shape in policy.sensor_shapes:
        values = random.random((count, *shape), np.float32)
        if len(shape) < 3:
            values = 2 * values - 1
        if len(shape) == 2:  # A buffer's unused rows are zero.
            values[np.arange(shape[0]) > random.integers(shape[0] or 1, size=(count, 1))] = 0
        observations.append(values)
    previous = random.integers(policy.branches, size=(count, len(policy.branches)), dtype=np.int64)
    masks = random.random((count, sum(policy.branches))) < 0.25
    # Each branch keeps at least one action.
    starts = np.cumsum([0, *policy.branches], dtype=np.int64)[:-1]
    np.put_along_axis(masks, starts + previous, False, axis=1)
    return Episodes(observations, ids, np.diff(ids, append=-1) != 0, masks, previous)


def recorded(demo: DemoReader, policy: Policy, model: Model) -> Episodes:
    """Read a demo's episodes. Raise ``PolicyError`` if another kind of agent recorded it."""
    actions = demo.actions.continuous, tuple(demo.actions.branches)
    if actions != (policy.continuous, tuple(policy.branches)):
        raise PolicyError(
            f"its actions are {actions_text(*actions)}, "
            f"and the model's are {actions_text(policy.continuous, policy.branches)}"
        )
    specs = fitting_sensors(demo, policy.api, model)
    records = demo.read(max_bytes=DEMO_BYTES)
    if records.dones.all():
        raise PolicyError("no record in it asks for a decision")
    # An action that is out of range would fail in the model, and not in the demo.
    previous = np.clip(records.discrete_actions, 0, np.array(policy.branches, int) - 1)
    return Episodes(_observed(specs, records), records.ids, records.dones, records.masks, previous)


def fitting_sensors(demo: DemoReader, api: int, model: Model) -> Sequence[ObservationSpec]:
    """Return the demo's sensors, with any guessed order of channels corrected to fit the model.

    Raise ``PolicyError`` if they fit in neither order.
    """
    flipped = [
        replace(spec, channels_last=not spec.channels_last) if spec.order_guessed else spec
        for spec in demo.observations
    ]
    empty, refusals = Records.zeros(0, demo.observations, demo.actions), []
    for specs in (demo.observations, flipped):
        try:
            bind(listed_inputs(model), api, [array.shape[1:] for array in _observed(specs, empty)])
        except PolicyError as error:
            refusals.append(error)
        else:
            return specs
    raise refusals[0]


def _observed(specs: Sequence[ObservationSpec], records: Records) -> list[NDArray[np.float32]]:
    return [
        spec.channels_first(array) for spec, array in zip(specs, records.observations, strict=True)
    ]


def steps(episodes: Episodes, *, memory: bool, alone: bool) -> Iterator[dict[str, Any]]:
    """Yield steps in which episodes run side by side, unless the model takes one agent ``alone``.

    Without ``memory`` no record depends on another, so each is an episode of its own.
    """
    runs = _split(episodes) if memory else [[row] for row in range(len(episodes.ids))]
    size = sum(math.prod(array.shape[1:]) for array in episodes.observations)
    width = 1 if alone else max(1, min(_MOST_AGENTS, _STEP_VALUES // max(size, 1)))
    runs.sort(key=len, reverse=True)
    for start in range(0, len(runs), width):
        group = runs[start : start + width]
        for time in range(len(group[0])):
            rows = np.array([run[time] for run in group if time < len(run)])
            yield {
                "rows": rows,
                "ids": start + np.arange(len(rows)),
                "done": episodes.done[rows],
                "observations": [array[rows] for array in episodes.observations],
                "masks": episodes.masks[rows],
                "extra": {names.PREVIOUS_ACTION: episodes.previous[rows]},
            }


def _split(episodes: Episodes) -> list[list[int]]:
    runs: list[list[int]] = []
    unfinished: dict[int, list[int]] = {}
    for row, agent in enumerate(episodes.ids.tolist()):
        if agent not in unfinished:
            runs.append(unfinished.setdefault(agent, []))
        unfinished[agent].append(row)
        if episodes.done[row]:
            del unfinished[agent]
    return runs
