import sys

import numpy as np
import pytest

from registry.errors import ShapeError, TensorTypeError, UnavailableError
from registry.recordings import read_demo, to_batch, to_tensor
from tests.helpers.demos import assert_arrays, sample_arrays, write_sample


@pytest.mark.parametrize(
    "items",
    [[0.5, 1.5], [], [1, 2], [True], [np.ones(2, np.int32), np.ones(2, np.float32)], [np.eye(2)]],
)
def test_float32_by_default(items):
    batch = to_batch(items)
    assert (batch.dtype, batch.tolist()) == (np.float32, np.array(items).tolist())


def test_integers_truncate_toward_zero_and_keep_their_digits():
    assert to_batch([[1.9], [-1.9]], np.int64).tolist() == [[1], [-1]]
    assert to_batch([2**62 + 1], np.int64).tolist() == [2**62 + 1]


@pytest.mark.parametrize(
    ("items", "dtype", "error"),
    [
        ([np.ones(2), np.ones(3)], np.float32, ShapeError),
        ([np.ones(2), np.ones(1)], np.float32, ShapeError),
        (["1.5"], np.float32, TensorTypeError),
        ([None], np.float32, TensorTypeError),
        ([1], str, TensorTypeError),
        ([np.nan], np.int64, TensorTypeError),
        ([2.0**63], np.int64, TensorTypeError),
        ([2**31], np.int32, TensorTypeError),
    ],
)
def test_what_makes_no_batch(items, dtype, error):
    with pytest.raises(error):
        to_batch(items, dtype)


def test_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UnavailableError, match="need torch"):
        to_tensor([1])


@pytest.mark.torch
@pytest.mark.filterwarnings("error")
def test_lists_become_tensors():
    import torch

    assert to_tensor([0.5]).dtype == torch.float32
    for dtype in (torch.int64, torch.float16, torch.bfloat16):
        assert torch.equal(to_tensor([[1.0], [-2]], dtype), torch.tensor([[1], [-2]], dtype=dtype))
    array = np.arange(3, dtype=np.float32)
    assert to_tensor(array).data_ptr() == array.ctypes.data
    assert to_tensor(array[::-1]).tolist() == [2, 1, 0]


@pytest.mark.torch
@pytest.mark.filterwarnings("error")
def test_a_demo_becomes_tensors_without_a_copy(tmp_path):
    records = read_demo(write_sample(tmp_path / "a.demo"))
    tensors = records.tensors()
    assert_arrays({name: tensor.numpy() for name, tensor in tensors.items()}, sample_arrays())
    for name, array in records.arrays().items():
        assert tensors[name].data_ptr() == array.ctypes.data
