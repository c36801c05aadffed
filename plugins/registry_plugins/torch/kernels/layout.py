"""Kernels that make, convert and rearrange tensors without computing on them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from registry_plugins.torch.kernels.arguments import Integers, integers


def constant(
    *,
    device: Any,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    if value is not None:
        return value
    if (floats := value_floats if value_float is None else value_float) is not None:
        return torch.tensor(floats, dtype=torch.float32, device=device)
    whole = value_ints if value_int is None else value_int
    return torch.tensor(whole, dtype=torch.int64, device=device)


def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    fill = shape.new_zeros((), dtype=torch.float32) if value is None else value.reshape(())
    return fill.expand(integers(shape))


def cast(x: Tensor, *, to: str, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """``saturate`` and ``round_mode`` concern only 8-bit floats, which the host has refused."""
    return x.to(getattr(torch, to))


def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64, device=x.device)


def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = integers(shape)
    return x.reshape(sizes if allowzero else [size or x.shape[i] for i, size in enumerate(sizes)])


def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def squeeze(x: Tensor, axes: Integers = None) -> Tensor:
    if not (chosen := integers(axes)):
        return x.squeeze()
    if any(x.shape[axis] != 1 for axis in chosen):
        raise ValueError(f"axes {chosen} of shape {list(x.shape)} are not all of size 1")
    return x.squeeze(chosen)


def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    chosen = integers(axes)
    rank = x.ndim + len(chosen)
    for axis in sorted(range(rank)[axis] for axis in chosen):
        x = x.unsqueeze(axis)
    return x


def expand(x: Tensor, shape: Tensor) -> Tensor:
    # torch.broadcast_shapes imports sympy, which takes most of a second.
    return x.expand(np.broadcast_shapes(x.shape, integers(shape)))


def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[(slice(None),) * range(x.ndim)[axis] + (indices.long(),)]


def slice_of(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers = None, steps: Integers = None
) -> Tensor:
    count = len(integers(starts))
    bounds = (integers(starts), integers(ends), integers(steps) or [1] * count)
    for axis, start, end, step in zip(integers(axes) or range(count), *bounds, strict=True):
        size = x.shape[axis]
        # Going backwards from before the start, ONNX takes the first element and Python none.
        kept = range(size)[max(start, -size) : end : step]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64, device=x.device))
    return x


def pad(
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Integers = None,
    *,
    mode: str = "constant",
) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise NotImplementedError(f"there is no mode {mode!r}")
    amounts, chosen = integers(pads), integers(axes) or range(x.ndim)
    fill = torch.as_tensor(0 if value is None else value, dtype=x.dtype, device=x.device)
    for axis, *sides in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        x = _fill(x, axis, sides, fill) if mode == "constant" else _repeat(x, axis, sides, mode)
    return x


def _fill(x: Tensor, axis: int, sides: Sequence[int], fill: Tensor) -> Tensor:
    # torch's own pad takes its value as a float, which loses large integers.
    x = x.movedim(axis, 0)
    before, after = (fill.reshape(()).expand(max(side, 0), *x.shape[1:]) for side in sides)
    padded = torch.cat([before, x, after])
    return padded.narrow(0, max(-sides[0], 0), len(x) + sum(sides)).movedim(0, axis)


def _repeat(x: Tensor, axis: int, sides: Sequence[int], mode: Any) -> Tensor:
    kept = np.arange(max(-sides[0], 0), x.shape[axis] + min(sides[1], 0))
    sources = np.pad(kept, [max(side, 0) for side in sides], mode)
    return x.index_select(axis, torch.as_tensor(sources, device=x.device))
