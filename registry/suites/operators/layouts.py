"""Transposes and reshapes, which optimisers merge, cancel and push through other operators."""

from collections.abc import Callable
from functools import partial

from registry.suites.operators.families import CHAIN, SHAPED, Graph, family
from registry.suites.operators.indexing import END
from registry.suites.operators.terms import Shape, Term, cast, const, fed, op

_PERM, _INVERSE = [0, 3, 1, 2], [0, 2, 3, 1]
_PADS = [0, 1, 0, 2, 0, 0, 1, 1]
# Each gets a tensor of shape (2, 4, 1, 3), and keeps its rank.
_SAME_RANK: dict[str, Callable[[Term], Term]] = {
    **{name: partial(op[name], axis=1) for name in ("Softmax", "LogSoftmax", "Hardmax", "ArgMax")},
    **{name: partial(op[name], axes=[1, -1]) for name in ("ReduceSum", "ReduceMean", "ReduceMax")},
    "Add": lambda x: x + const((4, 1, 1)),
    "Cast": lambda x: cast(x, "int32"),
    "Clip": lambda x: op.Clip(x, -1, 1),
    "Concat": lambda x: op.Concat(x, const((2, 4, 1, 2)), axis=-1),
    "CumSum": lambda x: op.CumSum(x, 1),
    "Expand": lambda x: op.Expand(x, [2, 1]),
    "Gather": lambda x: op.Gather(x, [3, 0], axis=1),
    "MaxPool": lambda x: op.MaxPool(x, kernel_shape=[1, 2]),
    "Mul": lambda x: x * fed((3,)),
    "Pad": lambda x: op.Pad(x, _PADS, 1.5),
    "Pad-axes": lambda x: op.Pad(x, [1, 0, 2, 1], axes=[1, -1]),
    "PRelu": lambda x: op.PRelu(x, const((4, 1, 1))),
    "QuantizeLinear": lambda x: op.QuantizeLinear(
        x, const((4,), values=[0.125, 0.0625]), const((4,), "int8"), axis=1
    ),
    "Resize": lambda x: op.Resize(x, scales=[1.0, 1.0, 2.0, 3.0]),
    "Resize-axes": lambda x: op.Resize(x, scales=[2.0, 3.0], axes=[2, 3]),
    "Resize-linear": lambda x: op.Resize(x, sizes=[2, 4, 2, 6], mode="linear"),
    "Slice": lambda x: op.Slice(x, [1, -1], [END, 0], [1, -1], [2, -1]),
    "Slice-leading": lambda x: op.Slice(x, [1, 1], [2, 3]),
    "Split": lambda x: op.Split(x, split=[1, 3], axis=-3, outputs=2).output(1),
    "Tile": lambda x: op.Tile(x, [1, 2, 3, 1]),
    "Where": lambda x: op.Where(fed((4, 1, 1), "bool"), x, const((3,))),
}
_OTHER_RANK: dict[str, Callable[[Term], Term]] = {
    "Add-higher": lambda x: x + const((2, 1, 1, 1, 3)),
    "ArgMin": lambda x: op.ArgMin(x, axis=-1, keepdims=0),
    "Flatten": lambda x: op.Flatten(x, axis=2),
    "Gather-scalar": lambda x: op.Gather(x, -1, axis=1),
    "ReduceMin": lambda x: op.ReduceMin(x, axes=[1], keepdims=0),
    "ReduceSum-all": lambda x: op.ReduceSum(x, keepdims=0),
    "ReduceSum-noop": lambda x: op.ReduceSum(x, keepdims=0, noop_with_empty_axes=1),
    "Reshape": lambda x: op.Reshape(x, [0, 0, 3]),
    "Reshape-units": lambda x: op.Reshape(x, [2, 1, 4, 3]),
    "Shape": op.Shape,
    "Shape-part": lambda x: op.Shape(x, start=1, end=-1),
    "Squeeze": lambda x: op.Squeeze(x, axes=[-2]),
    "Squeeze-all": op.Squeeze,
    "Unsqueeze": lambda x: op.Unsqueeze(x, axes=[-1, 1]),
}


@family("transpose-{name}-transpose/undone", name=list(_SAME_RANK), opset=[13, 21], form=SHAPED)
def sandwich(name: str) -> Graph:
    x = op.Transpose(fed((2, 1, 3, 4)), perm=_PERM)
    return op.Transpose(_SAME_RANK[name](x), perm=_INVERSE)


