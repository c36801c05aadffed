"""Operators that read an image between its pixels."""

from registry.suites.operators.families import Graph, family
from registry.suites.operators.terms import Attributes, Shape, const, fed, op


@family(
    "resize/{mode}+{coordinates}",
    mode=["nearest", "linear", "cubic"],
    coordinates=["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"],
    target=[{"scales": [1.0, 1.0, 2.0, 2.0]}, {"sizes": [1, 2, 2, 3]}, {"sizes": [1, 2, 4, 9]}],
)
def resize(mode: str, coordinates: str, target: Attributes) -> Graph:
    return op.Resize(
        fed((1, 2, 4, 6)), mode=mode, coordinate_transformation_mode=coordinates, **target
    )


@family(
    "resize/{attributes}",
    attributes=[
        *({"nearest_mode": mode} for mode in ("floor", "ceil", "round_prefer_ceil")),
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "linear", "axes": [3, 2]},
        {"mode": "linear", "axes": [-2, -1]},
    ],
    scales=[[0.5, 0.25], [2.0, 4.0]],
)
def resize_options(attributes: Attributes, scales: list[float]) -> Graph:
    if "axes" not in attributes:
        scales = [1.0, 1.0, *scales]
    return op.Resize(fed((1, 1, 4, 4)), scales=scales, **attributes)


@family(
    "resize/{mode}+{shape}",
    mode=["nearest", "linear"],
    shape=[(3, 4), (1, 2, 4), (1, 3, 2, 4), (1, 1, 2, 3, 4)],
    scale=[2.0, 1.0, 1.25],
    dtype=["float32", "float16"],
    opset=[13, 19],
)
def resize_ranks(mode: str, shape: Shape, scale: float, dtype: str) -> Graph:
    if len(shape) != 4 and (scale, dtype) != (2, "float32"):
        return None
    return op.Resize(fed(shape, dtype), scales=[1.0] * (len(shape) - 1) + [scale], mode=mode)


@family("resize/tf_crop_and_resize", size=[3, 4], mode=["linear", "nearest"])
def crop_and_resize(size: int, mode: str) -> Graph:
    region = const((8,), values=[0, 0, 0.25, 0.5, 1, 1, 1, 1.4])
    how = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    return op.Resize(fed((1, 1, 4, 4)), region, sizes=[1, 1, size, size], mode=mode, **how)


@family(
    "gridsample/{mode}+{padding}",
    mode=["linear", "nearest", "cubic"],
    padding=["zeros", "border", "reflection"],
    align_corners=[0, 1],
    opset=[20],
)
def sample(mode: str, padding: str, align_corners: int) -> Graph:
    if (mode, padding) == ("cubic", "border"):
        # The reference evaluator clamps the point, where backends clamp each neighbour.
        return None
    grid = fed((1, 2, 3, 2), values=[-1.3, 0.1, 0.45, 1.2, -0.8, -0.15, 0.9])
    return op.GridSample(
        fed((1, 2, 4, 4)), grid, mode=mode, padding_mode=padding, align_corners=align_corners
    )


@family(
    "roialign/{coordinates}", coordinates=["half_pixel", "output_half_pixel"], sampling_ratio=[2, 0]
)
def regions(coordinates: str, sampling_ratio: int) -> Graph:
    boxes = fed((2, 4), values=[0.5, 1, 4, 4.5, 2, 0.75, 5, 3.25])
    images = fed((2,), "int64", [1, 0])
    return op.RoiAlign(
        fed((2, 4, 6, 7)),
        boxes,
        images,
        output_height=2,
        output_width=2,
        sampling_ratio=sampling_ratio,
        coordinate_transformation_mode=coordinates,
    )
