"""Decode agent and action messages into arrays, a column at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.errors import InputError
from registry.mlagents.recordings import messages, observations
from registry.mlagents.recordings.data import (
    Actions,
    ActionSpec,
    Agents,
    ObservationSpec,
    check_size,
    row_bytes,
)
from registry.mlagents.recordings.observations import RowError

_ACTION_FIELDS = ("continuous", "discrete", "old_values")
_COLUMNS = {
    "ids": "id",
    "rewards": "reward",
    "dones": "done",
    "max_step_reached": "max_step_reached",
    "group_ids": "group_id",
    "group_rewards": "group_reward",
}


def decode_step(data: bytes, specs: Mapping[str, ActionSpec]) -> dict[str, tuple[Agents, Agents]]:
    """Decode a ``UnityRLOutputProto`` into each behaviour's deciding agents and terminal ones.

    Like the trainer, this refuses NaN and infinity in rewards and in observations below rank 3.
    """
    result = {}
    for name, actions, batch in _entries(messages.Step, data, specs):
        agents = sorted(batch.agents, key=attrgetter("done"))
        with _naming(name, agents):
            sensors = observations.describe(agents[0].observations) if agents else ()
            check_size(len(agents) * row_bytes(sensors, actions))
            out = Agents.zeros(len(agents), sensors, actions)
            fill_agents(agents, sensors, out)
            _check_finite(out)
        deciding = len(out) - int(out.dones.sum())
        result[name] = out[:deciding], out[deciding:]
    return result


def decode_actions(data: bytes, specs: Mapping[str, ActionSpec]) -> dict[str, Actions]:
    """Decode a ``UnityRLInputProto`` into each behaviour's actions, a row per deciding agent."""
    result = {}
    for name, spec, batch in _entries(messages.Reply, data, specs):
        with _naming(name):
            check_size(len(batch.actions) * row_bytes((), spec))
            result[name] = read_actions(batch.actions[:], spec)
    return result


def fill_agents(agents: Sequence[Any], specs: Sequence[ObservationSpec], out: Agents) -> None:
    """Fill ``out``, which starts as zeros. A mask of the wrong length forbids nothing."""
    if not agents:
        return
    for name, field in _COLUMNS.items():
        array = getattr(out, name)
        array[:] = np.fromiter(map(attrgetter(field), agents), array.dtype, len(agents))
    if width := out.masks.shape[1]:
        rows = np.flatnonzero(_lengths(map(attrgetter("mask"), agents)) == width).tolist()
        out.masks[rows] = np.reshape([agents[row].mask[:] for row in rows], (-1, width))
    seen: list[bytes] = []
    for row, agent in enumerate(agents):
        given = agent.observations[:]
        if len(given) != len(specs):
            raise RowError(row, f"it has {len(given)} observations, not {len(specs)} as before")
        seen += given
    for place, spec in enumerate(specs):
        try:
            observations.decode(seen[place :: len(specs)], spec, out.observations[place])
        except RowError as error:
            raise RowError(error.row, f"observation {place}: {error.message}") from error


def read_actions(actions: Sequence[Any], spec: ActionSpec) -> Actions:
    """Read the usual encodings in bulk from their bytes, and the few other rows one by one."""
    width = spec.continuous + len(spec.branches)
    continuous, discrete, old = (list(map(attrgetter(field), actions)) for field in _ACTION_FIELDS)
    floats, ints, olds = map(_lengths, (continuous, discrete, old))
    is_old = (floats + ints == 0) & (olds == 4 * width) & (olds > 0)
    # Below 128, an integer is its own single byte.
    is_new = (floats == 4 * spec.continuous) & (ints == len(spec.branches)) & (floats + ints > 0)
    is_new &= np.fromiter(map(bytes.isascii, discrete), bool)
    values = np.zeros((len(actions), width))
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN.
        values[is_old] = _rows(old, is_old, "<f4", width)
        values[is_new, : spec.continuous] = _rows(continuous, is_new, "<f4", spec.continuous)
    values[is_new, spec.continuous :] = _rows(discrete, is_new, "u1", len(spec.branches))
    present = is_old | is_new
    for row in np.flatnonzero(~present).tolist():
        try:
            if found := _action_values(actions[row].SerializeToString(), spec):
                values[row], present[row] = found, True
        except InputError as error:
            raise RowError(row, error.message) from error
    chosen = values[:, spec.continuous :]
    rows = np.nonzero(~(abs(chosen) <= 2**31))[0]  # Negated, so that NaN is caught too.
    if rows.size:
        raise RowError(int(rows[0]), "a discrete action is not a 32-bit integer")
    return Actions(
        values[:, : spec.continuous].astype(np.float32), chosen.astype(np.int64), present
    )


def _lengths(items: Iterable[Sized]) -> NDArray[np.intp]:
    return np.fromiter(map(len, items), np.intp)


def _rows(runs: list[bytes], wanted: NDArray[np.bool_], dtype: str, width: int) -> NDArray[Any]:
    data = b"".join(compress(runs, wanted.tolist()))
    return np.frombuffer(data, dtype).reshape(wanted.sum(), width)


def _action_values(data: bytes, spec: ActionSpec) -> list[float]:
    """Return the continuous values and then the discrete ones, as the deprecated field has them."""
    action = messages.parse(messages.Action, data, "its action")
    continuous, discrete = action.continuous[:], action.discrete[:]
    if not continuous and not discrete:
        values = action.old_values[:]
        continuous, discrete = values[: spec.continuous], values[spec.continuous :]
    sizes = len(continuous), len(discrete)
    if sizes != (spec.continuous, len(spec.branches)) and any(sizes):
        raise InputError(
            f"it has {sizes[0]} continuous and {sizes[1]} discrete actions, "
            f"not {spec.continuous} and {len(spec.branches)}"
        )
    return [*continuous, *discrete]


def _entries(
    kind: Any, data: bytes, specs: Mapping[str, ActionSpec]
) -> Iterator[tuple[str, ActionSpec, Any]]:
    for entry in messages.parse(kind, data, "the step").entries:
        name = messages.text(entry.behavior)
        if name not in specs:
            raise InputError(f"no action spec was given for the behaviour {name!r}")
        yield name, specs[name], entry.batch


def _check_finite(agents: Agents) -> None:
    """Refuse NaN and infinity as the trainer does, which is everywhere but in images."""
    for name, array in agents.arrays().items():
        if array.dtype.kind == "f" and array.ndim < 4 and not np.isfinite(array).all():
            raise RowError(
                int(np.argwhere(~np.isfinite(array))[0, 0]), f"NaN or infinity in {name}"
            )


@contextmanager
def _naming(behavior: str, agents: Sequence[Any] = ()) -> Iterator[None]:
    """Put the behaviour and the agent into the message of a ``RowError``."""
    try:
        yield
    except RowError as error:
        place = f"agent {agents[error.row].id}" if agents else f"row {error.row}"
        raise InputError(f"{place} of {behavior!r}: {error.message}") from error
