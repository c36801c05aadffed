"""The linear models and support vector machines of ai.onnx.ml."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.activations import sigmoid, softmax
from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.matrices import distances
from registry_plugins.reference.kernels.table import ML, Array, prepared

# PROBIT is left out: onnxruntime's is a rough fit, and no other backend has one.
Transform = Literal["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
KernelType = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]


def transform(scores: Array, how: Transform) -> Array:
    if how == "LOGISTIC":
        scores = sigmoid(scores)
    elif how == "SOFTMAX":
        scores = softmax(scores)
    elif how == "SOFTMAX_ZERO":  # A score of zero stays zero.
        scores = softmax(np.where(abs(scores) > 1e-7, scores, -np.inf))
    return scores.astype(np.float32)


def class_labels(numbers: Sequence[int], strings: Sequence[str]) -> Array:
    return np.array(strings, object) if strings else np.array(numbers, np.int64)


def as_rows(x: Array) -> Array:
    require(x.ndim in (1, 2), "the input must have rank 1 or 2")
    return np.atleast_2d(x).astype(np.float64)


@prepared("LinearRegressor", ML)
def linear_regressor(
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: Transform = "NONE",
) -> Callable[[Array], Array]:
    weights, offsets = np.reshape(coefficients, (targets, -1)).T, np.array(intercepts or 0)
    return lambda x: transform(as_rows(x) @ weights + offsets, post_transform)


@prepared("LinearClassifier", ML)
def linear_classifier(
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> Callable[[Array], tuple[Array, Array]]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    if len(labels) < 2 or len(intercepts) != len(labels):
        raise UnsupportedError("ONNX defines LinearClassifier only with a score for each class")
    weights, offsets = np.reshape(coefficients, (len(labels), -1)).T, np.array(intercepts)

    def run(x: Array) -> tuple[Array, Array]:
        scores = as_rows(x) @ weights + offsets
        return labels[scores.argmax(1)], transform(scores, post_transform)

    return run


def _similarities(x: Array, vectors: Array, kind: KernelType, settings: Sequence[float]) -> Array:
    """Apply an SVM's kernel function to each row and each support vector."""
    gamma, offset, degree = settings or (0, 0, 0)
    if kind == "RBF":
        return np.exp(-gamma * distances(as_rows(x), vectors))
    products = as_rows(x) @ vectors.T
    if kind == "POLY":
        return (gamma * products + offset) ** degree
    return np.tanh(gamma * products + offset) if kind == "SIGMOID" else products


@prepared("SVMRegressor", ML)
def svm_regressor(
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float] = (),
    n_supports: int = 0,
    kernel_type: KernelType = "LINEAR",
    kernel_params: Sequence[float] = (),
    one_class: int = 0,
    post_transform: Literal["NONE"] = "NONE",
) -> Callable[[Array], Array]:
    weights = np.reshape(coefficients, (-1, 1))
    vectors = np.reshape(support_vectors, (n_supports, -1)) if n_supports else None

    def run(x: Array) -> Array:
        if vectors is None:
            scores = as_rows(x) @ weights + rho[0]
        else:
            scores = _similarities(x, vectors, kernel_type, kernel_params) @ weights + rho[0]
        return (np.where(scores > 0, 1, -1) if one_class else scores).astype(np.float32)

    return run


@prepared("SVMClassifier", ML)
def svm_classifier(
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    support_vectors: Sequence[float],
    vectors_per_class: Sequence[int],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_type: KernelType = "LINEAR",
    kernel_params: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    post_transform: Literal["NONE"] = "NONE",
) -> Callable[[Array], tuple[Array, Array]]:
    """Let each pair of classes vote, as libsvm does. ONNX's attributes are libsvm's."""
    labels = class_labels(classlabels_ints, classlabels_strings)
    owners = np.repeat(np.arange(len(labels)), vectors_per_class)
    vectors = np.reshape(support_vectors, (len(owners), -1))
    duals = np.reshape(coefficients, (len(labels) - 1, len(owners)))
    firsts, seconds = np.triu_indices(len(labels), 1)
    weights = duals[seconds - 1] * (owners == firsts[:, None])
    weights += duals[firsts] * (owners == seconds[:, None])

    def run(x: Array) -> tuple[Array, Array]:
        scores = _similarities(x, vectors, kernel_type, kernel_params) @ weights.T + rho
        winners = np.where(scores > 0, firsts, seconds)
        votes = (winners[..., None] == np.arange(len(labels))).sum(1)
        if prob_a:
            chances = np.zeros((len(scores), len(labels), len(labels)))
            chances[:, firsts, seconds] = sigmoid(-scores * prob_a - prob_b).clip(1e-7, 1 - 1e-7)
            chances[:, seconds, firsts] = 1 - chances[:, firsts, seconds]
            scores = np.reshape([_couple(row) for row in chances], votes.shape)
        elif len(labels) == 2:
            scores = np.hstack([-scores, scores])
        return labels[votes.argmax(1)], scores.astype(np.float32)

    return run


def _couple(chances: Array) -> Array:
    """Turn each class's chance against each other one into probabilities.

    This is Wu, Lin and Weng's second method. It stops as early as libsvm's does, which shows in
    the third digit.
    """
    count = len(chances)
    form = np.diag(np.square(chances).sum(0)) - chances * chances.T
    shares = np.full(count, 1 / count)
    for _ in range(100):
        if abs(form @ shares - shares @ form @ shares).max() < 0.005 / count:
            break
        for label in range(count):
            shares[label] += (shares @ form @ shares - form[label] @ shares) / form[label, label]
            shares /= shares.sum()
    return shares
