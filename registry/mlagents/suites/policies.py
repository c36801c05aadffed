"""Whole episodes through small policies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from registry.hooks import Case
from registry.mlagents.suites.graphs import driven_case
from registry.mlagents.suites.policy_oracle import Oracle
from registry.mlagents.suites.small_policy import SmallPolicy

# The agents of each step; a negative number is that agent's done row.
_EPISODES = [
    [10, 20, 30],
    [30, 10, 20],  # in another order, and the same batch size
    [-20, 40, 10],  # 20 finishes, 40 joins and 30 sits out
    [20, -10, 10, 30],  # 20 is back, and 10 finishes and starts again at once
    [],
    [-40],
    [40, 30, 20, 10],
]
# No discrete choice may be closer than this, or a backend's rounding could change it.
_MARGIN = 0.01


def cases() -> Iterator[Case]:
    yield episode("continuous", SmallPolicy(((3,), (2,)), continuous=2))
    yield episode("discrete", SmallPolicy(branches=(3, 2)))
    hybrid = SmallPolicy(continuous=2, branches=(2, 3))
    yield episode("hybrid", hybrid)
    yield episode("deterministic", hybrid, deterministic=True)
    yield episode("masked", SmallPolicy(branches=(4, 3)), masked=True)
    yield episode("recurrent", replace(hybrid, memory=8), masked=True)
    yield episode("visual", SmallPolicy(((3, 3, 4), (2,)), continuous=2))
    entities = SmallPolicy(((2,), (3, 2)), continuous=2)
    yield episode("entities", entities)
    yield episode("entities-old-layout", replace(entities, old_layout=True), old_layout=["obs_1"])
    mixed = ((2,), (1, 2, 3), (2, 2), (1,), (2, 2, 2))
    yield episode("api-2-hybrid", replace(hybrid, sensors=mixed, era="api2"), masked=True, seed=3)
    yield episode("deprecated-continuous", SmallPolicy(continuous=2, era="deprecated"))
    yield episode("deprecated-discrete", SmallPolicy(branches=(3, 2), era="deprecated"))
    tf = SmallPolicy(((2,), (3, 2, 3)), continuous=3, era="tf")
    yield episode("tensorflow-continuous", tf, seed=5)
    tf = SmallPolicy(branches=(3, 2), memory=4, era="tf")
    yield episode("tensorflow-recurrent", tf, masked=True, branches=[3, 2])


def episode(name: str, policy: SmallPolicy, masked: bool = False, **options: Any) -> Case:
    """Build a case from the first random observations that leave no discrete choice close.

    ``options`` go to the runner.
    """
    for attempt in range(100):
        random = np.random.default_rng(attempt)
        steps = [_step(policy, agents, masked, random) for agents in _EPISODES]
        oracle = Oracle(policy, options.get("deterministic", False), options.get("seed", 0))
        expected: dict[str, Any] = {}
        for number, step in enumerate(steps):
            for field, values in oracle.step(**step).items():
                expected[f"step {number} {field}"] = values
        if oracle.margin > _MARGIN:
            break
    else:
        raise AssertionError(f"the policy of {name} always has a close choice")
    expected["other sensors"] = "ShapeError"
    model = policy.model()
    case = driven_case("policies", name, "play", model, expected, steps=steps, options=options)
    return replace(case, oracle="a numpy calculation, one agent at a time")


def _step(
    policy: SmallPolicy, agents: list[int], masked: bool, random: np.random.Generator
) -> dict[str, Any]:
    masks = np.zeros((len(agents), sum(policy.branches)), bool)
    # The first agent has no mask, and each other loses an action in every branch.
    if masked:
        for mask in masks[1:]:
            mask[[random.integers(start, end) for start, end in policy.spans()]] = True
    return {
        "ids": [abs(agent) for agent in agents],
        "done": [agent < 0 for agent in agents],
        "observations": [
            random.uniform(-1, 1, (len(agents), *shape)).astype(np.float32)
            for shape in policy.sensors
        ],
        "masks": masks,
    }
