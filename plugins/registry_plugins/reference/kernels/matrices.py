"""Matrix products."""

import math
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.activations import fast_gelu, find_activation
from registry_plugins.reference.kernels.common import broadcast_onto, require
from registry_plugins.reference.kernels.table import MICROSOFT, Array, rounded


@rounded("MatMul")
def matmul(a: Array, b: Array) -> Array:
    require(a.dtype == b.dtype, "the inputs differ in type")
    if a.dtype.kind in "iu" and a.size and b.size:
        wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
        if abs(wide_a).max() * abs(wide_b).max() * a.shape[-1] < 2**53:  # Then BLAS is exact.
            return matmul(wide_a, wide_b).astype(np.int64).astype(a.dtype)
    if a.ndim > 2 and b.ndim == 2:  # One large product is quicker than many small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return _for_blas(a) @ _for_blas(b)


def _for_blas(x: Array) -> Array:
    """Copy matrices whose rows and columns are both strided. numpy is very slow on those."""
    steps = x.strides[-2:]
    return x if x.itemsize in steps and min(steps) > 0 else x.copy()


@rounded("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    opset: int,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    broadcast: int = 0,
) -> Array:
    require(b.ndim == 2 and (a.ndim == 2 or opset >= 29), "the inputs must be matrices")
    y = matmul(_transposed(a, trans_a), _transposed(b, trans_b))
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + broadcast_onto(c if beta == 1 else c * beta, y.shape)
    return y.astype(a.dtype, copy=False)


def _transposed(x: Array, is_transposed: int) -> Array:
    return x.swapaxes(-1, -2) if is_transposed and x.ndim > 1 else x


@rounded("FusedGemm", MICROSOFT, forwards_to=gemm)
def fused_gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **options: Any,
) -> Array:
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    parameters = {name: value for name, value in given.items() if value is not None}
    return find_activation(activation)[0](gemm(a, b, c, **options), **parameters)


@rounded("FusedMatMul", MICROSOFT)
@rounded("TransposeMatMul", MICROSOFT)
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Array:
    a = np.moveaxis(a, 0, -2) if trans_batch_a else a
    b = np.moveaxis(b, 0, -2) if trans_batch_b else b
    y = matmul(_transposed(a, trans_a), _transposed(b, trans_b))
    return y if alpha == 1 else y * alpha


@rounded("GemmFastGelu", MICROSOFT)
def gemm_fast_gelu(x: Array, w: Array, bias: Array = None) -> Array:
    return fast_gelu(matmul(x, w), bias)


@rounded("Einsum")
def einsum(*inputs: Array, equation: str) -> Array:
    result = np.einsum(equation.replace(" ", ""), *inputs, optimize=len(inputs) > 1)
    return np.asarray(result, inputs[0].dtype)


@rounded("CDist", MICROSOFT)
def distances(
    a: Array, b: Array, *, metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean"
) -> Array:
    require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[1], "the rows differ in length")
    squares = np.empty((len(a), len(b)))
    for number, row in enumerate(a):  # Expanding the square would cancel digits.
        squares[number] = np.square(b - row).sum(1, np.float64)
    return np.sqrt(squares) if metric == "euclidean" else squares
