import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from registry.errors import MismatchError
from registry.worker import wire
from registry.worker.compare import compare

NAN, INF = np.nan, np.inf
NUMBERS = arrays.arrays(
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.float64([1]), np.float32([1]), "y is float64, not float32"),
        (np.float32([[1]]), np.float32([1]), r"y has shape \[1, 1\], not \[1\]"),
        (np.zeros((0, 2)), np.zeros((2, 0)), "has shape"),
        (np.int64([2**53, 0]), np.int64([2**53 + 1, 0]), r"at \[0\], not 9007199254740993"),
        (np.float32([1, NAN]), np.float32([9, 1]), r"nan at \[1\], not 1.0; 2 of 2"),
        (np.float32([3e38]), np.float32([INF]), "not inf"),
        (np.float32([-INF]), np.float32([INF]), "not inf"),
        (np.float32(1.0012), np.float32(1), r"at \[\]"),
        (np.float32([1000.9, 0.01]), np.float32([1000, 0]), r"0.01 at \[1\], not 0.0; 1 of 2"),
        (np.array(["a"], object), np.array(["b"]), "is a at"),
    ],
)
def test_a_difference_is_named(actual, expected, message):
    with pytest.raises(MismatchError, match=message):
        compare({"y": actual}, {"y": expected})


def test_tolerances_follow_the_dtype_unless_given():
    half, double = ({"y": np.array([1.004], dtype)} for dtype in ("f2", "f8"))
    assert compare(half, {"y": np.float16([1])}) == {"exact": False, "error": 2**-8}
    assert not compare(double, {"y": np.float64([1])}, atol=0.01)["exact"]
    with pytest.raises(MismatchError, match=r"1 of 1 differ \(also: z\)"):
        compare(double, {"y": np.float64([1]), "z": 1})


@given(NUMBERS)
def test_any_array_crosses_the_wire_and_agrees_with_itself_exactly(array):
    (received,) = wire.loads(wire.dumps([array.T]))
    assert (received.dtype, received.tobytes()) == (array.dtype, array.T.tobytes())
    assert compare({"y": received}, {"y": array.T}, 0, 0) == {"exact": True, "error": 0}


@given(st.integers(0, 100))
def test_a_cut_message_is_the_end_of_the_stream(length):
    with pytest.raises(EOFError):
        wire.loads(wire.dumps({"x": np.arange(9)})[:length])
