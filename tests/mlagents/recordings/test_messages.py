import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import descriptor_pool
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import registry.recordings
from registry import load_backend
from registry.errors import InputError, ShapeError
from registry.recordings import (
    ActionSpec,
    AgentInfo,
    Encoder,
    decode_actions,
    decode_step,
    encode_actions,
)
from registry.runtime import (
    ArraySensor,
    ObservationWriter,
    Sensor,
    Shape,
    StackingSensor,
    Tensor,
    TextureSensor,
)
from tests.helpers.demos import SPEC, agent_at, assert_arrays, pixels_at, sample_arrays


def sent(sensor, encoder):
    deciding, _ = decode_step(encoder.step({"b": [AgentInfo([sensor])]}), {"b": ActionSpec()})["b"]
    return deciding.observations[0][0]


@given(
    arrays(np.float32, array_shapes(max_dims=3, min_side=0), elements=st.floats(-9, 9, width=32)),
    st.booleans(),
)
def test_a_list_a_tensor_and_a_message_agree(values, last):
    sensor = ArraySensor("s", values)
    flat = np.zeros(values.size, np.float32)
    sensor.write(ObservationWriter.for_buffer(flat, sensor.shape, channels_last=last))
    tensor = Tensor.zeros(load_backend("reference"), Shape.of(2, sensor.shape, last))
    sensor.write(ObservationWriter.for_tensor(tensor, 1))
    message = sent(sensor, Encoder(channels_last=last))
    expected = values.transpose(1, 2, 0) if last and values.ndim == 3 else values
    assert message.shape == expected.shape
    assert flat.tobytes() == tensor.floats()[1].tobytes() == message.tobytes() == expected.tobytes()


def test_cells_that_a_sensor_skips_are_zero():
    class Pointer(Sensor):
        def write(self, writer):
            writer[self.place] = 1
            return 3

    sensor, encoder = Pointer("s", (3,)), Encoder()
    for sensor.place in range(3):
        assert sent(sensor, encoder).tolist() == np.eye(3)[sensor.place].tolist()


@pytest.mark.parametrize("grayscale", [False, True])
def test_a_stack_is_the_same_compressed(grayscale):
    cameras = [TextureSensor("camera", pixels_at(0), grayscale) for _ in range(2)]
    plain, compressed = (StackingSensor(camera, 3) for camera in cameras)
    for step in range(4):
        for camera in cameras:
            camera.pixels = pixels_at(step * 9)
        expected = sent(plain, Encoder())
        assert expected[0].any() == (step >= 2)
        np.testing.assert_allclose(sent(compressed, Encoder(png=True)), expected, atol=1e-7)
        plain.update()
        compressed.update()


def test_a_step_splits_into_deciding_and_terminal_agents():
    data = Encoder(png=True).step({"a": map(agent_at, range(7)), "b": [agent_at(0)], "c": []})
    steps, expected = decode_step(data, dict.fromkeys("abc", SPEC)), sample_arrays()
    assert_arrays(steps["a"][0].arrays(), expected, ~expected["dones"])
    assert_arrays(steps["a"][1].arrays(), expected, expected["dones"])
    assert steps["b"][1].observations[0].shape == (0, 3, 4, 5)
    assert list(map(len, steps["c"])) == [0, 0]


def test_a_steps_actions():
    expected = sample_arrays()
    given = expected["continuous_actions"], expected["discrete_actions"]
    assert_arrays(vars(decode_actions(encode_actions({"a": given}), {"a": SPEC})["a"]), expected)
    with pytest.raises(ShapeError, match="a row per agent"):
        encode_actions({"a": (given[0], given[1][:2])})
    with pytest.raises(InputError, match="row 0 of 'a': it has 2 continuous"):
        decode_actions(encode_actions({"a": given}), {"a": ActionSpec(1)})


def test_bad_steps():
    encoder, agent = Encoder(), AgentInfo([ArraySensor("s", [1])], id=4)
    with pytest.raises(ShapeError, match="other agents have"):
        encoder.step({"a": [agent, AgentInfo([ArraySensor("s", [1, 2])])]})
    for bad, message in (
        ({"a": [agent, replace(agent, id=9, reward=np.inf)]}, "agent 9 of 'a': .* in rewards"),
        ({"a": [replace(agent, sensors=[ArraySensor("s", [np.nan])])]}, "agent 4 .* in obs_0"),
        ({"b": [agent]}, "no action spec was given for the behaviour 'b'"),
    ):
        with pytest.raises(InputError, match=message):
            decode_step(encoder.step(bad), {"a": SPEC})
    with pytest.raises(InputError, match="not a valid message"):
        decode_step(b"\x12\x7f", {})


def test_nothing_enters_the_default_pool():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindFileByName(
            registry.mlagents.recordings.messages.Agent.DESCRIPTOR.file.name
        )


def test_the_public_names_load_on_first_use():
    assert all(callable(getattr(registry.recordings, x)) for x in registry.recordings.__all__)
    script = (
        "import sys, registry.recordings as r; assert 'numpy' not in sys.modules; r.read_demo\n"
        "assert not {'PIL', 'torch', 'onnx', 'registry.runtime'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
