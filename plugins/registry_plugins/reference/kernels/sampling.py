"""Multinomial, which ONNX's evaluator lacks, and Dropout, whose old opsets it lacks."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.activations import softmax
from registry_plugins.reference.kernels.common import dtype_of, require
from registry_plugins.reference.kernels.table import Array, prepared, rounded


@prepared("Multinomial")
def multinomial(
    *, dtype: Literal[6, 7] = 6, sample_size: int = 1, seed: float | None = None
) -> Callable[[Array], Array]:
    random = np.random.default_rng(None if seed is None else np.float32(seed).view(np.uint32))

    def draw(logits: Array) -> Array:
        require(logits.ndim == 2, "the input must have rank 2")
        totals = softmax(logits.astype(np.float64)).cumsum(1)
        draws = random.random((len(logits), sample_size)) * totals[:, -1:]
        classes = [
            row.searchsorted(drawn, "right") for row, drawn in zip(totals, draws, strict=True)
        ]
        return np.array(classes, dtype_of(dtype)).reshape(draws.shape)

    return draw


@rounded("Dropout")
def dropout(
    x: Array,
    ratio: Any = None,
    training_mode: Array = None,
    *,
    opset: int,
    is_test: Literal[1] = 1,
    seed: int | None = None,
) -> tuple[Array, Array]:
    if not training_mode:
        return x, np.ones(x.shape, bool if opset >= 10 else x.dtype)
    share = 0.5 if ratio is None else ratio.item()
    is_kept = np.random.RandomState(None if seed is None else seed % 2**32).random(x.shape) >= share
    return x * is_kept / (1 - share), np.asarray(is_kept)
