"""Build small policies in the style of each ML-Agents exporter."""

import math
import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto

from registry.formats.onnx.building import build_model, node
from registry.mlagents.suites.graphs import OPSET

HIDDEN = 6
FILTERS = 2


@dataclass(frozen=True)
class SmallPolicy:
    """A policy with no random operator: its sampled outputs add a fixed ``noise`` weight.

    Eras are ``api3``, ``api2``, ``deprecated`` (only the ``action`` output) and ``tf``, which
    also has ``:0`` names, channel-last images and the inputs that only TensorFlow used.
    """

    sensors: tuple[tuple[int, ...], ...] = ((3,),)
    continuous: int = 0
    branches: tuple[int, ...] = ()
    memory: int = 0
    era: Literal["api3", "api2", "deprecated", "tf"] = "api3"
    old_layout: bool = False

    def model(self) -> bytes:
        return _Graph(self).build()

    def inputs(self) -> dict[str, list[int]]:
        """Return each observation input, with the places of the sensors that feed it."""
        fed: dict[str, list[int]] = {}
        images = iter(range(len(self.sensors)))
        for place, shape in enumerate(self.sensors):
            name = f"obs_{place}"
            if self.era != "api3" and len(shape) == 1:
                name = "vector_observation"
            elif self.era != "api3" and len(shape) == 3:
                name = f"visual_observation_{next(images)}"
            fed.setdefault(name, []).append(place)
        return fed

    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate(self.branches, initial=0)))


