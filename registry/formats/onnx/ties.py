"""Part the values that tie at a TopK, before they are fed to a copy of the model."""

from __future__ import annotations

from typing import Any

import numpy as np

from registry.formats.onnx.jitter import is_float
from registry.worker.backend import Node


def without_ties(node: Node, inputs: list[Any]) -> list[Any]:
    """Move equal values apart by the least amount, so that ONNX's choice is the only one.

    They may be equal only by the oracle's rounding, as where a sigmoid saturates. A release whose
    own values would differ is then not to be held to the order of a tie.
    """
    array, *rest = inputs
    if node.op_type != "TopK" or not is_float(array):
        return inputs
    axis = node.attributes.get("axis", -1)
    count = rest[0].item() if rest else node.attributes["k"]
    sign = array.dtype.type(1 if node.attributes.get("largest", 1) else -1)
    rows = np.moveaxis(array * sign, axis, 0)
    places = np.argsort(-rows, axis=0, kind="stable")[: count + 1]
    best = np.take_along_axis(rows, places, 0)
    # Some backends read numbers below the smallest normal one as zero.
    least = np.finfo(np.result_type(array, np.float32)).tiny
    with np.errstate(all="ignore"):
        for rank in range(len(best) - 1, 0, -1):
            above = best[rank] + np.maximum(np.abs(np.spacing(best[rank])), least)
            is_raised = np.isfinite(above) & (above > best[rank - 1])
            best[rank - 1] = np.where(is_raised, above, best[rank - 1])
    np.put_along_axis(rows, places, best, 0)
    return [np.moveaxis(rows, 0, axis) * sign, *rest]
