"""Every kind of operator on tensors with no elements, no axes or one axis."""

import math
from collections.abc import Callable
from functools import partial

from registry.formats.onnx.formulas.general import REDUCTIONS
from registry.suites.operators.elementwise import DOMAINS, UNARY
from registry.suites.operators.families import Graph, family
from registry.suites.operators.indexing import END
from registry.suites.operators.terms import (
    Leaf,
    Shape,
    Term,
    activation,
    batch_norm,
    cast,
    const,
    fed,
    op,
)

Use = Callable[[Leaf], Term]


def _with_itself(name: str, x: Leaf) -> Term:
    return op[name](x, fed(x.shape, values="positive"))


_ANY_RANK: dict[str, Use] = {
    **{
        name: partial(_with_itself, name)
        for name in ("Add", "Mul", "Div", "Pow", "Max", "Less", "PRelu")
    },
    "Cast": lambda x: cast(x, "int32"),
    "Dropout": op.Dropout,
    "Einsum": lambda x: op.Einsum(x, equation="{0}->{0}".format("ij"[: len(x.shape)])),
    "Expand": lambda x: op.Expand(x, [2, 1, 1]),
    "Flatten": lambda x: op.Flatten(x, axis=0),
    "Identity": op.Identity,
    "Reshape": lambda x: op.Reshape(x, [1, -1]),
    "Shape": op.Shape,
    "Size": op.Size,
    "Squeeze": op.Squeeze,
    "Tile": lambda x: op.Tile(x, [2] * len(x.shape)),
    "Transpose": op.Transpose,
    "Unsqueeze": lambda x: op.Unsqueeze(x, axes=[-1]),
    "Where": lambda x: op.Where(fed(x.shape, "bool"), x, 1),
}
# Along the last axis, which has three elements.
_ALONG_AN_AXIS: dict[str, Use] = {
    **{name: partial(op[name], axes=[-1]) for name in REDUCTIONS},
    **{name: partial(op[name], axis=-1) for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax")},
    "Compress": lambda x: op.Compress(x, [True, False, True], axis=-1),
    "Concat": lambda x: op.Concat(x, x, axis=-1),
    "CumSum": lambda x: op.CumSum(x, -1),
    "Gather": lambda x: op.Gather(x, 1, axis=-1),
    "LayerNormalization": lambda x: op.LayerNormalization(x, const((3,)), const((3,))),
    "LpNormalization": lambda x: op.LpNormalization(x, axis=-1, p=2),
    "MatMul": lambda x: x @ const((3, 2)),
    "NonZero": op.NonZero,
    "OneHot": lambda x: op.OneHot(fed(x.shape, "int64", [1, 0]), 3, [0.0, 1.0]),
    "Pad": lambda x: op.Pad(x, [1] * 2 * len(x.shape)),
    "ScatterElements": lambda x: op.ScatterElements(
        x, fed(x.shape, "int64", [2, 0, 1]), fed(x.shape), axis=-1
    ),
    "Slice": lambda x: op.Slice(x, [1], [END], [-1]),
    "Split": lambda x: op.Split(x, split=[1, 2], axis=-1, outputs=2),
    "TopK": lambda x: op.TopK(x, [2], outputs=2),
    "Unique": op.Unique,
}
_ON_IMAGES: dict[str, Use] = {
    **{
        name: partial(op[name], kernel_shape=[2, 2])
        for name in ("MaxPool", "AveragePool", "LpPool")
    },
    "BatchNormalization": lambda x: batch_norm(x, 4),
    "Conv": lambda x: op.Conv(x, const((2, 4, 3, 3))),
    "ConvTranspose": lambda x: op.ConvTranspose(x, const((4, 2, 3, 3))),
    "DepthToSpace": lambda x: op.DepthToSpace(x, blocksize=2),
    "GlobalAveragePool": op.GlobalAveragePool,
    "GlobalMaxPool": op.GlobalMaxPool,
    "InstanceNormalization": lambda x: op.InstanceNormalization(x, const((4,)), const((4,))),
    "LRN": lambda x: op.LRN(x, size=3, alpha=0.5),
    "SpaceToDepth": lambda x: op.SpaceToDepth(x, blocksize=2),
    "Trilu": op.Trilu,
}
_USES = _ANY_RANK | _ALONG_AN_AXIS | _ON_IMAGES


@family("{name}/edge={shape}", name=UNARY, shape=[(), (0, 3)])
def unary(name: str, shape: Shape) -> Graph:
    return activation(name, fed(shape, values=DOMAINS.get(name, "mixed")))


@family("{name}/edge=scalar", name=[*_ANY_RANK, *REDUCTIONS], form=["plain", "inner"])
def scalar(name: str) -> Graph:
    return _ANY_RANK.get(name, op[name])(fed((), values="positive"))


@family("{name}/edge=vector", name=[*_ANY_RANK, *_ALONG_AN_AXIS])
def vector(name: str) -> Graph:
    return _USES[name](fed((3,), values="positive"))


@family("{name}/edge=no-rows", name=list(_USES), form=["plain", "dynamic"])
def no_rows(name: str) -> Graph:
    return _USES[name](fed((0, 4, 4, 4) if name in _ON_IMAGES else (0, 3)))


@family(
    "{name}/edge=no-columns",
    name=[*_ANY_RANK, "Softmax", "LogSoftmax", "Concat", "CumSum", "NonZero", "Pad", "Slice"],
    form=["dynamic"],
)
def no_columns(name: str) -> Graph:
    return _USES[name](fed((3, 0)))


# Only arithmetic: ONNX does not say how NaN ranks in a maximum.
@family(
    "{name}/edge=one-nan",
    name=[
        "Softmax",
        "LogSoftmax",
        "CumSum",
        "MatMul",
        "LayerNormalization",
        "LpNormalization",
        "AveragePool",
        "Conv",
        "Gelu",
        "Mish",
        "Softsign",
        "PRelu",
    ],
)
def one_nan(name: str) -> Graph:
    shape = (2, 4, 4, 4) if name in _ON_IMAGES else (7, 3)
    return _USES.get(name, op[name])(fed(shape, values=[1, math.nan, *[-2, 0.5, 3] * 42]))


@family(
    "{name}/edge={shapes}",
    name=["Add", "Mul", "Min", "Equal"],
    shapes=[((0, 3), (3,)), ((2, 1), (0,)), ((), (0,))],
)
def empty_broadcast(name: str, shapes: tuple[Shape, Shape]) -> Graph:
    return op[name](fed(shapes[0]), const(shapes[1]))
