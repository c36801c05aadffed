"""Cubic GridSample with border padding, as torch computes it. ONNX's text refers to torch.

Each neighbour beyond the image takes the nearest pixel's value. The evaluator first moves a point
that is outside the image onto its last pixel, so its result jumps at the edge.
"""

from itertools import product
from typing import Any

import numpy as np

_A = -0.75


def cubic_with_border(_opset: int, x: Any, grid: Any, align_corners: int = 0, **_: Any) -> Any:
    sizes, shares = np.array(x.shape[2:]), (grid[..., ::-1].astype(np.float64) + 1) / 2
    points = shares * (sizes - 1) if align_corners else shares * sizes - 0.5
    points = np.clip(points, -2, sizes + 1)  # Further out, every neighbour is the same pixel.
    batch = np.arange(len(x)).reshape(-1, *[1] * len(sizes))
    total: Any = 0.0
    for offsets in product(range(-1, 3), repeat=len(sizes)):
        neighbours = np.floor(points) + offsets
        places = np.clip(neighbours.astype(np.int64), 0, sizes - 1)
        weights = _weight(abs(points - neighbours)).prod(-1, keepdims=True)
        total += weights * x[(batch, slice(None), *np.moveaxis(places, -1, 0))]
    return np.moveaxis(total, -1, 1)


def _weight(distance: Any) -> Any:
    near = ((_A + 2) * distance - (_A + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, _A * (distance - 1) * (distance - 2) ** 2)
