"""Work out where the windows of a convolution or a pool lie."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.table import Array

AutoPad = Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


class Windows:
    """The windows over the axes of ``shape`` that follow the batch and the channels."""

    def __init__(
        self,
        shape: Sequence[int],
        *,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        auto_pad: AutoPad = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        rank = len(kernel_shape)
        require(len(shape) == rank + 2, "the kernel and the input differ in rank")
        self.kernel = list(kernel_shape)
        self.strides = list(strides or [1] * rank)
        self.dilations = list(dilations or [1] * rank)
        self.counts: list[int] = []
        """The number of windows along each axis."""
        self.padding: list[tuple[int, int]] = []
        self.overhang: list[int] = []
        """How far ``ceil_mode`` takes the last window past the padding."""
        for axis, size in enumerate(shape[2:]):
            stride = self.strides[axis]
            reach = (self.kernel[axis] - 1) * self.dilations[axis] + 1
            before = after = 0
            if auto_pad.startswith("SAME"):
                total = max((-(-size // stride) - 1) * stride + reach - size, 0)
                before = (total + (auto_pad == "SAME_LOWER")) // 2
                after = total - before
            elif pads and auto_pad != "VALID":
                before, after = pads[axis], pads[axis + rank]
            room = size + before + after - reach
            count = room // stride + 1
            if ceil_mode:
                count = -(-room // stride) + 1
                count -= (count - 1) * stride >= size + before
            require(count > 0 and size > 0, "the input is smaller than the kernel")
            self.counts.append(count)
            self.padding.append((before, after))
            self.overhang.append(max((count - 1) * stride - room, 0))

    def view(self, x: Array, fill: Any = 0) -> Array:
        """Pad an array, and view it with the shape (batch, channels, *kernel, *counts)."""
        shape, inside = list(x.shape[:2]), [slice(None), slice(None)]
        for axis, size in enumerate(x.shape[2:]):
            before, after = self.padding[axis]
            shape.append(before + size + after + self.overhang[axis])
            inside.append(slice(before, before + size))
        padded = x
        if tuple(shape) != x.shape:
            padded = np.full(shape, fill, x.dtype)
            padded[tuple(inside)] = x
        steps = list(padded.strides[:2])
        for factors in (self.dilations, self.strides):
            steps += [step * by for step, by in zip(padded.strides[2:], factors, strict=True)]
        view_shape = (*x.shape[:2], *self.kernel, *self.counts)
        return np.lib.stride_tricks.as_strided(padded, view_shape, steps, writeable=False)

    def taps(self, x: Array, fill: Any = 0) -> Iterator[Array]:
        """Yield, for each cell of the kernel, the value that it covers in every window."""
        view = self.view(x, fill)
        for cell in np.ndindex(*self.kernel):
            yield view[(slice(None), slice(None), *cell)]
