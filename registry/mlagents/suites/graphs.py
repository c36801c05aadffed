"""The smallest graphs that carry a case's data through a backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from registry.formats.onnx.building import build_model, node
from registry.hooks import Case

# What ML-Agents' own exporter has written since its first torch release.
OPSET = 9


def scaling(dims: Sequence[int], factor: int, dtype: DTypeLike = np.float32) -> bytes:
    """Build ``y = x * factor`` for any batch size. A backend could skip a graph with no effect."""
    shape: list[int | str] = ["batch", *dims[1:]] if dims else []
    weights = {"factor": np.array(factor, dtype)}
    nodes = [node("Mul", "x factor", "y")]
    return build_model(nodes, {"x": (dtype, shape)}, {"y": (dtype, shape)}, weights, OPSET)


def floats(values: Any) -> NDArray[np.float32]:
    return np.array(values, np.float32)


def counting(*dims: int) -> NDArray[Any]:
    """Return 1, 2, 3 and so on in that shape, so that every misplaced value shows."""
    return np.arange(1, np.prod(dims) + 1, dtype=np.float32).reshape(dims)


def driven_case(
    suite: str,
    name: str,
    driver: str,
    model: bytes,
    expected: Mapping[str, Any],
    **arguments: Any,
) -> Case:
    """Build a case of one model, run by a function in the suite's module of ``drivers``."""
    return Case(
        name=name,
        models={"model": model},
        driver=f"registry.mlagents.drivers.{suite}:{driver}",
        arguments=arguments,
        expected=expected,
    )
