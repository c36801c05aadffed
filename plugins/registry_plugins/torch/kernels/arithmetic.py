"""Kernels for arithmetic, reductions and ordering."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from registry_plugins.torch.kernels.arguments import Integers, integers


def divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype == exponent.dtype:
        return base**exponent
    wide = (
        torch.float64 if base.is_floating_point() or exponent.is_floating_point() else torch.int64
    )
    return (base.to(wide) ** exponent.to(wide)).to(base.dtype)


def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    if min is not None:
        x = torch.maximum(x, torch.as_tensor(min, dtype=x.dtype, device=x.device).reshape(()))
    if max is not None:
        x = torch.minimum(x, torch.as_tensor(max, dtype=x.dtype, device=x.device).reshape(()))
    return x


def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    # In float16, torch rounds a chance near 1 before it takes the logarithm.
    return x.log_softmax(axis, dtype=torch.promote_types(x.dtype, torch.float32)).to(x.dtype)


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    y = _scaled((a.mT if trans_a and a.ndim > 1 else a) @ (b.mT if trans_b else b), alpha)
    return (y if c is None or beta == 0 else y + _scaled(c, beta)).to(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if x.is_floating_point() else x.double() * factor


def reduce(
    how: Callable[[Tensor, list[int], bool], Tensor],
    x: Tensor,
    axes: Integers = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = integers(axes) or ([] if noop_with_empty_axes else list(range(x.ndim)))
    if not chosen:
        # Given no axes, torch would reduce them all; and a sum of squares must still square.
        return how(x[None], [0], False)
    return how(x, chosen, bool(keepdims))


def total(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return x.sum(axes, keep).to(x.dtype)


def total_of_squares(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return total(x * x, axes, keep)


def mean(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    if x.is_floating_point():
        return x.mean(axes, keep)
    count = math.prod(x.shape[axis] for axis in axes)
    return torch.div(x.sum(axes, keep), count, rounding_mode="trunc").to(x.dtype)


def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - x.flip(axis).argmax(axis, bool(keepdims))
    return x.argmax(axis, bool(keepdims))


def top_k(
    x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    # ONNX breaks ties by index, which torch.topk does not.
    ordered = x.sort(dim=axis, descending=bool(largest), stable=True)
    return tuple(part.narrow(axis, 0, int(k)) for part in ordered)
