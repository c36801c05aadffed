"""Demos built byte by byte from the format's description, and one that uses the whole writer."""

import io
import struct

import numpy as np
from PIL import Image

from registry.recordings import ActionSpec, AgentInfo, DemoWriter, Encoder
from registry.runtime import ArraySensor, TextureSensor


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    return varint(number << 3 | 2) + framed(value)


def framed(message):
    return varint(len(message)) + message


def ints(number, values):
    return field(number, b"".join(map(varint, values)))


def floats(number, values):
    return field(number, np.asarray(values, "<f4").tobytes())


def observation(shape, values=None, *, png=None, mapping=(), properties=()):
    data = field(4, floats(1, values)) if png is None else field(2, 1) + field(3, png)
    return ints(1, shape) + data + ints(5, mapping) + ints(6, properties)


def record(*observations, agent=b"", action=b""):
    return field(1, agent + b"".join(field(13, x) for x in observations)) + field(2, action)


def brain(continuous=0, branches=()):
    return field(9, field(1, continuous) + field(2, len(branches)) + ints(3, branches))


def demo(records, parameters=b"", *, steps=None, version=1, name=b"test", trailer=False):
    metadata = field(1, version) + field(2, name)
    metadata += field(3, len(records) if steps is None else steps)
    body = b"".join(map(framed, [parameters, *records]))
    return framed(metadata).ljust(33, b"\0") + body + (metadata if trailer else b"")


def png_of(pixels, mode=None):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).convert(mode).save(file, "PNG")
    return file.getvalue()


SPEC = ActionSpec(2, (3, 200))


def pixels_at(step):
    return (np.arange(4 * 5 * 3).reshape(4, 5, 3) * 7 + step).astype(np.uint8)


def agent_at(step):
    return AgentInfo(
        [
            ArraySensor("vector", np.arange(3) + step / 4),
            TextureSensor("gray", pixels_at(step), grayscale=True),
            ArraySensor("entities", np.arange(6).reshape(2, 3) - step),
            TextureSensor("camera", pixels_at(step)),
        ],
        id=step // 3 - 1,
        reward=step / 2,
        done=step % 3 == 2,
        max_step_reached=step == 5,
        mask=np.arange(203) == step if step % 2 else None,
        group_id=step,
        group_reward=-step,
    )


def action_at(step):
    return [step / 8, -1], [step % 3, step * 30 % 200]


def write_sample(path, count=7, **encoding):
    with DemoWriter(path, SPEC, name="sample", encoder=Encoder(**encoding)) as writer:
        for step in range(count):
            writer.write(agent_at(step), *action_at(step))
    return path


def sample_arrays(count=7):
    """What ``write_sample`` should read as, worked out without the library."""
    steps = np.arange(count)
    camera = np.stack([pixels_at(step)[::-1].transpose(2, 0, 1) for step in steps]) / 255
    return {
        "obs_0": camera,
        "obs_1": np.arange(6).reshape(2, 3) - steps[:, None, None],
        "obs_2": camera.mean(axis=1, keepdims=True),
        "obs_3": np.arange(3) + steps[:, None] / 4,
        "ids": steps // 3 - 1,
        "rewards": steps / 2,
        "dones": steps % 3 == 2,
        "max_step_reached": steps == 5,
        "masks": (np.arange(203) == steps[:, None]) & (steps[:, None] % 2 == 1),
        "group_ids": steps,
        "group_rewards": -steps,
        "continuous_actions": np.array([action_at(step)[0] for step in steps]),
        "discrete_actions": np.array([action_at(step)[1] for step in steps]),
        "has_action": np.ones(count, bool),
    }


def assert_arrays(found, expected, rows=slice(None)):
    """Every array that was found is as expected, but for float32 rounding."""
    assert found
    for name, values in found.items():
        assert np.shape(values) == expected[name][rows].shape, name
        np.testing.assert_allclose(values, expected[name][rows], 0, 1e-7, err_msg=name)
