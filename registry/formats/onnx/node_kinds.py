"""Tell what a node does to rounded values: move them, choose by them, or quantise them."""

from __future__ import annotations

from typing import Any

import numpy as np

from registry.formats.onnx import liberties, operators
from registry.formats.onnx.jitter import is_float
from registry.formats.onnx.liberties import has_liberty
from registry.formats.onnx.places import ONE_STEP
from registry.worker.backend import Node

# TensorProto's codes for the 8-bit floats.
_FLOAT8_TYPES = (17, 18, 19, 20)


def is_move(node: Node, values: list[Any]) -> bool:
    if node.op_type in operators.SCATTERS:
        return bool(node.attributes.get("reduction", "none") not in ("add", "mul"))
    return node.op_type in operators.MOVES


def is_choice(node: Node, values: list[Any]) -> bool:
    if node.op_type == "Cast":
        # These are TensorProto's codes for bool and the integers.
        return is_float(values[0]) and node.attributes["to"] in (2, 3, 4, 5, 6, 7, 9, 12, 13)
    return node.op_type in operators.CHOICES or node.op_type in operators.TREES


def jumps(node: Node, values: list[Any]) -> bool:
    if node.op_type == "GridSample":
        return bool(node.attributes.get("mode") == "nearest")
    if node.op_type == "MaxPool":
        return any(node.outputs[1:])
    return node.op_type in ("Mod", "Shrink", "ThresholdedRelu") and is_float(values[0])


def is_quantizer(node: Node) -> bool:
    if node.op_type in ("FakeQuantize", "QuantizeLinear", *operators.DYNAMIC_QUANTIZERS):
        return True
    return operators.is_requantizer(node.op_type)


def makes_float8(node: Node, values: list[Any]) -> bool:
    """Return True for a Cast or QuantizeLinear that rounds a wider float to 8 bits."""
    if node.op_type not in ("Cast", "QuantizeLinear") or not is_float(values[0]):
        return False
    if node.attributes.get("to", node.attributes.get("output_dtype")) in _FLOAT8_TYPES:
        return True
    return len(values) > 2 and values[2] is not None and "float8" in values[2].dtype.name


def blends_codes(node: Node, values: list[Any]) -> bool:
    """Return True for a linear Resize of 8-bit integers. ONNX does not say how it rounds."""
    if node.op_type not in ("Resize", "Upsample") or node.attributes.get("mode") != "linear":
        return False
    return values[0].dtype in (np.int8, np.uint8)


def is_coarse(node: Node) -> bool:
    """Return True if a backend may quantise values to 8 bits inside the node."""
    if node.op_type == "MatMulNBits":
        return bool(node.attributes.get("accuracy_level") == 4)
    if node.op_type == "DynamicQuantizeLSTM":
        return not node.outputs[0].endswith(ONE_STEP)  # That one is fed values on its steps.
    return has_liberty(node, liberties.QUANTISED_ROWS)
