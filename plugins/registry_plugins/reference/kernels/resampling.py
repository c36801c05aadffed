"""Operators that read an image between its pixels, such as Resize and GridSample.

Positions are worked out in float32, as backends do it. In float64, a position that is exactly on
a boundary between pixels would often fall on its other side. Only a tie between two nearest pixels
is found exactly, since ONNX says which one wins and backends differ.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.common import axis_of, integers, require, widen
from registry_plugins.reference.kernels.convolution import conv
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded
from registry_plugins.reference.kernels.windows import Windows


def _linear(distance: Array) -> Array:
    return np.maximum(1 - distance, 0)


def _cubic(distance: Array, a: float = -0.75) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


@dataclass(frozen=True, kw_only=True)
class _Resizer:
    """The attributes that say how Resize treats one axis."""

    mode: Literal["nearest", "linear", "cubic"] = "nearest"
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = (
        "round_prefer_floor"
    )
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    antialias: int = 0

    def positions(self, size: int, count: int, scale: Any, region: Array) -> Array:
        """Find where each of ``count`` new pixels lies among ``size`` old ones."""
        pixels, how = np.arange(count, dtype=np.float32), self.coordinate_transformation_mode
        if how == "asymmetric":
            return pixels / scale
        if how == "tf_half_pixel_for_nn":
            return (pixels + 0.5) / scale
        if how == "align_corners":
            return pixels * (size - 1) / max(count - 1, 1)
        if how == "tf_crop_and_resize":
            start, end = region
            if count == 1:
                return pixels + (start + end) / 2 * (size - 1)
            return start * (size - 1) + pixels * (end - start) * (size - 1) / (count - 1)
        if how == "pytorch_half_pixel" and count == 1:
            return pixels
        if how == "half_pixel_symmetric":
            offset = size / 2 * (1 - float(np.float32(count) / (scale * np.float32(size))))
            return (offset + (np.arange(count) + 0.5) / float(scale) - 0.5).astype(np.float32)
        return (pixels + 0.5) / scale - 0.5

    def sample(self, x: Array, axis: int, positions: Array, scale: Any) -> Array:
        last = x.shape[axis] - 1
        if self.mode == "nearest":
            return x.take(self._nearest(positions).astype(np.int64).clip(0, last), axis)
        stretch = min(float(scale), 1) if self.antialias else 1
        radius = math.ceil((1 if self.mode == "linear" else 2) / stretch)
        pixels = np.floor(positions).astype(np.int64) + np.arange(1 - radius, 1 + radius)[:, None]
        distances = abs(pixels - positions.astype(np.float64)) * stretch
        if self.mode == "linear":
            weights = _linear(distances)
        else:
            weights = _cubic(distances, self.cubic_coeff_a)
        if self.exclude_outside:
            weights *= (pixels >= 0) & (pixels <= last)
        weights = (weights / weights.sum(0)).astype(x.dtype)
        total: Array = 0
        for indices, weight in zip(pixels.clip(0, last), weights, strict=True):
            total += x.take(indices, axis) * _along(weight, axis, x.ndim)
        return total

    def _nearest(self, positions: Array) -> Array:
        if self.nearest_mode == "round_prefer_floor":
            return np.ceil(positions.astype(np.float64) - 0.5)
        if self.nearest_mode == "round_prefer_ceil":
            return np.floor(positions.astype(np.float64) + 0.5)
        return np.floor(positions) if self.nearest_mode == "floor" else np.ceil(positions)


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(-1, *[1] * (rank - 1 - axis))


@exact("Resize", forwards_to=_Resizer)
def resize(
    x: Array,
    roi: Array = None,
    scales: Array = None,
    sizes: Array = None,
    *,
    opset: int,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    extrapolation_value: float = 0.0,
    **options: Any,
) -> Array:
    if opset < 11:
        return upsample(x, roi, **options)
    resizer = _Resizer(**options)
    blends_integers = resizer.mode != "nearest" and x.dtype.kind in "iu"
    if blends_integers and (resizer.mode == "cubic" or x.dtype.itemsize > 1):
        raise UnsupportedError("ONNX does not say how Resize rounds integers")
    axes = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths = np.array([x.shape[axis] for axis in axes], np.float32)
    scales, counts = _scales_and_counts(lengths, scales, sizes, keep_aspect_ratio_policy)
    is_cropped = resizer.coordinate_transformation_mode == "tf_crop_and_resize"
    if counts == integers(lengths) and not is_cropped:  # As in torch, whatever the scales.
        return x
    regions = roi.astype(np.float32).reshape(2, -1).T if is_cropped else [None] * len(axes)
    breaks_ties = resizer.mode == "nearest" and resizer.nearest_mode.startswith("round")
    y, is_outside = widen(x), np.array(False)
    if blends_integers:
        y = x.astype(np.float32)
    for axis, scale, count, region in zip(axes, scales, counts, regions, strict=True):
        size = x.shape[axis]
        if scale == 1 and (region is None or region.tolist() == [0, 1]):
            continue
        positions = resizer.positions(size, count, scale, region)
        if breaks_ties and np.float32(count / size) == scale and not is_cropped:
            positions = resizer.positions(size, count, np.float64(count / size), region)
            positions = positions.astype(np.float64).round(9)
        y = resizer.sample(y, axis, positions, scale)
        if is_cropped:
            is_outside = is_outside | _along((positions < 0) | (positions > size - 1), axis, x.ndim)
    if is_cropped:
        y = np.where(is_outside, extrapolation_value, y)
    if blends_integers:
        y = np.rint(y)
    return y.astype(x.dtype, copy=False)


def _scales_and_counts(
    lengths: Array, scales: Array, sizes: Array, policy: str
) -> tuple[Array, list[int]]:
    if sizes is None or not sizes.size:
        scales = np.asarray(scales, np.float32)
        require(scales.shape == lengths.shape and all(scales > 0), "the scales are not valid")
        return scales, integers(lengths * scales)
    require(sizes.shape == lengths.shape, "there must be one size for each axis")
    require(all((sizes > 0) == (lengths > 0)), "an axis cannot be resized to or from nothing")
    scales = np.where(lengths > 0, sizes.astype(np.float32) / lengths, 1)
    if policy == "stretch":
        return scales, integers(sizes)
    scales[:] = scales.min() if policy == "not_larger" else scales.max()
    return scales, integers(lengths * scales + 0.5)


@exact("Upsample")
def upsample(x: Array, scales: Array, *, mode: Literal["nearest", "linear"] = "nearest") -> Array:
    """Resize as opsets before 11 do. Their text is vague, and this is how backends read it."""
    for axis, scale in enumerate(scales):
        x = resize(
            x,
            scales=[scale],
            opset=11,
            axes=[axis],
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="ceil" if scale < 1 else "floor",
        )
    return x


@rounded("GridSample")
@rounded("GridSample", MICROSOFT)
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Array:
    """Pad each neighbour of a point by itself, as torch does. ONNX's text refers to torch."""
    is_valid = grid.ndim == x.ndim and len(grid) == len(x) and grid.shape[-1] == x.ndim - 2
    require(is_valid, "the grid does not fit the input")
    taps = []
    for size, shares in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1] + 1, strict=True):
        points = shares / 2 * (size - 1) if align_corners else (shares * size - 1) / 2
        taps.append(_grid_taps(points, size, mode, padding_mode, align_corners))
    return _weighted_pixels(x, taps)


