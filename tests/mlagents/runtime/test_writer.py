import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.errors import BoundsError, InputError, RunError, ShapeError, TensorTypeError
from registry.runtime import ObservationWriter, Shape, Tensor
from tests.helpers.backends import Device

shapes = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)


@given(shapes, st.booleans(), st.sampled_from(["cells", "flat", "list", "array"]))
def test_every_way_to_write_agrees_on_every_target(shape, channels_last, way):
    values = np.arange(1, math.prod(shape) + 1, dtype=np.float32).reshape(shape)
    stored = values.transpose(1, 2, 0) if channels_last and len(shape) == 3 else values
    tensor = Tensor.zeros(Device(), Shape.of(3, shape, channels_last))
    message = bytearray(b"\xff" * (values.nbytes + 3))
    field = np.frombuffer(message, "<f4", values.size, offset=1)
    strided = np.zeros(2 * values.size, np.float32)
    for writer in (
        ObservationWriter.for_tensor(tensor, 1),
        ObservationWriter.for_buffer(field, shape, channels_last=channels_last),
        ObservationWriter.for_buffer(strided[::2], shape, channels_last=channels_last),
    ):
        if way == "list":
            assert writer.add_list(values.reshape(-1).tolist()) == values.size
        elif way == "array":
            assert writer.write_array(values) == values.size
        else:
            for flat, cell in enumerate(np.ndindex(shape)):
                writer[cell if way == "cells" else flat] = values[cell]
    assert np.array_equal(tensor.native.memory, [0 * stored, stored, 0 * stored])
    assert message == b"\xff" + stored.tobytes() + b"\xff\xff"
    assert np.array_equal(strided.reshape(-1, 2).T, [stored.reshape(-1), np.zeros(values.size)])


def test_texture_bytes_divide_exactly():
    pixels = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
    colour, gray = np.zeros((3, 1, 256), np.float32), np.zeros((1, 1, 256), np.float32)
    ObservationWriter.for_buffer(colour).write_texture(pixels)
    ObservationWriter.for_buffer(gray).write_texture(pixels, grayscale=True)
    assert (colour == np.float32(np.arange(256) / 255)).all()
    assert (gray == colour).all()


@pytest.mark.parametrize(
    ("buffer", "options", "error", "words"),
    [
        (np.zeros(2), {}, TensorTypeError, "not float64"),
        (np.frombuffer(bytes(8), np.float32), {}, InputError, "read-only"),
        (np.zeros(5, "f"), {"shape": (2, 3)}, ShapeError, "5 values"),
        (np.zeros((2, 3), "f").T, {"shape": (6,)}, ShapeError, "strides"),
        (np.zeros((), "f"), {}, ShapeError, "not 0"),
        (np.zeros((1, 1, 1, 1), "f"), {}, ShapeError, "three sizes"),
        (np.zeros(2, "f"), {"offset": -1}, BoundsError, "negative"),
    ],
)
def test_unfit_buffer_is_refused(buffer, options, error, words):
    with pytest.raises(error, match=words):
        ObservationWriter.for_buffer(buffer, **options)


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("add_list", [["1"]], TensorTypeError),
        ("add_list", [[1, None]], TensorTypeError),
        ("add_list", [[[1], [2, 3]]], ShapeError),
        ("add_list", [[[1], [2]]], ShapeError),
        ("add_list", [[1], -1], BoundsError),
        ("add_vector", [[1]], ShapeError),
        ("add_quaternion", [[1, 2, 3]], ShapeError),
        ("write_array", [1], ShapeError),
        ("write_texture", [np.ones((2, 2, 3), np.float32)], TensorTypeError),
        ("write_texture", [np.ones((2, 2), np.uint8)], ShapeError),
        ("write_texture", [np.ones((1, 2, 3), np.uint8)], ShapeError),
    ],
)
def test_refused_write_changes_nothing(method, arguments, error):
    buffer = np.zeros((3, 2, 2), np.float32)
    with pytest.raises(error):
        getattr(ObservationWriter.for_buffer(buffer), method)(*arguments)
    assert not buffer.any()


@pytest.mark.parametrize("dtype", ["float64", "float16", "bool", "uint8"])
def test_tensor_refuses_other_dtypes(dtype):
    with pytest.raises(TensorTypeError, match=dtype):
        Tensor(Device(), np.zeros(1, dtype))


def test_untouched_output_stays_on_the_device():
    device = Device()
    native = device.from_numpy(np.ones(2, np.float32))
    assert Tensor.from_native(device, native).native is native
    assert device.uploads == 1


def test_failed_conversion_is_a_run_error():
    with pytest.raises(RunError, match="memory"):
        Tensor.from_native(Device(), "not a tensor")
