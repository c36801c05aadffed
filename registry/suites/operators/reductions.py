"""Operators that combine or rank the elements along an axis."""

from registry.formats.onnx.formulas.general import REDUCTIONS
from registry.suites.operators.families import SHAPED, Graph, family
from registry.suites.operators.terms import Attributes, Numbers, Shape, const, fed, op

_BLOCK = (2, 3, 19)


def _domain(name: str) -> str:
    return {"ReduceLogSum": "positive", "ReduceProd": "nonzero"}.get(name, "mixed")


@family(
    "{name}/axes",
    name=REDUCTIONS,
    attributes=[{"axes": [1]}, {}, {"axes": [-1], "keepdims": 0}, {"axes": [2, 0]}, {"axes": [0]}],
    dtype=["float32", "float16", "float64"],
    shape=[(3, 4, 5), (3, 1, 5)],
    opset=[13, 18],
)
def reduction(name: str, attributes: Attributes, dtype: str, shape: Shape) -> Graph:
    values = "small" if name == "ReduceProd" else _domain(name)
    return op[name](fed(shape, dtype, values), **attributes)


@family(
    "{name}/no-axes+{attributes}",
    name=REDUCTIONS,
    attributes=[
        {"noop_with_empty_axes": 1},
        {"noop_with_empty_axes": 1, "axes": []},
        {"noop_with_empty_axes": 0, "axes": []},
    ],
)
def without_axes(name: str, attributes: Attributes) -> Graph:
    return op[name](fed((2, 3), values=_domain(name)), **attributes)


@family(
    "{name}/empty-set",
    name=[name for name in REDUCTIONS if name != "ReduceMean"],
    attributes=[{"axes": [1]}, {"keepdims": 0}, {"axes": [-2], "keepdims": 0}],
    opset=[18],
)
def empty_set(name: str, attributes: Attributes) -> Graph:
    return op[name](fed((2, 0, 3)), **attributes)


@family(
    "{name}/{numbers}",
    name=["ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1"],
    numbers=[("int32", "large"), ("int64", "mixed"), ("int64", "large")],
    axes=[[-1], [0], None],
)
def of_integers(name: str, numbers: Numbers, axes: list[int] | None) -> Graph:
    return op[name](fed((2, 5) if numbers[0] == "int32" else _BLOCK, *numbers), axes=axes)


@family(
    "{name}/{dtype}", name=["ReduceProd", "ReduceMean", "ReduceSumSquare"], dtype=["int32", "int64"]
)
def whole_results(name: str, dtype: str) -> Graph:
    # Each row's mean is whole, since ONNX does not say how to round one.
    values = [1001, -999, 4] if dtype == "int32" else [2**26 + 1, 2**26 + 3, 102]
    return op[name](fed((2, 3), dtype, values), axes=[1])


@family(
    "{name}/{numbers}",
    name=["ReduceMax", "ReduceMin"],
    numbers=[
        ("bool", "mixed"),
        ("int8", "limits"),
        ("uint8", "limits"),
        ("float32", "negative"),
        ("float32", "infinite"),
        ("float32", [float("-inf")]),
        ("float32", [float("inf")]),
    ],
)
def extremes(name: str, numbers: Numbers) -> Graph:
    return op[name](fed((4, 3), *numbers), axes=[1])


@family(
    "{name}/{values}",
    name=["ReduceSum", "ReduceMean", "ReduceL2", "ReduceLogSumExp"],
    values=["nan", "wide", [float("-inf"), 1, 2, 0.5]],
)
def far_values(name: str, values: str) -> Graph:
    return op[name](fed((7, 2), values=values), axes=[1])


@family(
    "{name}/select_last_index={last}",
    name=["ArgMax", "ArgMin"],
    last=[0, 1],
    attributes=[{"axis": -1}, {}, {"axis": 1, "keepdims": 0}],
    numbers=[
        ("float32", "ties"),
        ("float32", "infinite"),
        ("int32", "large"),
        ("int64", "large"),
        ("uint8", "limits"),
    ],
)
def arg_extreme(name: str, last: int, attributes: Attributes, numbers: Numbers) -> Graph:
    return op[name](fed(_BLOCK, *numbers), select_last_index=last, **attributes)


