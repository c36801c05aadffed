"""Runs inside mlagents' environment: calls come as JSON on stdin, and results go to stdout."""

# ruff: noqa: E402

import hashlib
import json
import sys
import time
import timeit
from unittest.mock import MagicMock

stand_in = sys.modules["mlagents.torch_utils"] = MagicMock()
stand_in.nn.Module = stand_in.torch.nn.Module = object

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.demo_loader import demo_to_buffer, load_demonstration
from mlagents_envs.communicator_objects.brain_parameters_pb2 import (
    BrainParametersProto,
)
from mlagents_envs.communicator_objects.observation_pb2 import ObservationProto
from mlagents_envs.communicator_objects.unity_rl_input_pb2 import UnityRLInputProto
from mlagents_envs.communicator_objects.unity_rl_output_pb2 import UnityRLOutputProto
from mlagents_envs.rpc_utils import behavior_spec_from_proto, steps_from_proto


def steps(infos, spec):
    deciding, terminal = steps_from_proto(infos, spec)
    masks = deciding.action_mask and np.concatenate(deciding.action_mask, axis=1)
    return [
        {**columns(deciding), "masks": masks},
        {**columns(terminal), "max_step_reached": terminal.interrupted},
    ]


def columns(group):
    return {
        **{f"obs_{place}": array for place, array in enumerate(group.obs)},
        "ids": group.agent_id,
        "rewards": group.reward,
        "group_ids": group.group_id,
        "group_rewards": group.group_reward,
    }


def actions(messages):
    return {
        "continuous_actions": [list(message.continuous_actions) for message in messages],
        "discrete_actions": [list(message.discrete_actions) for message in messages],
    }


def demo(path):
    spec, pairs, _ = load_demonstration(path)
    return {
        "actions": [spec.action_spec.continuous_size, spec.action_spec.discrete_branches],
        "sensors": [
            [x.name, x.shape, x.dimension_property, x.observation_type.name]
            for x in spec.observation_specs
        ],
        "steps": steps([pair.agent_info for pair in pairs], spec),
        "taken": actions([pair.action_info for pair in pairs]),
    }


def digests(path):
    """Of each float sensor's rows, the deciding ones first; for files too large to send back."""
    groups = demo(path)["steps"]
    names = [name for name in groups[0] if name.startswith("obs_") or name in ("ids", "rewards")]
    return {
        name: hashlib.sha256(b"".join(group[name].tobytes() for group in groups)).hexdigest()
        for name in names
    }


def buffer(path):
    _, filled = demo_to_buffer(path, 1)
    keys = (BufferKey.ENVIRONMENT_REWARDS, BufferKey.CONTINUOUS_ACTION, BufferKey.DISCRETE_ACTION)
    return [np.array([np.array(row) for row in filled[key]]) for key in keys]


def step(text, branches):
    brain = BrainParametersProto(vector_action_size_deprecated=branches)
    batches = UnityRLOutputProto.FromString(bytes.fromhex(text)).agentInfos
    return {
        name: steps(batch.value, behavior_spec_from_proto(brain, batch.value[0]))
        for name, batch in batches.items()
    }


def reply(text):
    batches = UnityRLInputProto.FromString(bytes.fromhex(text)).agent_actions
    return {name: actions(batch.value) for name, batch in batches.items()}


def seconds(function, repeat):
    return min(timeit.repeat(function, "import gc; gc.enable()", time.process_time, repeat, 1))


def time_arrays(path, repeat):
    def load():
        spec, pairs, _ = load_demonstration(path)
        steps_from_proto([pair.agent_info for pair in pairs], spec)

    return seconds(load, repeat)


def time_buffer(path, repeat):
    return seconds(lambda: demo_to_buffer(path, 1), repeat)


def time_extend(shape, repeat):
    image = np.random.default_rng(0).random(shape, np.float32)
    return seconds(
        lambda: ObservationProto().float_data.data.extend(image.ravel().tolist()), repeat
    )


if __name__ == "__main__":
    results = [globals()[name](*arguments) for name, *arguments in json.load(sys.stdin)]
    json.dump(results, sys.stdout, default=np.ndarray.tolist)
