"""Write the example game's binary files: ``python make_policies.py GAME``.

The policies are untrained, but have the inputs and outputs that mlagents exports.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from registry.recordings import ActionSpec, AgentInfo, DemoWriter
from registry.runtime import ArraySensor

HEAD = '<ir_version: 4, opset_import: ["" : 9]>'
CONSTANTS = """
    version_number = Constant<value = float[1] {3}>()
    memory_size = Constant<value = float[1] {0}>()
"""
RUNNER = """
runner (float[batch, 4] obs_0) => (
    float[1] version_number, float[1] memory_size,
    float[batch, 2] continuous_actions, float[1] continuous_action_output_shape
) {
    CONSTANTS
    continuous_action_output_shape = Constant<value = float[1] {2}>()
    weights = Constant<value = float[4, 2] {0.5, -0.2, 0.1, 0.7, -0.6, 0.3, 0.2, -0.4}>()
    sums = MatMul(obs_0, weights)
    continuous_actions = Tanh(sums)
}
"""
COLLECTOR = """
collector (float[batch, 6, 3] obs_0, float[batch, 5] action_masks) => (
    float[1] version_number, float[1] memory_size,
    int64[batch, 1] discrete_actions, float[1, 1] discrete_action_output_shape
) {
    CONSTANTS
    discrete_action_output_shape = Constant<value = float[1, 1] {5}>()
    COINS
    weights = Constant<value = float[3, 5] {1, -1, 0, 0, 2, 0, 0, 1, -1, 1, -2, 1, 2, 1, -3}>()
    mean = ReduceMean<axes = [1], keepdims = 0>(coins)
    sums = MatMul(mean, weights)
    scores = Sigmoid(sums)
    allowed = Mul(scores, action_masks)
    discrete_actions = ArgMax<axis = 1>(allowed)
}
"""
# Up to 0.30, mlagents starts by undoing the order in which Barracuda stores a buffer.
FOR_BARRACUDA = """
    swapped = Transpose<perm = [0, 2, 1]>(obs_0)
    shape = Constant<value = int64[3] {-1, 6, 3}>()
    coins = Reshape(swapped, shape)
"""


def write_policy(path, graph):
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(HEAD + graph.replace("CONSTANTS", CONSTANTS)), path)


def write_demo(path, shape, actions):
    """Four episodes of a player who acts at random."""
    random = np.random.default_rng(0)
    with DemoWriter(path, actions, overwrite=True) as demo:
        for step in range(100):
            sensor = ArraySensor("sensor", random.uniform(-1, 1, shape))
            moves = random.uniform(-1, 1, actions.continuous)
            choices = [random.integers(size) for size in actions.branches]
            demo.write(AgentInfo([sensor], done=step % 25 == 24), moves, choices)


if __name__ == "__main__":
    game = Path(sys.argv[1])
    runner, collector = game / "Assets/Runner", game / "Assets/Collector"
    write_policy(runner / "Runner.onnx", RUNNER)
    write_policy(collector / "Collector.onnx", COLLECTOR.replace("COINS", FOR_BARRACUDA))
    retrained = COLLECTOR.replace("COINS", "coins = Identity(obs_0)")
    write_policy(game / "results/Collector.onnx", retrained)
    write_demo(runner / "Runner.demo", (4,), ActionSpec(2, ()))
    write_demo(collector / "Collector.demo", (6, 3), ActionSpec(0, (5,)))
