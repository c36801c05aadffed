"""Nodes that optimisers remove or merge, beside lookalikes that they must keep."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from registry.suites.operators.families import CHAIN, SHAPED, Graph, family
from registry.suites.operators.indexing import END
from registry.suites.operators.terms import Attributes, Shape, Term, cast, const, fed, op

_SHAPE = (2, 3)
_NO_OPS: dict[str, Callable[[Term], Term]] = {
    "Add": lambda x: x + 0,
    "Cast": lambda x: cast(x, "float32"),
    "Concat": lambda x: op.Concat(x, const((0, 3)), axis=0),
    "Dropout": lambda x: op.Dropout(x, 0.5),
    "Expand": lambda x: op.Expand(x, [1, 3]),
    "Identity": op.Identity,
    "Mul": lambda x: x * 1,
    "Pad": lambda x: op.Pad(x, [0] * 4),
    "Reshape": lambda x: op.Reshape(x, [2, 3]),
    "Slice": lambda x: op.Slice(x, [0], [END]),
    "Transpose": lambda x: op.Transpose(x, perm=[0, 1]),
}


@family("{name}/no-op", name=list(_NO_OPS), form=["plain", "inner", "exposed", "shared", "branch"])
def no_op(name: str) -> Graph:
    return _NO_OPS[name](op.Abs(fed(_SHAPE)))


@family(
    "{name}-div-mul/no-op-{side}",
    name=["Cast", "Identity", "Dropout", "Mul"],
    side=["first", "second", "divisor"],
    form=["plain", "inner"],
)
def no_op_before_fusion(name: str, side: str) -> Graph:
    kept, other = _NO_OPS[name](fed(_SHAPE, values="nonzero")), fed(_SHAPE, values="nonzero")
    if side == "divisor":
        return op.Div(1, kept) * other
    return kept * op.Div(1, other) if side == "first" else op.Div(1, other) * kept


@family(
    "{name}/neutral-{side}",
    name=["Add", "Sub", "Mul", "Div", "Pow"],
    side=["right", "left"],
    shapes=[(_SHAPE, ()), (_SHAPE, (1, 1, 1)), ((3,), (2, 3)), ((), (1,))],
    dtype=["float32", "float16", "int64"],
    form=["inner"],
)
def neutral(name: str, side: str, shapes: tuple[Shape, Shape], dtype: str) -> Graph:
    x = op.Abs(fed(shapes[0], dtype, "nonzero"))
    unit = const(shapes[1], dtype, 0 if name in ("Add", "Sub") else 1)
    return op[name](x, unit) if side == "right" else op[name](unit, x)


@family("{name}/cancelling-nan", name=["Mul", "Sub", "Div", "Equal"], form=["plain", "inner"])
def cancelling(name: str) -> Graph:
    x = fed((7,), values="nan")
    return x * 0 if name == "Mul" else op[name](x, x)


@family(
    "div-mul/{dtype}",
    dtype=["float32", "float16", "int32", "int64"],
    one=[1, 2],
    shape=[(), (1, 1, 1), (3,)],
    form=["plain", "inner", "exposed", "shared"],
)
def reciprocal(dtype: str, one: int, shape: Shape) -> Graph:
    inverse = const(shape, dtype, one) / fed(_SHAPE, dtype, [2, -3, 1, 5])
    return inverse * fed(_SHAPE, dtype, "above-one")


@family(
    "{first}-{second}/constants",
    first=["Add", "Sub", "Mul", "Div"],
    second=["Add", "Sub", "Mul", "Div"],
    dtype=["float32", "int32"],
)
def linear_pair(first: str, second: str, dtype: str) -> Graph:
    inner = op[first](fed((2, 9), dtype), const((), dtype, 3))
    return op[second](inner, const((9,), dtype, "nonzero"))


@family(
    "relu-clip/{bounds}",
    bounds=[{"min": -1, "max": 2}, {"min": 1, "max": 2}, {"max": 2}, {"min": -3, "max": -1}, {}],
    dtype=["float32", "float16", "float64", "int32", "int8"],
    opset=[13, 11, 14],
    form=["plain", "fed", "exposed"],
)
def relu_clip(bounds: Attributes, dtype: str) -> Graph:
    return op.Clip(op.Relu(fed((2, 9), dtype)), **bounds)


@family(
    "{first}-{second}/bounds={bounds}",
    first=["Max", "Min", "Clip"],
    second=["Min", "Max", "Clip"],
    bounds=[[-1, 2], [2, -1]],
)
def two_bounds(first: str, second: str, bounds: list[int]) -> Graph:
    return op[second](op[first](fed((2, 9)), bounds[0]), bounds[1])


@family(
    "{first}-{second}/inverses",
    first=["Neg", "Abs", "Reciprocal", "Sqrt", "Exp", "Log"],
    second=["Neg", "Square", "Log", "Reciprocal"],
)
def inverses(first: str, second: str) -> Graph:
    inner = op[first](fed((2, 9), values="nonzero"))
    return op.Pow(inner, 2) if second == "Square" else op[second](inner)


@family("not-where/{shape}", shape=[_SHAPE, (), (2, 1, 1)], users=[1, 2], form=CHAIN[:5])
def negated_choice(shape: Shape, users: int) -> Graph:
    condition = op.Not(fed(shape, "bool"))
    return [op.Where(condition, fed(_SHAPE), fed((3,))) for _ in range(users)]


@family("{name}-not/nan", name=["Less", "Equal", "GreaterOrEqual"])
def negated_comparison(name: str) -> Graph:
    return op.Not(op[name](fed((7,), values="nan"), 1))


@family(
    "where/constant={condition}", condition=[True, False], shape=[(), (4, 1, 1)], form=["inner"]
)
def settled_choice(condition: bool, shape: Shape) -> Graph:
    return op.Where(const(shape, "bool", condition), fed((3,)), fed((2, 1)))


@family(
    "cast-cast/{dtypes}",
    dtypes=[
        *(
            ["float32", middle, "float32"]
            for middle in ("int32", "int8", "bool", "float16", "float64")
        ),
        *(["int64", middle, "int64"] for middle in ("int32", "uint8", "bool", "float32")),
        *(["int32", middle, "float32"] for middle in ("int8", "uint32", "bool")),
        ["float16", "int32", "float16"],
        ["float16", "float32", "int32"],
        ["float32", "bool", "int64"],
        ["bool", "float32", "bool"],
    ],
    form=["plain", "inner", "exposed"],
)
def two_casts(dtypes: list[str]) -> Graph:
    source, middle, target = dtypes
    values: Any = "large" if "int" in source else "mixed"
    if middle == "float16":
        values = [1e5, 1.5, -7e4]
    return cast(cast(fed((2, 9), source, values), middle), target)


@family(
    "cast-{name}-cast/float16",
    name=["Add", "MatMul", "Max", "Pow"],
    form=["plain", "exposed", "shared", "branch"],
)
def through_half(name: str) -> Graph:
    x = cast(fed((3, 3), values="positive"), "float16")
    return cast(op[name](x, const((3, 3), "float16", "small")), "float32")


@family(
    "{name}-shape/unused-values",
    name=["Cast", "Transpose", "Relu"],
    form=["dynamic", "plain", "dynamic+shared"],
)
def only_the_shape(name: str) -> Graph:
    x = fed((2, 3, 4))
    return op.Shape(cast(x, "int32") if name == "Cast" else op[name](x))


@family(
    "expand/{shapes}",
    shapes=[[(3, 1), [1, 1, 1]], [(1, 3), [2, 1]], [(3,), [1, 3]], [(1, 3), [0, 1]], [(), [1]]],
    form=["inner", "inner+dynamic"],
)
def nearly_no_expand(shapes: list[Shape]) -> Graph:
    return op.Expand(op.Abs(fed(shapes[0])), shapes[1])


@family("dropout/mask", form=["plain", "inner"], training=[None, False])
def dropout_mask(training: bool | None) -> Graph:
    return op.Dropout(op.Abs(fed(_SHAPE)), 0.5, training_mode=training, outputs=2)


@family(
    "{twins}/twins",
    twins=[
        ("LeakyRelu", "alpha", [0.25, 0.5]),
        ("Softmax", "axis", [0, 1]),
        ("Transpose", "perm", [[0, 1], [1, 0]]),
        ("Clip", "min", [0, 1]),
        ("ReduceSum", "keepdims", [0, 1]),
        ("Softmax", "axis", [0, 0]),
    ],
    form=["plain", "inner", "branch"],
)
def lookalikes(twins: tuple[str, str, list[Any]]) -> Graph:
    name, key, values = twins
    x = fed((3, 3))
    return [op[name](x, **{key: value}) for value in values]


@family(
    "constantofshape/twins={dtype}",
    dtype=["float32", "float16", "float64", "int64", "int32"],
    form=["inner"],
)
def filled_twins(dtype: str) -> Graph:
    shape = op.Shape(op.NonZero(fed(_SHAPE)))
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    values = [helper.make_tensor("", element_type, [1], [number]) for number in (1, 2)]
    return [op.ConstantOfShape(shape, value=value) for value in values]


@family(
    "add/twin-weights={shapes}",
    shapes=[[(), (1,)], [(1,), (1, 1)], [(2, 1), (1, 2)], [(), ()]],
    form=["plain", "weights"],
)
def twin_weights(shapes: list[Shape]) -> Graph:
    x = fed(())
    return [x + const(shape, values=2) for shape in shapes]


@family("div/twin-zeros")
def twin_zeros() -> Graph:
    x = fed(_SHAPE, values="nonzero")
    return [x / 0.0, x / -0.0]


@family(
    "gather-gather/{picks}",
    picks=[[0, 1, 2], [2, 0, 1], [0, 1], [0, 0, 1], [-1, 0, 1], [[0], [2], [1]], [1, [0], 2]],
    axis=[1, -1],
    form=["inner", "plain", "inner+dynamic"],
)
def gathers_as_split(picks: list[Any], axis: int) -> Graph:
    x = op.Abs(fed((2, 3, 3)))
    return [op.Gather(x, pick, axis=axis) for pick in picks]


@family(
    "slice-slice/{cuts}",
    cuts=[
        [[0, 2, 1], [2, 6, 1]],
        [[0, 3, 2], [3, END, 1]],
        [[-2, END, 1], [0, -2, 1]],
        [[1, 6, 2], [-1, -END, -1]],
    ],
    joined=["side-by-side", "in-turn", "concat"],
    form=["inner", "inner+dynamic"],
)
def two_slices(cuts: list[list[int]], joined: str) -> Graph:
    def cut(x: Term, start: int, end: int, step: int) -> Term:
        return op.Slice(x, [start], [end], [1], [step])

    x = op.Abs(fed((2, 6)))
    first = cut(x, *cuts[0])
    if joined == "in-turn":
        return cut(first, *cuts[1])
    both = [first, cut(x, *cuts[1])]
    return op.Concat(*both, axis=1) if joined == "concat" else both


@family(
    "range-gather/{steps}",
    steps=[[0, 4, 1], [1, 6, 2], [4, 0, -1], [-3, 0, 1], [-2, 2, 1]],
    form=["fed", "plain"],
)
def gather_as_slice(steps: list[int]) -> Graph:
    return op.Gather(fed((2, 6)), op.Range(*steps), axis=1)


@family("split-concat/order={order}", order=[[0, 1], [1, 0], [0, 0]], axis=[1, 0], form=SHAPED)
def rejoined(order: list[int], axis: int) -> Graph:
    halves = op.Split(fed((2, 4)), split=[2, 2], axis=1, outputs=2)
    return op.Concat(*map(halves.output, order), axis=axis)


@family("pad-pad/{modes}", modes=[["constant"] * 2, ["edge", "constant"], ["reflect"] * 2])
def two_pads(modes: list[str]) -> Graph:
    filler = 2 if modes[0] == "constant" else None
    inner = op.Pad(fed((3, 3)), [1, 0, 1, 1], constant_value=filler, mode=modes[0])
    return op.Pad(inner, [1, 1, 0, 1], mode=modes[1])
