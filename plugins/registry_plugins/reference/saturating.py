"""Find the nodes whose sums a backend may saturate, and compute those that only hold floats.

In a statically quantised model, a product reads two DequantizeLinear nodes, and backends fuse the
three into one product of codes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels import saturation
from registry_plugins.reference.kernels.saturation import BY_CHANNEL, BY_PATCH
from registry_plugins.reference.kernels.translated import DOMAIN
from registry_plugins.reference.node import Compute, Node

_PRODUCTS_OF_CODES = {
    *("ConvInteger", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "MatMulInteger"),
    *("MatMulIntegerToFloat", "QAttention", "QGemm", "QLinearConv", "QLinearMatMul"),
}
# Backends move a DequantizeLinear past these.
_MOVES = {
    *("Expand", "Flatten", "Gather", "Identity", "MaxPool", "Reshape"),
    *("Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


def find_codes(node: Node, sources: Mapping[str, Node]) -> tuple[str, ...]:
    """Name the codes, scale and zero point behind each factor of a product, if both have them."""
    if node.domain or node.op_type not in ("Conv", "Gemm", "MatMul"):
        return ()
    names: list[str] = []
    for factor in node.inputs[:2]:
        source = sources.get(factor)
        while source and source.op_type in _MOVES:
            source = sources.get(source.inputs[0])
        if (
            not source
            or source.op_type != "DequantizeLinear"
            or source.attributes.get("block_size")
        ):
            return ()
        names += (*source.inputs, "")[:3]
    return tuple(names)


def pairings_of(node: Node, codes: tuple[str, ...]) -> set[str]:
    """Return the pairings that give a node's saturated results, or none if it has no such sums."""
    if node.domain == DOMAIN:
        return {BY_CHANNEL} if node.op_type in ("Conv", "MatMul") else set()
    if not (codes or node.op_type in _PRODUCTS_OF_CODES):
        return set()
    return {BY_CHANNEL, BY_PATCH} if "Conv" in node.op_type else {BY_CHANNEL}


def compute_saturated(
    node: Node, compute: Compute, behind: list[Any], cache: Cache, inputs: list[Any]
) -> list[Any]:
    """Compute a product of dequantised values. ``behind`` holds what ``find_codes`` named."""
    (y,) = compute(inputs)
    x, w = inputs[:2]
    x_codes, step, zero, w_codes, steps, zeros = behind
    if step.size != 1 or x_codes.dtype not in (np.int8, np.uint8) or w_codes.dtype != np.int8:
        return [y]
    zero = saturation.unsigned(np.zeros((), x_codes.dtype) if zero is None else zero)
    step = float(step.item())
    scales = saturation.Scales(-zero.item() * step, step, steps, 0 if zeros is None else zeros)
    if node.op_type == "Conv":
        lost = saturation.lost_in_real_conv(x, w, scales, cache, **node.attributes)
    else:
        x = x.T if node.attributes.get("transA") else x
        w = cache(np.transpose, w) if node.attributes.get("transB") else w
        lost = saturation.lost_in_real_product(x, w, scales, cache)
    return [np.asarray(y + lost * node.attributes.get("alpha", 1.0), y.dtype)]
