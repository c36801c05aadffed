"""Typed tensors and their shapes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto

from registry.formats.onnx.building import build_model, node
from registry.hooks import Case
from registry.mlagents.suites.graphs import OPSET, counting, driven_case, floats, scaling

Arrays = Mapping[str, NDArray[Any]]


def cases() -> Iterator[Case]:
    yield from _values()
    yield from _types()
    yield from _indices()
    yield from _reuse()


def _values() -> Iterator[Case]:
    x = floats([[0.5, -1.25, 3], [1e-20, 0, 1e30]])
    yield _doubled("float32", x, floats([[1, -2.5, 6], [2e-20, 0, 2e30]]))
    # Half and bfloat16 arithmetic would round both.
    yield _doubled("float32-precision", floats([[1 + 2**-20, 4097]]), floats([[2 + 2**-19, 8194]]))
    yield _doubled("scalar", floats(1.5), floats(3))
    yield _plus_one("int32", np.int32, [-3, 0, 7])
    yield _plus_one("int64", np.int64, [-3, 0, 7])
    # float32 holds no odd number past 2**24, and float64 none past 2**53.
    yield _plus_one("int32-precision", np.int32, [2**24, 2**24 + 1, 2**30 + 1])
    yield _plus_one("int64-precision", np.int64, [2**31, 2**40 + 1, 2**53, 2**53 + 1, -(2**62)])
    yield _graph(
        "row-major",
        [node("Gemm", "x weights bias", "y")],
        {"x": floats([[1, 2, 3], [4, 5, 6]])},
        {"y": floats([[321, 3.5], [654, 6.5]])},
        {"weights": floats([[1, 0], [10, 0], [100, 1]]), "bias": floats([0, 0.5])},
    )
    yield _graph(
        "channel-first-convolution",
        [node("Conv", "x weights", "y", kernel_shape=[1, 1])],
        {"x": counting(1, 2, 2, 2)},
        {"y": floats([[[[51, 62], [73, 84]]]])},
        {"weights": floats([1, 10]).reshape(1, 2, 1, 1)},
    )
    yield _graph(
        "matched-by-name",
        [node("Sub", "b a", "difference"), node("Concat", "a b", "both", axis=1)],
        {"b": floats([[10, 20]]), "a": floats([[1, 2]])},
        {"difference": floats([[9, 18]]), "both": floats([[1, 2, 10, 20]])},
    )
    yield _graph(
        "mixed-types",
        [
            node("Cast", "steps", "shift", to=TensorProto.FLOAT),
            node("Add", "x shift", "y"),
            node("ArgMax", "y", "best", axis=1),
        ],
        {"x": floats([[0.5, 0.25], [0.5, 0.25]]), "steps": np.array([[0, 1], [2, 0]], np.int32)},
        {"y": floats([[0.5, 1.25], [2.5, 0.25]]), "best": np.array([[1], [0]], np.int64)},
    )


def _types() -> Iterator[Case]:
    refused = {"input": "TensorTypeError", "output": "TensorTypeError"}
    for name, dtype, view in [
        ("float-is-not-int", np.float32, "ints"),
        ("int-is-not-float", np.int32, "floats"),
    ]:
        expected = {**refused, "y": np.array([[2, 4]], dtype)}
        x = np.array([[1, 2]], dtype)
        yield _case(name, "misuse", scaling((1, 2), 2, dtype), expected, x=x, view=view)


def _indices() -> Iterator[Case]:
    """Yield cases that map each cell, (row, *index), to its place in storage or else None."""
    table: list[tuple[str, list[int], list[int], dict[tuple[int, ...], int | None]]] = [
        ("rank-1", [3], [3], {(0, 2): 2, (1, 0): 3, (0, 3): None, (2, 0): None, (1, -1): None}),
        ("rank-2", [2, 3], [2, 3], {(0, 1, 0): 3, (1, 0, 2): 8, (0, 0, 3): None, (0, 2, 0): None}),
        (
            "channel-first",
            [2, 3, 4],
            [2, 3, 4],
            {(0, 1, 0, 0): 12, (0, 0, 2, 1): 9, (1, 1, 1, 3): 43, (1, 2): 26, (0, 2, 0, 0): None},
        ),
        (
            "channel-last",
            [2, 3, 4],
            [3, 4, 2],
            {(0, 1, 0, 0): 1, (0, 0, 2, 1): 18, (1, 1, 1, 3): 39, (1, 2): 28, (0, 2, 0, 0): None},
        ),
    ]
    for name, observation, stored, places in table:
        y = np.zeros((2, *stored), np.float32)
        for number, place in enumerate(places.values(), start=1):
            if place is not None:
                y.flat[place] = 2 * number
        outcomes = ["BoundsError" if place is None else "accepted" for place in places.values()]
        yield _case(
            f"index-{name}",
            "index",
            scaling(y.shape, 2),
            {"y": y, "outcomes": outcomes},
            observation=observation,
            channels_last=name == "channel-last",
            cells=list(places),
        )


def _reuse() -> Iterator[Case]:
    image = np.ones((1, 3, 64, 84), np.float32)
    sums = build_model(
        [node("ReduceSum", "x", "y", axes=[2], keepdims=0)],
        {"x": (np.float32, ["batch", 3, 64, 84])},
        {"y": (np.float32, ["batch", 3, 84])},
        opset=OPSET,
    )
    sized = {"original": np.full((1, 3, 84), 64, "f"), "batch 42": np.zeros((42, 3, 84), "f")}
    yield _case("resize", "resize", sums, sized, x=image, batches=[42])
    x, model = counting(2, 2), scaling((2, 2), 2)
    expected = {
        "first": floats([[2, 4], [6, 8]]),
        "second": floats([[-14, 4], [6, 8]]),
        "x": floats([[-7, 2], [3, 4]]),
    }
    yield _case("write-between-runs", "rewrite", model, expected, x=x)
    yield _case("output-as-input", "feed_back", model, {"y": floats([[-14, 16], [24, 32]])}, x=x)
    yield _case("strided-view", "transpose", model, {"y": floats([[2, 6], [4, 8]])}, x=x)


def _doubled(name: str, x: NDArray[Any], y: NDArray[Any]) -> Case:
    return _case(name, "run", scaling(x.shape, 2), {"y": y}, inputs={"x": x})


def _plus_one(name: str, dtype: type, values: list[int]) -> Case:
    x: NDArray[Any] = np.array([values], dtype)
    y: NDArray[Any] = np.array([[value + 1 for value in values]], dtype)
    nodes = [node("Add", "x one", "y")]
    return _graph(name, nodes, {"x": x}, {"y": y}, {"one": np.ones(1, dtype)})


def _graph(
    name: str,
    nodes: list[NodeProto],
    inputs: Arrays,
    outputs: Arrays,
    weights: Arrays | None = None,
) -> Case:
    ins = {key: (array.dtype, array.shape) for key, array in inputs.items()}
    outs = {key: (array.dtype, array.shape) for key, array in outputs.items()}
    return _case(name, "run", build_model(nodes, ins, outs, weights, OPSET), outputs, inputs=inputs)


def _case(
    name: str, driver: str, model: bytes, expected: Mapping[str, Any], **arguments: Any
) -> Case:
    """Build a case with no tolerance, since every value here is exact in float32."""
    case = driven_case("tensors", name, driver, model, expected, **arguments)
    return replace(case, rtol=0, atol=0)
