"""Make decision steps with any policy, knowing nothing of it beforehand. Workers run it too."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from registry.mlagents.runtime.runner import Runner
from registry.mlagents.runtime.sensors import ArraySensor
from registry.worker.backend import Backend
from registry.worker.model import Model


def make_decisions(
    backend: Backend,
    model: Model,
    steps: int = 4,
    agents: int = 3,
    seed: int = 0,
    deterministic: bool = False,
    branches: Sequence[int] | None = None,
    old_layout: Collection[str] = (),
) -> dict[str, Any]:
    """Run on seeded observations and masks. After the first step, one agent a step is replaced.

    Returns the fields of the ``Policy``, and ``steps``: each has ``ids``, ``masks``,
    ``continuous`` and ``discrete``, with a row for each agent that decided.
    """
    runner = Runner(
        backend,
        model,
        deterministic=deterministic,
        seed=seed,
        branches=branches,
        old_layout=old_layout,
    )
    policy = runner.policy
    # The legacy generator's stream is the same in every numpy release.
    random = np.random.RandomState(seed)
    masked = any(spec.name.startswith("action_masks") for spec in model.inputs)
    history = []
    for step in range(steps):
        if step:
            runner.request(step - 1, done=True)
        masks = np.zeros((agents, sum(policy.branches)), bool)
        for agent, mask in enumerate(masks, start=step):
            sensors = [
                ArraySensor(f"{place:05}", random.random_sample(shape))
                for place, shape in enumerate(policy.sensor_shapes)
            ]
            start = 0
            for size in policy.branches:
                mask[start + random.randint(size)] = masked and size > 1
                start += size
            runner.request(agent, sensors, mask=mask)
        made = runner.decide()
        actions = {"continuous": made.continuous, "discrete": made.discrete}
        history.append({"ids": made.ids, "masks": masks, **actions})
    return {**vars(policy), "steps": history}
