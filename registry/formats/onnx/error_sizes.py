"""Work out how large the rounding error of one node is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from registry.formats.onnx import operators, support_vectors
from registry.formats.onnx.jitter import unit_of
from registry.worker.backend import Node


def dynamic_step(array: Any) -> float:
    return float(array.max(initial=0) - array.min(initial=0)) / 255 or 1.0


def dynamic_codes(array: Any) -> tuple[Any, float]:
    """Return the multiples of a step that dynamic quantisation rounds to, and that step."""
    step = dynamic_step(array)
    return np.rint(array / array.dtype.type(step)), step


def has_tied_zero_point(array: Any, within: float) -> bool:
    """Return True if the extremes lie that near to a half step, as those of a saturated Tanh do."""
    return abs(float(array.min(initial=0)) / dynamic_step(array) % 1 - 0.5) < within


def could_be_zero(divisor: Any, usual: Any) -> Any:
    """Return where a disturbed divisor shows that rounding can make it zero.

    One that keeps to one sign, such as a deviation with an epsilon, is taken to be guarded.
    """
    has_both_signs = any((array < 0).any() for array in (divisor, usual))
    has_both_signs &= any((array > 0).any() for array in (divisor, usual))
    if not has_both_signs or divisor.shape != usual.shape:
        return False
    return np.abs(divisor - usual) > 2 * np.abs(usual)


def block_steps(node: Node, array: Any) -> Any:
    """Return each value's step, when a coarse node rounds each block of a row to 8 bits."""
    width = array.shape[-1]
    size = node.attributes.get("block_size", width)
    largest = np.maximum.reduceat(np.abs(array), range(0, width, size), -1).astype(np.float32)
    return np.repeat(np.where(largest > 0, largest / 127, 1e-30), size, -1)[..., :width]


def int8_error(node: Node, array: Any) -> Any:
    """Return the typical error of that rounding, which is none for values that are on its steps."""
    steps = block_steps(node, array)
    codes = array / steps
    is_lossless = "MatMul" in node.op_type and np.abs(codes - np.rint(codes)).max() < 0.1
    return 0.0 if is_lossless else steps / math.sqrt(12)


def sum_error(count: int) -> float:
    """Say how many times worse than one rounding a sum of that many terms is."""
    return max(1.0, math.sqrt(count) / 8)


def absolute_error(node: Node, values: list[Any], output: Any) -> Any:
    """Return the size to which an approximation's error is relative, if not its own result."""
    if node.attributes.get("support_vectors"):
        return support_vectors.size_of_terms(node.attributes, values[0])
    if node.op_type in operators.GATED:
        return np.abs(np.where(np.isfinite(values[0]), values[0], 0))
    if node.op_type == "DequantizeLinear":
        return _offset_of_codes(*values)
    if node.op_type == "FakeQuantize":
        return np.abs(values[3])
    # A backend may add up the products of codes in floats, and not in the int32 that is cast.
    if node.op_type in operators.BLENDS or (node.op_type == "Cast" and values[0].dtype == np.int32):
        finite = np.where(np.isfinite(output), output, 0)
        length = max(values[0].shape[-2:], default=1) if node.op_type in ("DFT", "STFT") else 1
        return float(np.abs(finite).mean(dtype=np.float64)) * 2 * math.sqrt(length)
    return operators.ABSOLUTE_ERRORS.get(node.op_type)


def _offset_of_codes(codes: Any, scale: Any, zero: Any = None) -> float:
    """Return the largest value that a backend may subtract after it has scaled the codes.

    It may scale the zero point by itself, and may count signed codes from their lowest.
    """
    offset = 0 if zero is None else np.abs(zero.astype(np.float32))
    if codes.dtype in (np.int8, np.int16) and scale.size == 1:
        offset = offset - np.iinfo(codes.dtype).min
    return float(np.abs(offset * scale.astype(np.float32)).max(initial=0))


def fine_unit(array: Any) -> float:
    return min(unit_of(array), unit_of(np.zeros(0, np.float32)))
