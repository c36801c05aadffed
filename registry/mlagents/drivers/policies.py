"""Drives the runner through scripted episodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from registry.mlagents.drivers.sending import outcome
from registry.mlagents.runtime import names
from registry.mlagents.runtime.runner import Decisions, Runner
from registry.mlagents.runtime.sensors import ArraySensor
from registry.worker.backend import Backend
from registry.worker.model import Model

Step = Mapping[str, Any]


def play(
    backend: Backend, model: Model, steps: Sequence[Step], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Run the steps. Every other one uses ``decide_batch``, to check that it shares the state."""
    runner = Runner(backend, model, **options)
    seen: dict[str, Any] = {}
    for number, step in enumerate(steps):
        made = runner.decide_batch(**step) if number % 2 else _one_by_one(runner, step)
        for field in ("ids", "continuous", "discrete"):
            seen[f"step {number} {field}"] = getattr(made, field)
        for name, array in made.outputs.items():
            if names.plain(name) == names.RECURRENT_OUT:
                rows = array.reshape(len(step["ids"]), -1)
                seen[f"step {number} memory"] = rows[[not done for done in step["done"]]]
    # An agent whose sensors differ from the others' must be refused.
    odd = [ArraySensor(str(place), [0.0] * 99) for place in range(len(steps[0]["observations"]))]
    return {**seen, "other sensors": outcome(runner.request, 0, odd)}


def _one_by_one(runner: Runner, step: Step) -> Decisions:
    for row, agent in enumerate(step["ids"]):
        sensors = [
            ArraySensor(str(place), array[row]) for place, array in enumerate(step["observations"])
        ]
        mask = step["masks"][row]
        runner.request(
            agent, reversed(sensors), done=step["done"][row], mask=mask if mask.any() else None
        )
    return runner.decide()