def weight(name: str, *dims: int) -> NDArray[np.float32]:
    """Return values in (-1, 1) that depend only on the arguments."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    return random.uniform(-1, 1, dims).astype(np.float32)


class _Graph:
    def __init__(self, policy: SmallPolicy) -> None:
        self.policy, self.tf = policy, policy.era == "tf"
        self.suffix = ":0" if self.tf else ""
        self.nodes: list[NodeProto] = []
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        self.weights: dict[str, Any] = {}

    def build(self) -> bytes:
        policy = self.policy
        parts = [self.encode(name, places) for name, places in policy.inputs().items()]
        if self.tf and policy.memory:
            parts += self.tf_state()
        features = self.op("Concat", *(name for name, _ in parts), axis=1)
        hidden = self.dense("hidden", features, sum(size for _, size in parts), HIDDEN)
        hidden, size = self.op("Mul", hidden, self.op("Sigmoid", hidden)), HIDDEN
        if policy.memory and self.tf:
            hidden = self.tf_memory(hidden)
        elif policy.memory:
            hidden, size = self.lstm(hidden), policy.memory // 2
        if policy.continuous:
            self.continuous(self.dense("mean", hidden, size, policy.continuous))
        if policy.branches:
            self.discrete(self.dense("logits", hidden, size, sum(policy.branches)))
        self.constant("version_number", 3 if policy.era == "api3" else 2)
        self.constant("memory_size", policy.memory)
        return build_model(self.nodes, self.inputs, self.outputs, self.weights, OPSET)

    def encode(self, name: str, places: list[int]) -> tuple[str, int]:
        shapes = [self.policy.sensors[place] for place in places]
        if len(shapes[0]) == 1:
            size = sum(shape[0] for shape in shapes)
            return self.input(name, size), size
        if len(shapes[0]) == 2:
            x, size = self.input(name, *shapes[0]), math.prod(shapes[0])
            if self.policy.old_layout:
                x = self.op("Transpose", x, perm=[0, 2, 1])
            return self.reshape(x, -1, size), size
        channels, height, width = shapes[0]
        if self.tf:
            x = self.op("Transpose", self.input(name, height, width, channels), perm=[0, 3, 1, 2])
        else:
            x = self.input(name, channels, height, width)
        x = self.op("Conv", x, self.weight("kernel", FILTERS, channels, 2, 2), kernel_shape=[2, 2])
        size = FILTERS * (height - 1) * (width - 1)
        return self.reshape(self.op("LeakyRelu", x, alpha=0.1), -1, size), size

    def tf_state(self) -> list[tuple[str, int]]:
        parts = [(self.input("recurrent_in", self.policy.memory), self.policy.memory)]
        if count := len(self.policy.branches):
            parts.append((self.to_float(self.input("prev_action", count, dtype=np.int32)), count))
        return parts

    def tf_memory(self, hidden: str) -> str:
        self.inputs |= dict.fromkeys(["batch_size:0", "sequence_length:0"], (np.int32, [1]))
        ratio = self.op("Div", self.to_float("sequence_length:0"), self.to_float("batch_size:0"))
        memory = self.dense("memory", hidden, HIDDEN, self.policy.memory)
        self.output("recurrent_out", self.op("Sigmoid", memory), self.policy.memory)
        return self.op("Add", hidden, ratio)

    def lstm(self, hidden: str) -> str:
        size = self.policy.memory // 2
        state = self.op("Transpose", self.input("recurrent_in", 1, 2 * size), perm=[1, 0, 2])
        halves = [self.slice(state, 2, start, start + size) for start in (0, size)]
        kernels = [self.weight("w", 1, 4 * size, HIDDEN), self.weight("r", 1, 4 * size, size)]
        reads = [self.reshape(hidden, 1, -1, HIDDEN), *kernels, self.weight("b", 1, 8 * size)]
        self.nodes.append(node("LSTM", [*reads, "", *halves], "all h c", hidden_size=size))
        state = self.op("Transpose", self.op("Concat", "h", "c", axis=2), perm=[1, 0, 2])
        self.output("recurrent_out", state, 1, 2 * size)
        return self.reshape("all", -1, size)

    def continuous(self, mean: str) -> None:
        size = self.policy.continuous
        noise = self.input("epsilon", size) if self.tf else self.weight("noise", size)
        actions = {"continuous_actions": self.op("Add", mean, noise)}
        if self.policy.era == "api3":
            actions["deterministic_continuous_actions"] = mean
        for name, raw in actions.items():
            scaled = self.op("Div", self.op("Clip", raw, min=-3.0, max=3.0), self.value(3))
            self.action(name, scaled, size)

    def discrete(self, logits: str) -> None:
        total, count = sum(self.policy.branches), len(self.policy.branches)
        mask = self.input("action_masks", total)
        penalty = self.op("Mul", self.op("Sub", self.value(1), mask), self.value(1e8))
        masked = self.op("Sub", self.op("Mul", logits, mask), penalty)
        if self.policy.era != "api3":
            odds = self.per_branch("Softmax", masked)
            self.action(
                "discrete_actions", self.op("Log", self.op("Add", odds, self.value(1e-7))), total
            )
            return
        noisy = self.op("Add", masked, self.weight("noise", total))
        for prefix, scores in (("", noisy), ("deterministic_", masked)):
            chosen = self.per_branch("ArgMax", scores)
            self.output(f"{prefix}discrete_actions", chosen, count, dtype=np.int64)
        self.constant("discrete_action_output_shape", [self.policy.branches])

    def per_branch(self, operator: str, x: str) -> str:
        parts = [self.op(operator, self.slice(x, 1, *span), axis=1) for span in self.policy.spans()]
        return self.op("Concat", *parts, axis=1)

    def action(self, name: str, x: str, size: int) -> None:
        if self.policy.era in ("deprecated", "tf"):
            self.constant("is_continuous_control", name == "continuous_actions")
            name = "action"
        self.output(name, x, size)
        if not name.startswith("deterministic"):
            self.constant(f"{name.removesuffix('s')}_output_shape", size)

    def dense(self, name: str, x: str, rows: int, columns: int) -> str:
        return self.op("Gemm", x, self.weight(name, rows, columns), self.weight(name, columns))

    def slice(self, x: str, axis: int, start: int, end: int) -> str:
        return self.op("Slice", x, axes=[axis], starts=[start], ends=[end])

    def reshape(self, x: str, *dims: int) -> str:
        return self.op("Reshape", x, self.value(dims, np.int64))

    def to_float(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def op(self, operator: str, *reads: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, reads, [name], **attributes))
        return name

    def weight(self, name: str, *dims: int) -> str:
        return self.value(weight(name, *dims))

    def value(self, values: Any, dtype: type = np.float32) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = np.array(values, dtype)
        return name

    def input(self, name: str, *dims: int, dtype: type = np.float32) -> str:
        self.inputs[name + self.suffix] = (dtype, ["batch", *dims])
        return name + self.suffix

    def output(self, name: str, x: str, *dims: int, dtype: type = np.float32) -> None:
        """Rename ``x``, which nothing else may read."""
        (producer,) = (candidate for candidate in self.nodes if candidate.output[0] == x)
        producer.output[0] = name + self.suffix
        self.outputs[name + self.suffix] = (dtype, ["batch", *dims])

    def constant(self, name: str, values: Any) -> None:
        array = np.array(values, np.int32) if self.tf else np.array(values, np.float32, ndmin=1)
        self.weights[f"{name}.value"] = array
        self.nodes.append(node("Identity", [f"{name}.value"], [name + self.suffix]))
        self.outputs[name + self.suffix] = (array.dtype, array.shape)
