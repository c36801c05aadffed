import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import InputError, ShapeError
from registry.runtime import (
    ArraySensor,
    BufferSensor,
    ObservationWriter,
    StackingSensor,
    TextureSensor,
    VectorSensor,
    sort_sensors,
)


def observe(sensor):
    values = np.full(sensor.shape, np.nan, np.float32)
    assert sensor.write(ObservationWriter.for_buffer(values)) == values.size
    return values


def decode(sensor):
    """As the trainer does with the PNGs."""
    channels = np.concatenate(sensor.textures(), axis=2).transpose(2, 0, 1) / 255
    mapping = np.array(sensor.channel_mapping)
    return np.array([channels[mapping == c].mean(axis=0) for c in range(sensor.shape[0])])


@given(st.booleans(), st.integers(1, 3), st.lists(st.booleans(), max_size=5))
def test_stacked_textures_decode_to_what_is_written(grayscale, frames, resets):
    random = np.random.default_rng(0)
    camera = TextureSensor("camera", np.zeros((2, 3, 4), np.uint8), grayscale)
    stack = StackingSensor(camera, frames)
    for reset in resets:
        camera.pixels[:] = random.integers(0, 256, camera.pixels.shape)
        np.testing.assert_allclose(decode(stack), observe(stack), atol=1e-6)
        stack.reset() if reset else stack.update()


def test_empty_frames_have_as_many_images_as_full_ones():
    class Grid(ArraySensor):
        def textures(self):
            return [np.full((1, 1, 3), 255, np.uint8)] * 2

    stack = StackingSensor(Grid("grid", np.ones((4, 1, 1))), 2)
    assert decode(stack).reshape(-1).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert StackingSensor(VectorSensor(1), 2).textures() is None


def test_a_step_with_no_write_leaves_a_blank_frame():
    stack = StackingSensor(ArraySensor("one", [1]), 2)
    for _ in range(2):
        observe(stack)
        stack.update()
    stack.update()
    assert observe(stack).tolist() == [0, 1]


def test_built_in_names():
    assert StackingSensor(VectorSensor(8), 3).name == "StackingSensor_size3_VectorSensor_size8"


@given(st.permutations(["a", "A", "a_b", "a1", "a10", "a2", "ab", "e", "é", "ez", "Z"]))
def test_order_does_not_depend_on_the_order_given(names):
    ordered = sort_sensors(ArraySensor(name, [0]) for name in names)
    assert " ".join(sensor.name for sensor in ordered) == "a A a_b a1 a10 a2 ab e é ez Z"


def test_unfit_sensors_are_refused():
    with pytest.raises(ShapeError, match="cannot be stacked"):
        StackingSensor(BufferSensor(2, 2), 2)
    with pytest.raises(InputError, match="at least one frame"):
        StackingSensor(VectorSensor(2), 0)
    with pytest.raises(ShapeError, match="rank 4"):
        ArraySensor("video", np.zeros((1, 1, 1, 1)))
    sensor = ArraySensor("shrinks", [1, 2])
    sensor.values = np.ones(1)
    with pytest.raises(ShapeError, match=r"'shrinks' has shape \[2\], but now holds \[1\]"):
        observe(sensor)
