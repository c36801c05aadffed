"""What sums of 8-bit products lose on x86 processors without VNNI.

These multiply unsigned codes by signed ones, two at a time, and hold the sum of each pair in 16
bits, where it can saturate. A run that sets ``PAIRING`` computes that too.
"""

import math
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.table import Array
from registry_plugins.reference.kernels.windows import Windows

BY_CHANNEL = "by channel"
"""As in OpenVINO: neighbouring channels are paired, and padding takes no part."""
BY_PATCH = "by patch"
"""As in onnxruntime: a whole patch is paired off, with its padding, and channels vary fastest."""
PAIRING: ContextVar[str] = ContextVar("pairing", default="")
"""How the present run pairs a convolution's inputs. If it is empty, nothing saturates."""

_LOWEST, _HIGHEST = -(2**15), 2**15 - 1
_SUMS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Scales:
    """How the real values of a product's two factors follow from their codes."""

    low: float
    step: float
    """The first factor is ``low + code * step``."""
    steps: Array
    zeros: Array = 0
    """The second is ``(code - zeros) * steps``, with one of each, or one for each filter."""


def unsigned(codes: Array) -> Array:
    """Move signed codes up by 128, as backends do with a product's first input."""
    return codes.view(np.uint8) ^ np.uint8(128) if codes.dtype == np.int8 else codes


def lost_in_product(a: Array, b: Array, cache: Cache) -> Array:
    """Return what saturation adds to a product of unsigned and signed codes."""
    if not (a.size and b.size):
        return np.float32(0)
    if b.ndim == 1:
        return lost_in_product(a, b[:, None], cache)[..., 0]
    if a.ndim == 1:
        return lost_in_product(a[None], b, cache)[..., 0, :]
    if b.ndim == 2:
        lost = _lost(a.reshape(-1, a.shape[-1]).T, cache(_risky_columns, b), b.shape[1])
        return lost.T.reshape(*a.shape[:-1], b.shape[1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    lost = np.empty((*batch, a.shape[-2], b.shape[-1]), np.float32)
    for index in np.ndindex(*batch):
        lost[index] = lost_in_product(a[index], b[index], cache)
    return lost


def lost_in_conv(
    x: Array, w: Array, zero: int, cache: Cache, *, group: int = 1, **window: Any
) -> Array:
    """Return what saturation adds to a convolution. ``zero`` is the unsigned code for padding."""
    pairing = PAIRING.get()
    windows = Windows(x.shape, **window | {"kernel_shape": w.shape[2:]})
    lost = np.zeros((len(x), len(w), *windows.counts), np.float32)
    risky = cache(_risky_pairs, w, group, pairing)
    is_depthwise = w.shape[1] == 1 and group == len(w) > 1  # Its kernels add up in 32 bits.
    if lost.size and risky.size and not is_depthwise:
        for item, patches in enumerate(windows.view(x, zero if pairing == BY_PATCH else 0)):
            columns = patches.reshape(-1, math.prod(windows.counts))
            lost[item] = _lost(columns, risky, len(w)).reshape(lost.shape[1:])
    return lost


def lost_in_real_product(a: Array, b: Array, scales: Scales, cache: Cache) -> Array:
    """Return what saturation adds to a product of real values."""
    if scales.steps.size not in (1, b.shape[-1] if b.ndim > 1 else 1):
        return np.float32(0)
    codes = _unsigned_codes(a, scales), cache(_signed_codes, b, scales.steps, scales.zeros, -1)
    steps = scales.step * scales.steps.astype(np.float32).squeeze()
    return lost_in_product(*codes, cache) * steps


def lost_in_real_conv(x: Array, w: Array, scales: Scales, cache: Cache, **options: Any) -> Array:
    if scales.steps.size not in (1, len(w)):
        return np.float32(0)
    codes = _unsigned_codes(x, scales), cache(_signed_codes, w, scales.steps, scales.zeros, 0)
    lost = lost_in_conv(*codes, int(_unsigned_codes(np.zeros(()), scales)), cache, **options)
    return lost * (scales.step * scales.steps.astype(np.float32).reshape(-1, *[1] * (w.ndim - 2)))


def _unsigned_codes(x: Array, scales: Scales) -> Array:
    codes = np.rint((x.astype(np.float32) - scales.low) / scales.step)
    return np.nan_to_num(codes).clip(0, 255).astype(np.uint8)


def _signed_codes(w: Array, steps: Array, zeros: Array, axis: int) -> Array:
    codes = np.rint(np.moveaxis(w, axis, -1) / steps.astype(np.float32).ravel()) + np.ravel(zeros)
    return np.moveaxis(np.nan_to_num(codes, copy=False).clip(-128, 127).astype(np.int8), -1, axis)


def _risky_columns(b: Array) -> Array:
    return _risky_pairs(b.T, 1, BY_CHANNEL)


def _risky_pairs(w: Array, group: int, pairing: str) -> Array:
    """List the pairs of weights that are large enough to saturate.

    Return five rows: each pair's filter, the places of its two inputs in a patch, and its codes.
    """
    count, channels = w.shape[:2]
    codes = w.reshape(count, -1)
    order = np.arange(codes.shape[1]).reshape(channels, -1).T
    if pairing == BY_PATCH:
        order = order.reshape(1, -1)
    first, second = order[:, :-1:2].ravel(), order[:, 1::2].ravel()
    sums = np.add(codes[:, first], codes[:, second], dtype=np.int16)
    filters, pairs = np.nonzero(np.abs(sums) > _HIGHEST // 255)
    first, second = first[pairs], second[pairs]
    start = filters // (count // group) * codes.shape[1]
    rows = [filters, start + first, start + second, codes[filters, first], codes[filters, second]]
    return np.array(rows, np.int32)


def _lost(patches: Array, risky: Array, filter_count: int) -> Array:
    """Return what saturation adds to each filter's sum, for each column of ``patches``."""
    lost = np.zeros((filter_count, patches.shape[1]), np.float32)
    peaks = patches.max(1)
    risky = risky[:, np.abs(peaks[risky[1]] * risky[3] + peaks[risky[2]] * risky[4]) > _HIGHEST]
    chunk = max(_SUMS_AT_ONCE // patches.shape[1], 1)
    for start in range(0, risky.shape[1], chunk):
        filters, first, second, first_code, second_code = risky[:, start : start + chunk]
        sums = patches[first] * first_code[:, None] + patches[second] * second_code[:, None]
        places = np.flatnonzero((sums < _LOWEST) | (sums > _HIGHEST))
        pairs, columns = np.divmod(places, sums.shape[1])  # np.nonzero is far slower on a matrix.
        beyond = sums[pairs, columns]
        np.add.at(lost, (filters[pairs], columns), beyond.clip(_LOWEST, _HIGHEST) - beyond)
    return lost
