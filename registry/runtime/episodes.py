"""Take a policy through episodes, in a worker: sensors, generators, appliers and memory.

A step's file holds a batch of agents' observations. The oracle goes first, and from what it saw
the host adds the expected outputs, with which every release is then compared.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import MismatchError, PolicyError, ShapeError, TensorTypeError
from registry.runtime import names, wire
from registry.runtime.adapters import by_name
from registry.runtime.backend import Backend
from registry.runtime.compare import compare, differs
from registry.runtime.model import Model
from registry.runtime.policy import Policy
from registry.runtime.runner import Decisions, Runner
from registry.runtime.samples import nearest_outputs, read_sample
from registry.runtime.sensors import ArraySensor

Tolerance = tuple[float | None, float | None]
"""``rtol`` and ``atol``."""
_REFUSALS = (PolicyError, ShapeError, TensorTypeError)


def seen_file(step: Path) -> Path:
    return step.with_suffix(".seen")


def record(
    backend: Backend,
    model: Model,
    steps: Sequence[Path],
    options: Mapping[str, Any],
    unoptimized: bool = False,
) -> dict[str, Any] | str:
    """Write what goes in and out at each step. Returns the ``Policy``, or why it was refused."""
    tap = _Tap((backend.without_optimizers() if unoptimized else None) or backend)
    try:
        runner = Runner(tap, model, **options)
        for path, _, made in _decisions(runner, model, steps):
            seen = {"feed": tap.feed, "outputs": made.outputs, "discrete": made.discrete}
            seen_file(path).write_bytes(wire.dumps(seen))
    except _REFUSALS as error:
        return error.message
    return dict(vars(runner.policy))


@dataclass
class Tally:
    """How a release's steps compare with the oracle's. A step is a record's number, from 0."""

    name: str
    policy: Policy
    tolerance: Tolerance
    actions: int = 0
    differing: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For each step with another action, its batch and the difference."""
    mismatch: MismatchError | None = None
    """In the first batch where any output differs."""
    exact: bool = True
    error: float = 0.0

    @property
    def counts(self) -> dict[str, int | None]:
        first = min(self.differing, default=None)
        return {"actions": self.actions, "differing": len(self.differing), "first_step": first}

    def agreement(self, *, drift: bool) -> dict[str, Any]:
        """Or raise. With ``drift``, actions come first, and are all that counts given memory."""
        if drift and self.differing:
            batch, cause = self.differing[min(self.differing)]
            raise MismatchError(cause, detail={"kind": "action", "batch": [self.name, batch]})
        if self.mismatch and not (drift and self.policy.memory):
            raise self.mismatch
        return {"exact": self.exact, "error": self.error}

    def add(self, batch: int, step: Mapping[str, Any], made: Decisions) -> None:
        expected = nearest_outputs(step, made.outputs, *self.tolerance)
        self.actions += len(made.ids)
        try:
            agreement = compare(made.outputs, expected, *self.tolerance)
        except MismatchError as error:
            message = f"{error.message} (in batch {batch} of the {self.name})"
            detail = {**error.detail, "batch": [self.name, batch]}
            self.mismatch = self.mismatch or MismatchError(message, detail=detail)
            self.exact = False
            for row, cause in self._other_actions(step, made, expected):
                self.differing.setdefault(row, (batch, cause))
        else:
            self.exact &= agreement["exact"]
            self.error = max(self.error, agreement["error"])

    def _other_actions(
        self, step: Mapping[str, Any], made: Decisions, expected: Mapping[str, Any]
    ) -> Iterator[tuple[int, str]]:
        policy, deciding = self.policy, np.flatnonzero(~step["done"])
        used = {policy.continuous_output, policy.discrete_output}
        for name, wanted in expected.items():
            plain, actual = names.plain(name), made.outputs.get(name)
            if used.isdisjoint({plain, plain.removeprefix(names.DETERMINISTIC)}):
                continue
            if actual is None or (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
                yield from ((int(x), f"{name} has another form") for x in step["rows"][deciding])
                continue
            actual, wanted = (x.reshape(len(step["ids"]), -1)[deciding] for x in (actual, wanted))
            wrong = differs(actual, wanted, *self.tolerance)
            if policy.api == 2 and plain == policy.discrete_output:
                # These are odds. Another action from the same draw and the same odds is a tie.
                actual, wanted = made.discrete, step["discrete"]
                wrong = (actual != wanted) & wrong.any(axis=1, keepdims=True)
            for row, column in np.argwhere(wrong).tolist():
                cause = f"{name}[{column}] is {actual[row, column]!s}, not {wanted[row, column]!s}"
                yield int(step["rows"][deciding[row]]), cause


def follow(
    backend: Backend,
    model: Model,
    name: str,
    steps: Sequence[Path],
    options: Mapping[str, Any],
    tolerance: Tolerance,
) -> Tally:
    """Run the steps with this backend's own memories, and compare each with the oracle's."""
    try:
        runner = Runner(backend, model, **options)
        tally = Tally(name, runner.policy, tolerance)
        for batch, (_, step, made) in enumerate(_decisions(runner, model, steps)):
            tally.add(batch, step, made)
    except _REFUSALS as error:
        # The oracle ran these very steps, so what does not fit is this backend's output.
        raise MismatchError(error.message, detail={"kind": "shape"}) from error
    return tally


def _decisions(
    runner: Runner, model: Model, steps: Sequence[Path]
) -> Iterator[tuple[Path, dict[str, Any], Decisions]]:
    dtypes = {names.plain(spec.name): spec.dtype for spec in model.inputs}
    for path in steps:
        step = read_sample(path)
        for row, agent in enumerate(step["ids"]):
            values = enumerate(array[row] for array in step["observations"])
            sensors = [ArraySensor(f"{place:05}", x) for place, x in values]
            mask = step["masks"][row] if names.ACTION_MASKS in dtypes else None
            runner.request(agent, sensors, done=step["done"][row], mask=mask)
        extra = {
            name: x.astype(dtypes[name]) for name, x in step["extra"].items() if name in dtypes
        }
        yield path, step, runner.decide(extra)


class _Tap(Backend):
    """Passes everything on, and keeps the latest inputs."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.feed: dict[str, Any] = {}

    def load(self, model: Model) -> Any:
        return self._backend.load(model)

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        self.feed = {name: np.array(array) for name, array in inputs.items()}
        tensors = {name: self._backend.from_numpy(array) for name, array in inputs.items()}
        outputs = by_name(self._backend.run(loaded, tensors))
        return {name: self._backend.to_numpy(tensor) for name, tensor in outputs.items()}
