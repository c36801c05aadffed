"""What a small policy must decide, worked out one agent at a time and without the runtime."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.mlagents.suites.dotnet import uniforms
from registry.mlagents.suites.small_policy import FILTERS, HIDDEN, SmallPolicy, weight

Vector = NDArray[np.float64]


class Oracle:
    """``margin`` is how far the closest discrete choice was from going the other way."""

    def __init__(self, policy: SmallPolicy, deterministic: bool = False, seed: int = 0) -> None:
        self.policy, self.deterministic = policy, deterministic
        self.draws, self.normals = uniforms(seed), _normals(seed)
        self.memories: dict[int, Vector] = {}
        self.previous: dict[int, list[int]] = {}
        self.margin = math.inf

    def step(
        self,
        ids: Sequence[int],
        done: Sequence[bool],
        observations: Sequence[NDArray[Any]],
        masks: NDArray[np.bool_],
    ) -> Mapping[str, NDArray[Any]]:
        """Decide one step. An id may recur only after its done row."""
        policy, deciding, continuous, discrete = self.policy, [], [], []
        for row, agent in enumerate(ids):
            # Every row uses up noise, as the model computes them all.
            epsilon = np.array([next(self.normals) for _ in range(policy.continuous)])
            if done[row]:
                self.memories.pop(agent, None)
                self.previous.pop(agent, None)
                continue
            hidden = self._hidden(agent, [array[row] for array in observations], len(ids))
            self.previous[agent] = self._discrete(hidden, masks[row])
            deciding.append(agent)
            continuous.append(self._continuous(hidden, epsilon))
            discrete.append(self.previous[agent])
        made: dict[str, NDArray[Any]] = {
            "ids": np.array(deciding, np.int64),
            "continuous": np.array(continuous, "f").reshape(len(deciding), policy.continuous),
            "discrete": np.array(discrete, np.int64).reshape(len(deciding), len(policy.branches)),
        }
        if policy.memory and deciding:
            made["memory"] = np.array([self.memories[agent] for agent in deciding], np.float32)
        return made

    def _hidden(self, agent: int, seen: Sequence[NDArray[Any]], batch: int) -> Vector:
        policy = self.policy
        parts = []
        for places in policy.inputs().values():
            parts += [_encode(seen[place]) for place in places]
        memory = self.memories.get(agent, np.zeros(policy.memory))
        if policy.era == "tf" and policy.memory:
            parts += [memory, np.array(self.previous.get(agent, [0] * len(policy.branches)))]
        hidden = _dense("hidden", np.concatenate(parts), HIDDEN)
        hidden = hidden * _sigmoid(hidden)
        if not policy.memory:
            return hidden
        if policy.era == "tf":
            self.memories[agent] = _sigmoid(_dense("memory", hidden, policy.memory))
            return hidden + 1 / batch
        self.memories[agent] = _lstm(hidden, memory)
        return self.memories[agent][: policy.memory // 2]

    def _continuous(self, hidden: Vector, epsilon: Vector) -> Vector:
        action = _dense("mean", hidden, self.policy.continuous)
        if not self.deterministic:
            action += epsilon if self.policy.era == "tf" else weight("noise", len(action))
        return np.clip(action, -3, 3) / 3

    def _discrete(self, hidden: Vector, forbidden: NDArray[np.bool_]) -> list[int]:
        logits = _dense("logits", hidden, sum(self.policy.branches))
        if self.policy.era == "api3" and not self.deterministic:
            logits += weight("noise", len(logits))
        logits[forbidden] = -np.inf
        return [self._choose(logits[start:end]) for start, end in self.policy.spans()]

    def _choose(self, logits: Vector) -> int:
        if self.policy.era == "api3":
            *_, second, best = sorted([-np.inf, *logits])
            self.margin = min(self.margin, best - second)
            return int(np.argmax(logits))
        shares, draw = np.cumsum(np.exp(logits)) / np.exp(logits).sum(), next(self.draws)
        edges = shares[(shares > 0) & (shares < shares[-1])]
        self.margin = abs(edges - draw).min(initial=self.margin)
        return int((shares < draw).sum())


def _encode(observation: NDArray[Any]) -> Vector:
    if observation.ndim < 3:
        return observation.reshape(-1).astype(np.float64)
    channels, height, width = observation.shape
    kernels = weight("kernel", FILTERS, channels, 2, 2)
    features = []
    for kernel, top, left in product(kernels, range(height - 1), range(width - 1)):
        total = (kernel * observation[:, top : top + 2, left : left + 2]).sum(dtype=np.float64)
        features.append(total if total > 0 else 0.1 * total)
    return np.array(features)


def _dense(name: str, x: Vector, size: int) -> Vector:
    return x @ weight(name, len(x), size) + weight(name, size)


def _lstm(x: Vector, memory: Vector) -> Vector:
    """Run one step of an LSTM, whose memory is the hidden state and then the cell state."""
    hidden, cell = np.split(memory, 2)
    size = len(cell)
    gates = weight("w", 4 * size, HIDDEN) @ x + weight("r", 4 * size, size) @ hidden
    enter, leave, keep, fresh = np.split(gates + weight("b", 2, 4 * size).sum(axis=0), 4)
    cell = _sigmoid(keep) * cell + _sigmoid(enter) * np.tanh(fresh)
    return np.concatenate([_sigmoid(leave) * np.tanh(cell), cell])


def _sigmoid(x: Vector) -> Vector:
    return np.asarray(1 / (1 + np.exp(-x)))


def _normals(seed: int) -> Iterator[float]:
    draws = uniforms(seed)
    while True:
        u, v = 2 * next(draws) - 1, 2 * next(draws) - 1
        square = u * u + v * v
        if 0 < square < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            yield from (v * scale, u * scale)
