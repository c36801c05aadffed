"""One decision step for a batch of agents: generate the inputs, run, apply the outputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from registry.errors import PolicyError, ShapeError, TensorTypeError
from registry.mlagents.runtime import appliers, generators, names
from registry.mlagents.runtime.agents import AgentTable, Batch
from registry.mlagents.runtime.inputs import Input, bind, read_inputs
from registry.mlagents.runtime.policy import check_outputs, read_policy
from registry.mlagents.runtime.sensors import Sensor, check_sensors, sort_sensors
from registry.mlagents.runtime.streams import NormalStream, UniformStream
from registry.mlagents.runtime.tensors import Tensor, convert
from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Arrays = Mapping[str, NDArray[Any]]
    Observe = Callable[[Tensor, str], Tensor]
    Mask = NDArray[np.bool_] | None


@dataclass(frozen=True, eq=False)
class Decisions:
    """A row for each agent that is not done, in the order of the requests."""

    ids: NDArray[np.int64]
    continuous: NDArray[np.float32]
    discrete: NDArray[np.int64]
    outputs: Arrays
    """Every output under the model's name for it, with done agents' rows. Valid for one step."""


class _Request(NamedTuple):
    agent: int
    sensors: Sequence[Sensor]
    done: bool
    mask: Mask


class Runner:
    """Runs one policy for many agents, and keeps their memories and previous actions.

    ``branches`` gives the discrete branch sizes where the model does not reveal them.
    ``old_layout`` names the rank-2 inputs of a model exported by mlagents 0.30 or earlier, if
    ``load_model`` has not found them.
    """

    def __init__(
        self,
        backend: Backend,
        model: Model,
        *,
        deterministic: bool = False,
        seed: int = 0,
        branches: Sequence[int] | None = None,
        old_layout: Collection[str] = (),
    ) -> None:
        self._backend, self._model = backend, model
        self._old_layout = set(map(names.plain, old_layout or model.old_layout))
        with self._naming_the_file():
            check_outputs(model)
            self._inputs = read_inputs(model)
            for name in sorted(self._old_layout):
                if name not in self._inputs or len(self._inputs[name].dims) != 3:
                    raise PolicyError(f"it has no rank-2 input {name} to give the old layout")
            self._session = Session(backend, model)
            self.policy = read_policy(self._session, self._inputs, deterministic, branches)
        self._uniform, self._normal = UniformStream(seed), NormalStream(seed)
        self._memories = AgentTable(self.policy.memory, np.float32)
        self._actions = AgentTable(len(self.policy.branches), np.int64)
        self._tensors: dict[str, Tensor] = {}
        self._queue: list[_Request] = []
        self._shapes: tuple[tuple[int, ...], ...] | None = None
        self._bindings: dict[tuple[tuple[int, ...], ...], dict[str, list[int]]] = {}

    def request(
        self,
        agent: int,
        sensors: Iterable[Sensor] = (),
        *,
        done: bool = False,
        mask: ArrayLike | None = None,
    ) -> None:
        """Queue an agent, whose sensors ``decide`` reads. True in ``mask`` forbids an action."""
        # Checked now, so that one bad id cannot cost the whole queue.
        agent = Batch([agent]).ids.item()
        if done:
            self._queue.append(_Request(agent, (), True, None))
            return
        ordered = sort_sensors(sensors)
        forbidden = self._checked_mask(mask)
        if self._shapes is None:
            shapes = tuple(sensor.shape for sensor in ordered)
            self._bind(shapes)
            self._shapes = shapes
        check_sensors(ordered, self._shapes)
        self._queue.append(_Request(agent, ordered, False, forbidden))

    def decide(self, extra: Arrays | None = None) -> Decisions:
        """Decide for the queued agents. ``extra`` feeds inputs by name, in place of a generator."""
        queue, self._queue = self._queue, []
        batch = Batch([item.agent for item in queue], [item.done for item in queue])
        forbidden = None
        if any(item.mask is not None for item in queue):
            free = np.zeros(sum(self.policy.branches), bool)
            forbidden = np.array([free if item.mask is None else item.mask for item in queue])

        def observe(tensor: Tensor, name: str) -> Tensor:
            places = self._bind(self._shapes)[name] if self._shapes else []
            sensors = [[] if item.done else [item.sensors[at] for at in places] for item in queue]
            generators.observations(tensor, batch, sensors)
            return tensor

        return self._step(batch, observe, forbidden, extra or {})

    def decide_batch(
        self,
        ids: ArrayLike,
        observations: Sequence[ArrayLike],
        *,
        done: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        extra: Arrays | None = None,
    ) -> Decisions:
        """Decide for agents given as arrays: one per sensor, in order, with a row per agent."""
        batch = Batch(ids, done)
        arrays = [np.asarray(array) for array in observations]
        for place, array in enumerate(arrays):
            if array.shape[:1] != (len(batch),):
                raise ShapeError(
                    f"observation {place} has shape {list(array.shape)}, "
                    f"not a row for each of {len(batch)} agents"
                )
        binding = self._bind(tuple(array.shape[1:] for array in arrays)) if len(batch) else {}

        def observe(tensor: Tensor, name: str) -> Tensor:
            parts = [arrays[place] for place in binding[name]]
            return generators.observation_arrays(tensor, batch, parts)

        return self._step(batch, observe, self._checked_mask(masks, len(batch)), extra or {})

    def _step(self, batch: Batch, observe: Observe, forbidden: Mask, extra: Arrays) -> Decisions:
        if not len(batch):
            continuous = np.zeros((0, self.policy.continuous), np.float32)
            discrete = np.zeros((0, len(self.policy.branches)), np.int64)
            return Decisions(batch.ids, continuous, discrete, {})
        with self._naming_the_file():
            feeds = self._extra_tensors(extra)
            for name, item in self._inputs.items():
                if name not in feeds:
                    feeds[name] = self._generate(name, item, batch, observe, forbidden)
            results = self._session.run_native(
                {item.spec.name: feeds[name].native for name, item in self._inputs.items()}
            )
            to_numpy = self._backend.to_numpy
            outputs = {name: convert(to_numpy, native) for name, native in results.items()}
            return self._apply(batch, outputs, forbidden)

    def _extra_tensors(self, extra: Arrays) -> dict[str, Tensor]:
        tensors = {}
        for given, values in extra.items():
            name, array = names.plain(given), np.asarray(values)
            if name not in self._inputs:
                raise PolicyError(f"it has no input {given}")
            dtype = self._inputs[name].spec.dtype
            if array.dtype != dtype:
                raise TensorTypeError(f"the input {given} takes {dtype}, not {array.dtype}")
            tensors[name] = Tensor(self._backend, array)
        return tensors

    def _generate(
        self, name: str, item: Input, batch: Batch, observe: Observe, forbidden: Mask
    ) -> Tensor:
        if name not in self._tensors or self._tensors[name].shape.batch != len(batch):
            shape = item.shape_for(len(batch))
            self._tensors[name] = Tensor.zeros(self._backend, shape, item.spec.dtype)
        tensor = self._tensors[name]
        if item.is_observation:
            tensor = observe(tensor, name)
            if name in self._old_layout:
                return Tensor(self._backend, tensor.shape.old_layout(tensor.floats()))
            return tensor
        match item.role:
            case names.ACTION_MASKS:
                generators.action_mask(tensor, forbidden)
            case names.RECURRENT_IN:
                generators.recurrent_input(tensor, batch, self._memories)
            case names.PREVIOUS_ACTION:
                generators.previous_action(tensor, batch, self._actions)
            case names.EPSILON:
                generators.epsilon(tensor, self._normal)
            case names.BATCH_SIZE:
                generators.batch_size(tensor, batch)
            case names.SEQUENCE_LENGTH:
                generators.sequence_length(tensor)
            case _:
                raise PolicyError(f"nothing generates the input {name}", hint="Feed it as `extra`.")
        return tensor

    def _apply(self, batch: Batch, outputs: Arrays, forbidden: Mask) -> Decisions:
        policy, count = self.policy, len(batch.deciding)
        continuous, discrete = np.empty((count, 0), np.float32), np.empty((count, 0), np.int64)
        arrays = {names.plain(name): array for name, array in outputs.items()}

        def fetch(name: str, width: int) -> Tensor:
            tensor = Tensor(self._backend, arrays[name])
            if (tensor.shape.batch, tensor.shape.row_size) != (len(batch), width):
                raise PolicyError(
                    f"the output {name} has shape {list(tensor.shape.dims)}, "
                    f"not {width} values for each of {len(batch)} agents"
                )
            return tensor

        if policy.continuous_output:
            tensor = fetch(policy.continuous_output, policy.continuous)
            continuous = appliers.continuous(tensor, batch)
        if policy.discrete_output and policy.api == 2:
            logits = fetch(policy.discrete_output, sum(policy.branches))
            discrete = appliers.legacy_discrete(
                logits, batch, policy.branches, self._uniform, forbidden
            )
        elif policy.discrete_output:
            discrete = appliers.discrete(fetch(policy.discrete_output, len(policy.branches)), batch)
        if policy.memory:
            appliers.memory(fetch(names.RECURRENT_OUT, policy.memory), batch, self._memories)
        if names.PREVIOUS_ACTION in self._inputs:
            self._actions.remember(batch, discrete)
        return Decisions(batch.ids[batch.deciding], continuous, discrete, outputs)

    def _bind(self, shapes: tuple[tuple[int, ...], ...]) -> dict[str, list[int]]:
        if shapes not in self._bindings:
            with self._naming_the_file():
                self._bindings[shapes] = bind(self._inputs, self.policy.api, shapes)
        return self._bindings[shapes]

    def _checked_mask(self, mask: ArrayLike | None, *rows: int) -> Mask:
        if mask is None or not np.size(mask):
            return None
        forbidden = generators.checked_mask(mask, (*rows, sum(self.policy.branches)))
        if self.policy.api > 2 and names.ACTION_MASKS not in self._inputs and forbidden.any():
            raise PolicyError("it has no input action_masks to obey a mask", file=self._model.path)
        return forbidden

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except PolicyError as error:
            error.file = error.file or str(self._model.path)
            raise