def _weighted_pixels(x: Array, taps: list[list[tuple[Array, Array]]]) -> Array:
    """Sum the pixels around each point, given each axis's pixels and weights."""
    batch = _along(np.arange(len(x)), 0, x.ndim - 1)
    channels_last = np.ascontiguousarray(np.moveaxis(x, 1, -1))
    total: Array = 0
    for neighbour in itertools.product(*taps):
        pixels, weights = zip(*neighbour, strict=True)
        weight = np.prod(weights, axis=0, dtype=x.dtype)[..., None]
        total += np.where(weight == 0, weight, weight * channels_last[(batch, *pixels)])
    return np.moveaxis(total, -1, 1)


def _grid_taps(
    points: Array, size: int, mode: str, padding: str, align_corners: int
) -> list[tuple[Array, Array]]:
    """List the pixels of one axis that each point reads, with their weights."""
    if padding != "reflection":
        points = points.clip(-3, size + 2)  # Further out, nothing changes.
    if mode == "nearest":
        if padding == "reflection":
            points = _reflect(points, size, align_corners)
        taps = [(np.rint(points), np.ones_like(points))]
    else:
        weigh, radius = (_cubic, 2) if "cubic" in mode else (_linear, 1)
        neighbours = [np.floor(points) + offset for offset in range(1 - radius, 1 + radius)]
        taps = [(pixels, weigh(abs(points - pixels))) for pixels in neighbours]
    padded = []
    for pixels, weights in taps:
        if padding == "zeros":
            weights = weights * ((pixels >= 0) & (pixels < size))
        elif padding == "reflection":
            pixels = _reflect(pixels, size, align_corners)
        padded.append((pixels.astype(np.int64).clip(0, size - 1), weights))
    return padded


