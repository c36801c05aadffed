"""Operators that only the translation of an IR model uses."""

from typing import Any

import numpy as np

from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels import saturation
from registry_plugins.reference.kernels.convolution import conv
from registry_plugins.reference.kernels.matrices import matmul
from registry_plugins.reference.kernels.table import Array, exact, rounded

DOMAIN = "registry.ir"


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
    a: Array, b: Array, low: Array, step: Array, b_steps: Array, *, cache: Cache
) -> Array:
    """Multiply, where ``a`` is ``low + code * step``, and ``b`` is ``code * b_steps``."""
    y = matmul(a, b)
    if saturation.PAIRING.get():
        scales = saturation.Scales(low.item(), step.item(), b_steps)
        y = y + saturation.lost_in_real_product(a, b, scales, cache)
    return y


@rounded("Conv", DOMAIN, forwards_to=conv)
def conv_of_codes(
    x: Array, w: Array, low: Array, step: Array, w_steps: Array, *, cache: Cache, **options: Any
) -> Array:
    """Convolve, where ``x`` is ``low + code * step``, and ``w`` is ``code * w_steps``."""
    y = conv(x, w, **options)
    if saturation.PAIRING.get():
        scales = saturation.Scales(low.item(), step.item(), w_steps)
        y += saturation.lost_in_real_conv(x, w, scales, cache, **options)
    return y
