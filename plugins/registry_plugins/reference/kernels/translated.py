"""Operators that only the translation of an IR model uses.

x86 processors without VNNI multiply 8-bit codes two neighbouring channels at a time, and hold the
sum of each pair in 16 bits, where it can saturate. Conv and MatMul here do the same on request.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.common import per_channel
from registry_plugins.reference.kernels.convolution import conv
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.table import Array, exact, rounded
from registry_plugins.reference.kernels.windows import AutoPad, Windows

DOMAIN = "registry.ir"
_LOWEST, _HIGHEST = -(2**15), 2**15 - 1
_SUMS_AT_ONCE = 2**21


@exact("FakeQuantize", DOMAIN)
def fake_quantise(
    x: Array, low: Array, high: Array, new_low: Array, new_high: Array, *, levels: int
) -> Array:
    codes = np.rint((x - low) / (high - low) * (levels - 1))
    y = codes / (levels - 1) * (new_high - new_low) + new_low
    # The last code has one value however it is reached, or it would seem to have changed.
    y = np.where((x > np.maximum(low, high)) | (codes == levels - 1), new_high, y)
    return np.where(x <= np.minimum(low, high), new_low, y)


@rounded("MatMul", DOMAIN)
def matmul_of_codes(
    a: Array, b: Array, low: Array, step: Array, b_steps: Array, saturates: Array, *, cache: Cache
) -> Array:
    """Multiply, where ``a`` is ``low + code * step``, and ``b`` is ``code * b_steps``."""
    y = matmul(a, b)
    if (
        not saturates
        or not y.size
        or min(a.ndim, b.ndim) < 2
        or b_steps.size not in (1, b.shape[-1])
    ):
        return y
    codes, scales = _unsigned_codes(a, low, step), step.item() * b_steps.reshape(-1)
    if b.ndim == 2:
        lost = _lost(
            codes.reshape(-1, a.shape[-1]).T, cache(_risky_columns, b, b_steps), b.shape[1]
        )
        return y + lost.T.reshape(y.shape) * scales
    codes = np.broadcast_to(codes, y.shape[:-2] + a.shape[-2:])
    b = np.broadcast_to(b, y.shape[:-2] + b.shape[-2:])
    for index in np.ndindex(*y.shape[:-2]):
        lost = _lost(codes[index].T, _risky_columns(b[index], b_steps), b.shape[-1])
        y[index] += lost.T * scales
    return y


@rounded("Conv", DOMAIN)
def conv_of_codes(
    x: Array,
    w: Array,
    low: Array,
    step: Array,
    w_steps: Array,
    saturates: Array,
    *,
    cache: Cache,
    group: int = 1,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: AutoPad = "NOTSET",
) -> Array:
    """Convolve, where ``x`` is ``low + code * step``, and ``w`` is ``code * w_steps``."""
    window: dict[str, Any] = {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "auto_pad": auto_pad,
    }
    y = conv(x, w, group=group, **window)
    if not saturates or not y.size or w_steps.size not in (1, len(w)):
        return y
    risky = cache(_risky_filters, w, w_steps, group)
    view = Windows(x.shape, kernel_shape=w.shape[2:], **window).view(_unsigned_codes(x, low, step))
    scales = per_channel(step.item() * w_steps.reshape(-1), y)
    for item, patches in enumerate(view):
        lost = _lost(patches.reshape(-1, y[0, 0].size), risky, len(w))
        y[item] += lost.reshape(y.shape[1:]) * scales
    return y


def _unsigned_codes(x: Array, low: Array, step: Array) -> Array:
    return np.rint((x - low.item()) / step.item()).clip(0, 255).astype(np.uint8)


def _risky_columns(b: Array, steps: Array) -> Array:
    return _risky_filters(b.T, steps, 1)


def _risky_filters(w: Array, steps: Array, group: int) -> Array:
    """List the pairs of weights that are large enough to saturate.

    Return five rows: each pair's filter, the places of its two inputs in a patch, and its codes.
    """
    count, channels = w.shape[:2]
    codes = np.rint(w.reshape(count, channels, -1) / steps.reshape(-1, 1, 1))
    codes = np.nan_to_num(codes, copy=False).clip(-128, 127).astype(np.int32)
    first, second = codes[:, : channels - 1 : 2], codes[:, 1::2]
    filters, pairs, taps = places = np.nonzero(np.abs(first + second) > _HIGHEST // 255)
    tap_count = codes.shape[2]
    starts = (filters // (count // group) * channels + 2 * pairs) * tap_count + taps
    return np.array([filters, starts, starts + tap_count, first[places], second[places]], np.int32)


def _lost(patches: Array, risky: Array, filter_count: int) -> Array:
    """Return what saturation adds to each filter's sum, for each column of ``patches``."""
    lost = np.zeros((filter_count, patches.shape[1]), np.float32)
    chunk = max(_SUMS_AT_ONCE // patches.shape[1], 1)
    for start in range(0, risky.shape[1], chunk):
        filters, first, second, first_code, second_code = risky[:, start : start + chunk]
        sums = patches[first] * first_code[:, None] + patches[second] * second_code[:, None]
        pairs, columns = np.nonzero((sums < _LOWEST) | (sums > _HIGHEST))
        beyond = sums[pairs, columns]
        np.add.at(lost, (filters[pairs], columns), beyond.clip(_LOWEST, _HIGHEST) - beyond)
    return lost