@family("transpose-{name}/pushed", name=list(_OTHER_RANK), then=["Transpose", None], form=SHAPED)
def pushed(name: str, then: str | None) -> Graph:
    y = _OTHER_RANK[name](op.Transpose(fed((2, 1, 3, 4)), perm=_PERM))
    return op.Transpose(y) if then else y


@family(
    "transpose-{name}-transpose/flattening",
    name=["Softmax", "LogSoftmax"],
    axis=[1, 2, -1],
    opset=[11],
)
def old_softmax(name: str, axis: int) -> Graph:
    x = op.Transpose(fed((2, 2, 3, 4)), perm=_PERM)
    return op.Transpose(op[name](x, axis=axis), perm=_INVERSE)


@family(
    "transpose-transpose/{perms}",
    perms=[[[1, 2, 0], [2, 0, 1]], [[1, 2, 0], [1, 2, 0]], [None, None], [[0, 2, 1], None]],
    form=[*CHAIN[:5], "branch"],
)
def two_transposes(perms: list[list[int] | None]) -> Graph:
    return op.Transpose(op.Transpose(fed((2, 3, 4)), perm=perms[0]), perm=perms[1])


@family("transpose-{name}/shared-weight", name=["Add", "Mul"], weight=[(3,), (3, 3), (1, 3, 3)])
def shared_weight(name: str, weight: Shape) -> Graph:
    w, turned = const(weight), op.Transpose(fed((3, 3, 3)), perm=[1, 2, 0])
    return [op.Transpose(op[name](turned, w), perm=[2, 0, 1]), op[name](fed((3, 3, 3)), w)]


@family(
    "reshape-reshape/{shapes}",
    shapes=[
        [(2, 3, 4), [6, 4], [0, 2, -1]],
        [(2, 3, 4), [0, -1], [2, 3, 4]],
        [(2, 3, 4), [4, 3, 2], [0, 0, 1, 2]],
        [(1, 1), [1], []],
        [(0, 3, 4), [0, 12], [0, 2, 6]],
        [(2, 0, 4), [-1, 8], [0, 3]],
    ],
    form=CHAIN,
)
def two_reshapes(shapes: list[Shape]) -> Graph:
    return op.Reshape(op.Reshape(fed(shapes[0]), shapes[1]), shapes[2])


@family(
    "{before}-reshape/allowzero={shape}",
    before=["Relu", "Reshape", "Unsqueeze", "Transpose"],
    shape=[[0, 7], [5, 0, 0]],
    form=CHAIN[:3],
)
def literal_zero(before: str, shape: list[int]) -> Graph:
    options = {"Reshape": {"shape": [6, -1]}, "Unsqueeze": {"axes": [0]}}.get(before, {})
    return op.Reshape(op[before](fed((2, 0, 3)), **options), shape, allowzero=1)


_VIEWS: dict[str, Callable[[Term], Term]] = {
    "Flatten": lambda x: op.Flatten(x, axis=1),
    "Reshape": lambda x: op.Reshape(x, [1, 0, -1]),
    "Squeeze": lambda x: op.Squeeze(x, axes=[0]),
    "Unsqueeze": lambda x: op.Unsqueeze(x, axes=[0, -1]),
}


@family(
    "{first}-{second}/views",
    first=list(_VIEWS),
    second=list(_VIEWS),
    form=["inner", "dynamic", "exposed"],
)
def two_views(first: str, second: str) -> Graph:
    return _VIEWS[second](_VIEWS[first](fed((1, 1, 3, 4))))


@family(
    "shape-gather-concat-reshape/{picks}",
    picks=[[0, 1], [1, 0], [-1, 0]],
    source=["same", "other"],
    form=["dynamic", "plain", "dynamic+exposed"],
)
def computed_shape(picks: list[int], source: str) -> Graph:
    x = fed((2, 3, 4))
    shape = op.Shape(x if source == "same" else fed((4, 2, 3)))
    sizes = [op.Unsqueeze(op.Gather(shape, pick), axes=[0]) for pick in picks]
    return op.Reshape(x, op.Concat(*sizes, [-1], axis=0))


@family(
    "reshape-transpose-reshape/{perm}",
    perm=[[0, 3, 4, 1, 5, 2], [0, 1, 4, 2, 5, 3], [0, 2, 1, 3, 4, 5], [0, 1, 5, 2, 4, 3]],
    form=SHAPED,
)
def shuffle(perm: list[int]) -> Graph:
    blocks = op.Reshape(fed((1, 8, 3, 3)), [1, 2, 2, 2, 3, 3])
    shape = [1, 8, 3, 3] if perm[1] == 2 else [1, 2, 6, 6]
    return op.Reshape(op.Transpose(blocks, perm=perm), shape)
