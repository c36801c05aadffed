"""Size the rounding of a support vector machine, whose terms are far larger than their sum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def size_of_terms(attributes: Mapping[str, Any], x: Any) -> Any:
    """Return a column with the size to which the error of each row's scores is relative.

    Each term is rounded by itself. Disturbing ``x`` does not show that, as it moves them together.
    """
    rows = np.atleast_2d(x).astype(np.float64)
    vectors = np.reshape(attributes["support_vectors"], (-1, rows.shape[1]))
    weights = np.square(attributes["coefficients"]).reshape(-1, len(vectors)).mean(0)
    sizes = np.sqrt(np.square(_similarities(attributes, rows, vectors)) @ weights)
    # In a long sum, the running total outgrows the terms.
    sizes *= max(1.0, math.sqrt(len(vectors)) / 8)
    if "prob_a" in attributes:  # A sigmoid with that factor turns each score into a probability.
        sizes *= np.abs(attributes["prob_a"]).max(initial=0) / 4
    return 1 + np.nan_to_num(sizes, posinf=0)[:, None]


def _similarities(attributes: Mapping[str, Any], rows: Any, vectors: Any) -> Any:
    """Return the size of the kernel function for each row and vector, with nothing cancelling."""
    kind = attributes.get("kernel_type", "LINEAR")
    gamma, offset, degree = attributes.get("kernel_params") or (0, 0, 0)
    if kind == "RBF":
        squares = np.square(rows).sum(1, keepdims=True) + np.square(vectors).sum(1)
        return np.exp(-gamma * (squares - 2 * rows @ vectors.T))
    products = np.abs(rows) @ np.abs(vectors).T
    if kind == "LINEAR":
        return products
    products = abs(gamma) * products + abs(offset)
    return products**degree if kind == "POLY" else np.tanh(products)