@family(
    "topk/largest={largest}",
    largest=[1, 0],
    k=[3, 1, 19],
    axis=[-1, 1],
    numbers=[
        ("float32", "mixed"),
        ("float32", "ties"),
        ("float32", "infinite"),
        ("float64", "mixed"),
        ("int32", "large"),
        ("int64", "large"),
    ],
    form=[*SHAPED, "fed"],
)
def top(largest: int, k: int, axis: int, numbers: Numbers) -> Graph:
    return op.TopK(fed(_BLOCK, *numbers), [k], axis=axis, largest=largest, outputs=2)


@family(
    "cumsum/{attributes}",
    attributes=[{}, {"exclusive": 1}, {"reverse": 1}, {"exclusive": 1, "reverse": 1}],
    axis=[1, -1, 0],
    dtype=["float32", "int64"],
)
def cumulative(attributes: Attributes, axis: int, dtype: str) -> Graph:
    return op.CumSum(fed((1, 3, 4), dtype), const((), "int64", axis), **attributes)


@family(
    "{name}/opset={opset}",
    name=["Softmax", "LogSoftmax", "Hardmax"],
    opset=[13, 11],
    axis=[None, 0, 1, -1, -2],
)
def softmax(name: str, axis: int | None) -> Graph:
    return op[name](fed(_BLOCK), axis=axis)


@family(
    "{name}/{numbers}",
    name=["Softmax", "LogSoftmax"],
    numbers=[
        ("float32", "wide"),
        ("float32", "offset"),
        ("float32", [float("-inf"), 1, 2]),
        ("float16", "mixed"),
        ("float64", "mixed"),
    ],
)
def steep_softmax(name: str, numbers: Numbers) -> Graph:
    return op[name](fed(_BLOCK, *numbers))


# Backends switch to blocked and parallel kernels at some size.
@family(
    "{name}/long={shape}",
    name=["ReduceSum", "ReduceMean", "ReduceMax", "ArgMax", "Softmax"],
    shape=[(2, 2051), (1, 515, 9), (67, 3, 33)],
)
def long_axes(name: str, shape: Shape) -> Graph:
    along = {"axes": [1]} if name in REDUCTIONS else {"axis": 1}
    return op[name](fed(shape), **along)


@family(
    "{first}-{second}/axes={axes}",
    first=["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"],
    second=["ReduceSum", "ReduceMean", "ReduceMax"],
    axes=[[0, 1], [-1, -1]],
)
def two_reductions(first: str, second: str, axes: list[int]) -> Graph:
    inner = op[first](fed((2, 3, 4, 5)), axes=axes[:1], keepdims=0)
    return op[second](inner, axes=axes[1:], keepdims=0)


@family(
    "{before}-{name}/keepdims={keepdims}",
    before=["Unsqueeze", "Reshape", "Concat"],
    name=["ReduceSum", "ReduceMax", "ReduceMean"],
    keepdims=[0, 1],
    axes=[[2], [1], None],
)
def moved_through(before: str, name: str, keepdims: int, axes: list[int] | None) -> Graph:
    x = fed((2, 3, 4))
    inner = {
        "Unsqueeze": op.Unsqueeze(x, axes=[1]),
        "Reshape": op.Reshape(x, [2, 1, 3, 4]),
        "Concat": op.Concat(x, fed((2, 1, 4)), axis=1),
    }
    return op[name](inner[before], axes=axes, keepdims=keepdims)


@family(
    "{name}/reduction={reduction}",
    name=["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"],
    reduction=["mean", "sum", "none"],
    ignore_index=[None, 1],
)
def loss(name: str, reduction: str, ignore_index: int | None) -> Graph:
    labels, weights = fed((3, 2), "int64", [0, 1, 3, 2]), const((4,), values="positive")
    return op[name](fed((3, 4, 2)), labels, weights, reduction=reduction, ignore_index=ignore_index)
