"""Arithmetic, casts, layout, indexing and reductions, against onnxruntime."""

import pickle

import numpy as np
import pytest
from onnx import helper

from registry_plugins.reference.kernels.casting import cast_to
from tests.helpers.kernels import Single, crossed, floats, integers, permutation, positives

TYPES = ["?", "i1", "u1", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
WORDS = np.array([["a", "bc", ""], ["é", "d e", "f"]], object)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@crossed(
    name=["Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "GreaterOrEqual", "Equal"],
    dtype=["i4", "i8", "f2", "f4", "f8"],
    shapes=[((), ()), ((2, 1, 3), (4, 1)), ((0, 3), (1,))],
)
def test_two_inputs_keep_their_type(name, dtype, shapes):
    a, b = integers(-50, 50, *shapes[0]), integers(-5, 5, *shapes[1]) * 2 + 1
    Single(name, np.asarray(a, dtype), np.asarray(b, dtype)).agrees()


@crossed(dtype=["i1", "i4", "i8", "u4", "f4", "f8"], fmod=[0, 1])
def test_mod(dtype, fmod):
    a, b = integers(-99, 99, 40).astype(dtype), (integers(-5, 5, 40) * 2 + 1).astype(dtype)
    Single("Mod", a, b, fmod=fmod or dtype[0] == "f").agrees()


def test_large_integers_stay_exact():
    a = np.array([2**62 + 1, -(2**62) - 1, 2**53 + 1])
    assert Single("Div", a, [2]).reference()[0].tolist() == [2**61, -(2**61), 2**52]
    assert Single("Mod", a, [2], fmod=1).reference()[0].tolist() == [1, -1, 1]
    assert Single("Pow", [3], [39]).reference()[0].tolist() == [3**39]
    assert Single("ReduceSum", a).reference()[0].tolist() == [2**53 + 1]
    assert Single("Clip", a, -(2**62), None).reference()[0].tolist()[:2] == [2**62 + 1, -(2**62)]
    steps = Single("Range", 2**60, 2**60 + 3, 1).reference()[0]
    assert steps.tolist() == [2**60, 2**60 + 1, 2**60 + 2]


@crossed(base=["i4", "i8", "f4", "f8"], kind=["i4", "i8", "f4", "f8"], power=[0, 2, 3, 5, -1, 0.5])
def test_pow(base, kind, power):
    x = (integers(-4, 4, 9) * 2 + 1).astype(base)
    Single("Pow", abs(x) if power == 0.5 else x, np.array(power).astype(kind)).agrees()


@crossed(source=TYPES, target=TYPES)
def test_cast(source, target):
    x = (positives(20) * 100 - 50).astype(source)
    Single("Cast", x, to=element_type(target)).agrees(0)


@crossed(dtype=["i4", "i8", "f4", "f8", "?"])
def test_cast_to_and_from_text(dtype):
    x = np.array([0, 1, -25, 3.25, 1e-7, 123456789.0]).astype(dtype)
    Single("Cast", x, to=element_type(object)).agrees()
    texts = ["0", "-12", "7"] + ["1e-3", "-INF", "NaN", "2.5"] * (dtype[0] == "f")
    Single("Cast", np.array(texts, object), to=element_type(dtype)).agrees()


def test_large_casts_of_float16_give_numpys_bits():
    halves = np.arange(2**16, dtype="u2").view("f2")
    (wide,) = Single("Cast", halves, to=element_type("f4")).reference()
    assert wide.tobytes() == halves.astype("f4").tobytes()
    finite = np.sort(wide[np.isfinite(wide)])
    ties = finite[:-1] / 2 + finite[1:] / 2
    values = [
        finite,
        ties,
        np.nextafter(ties, np.float32(9e9)),
        np.nextafter(ties, np.float32(-9e9)),
    ]
    for x in (np.concatenate([*values, np.float32([1e-40, 65519.99])]), wide):
        (narrow,) = Single("Cast", x, to=element_type("f2")).reference()
        assert narrow.tobytes() == x.astype("f2").tobytes()


@crossed(bounds=[(None, None), (0, None), (None, 1), (-1, 1), (1, -1)], dtype=["f4", "f8", "i4"])
def test_clip(bounds, dtype):
    x = np.array([-3, -1, 0, 2] + [np.inf, -np.inf] * (dtype != "i4"), dtype)
    Single(
        "Clip", x, *[bound if bound is None else x.dtype.type(bound) for bound in bounds]
    ).agrees()
    low, high = (bound if bound is None else float(bound) for bound in bounds)
    if dtype == "f4" and bounds != (1, -1):
        Single("Clip", x, min=low, max=high, version=6).agrees()


def test_before_opset_7_the_second_input_may_start_at_any_axis():
    a, b = floats(2, 3, 4), floats(3)
    (y,) = Single("Add", a, b, broadcast=1, axis=1, version=6).reference()
    assert y.tolist() == (a + b[:, None]).tolist()


@crossed(
    name=["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"],
    axes=[None, [0], [-1, 1]],
    keepdims=[0, 1],
    dtype=["f4", "i4"],
    version=[11, 18],
)
def test_reductions(name, axes, keepdims, dtype, version):
    x = integers(1 if "Log" in name else -3, 3, 2, 3, 4, dtype="f4" if "Log" in name else dtype)
    inputs, how = ([x], {"axes": axes}) if version == 11 else ([x, axes], {})
    Single("Reduce" + name, *inputs, keepdims=keepdims, version=version, **how).agrees()


def test_a_long_sum_down_a_column_does_not_drift():
    (y,) = Single("ReduceSum", np.full((10**6, 2), 0.1, "f4"), [0]).reference()
    assert y.tolist() == [[1e5, 1e5]]


@crossed(axis=[0, 1, -1], first=[0, 1], second=[0, 1], dtype=["f4", "i4"])
def test_ties_and_directions(axis, first, second, dtype):
    x = integers(-2, 2, 4, 5, 6, dtype=dtype)
    Single("ArgMax", x, axis=axis, select_last_index=first, keepdims=second).agrees()
    Single("ArgMin", x, axis=axis, select_last_index=first, keepdims=second).agrees()
    Single("TopK", x, [1 + 2 * second], axis=axis, largest=first, outputs=2).agrees()
    Single("CumSum", x, axis, exclusive=first, reverse=second).agrees()


@crossed(
    mode=["constant", "reflect", "edge", "wrap"],
    pads=[[0, 0, 0, 0], [1, 2, 2, 0], [-1, 1, 1, -2], [0, -1, 0, 2]],
    dtype=["f4", "i8"],
)
def test_pad(mode, pads, dtype):
    x = integers(0, 99, 4, 5, dtype=dtype)
    Single("Pad", x, pads, np.array(7, dtype), mode=mode).agrees()
    Single("Pad", x, pads, None, [-1, 0], mode=mode).agrees()
    if dtype == "f4" and mode != "wrap":
        Single("Pad", x, pads=pads, value=1.5, mode=mode, version=2).agrees()


@crossed(start=[-99, -2, 0, 3, 99], end=[-(2**63), -99, -1, 0, 4, 2**62], step=[1, 2, -1, -3])
def test_slice(start, end, step):
    Single("Slice", floats(2, 5), [start], [end], [-1], [step]).agrees()


@crossed(
    case=[
        ((2, 3, 4), [0, -1]),
        ((1, 1), []),
        ((0, 6), [-1, 3]),
    ]
)
def test_reshape(case):
    Single("Reshape", floats(*case[0]), np.array(case[1], "i8")).agrees()


@crossed(reduction=["none", "add", "mul", "max", "min"], axis=[0, 1, -1], dtype=["f4", "i8"])
def test_gathers_and_scatters(reduction, axis, dtype):
    x = integers(-9, 9, 4, 5, 6, dtype=dtype)
    indices = integers(-4, 4, 3, 3, 3)
    if reduction == "none":  # Then no place may repeat.
        indices = np.moveaxis(np.broadcast_to(permutation(4)[:3] - 4, (3, 3, 3)), -1, axis).copy()
    Single("Gather", x, indices, axis=axis).agrees()
    Single("GatherElements", x, indices, axis=axis).agrees()
    Single("GatherND", x, integers(-4, 4, 4, 2, 2), batch_dims=abs(axis)).agrees()
    Single("ScatterElements", x, indices, x[:3, :3, :3], axis=axis, reduction=reduction).agrees()
    rows = np.array([[0, 1], [-1, 2], [0, 3 if reduction == "none" else 1]])
    Single("ScatterND", x, rows, x[0, :3], reduction=reduction).agrees()


@crossed(centres=[0, 1], most=[0, 3, 99], overlap=[0.0, 0.3, 1.0], score=[None, 1.0])
def test_non_max_suppression(centres, most, overlap, score):
    boxes, scores = positives(2, 30, 4) * 4 - 2, integers(0, 5, 2, 3, 30, dtype="f4")
    thresholds = np.float32([overlap]), score and np.float32([score])
    inputs = boxes, scores, [most], *thresholds
    Single("NonMaxSuppression", *inputs, center_point_box=centres).agrees()


@pytest.mark.parametrize(
    "single",
    [
        Single("Gather", WORDS[0], 1),
        Single("Where", [True, False, True], WORDS, WORDS[1]),
        Single("Concat", WORDS, WORDS, axis=0),
        Single("Equal", WORDS, WORDS[0]),
        Single("Expand", floats(3, 1), [2, 1, 0]),
        Single("NonZero", integers(0, 2, 3, 4)),
        Single("OneHot", [[0, -1], [7, 2]], 3, np.float32([2, 5]), axis=1),
        Single("Range", *np.float32([1, -2, -0.7])),
        Single("Split", floats(7), num_outputs=3, outputs=3),
        Single("Split", floats(2, 5), axis=1, split=[0, 5], outputs=2, version=11),
        Single("SplitToSequence", floats(2, 5), 2, axis=1),
        Single("SplitToSequence", floats(2, 3), axis=1, keepdims=0),
        Single("Squeeze", floats(1, 3, 1)),
        Single("Unsqueeze", floats(3), axes=[-1, 0], version=11),
        Single("Slice", floats(4, 5), starts=[1], ends=[99], version=9),
        Single("TopK", floats(4, 5), k=2, outputs=2, version=9),
        Single("Tile", floats(2, 3), [0, 2]),
        Single("Trilu", floats(2, 3, 4), -1, upper=0),
        Single("Dropout", floats(3), outputs=2),
        Single("Flatten", floats(2, 0, 3), axis=-1),
        Single("LRN", floats(2, 5, 3, 3), size=3, alpha=0.3),
        Single("ReverseSequence", floats(4, 3, 2), [0, 2, 4]),
        Single("ReverseSequence", floats(2, 3), [3, 2], batch_axis=0, time_axis=1),
        Single("ImageScaler", floats(1, 2, 3, 3), bias=[1.0, 2.0], scale=0.5, version=8),
        Single("DynamicSlice", floats(4, 5), [1], [3], [1], version=9),
        # These are left to ONNX's evaluator.
        Single("AffineGrid", floats(2, 2, 3), [2, 1, 4, 5]),
        Single("Col2Im", floats(2, 8, 9), [4, 4], [2, 2]),
        Single("Compress", floats(3, 4), [True, False, True], axis=-1),
        Single("DepthToSpace", floats(2, 12, 3, 4, dtype="f2"), blocksize=2, mode="CRD"),
        Single("DFT", floats(2, 8, 6, 1), 12, axis=1, onesided=1, version=17),
        Single("Unique", integers(0, 2, 6, 3), axis=0, sorted=0, outputs=["y", "", "places"]),
        Single("StringConcat", WORDS, WORDS[0]),
    ],
    ids=lambda single: single.model.graph.node[0].op_type,
)
def test_other_forms(single):
    single.agrees()


@pytest.mark.parametrize(
    "single",
    [
        Single("Gather", floats(3, 2), [3]),
        Single("Gather", floats(3, 2), [-4]),
        Single("Gather", floats(3, 0), [3]),
        Single("GatherElements", floats(1, 3), np.zeros((2, 3), "i8"), axis=1),
        Single("GatherND", floats(2, 3), [[0], [1], [0]], batch_dims=1),
        Single("ScatterND", floats(3, 4), [[0], [1]], floats(1, 4)),
        Single("ScatterElements", floats(3), [0, 1], floats(1)),
        Single("Gemm", floats(1, 3), floats(3, 4), floats(2, 4)),
        Single("Gemm", floats(2, 1, 3), floats(3, 4)),
        Single("LayerNormalization", floats(2, 1), floats(4)),
        Single("BatchNormalization", floats(2, 1, 3), *positives(4, 3)),
        Single("InstanceNormalization", floats(2, 1, 3), *floats(2, 3)),
        Single("Reshape", floats(2, 3), [-2, 3]),
        Single("Reshape", floats(2, 3), [4, -1]),
        Single("Reshape", floats(0, 6), [0, 2, -1]),
        Single("Split", floats(5), outputs=2, version=13),
        Single("Split", floats(5), [2, 2], outputs=2),
        Single("Squeeze", floats(2, 1), [0]),
        Single("Tile", floats(2, 3), [2]),
        Single("TopK", floats(3), [4], outputs=2),
        Single("Pad", floats(3), [3, 0], mode="reflect"),
        Single("Div", [1, 2], [1, 0]),
        Single("ArgMax", floats(0, 2)),
        Single("ReduceSum", floats(2), [1]),
        Single("ReverseSequence", floats(3, 2), [1, 4]),
    ],
    ids=lambda single: single.model.graph.node[0].op_type,
)
def test_what_onnxruntime_refuses_is_refused(single):
    single.is_refused()


def test_an_integer_that_was_pickled_is_cast_without_rounding():
    """Its dtype is a copy, which numpy does not call built in."""
    pickled = pickle.loads(pickle.dumps(np.int32([2**31 - 1])))
    assert cast_to(pickled, np.dtype(np.uint8)).tolist() == [255]
