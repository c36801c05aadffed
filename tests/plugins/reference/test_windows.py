"""Convolutions, pools and resampling, against onnxruntime."""

import numpy as np
import pytest

from registry_plugins.reference.kernels import convolution
from tests.helpers.kernels import Single, codes, crossed, floats, integers, positives

SIZES = [(9,), (7, 8), (5, 6, 7)]
PADDINGS = [None, "explicit", "VALID", "SAME_UPPER", "SAME_LOWER"]


def geometry(rank, stride, dilation, padding):
    attributes = {"strides": [stride, 1, 2][:rank], "kernel_shape": [3, 2, 2][:rank]}
    if dilation > 1 and not str(padding).startswith("SAME"):  # onnxruntime lacks that mix.
        attributes["dilations"] = [dilation] * rank
    if padding == "explicit":
        return attributes | {"pads": [2, 0, 1][:rank] + [1] * rank}
    return attributes | {"auto_pad": padding}


@crossed(
    size=SIZES, stride=[1, 2, 4], dilation=[1, 2], padding=PADDINGS, group=[1, 2, 4], batch=[1, 3]
)
def test_conv(size, stride, dilation, padding, group, batch):
    how = geometry(len(size), stride, dilation, padding)
    w = floats(8, 4 // group, *how["kernel_shape"])
    Single("Conv", floats(batch, 4, *size), w, floats(8), group=group, **how).agrees()


@pytest.mark.parametrize("limit", [1, 500, 3000])
def test_conv_in_pieces(monkeypatch, limit):
    monkeypatch.setattr(convolution, "_PATCH_VALUES", limit)
    Single("Conv", floats(5, 4, 7, 6), floats(6, 2, 3, 3), group=2, pads=[1] * 4).agrees()


@crossed(
    size=SIZES, stride=[1, 2, 3], dilation=[1, 2], padding=PADDINGS, group=[1, 2], extra=[0, 1]
)
def test_conv_transpose(size, stride, dilation, padding, group, extra):
    how = geometry(len(size), stride, dilation, padding)
    how["output_padding"] = [min(extra, step - 1) for step in how["strides"]]
    w = floats(4, 3, *how["kernel_shape"])
    Single("ConvTranspose", floats(2, 4, *size), w, floats(3 * group), group=group, **how).agrees()


@crossed(shape=[[9, 11], [8, 10], [7, 8], [10, 12]], auto_pad=[None, "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_shape(shape, auto_pad):
    how = {"strides": [2, 2], "output_shape": shape, "auto_pad": auto_pad}
    Single("ConvTranspose", floats(1, 2, 4, 5), floats(2, 3, 3, 3), **how).agrees()


@crossed(
    activation=[
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.1]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
    has_residual=[False, True],
)
def test_fused_conv(activation, has_residual):
    inputs = floats(2, 3, 6, 6), floats(4, 3, 3, 3), floats(4)
    residual = floats(2, 4, 4, 4) if has_residual else None
    name, parameters = activation
    Single(
        "ms.FusedConv", *inputs, residual, activation=name, activation_params=parameters
    ).agrees()


@crossed(
    limit=400,
    pool=[
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    size=SIZES,
    stride=[1, 2, 3],
    dilation=[1, 2],
    padding=PADDINGS,
    ceil_mode=[0, 1],
)
def test_pools(pool, size, stride, dilation, padding, ceil_mode):
    how = geometry(len(size), stride, dilation, padding) | pool[1]
    x = integers(-4, 4, 2, 3, *size, dtype="f4")  # With many ties.
    Single(pool[0], x, ceil_mode=ceil_mode, **how).agrees()


@crossed(dtype=["u1", "i1"], padding=PADDINGS, ceil_mode=[0, 1])
def test_max_pools_of_codes(dtype, padding, ceil_mode):
    how = geometry(2, 2, 1, padding) | {"ceil_mode": ceil_mode}
    Single("MaxPool", codes(dtype, 2, 3, 7, 8), **how).agrees()
    Single("ms.NhwcMaxPool", codes(dtype, 2, 7, 8, 3), **how).agrees()


@crossed(name=["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"], size=SIZES)
def test_global_pools(name, size):
    Single(name, floats(2, 3, *size)).agrees()


def test_an_empty_batch_is_kept_and_a_small_image_is_refused():
    Single("Conv", floats(0, 2, 5, 5), floats(3, 2, 3, 3)).agrees()
    Single("MaxPool", floats(0, 2, 5, 5), kernel_shape=[2, 2]).agrees()
    Single("Conv", floats(1, 2, 2, 5), floats(3, 2, 3, 3)).is_refused()
    Single("Conv", floats(1, 1, 5, 5), floats(3, 2, 3, 3)).is_refused()


COORDINATES = [
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
]
TARGETS = [
    [2.0, 3.0],
    [0.5, 0.7],
    [1.5, 0.3],
    [1.0, 1.7],
    [14, 21],
    [1, 4],
    [3, 30],
    [26, 15],
    [1.1, 1.05],
]


def resize_inputs(target, x):
    if isinstance(target[0], float):
        return x, None, np.array([1, 1, *target], "f4")
    return x, None, None, np.array([*x.shape[:2], *target])


@crossed(
    limit=200,
    coordinates=COORDINATES,
    target=TARGETS,
    rounding=["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
)
def test_resize_to_the_nearest(coordinates, target, rounding):
    how = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    Single("Resize", *resize_inputs(target, floats(1, 2, 6, 10)), **how).agrees()


@crossed(
    limit=300,
    coordinates=COORDINATES,
    target=TARGETS,
    mode=[{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "cubic_coeff_a": -0.5}],
    antialias=[0, 1],
    exclude=[0, 1],
)
def test_resize_between_pixels(coordinates, target, mode, antialias, exclude):
    how = {"coordinate_transformation_mode": coordinates, "antialias": antialias, **mode}
    how["exclude_outside"] = exclude if antialias or mode["mode"] == "cubic" else 0
    Single("Resize", *resize_inputs(target, floats(1, 2, 6, 10)), **how).agrees()


@crossed(mode=["nearest", "linear", "cubic"], sizes=[[5, 7], [1, 12]])
def test_resize_a_region(mode, sizes):
    region = np.array([0, 0, 0.1, -0.23, 1, 1, 0.83, 1.1], "f4")
    how = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    inputs = floats(1, 2, 6, 10), region, None, np.array([1, 2, *sizes])
    Single("Resize", *inputs, mode=mode, **how).agrees()


@crossed(policy=["stretch", "not_larger", "not_smaller"], axes=[[2, 3], [3, 2]])
def test_resize_some_axes(policy, axes):
    how = {"keep_aspect_ratio_policy": policy, "axes": axes, "mode": "linear"}
    Single("Resize", floats(1, 2, 6, 10), None, None, [9, 7], **how).agrees()


@crossed(mode=["nearest", "linear"], scales=[[2, 3], [1.5, 1.7], [0.5, 0.7], [0.6, 2.5]])
def test_resize_in_old_opsets(mode, scales):
    x, scales = floats(1, 2, 6, 10), np.array([1, 1, *scales], "f4")
    Single("Resize", x, scales, mode=mode, version=10).agrees()
    if scales.min() >= 1:
        Single("Upsample", x, scales, mode=mode, version=9).agrees()
        Single("Upsample", x, scales=scales.tolist(), mode=mode, version=7).agrees()


@crossed(
    mode=["nearest", "linear", "cubic"],
    padding=["zeros", "border", "reflection"],
    align=[0, 1],
    size=[(5, 6), (1, 4), (3, 4, 5)],
)
def test_grid_sample(mode, padding, align, size):
    if mode != "cubic" or len(size) == 2:
        grid = 1.5 * floats(2, *[5] * len(size), len(size))
        how = {"mode": mode, "padding_mode": padding, "align_corners": align}
        Single("GridSample", floats(2, 3, *size), grid, **how).agrees()


@crossed(
    mode=["avg", "max"],
    ratio=[0, 1, 3],
    coordinates=["half_pixel", "output_half_pixel"],
    scale=[1.0, 0.4],
)
def test_roi_align(mode, ratio, coordinates, scale):
    corners = 3 * floats(6, 2) + 3
    boxes = np.hstack([corners, corners + 8 * positives(6, 2) - 3.9])
    how = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": coordinates}
    how |= {"output_height": 2, "output_width": 3, "spatial_scale": scale}
    Single("RoiAlign", floats(2, 3, 9, 8), boxes, integers(0, 2, 6), **how).agrees()


@crossed(scale=[1.0, 0.5], shape=[[1, 1], [2, 3], [7, 7]])
def test_max_roi_pool(scale, shape):
    boxes = np.array([[0, 1, 1, 6, 7], [1, -2, 3, 4, 20], [1, 3, 3, 3, 3], [0, 30, 1, 40, 5]], "f4")
    x = floats(2, 3, 9, 8)
    Single("MaxRoiPool", x, boxes, pooled_shape=shape, spatial_scale=scale).agrees()


@crossed(group=[1, 2], offset_group=[1, 2], has_mask=[False, True], stride=[1, 2])
def test_deform_conv(group, offset_group, has_mask, stride):
    size = (6, 4) if stride == 1 else (3, 2)
    inputs = [
        floats(2, 4, 6, 5),
        floats(6, 4 // group, 2, 3),
        2 * floats(2, 12 * offset_group, *size),
    ]
    inputs += [floats(6), positives(2, 6 * offset_group, *size) if has_mask else None]
    how = {"pads": [1, 0, 1, 1], "dilations": [2, 1], "strides": [stride] * 2}
    Single("DeformConv", *inputs, group=group, offset_group=offset_group, **how).agrees()