def _reflect(points: Array, size: int, align_corners: int) -> Array:
    edge, span = (0.0, max(size - 1, 1)) if align_corners else (-0.5, size)
    return edge + span - abs((points - edge) % (2 * span) - span)


@rounded("DeformConv")
def deform_conv(
    x: Array,
    w: Array,
    offsets: Array,
    bias: Array = None,
    mask: Array = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Array:
    windows = Windows(
        x.shape, kernel_shape=w.shape[2:], strides=strides, dilations=dilations, pads=pads
    )
    require(list(offsets.shape[2:]) == windows.counts, "the offsets do not fit the output")
    images = x.reshape(len(x) * offset_group, x.shape[1] // offset_group, *x.shape[2:])
    shifts = offsets.reshape(len(images), math.prod(w.shape[2:]), x.ndim - 2, *windows.counts)
    patches = []
    for number, cell in enumerate(np.ndindex(*windows.kernel)):
        taps = []
        for axis, places in enumerate(np.indices(windows.counts, x.dtype, sparse=True)):
            start = cell[axis] * windows.dilations[axis] - windows.padding[axis][0]
            points = start + places * windows.strides[axis] + shifts[:, number, axis]
            taps.append(_grid_taps(points, x.shape[2 + axis], "linear", "zeros", 0))
        patches.append(_weighted_pixels(images, taps))
    stack = np.stack(patches, 2)
    if mask is not None:
        stack *= mask.reshape(len(images), 1, *stack.shape[2:])
    stack = stack.reshape(len(x), x.shape[1] * len(patches), *windows.counts)
    return conv(stack, w.reshape(len(w), -1, *[1] * (x.ndim - 2)), bias, group=group)


@rounded("RoiAlign")
def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    opset: int,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    is_centred = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    require(rois.shape == (len(batch_indices), 4), "there must be one box for each batch index")
    require(all((batch_indices >= 0) & (batch_indices < len(x))), "a batch index is out of range")
    corners = rois * spatial_scale - 0.5 * is_centred
    extents = corners[:, 2:] - corners[:, :2]
    if not is_centred:
        extents = np.maximum(extents, 1)
    y = np.zeros((len(rois), x.shape[1], output_height, output_width), x.dtype)
    for number, image in enumerate(batch_indices):
        (left, top), (width, height) = corners[number, :2], extents[number]
        rows, row_weights = _bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns, weights = _bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        if not (rows.size and columns.size):
            continue
        terms = x[image][:, rows[:, :, None, None], columns]
        terms = terms * np.multiply.outer(row_weights, weights)
        if mode == "max":
            # ONNX's tests and onnxruntime take the largest weighted pixel, not the largest point.
            y[number] = terms.max((2, 4))
        else:
            y[number] = terms.mean((2, 4), np.float64) * 4
    return y


def _bin_taps(start: Any, extent: Any, bins: int, ratio: int, size: int) -> tuple[Array, Array]:
    """List, for each bin along one axis, the two pixels of each of its points and their weights."""
    step = extent / start.dtype.type(bins)
    count = ratio if ratio > 0 else math.ceil(step)
    offsets = (np.arange(count, dtype=start.dtype) + 0.5) * step / count
    points = start + np.arange(bins, dtype=start.dtype)[:, None] * step + offsets
    is_inside = (points >= -1) & (points <= size)
    points = points.clip(0, size - 1)
    low = np.floor(points)
    pixels = np.hstack([low, np.minimum(low + 1, size - 1)]).astype(np.int64)
    return pixels, np.hstack([(1 - (points - low)) * is_inside, (points - low) * is_inside])
