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
_MOVES = {"Flatten", "Identity", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


def find_scales(node: Node, sources: Mapping[str, Node]) -> tuple[str, ...]:
    """Name the scale and zero point behind each factor of a product, if both are dequantised."""
    if node.domain or node.op_type not in ("Conv", "Gemm", "MatMul"):
        return ()
    names: list[str] = []
    for factor in node.inputs[:2]:
        source = sources.get(factor)
        while source and source.op_type in _MOVES:
            source = sources.get(source.inputs[0])
        if source is None or source.op_type != "DequantizeLinear":
            return ()
        names += (*source.inputs, "")[1:3]
    return tuple(names)


def pairings_of(node: Node, scales: tuple[str, ...]) -> set[str]:
    """Return the pairings that give a node's saturated results, or none if it has no such sums."""
    if node.domain == DOMAIN:
        return {BY_CHANNEL} if node.op_type in ("Conv", "MatMul") else set()
    if not (scales or node.op_type in _PRODUCTS_OF_CODES):
        return set()
    return {BY_CHANNEL, BY_PATCH} if "Conv" in node.op_type else {BY_CHANNEL}


def compute_saturated(
    node: Node, compute: Compute, scales: list[Any], cache: Cache, inputs: list[Any]
) -> list[Any]:
    """Compute a product of dequantised values. ``scales`` are those that ``find_scales`` named."""
    (y,) = compute(inputs)
    x, w = inputs[:2]
    step, zero, w_steps, w_zero = scales
    zero = np.zeros((), np.uint8) if zero is None else zero
    are_symmetric_bytes = w_zero is None or (w_zero.dtype == np.int8 and not w_zero.any())
    if step.size != 1 or zero.dtype not in (np.int8, np.uint8) or not are_symmetric_bytes:
        return [y]
    step = float(step.item())
    low = -int(saturation.unsigned(zero).item()) * step
    if node.op_type == "Conv":
        lost = saturation.lost_in_real_conv(x, w, low, step, w_steps, cache, **node.attributes)
    else:
        x = x.T if node.attributes.get("transA") else x
        w = cache(np.transpose, w) if node.attributes.get("transB") else w
        lost = saturation.lost_in_real_product(x, w, low, step, w_steps, cache)
    return [np.asarray(y + lost * node.attributes.get("alpha", 1.0), y.dtype)]
