"""Convert between float16 and float32. numpy's own casts take most of a float16 model's time."""

import numpy as np

from registry_plugins.reference.kernels.table import Array

_VALUES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def from_float16(x: Array) -> Array:
    return _VALUES.take(x.view(np.uint16))


def to_float16(x: Array) -> Array:
    """Round float32 to the nearest float16, and ties to even."""
    sizes = abs(x)
    if not sizes.max() < 65520:  # Leave overflow and NaN to numpy.
        return x.astype(np.float16)
    # Add 2**13 times each value's power of two, or float16's smallest normal one if that is more.
    # The processor's rounding then leaves float16's digits in the sum's lowest bits.
    powers = sizes.view(np.uint32) & np.uint32(0xFF << 23)
    powers.clip(np.uint32(113 << 23), np.uint32(0xFF << 23), out=powers)
    powers += np.uint32(13 << 23)
    sizes += powers.view(np.float32)
    bits = sizes.view(np.uint32)
    bits += (powers >> np.uint32(13)) - np.uint32(126 << 10)  # float16's exponent.
    bits |= (x.view(np.uint32) >> np.uint32(16)) & np.uint32(1 << 15)  # The sign.
    return bits.astype(np.uint16).view(np.float16)
