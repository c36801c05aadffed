"""Operators that pick, place or rearrange elements."""

from itertools import product
from typing import Any

import numpy as np
from onnx import numpy_helper

from registry.suites.operators.families import SHAPED, Graph, family
from registry.suites.operators.terms import Attributes, Numbers, Shape, const, fed, op

END = 2**63 - 1
_BLOCK = (3, 4, 5)
_NUMBERS = [("float32", "mixed"), ("float16", "mixed"), ("int64", "large"), ("bool", "mixed")]
_FORMS = [*SHAPED, "fed", "folded"]


@family(
    "slice/{cut}",
    cut=[
        [1, 3, 1, 1],
        [-1, -END - 1, -1, -1],
        [0, END, 0, 2],
        [100, -100, 1, -3],
        [3, 1, 1, 1],
        [-100, 100, 2, 1],
        [0, 2**31 - 1, -1, 1],
        [1, END, 2, 2**40],
    ],
    form=["inner", "inner+dynamic", "fed"],
)
def slices(cut: list[int]) -> Graph:
    return op.Slice(fed(_BLOCK), *([bound] for bound in cut))


@family(
    "gather/axis={axis}",
    axis=[0, -1],
    indices=[(2, 2), (), (1,), (0,)],
    index_type=["int64", "int32"],
    numbers=_NUMBERS,
    form=_FORMS,
)
def gather(axis: int, indices: Shape, index_type: str, numbers: Numbers) -> Graph:
    return op.Gather(fed(_BLOCK, *numbers), const(indices, index_type, [-1, 0, 2, -3]), axis=axis)


@family(
    "gatherelements/axis={axis}",
    axis=[0, 1, -1],
    index_type=["int64", "int32"],
    form=["plain", "fed"],
)
def gather_elements(axis: int, index_type: str) -> Graph:
    shape = tuple(2 if place == axis % 3 else size for place, size in enumerate(_BLOCK))
    return op.GatherElements(fed(_BLOCK), const(shape, index_type, [-1, 0, 2, -3, 1]), axis=axis)


@family(
    "gathernd/batch_dims={batch}",
    batch=[0, 1],
    indices=[(3, 2), (3, 1), (3, 2, 2)],
    form=_FORMS[:3],
)
def gather_nd(batch: int, indices: Shape) -> Graph:
    return op.GatherND(fed(_BLOCK), const(indices, "int64", [-1, 0, 2, 1, -2]), batch_dims=batch)


@family(
    "{name}/reduction={reduction}",
    name=["ScatterElements", "ScatterND"],
    reduction=[None, "add", "mul", "max", "min"],
    dtype=["float32", "int64"],
    opset=[18],
)
def scatter(name: str, reduction: str | None, dtype: str) -> Graph:
    # Only a reduction says what becomes of two updates to one place.
    places = [1, -1, 1] if reduction else [1, -1, 0]
    x, updates = fed((3, 4), dtype), fed((3, 4), dtype)
    if name == "ScatterND":
        return op.ScatterND(x, fed((3, 1), "int64", places), updates, reduction=reduction)
    indices = fed((3, 3), "int64", places)
    return op.ScatterElements(x, indices, fed((3, 3), dtype), axis=-1, reduction=reduction)


@family(
    "pad/{mode}",
    mode=["constant", "reflect", "edge"],
    pads=[
        [0, 1, 2, 0, 2, 1],
        [1, 0, 0, 2, 0, 0],
        [0, -1, 1, 0, 1, -1],
        [0] * 6,
        [0, 0, -2, 0, 0, 0],
    ],
    numbers=_NUMBERS[:2],
    form=_FORMS,
)
def pad(mode: str, pads: list[int], numbers: Numbers) -> Graph:
    filler = 3 if mode == "constant" else None
    return op.Pad(fed(_BLOCK, *numbers), pads, constant_value=filler, mode=mode)


@family("pad/{mode}+axes={axes}", mode=["constant", "wrap"], axes=[[1, 2], [-1, 0]], opset=[19])
def pad_axes(mode: str, axes: list[int]) -> Graph:
    return op.Pad(fed(_BLOCK), [1, 2, 2, 0], axes=axes, mode=mode)


_MOVES: list[tuple[str, Attributes]] = [
    *(("Reshape", {"shape": shape}) for shape in ([0, -1], [-1], [2, 0, 0, -1])),
    *(("Flatten", {"axis": axis}) for axis in (0, -1, 4)),
    *(("Squeeze", {"axes": axes}) for axes in (None, [-3])),
    *(("Unsqueeze", {"axes": axes}) for axes in ([0], [-1, 1], [5, 2])),
    *(("Expand", {"shape": shape}) for shape in ([1], [2, 1, 5, 1, 1], [3, 1, 4])),
    *(("Tile", {"repeats": repeats}) for repeats in ([1, 1, 1, 1], [2, 3, 1, 2], [1, 0, 1, 1])),
    *(("Transpose", {"perm": perm}) for perm in (None, [0, 2, 3, 1], [1, 0, 2, 3])),
    ("Shape", {"start": -2}),
    ("Shape", {"start": 1, "end": -1}),
    ("Shape", {"start": -9, "end": 9}),
    ("Shape", {"start": 3, "end": 1}),
    *(("Trilu", {"k": k, "upper": upper}) for k, upper in product((0, -1, 9), (0, 1))),
]


@family("{move}", move=_MOVES, form=SHAPED)
def rearrange(move: tuple[str, Attributes]) -> Graph:
    name, attributes = move
    return op[name](fed((2, 1, 3, 4)), **attributes)


@family(
    "concat/axis={axis}",
    axis=[0, -1],
    sizes=[[2, 1, 3], [2], [0, 2, 0]],
    numbers=_NUMBERS,
    form=SHAPED,
)
def concat(axis: int, sizes: list[int], numbers: Numbers) -> Graph:
    shapes = [(3, size) if axis else (size, 3) for size in sizes]
    return op.Concat(*(fed(shape, *numbers) for shape in shapes), axis=axis)


@family(
    "split/{parts}",
    parts=[{"split": [1, 4, 2]}, {"split": [0, 7, 0]}, {"num_outputs": 3}],
    axis=[-1, 0],
    form=SHAPED,
)
def split(parts: Attributes, axis: int) -> Graph:
    return op.Split(fed((7, 7)), axis=axis, outputs=3, **parts)


@family(
    "{move}",
    move=[("DepthToSpace", "DCR"), ("DepthToSpace", "CRD"), ("SpaceToDepth", None)],
    dtype=["float32", "uint8"],
    form=SHAPED,
)
def blocks(move: tuple[str, str | None], dtype: str) -> Graph:
    return op[move[0]](fed((2, 8, 2, 4), dtype), blocksize=2, mode=move[1])


@family("onehot/axis={axis}", axis=[-1, 0, 1], indices=[[0, 3, 1], [-1, -4, 2], [4, 9, -5]])
def one_hot(axis: int, indices: list[int]) -> Graph:
    return op.OneHot(fed((2, 3), "int64", indices), 4, [-1.0, 2.0], axis=axis)


@family(
    "range/{steps}",
    steps=[
        ("float32", [1, 3, 0.25]),
        ("float32", [2, -1, -0.75]),
        ("int32", [10, 3, -3]),
        ("int64", [5, 5, 1]),
        ("int64", [5, 1, 2]),
        ("int64", [2**31 - 2, 2**31 + 3, 2]),
        ("int64", [2**53 + 1, 2**53 + 6, 1]),
    ],
    form=["plain", "folded"],
)
def ranges(steps: tuple[str, list[Any]]) -> Graph:
    dtype, bounds = steps
    return op.Range(*(fed((), dtype, bound) for bound in bounds))


@family(
    "constantofshape/{shape}",
    shape=[(2, 3), (), (2, 0)],
    value=[1.5, 2**53 + 1, True],
    form=["plain", "folded"],
)
def filled(shape: Shape, value: Any) -> Graph:
    tensor = numpy_helper.from_array(np.array([value], "float32" if value == 1.5 else None))
    return op.ConstantOfShape(fed((len(shape),), "int64", shape), value=tensor)


@family("nonzero/{dtype}", dtype=["float32", "bool", "int64"], values=["ties", [0]])
def nonzero(dtype: str, values: Any) -> Graph:
    return op.NonZero(fed(_BLOCK, dtype, values))


@family("compress/axis={axis}", axis=[None, 0, -1], keep=[[1, 0, 1], [0]])
def compress(axis: int | None, keep: list[int]) -> Graph:
    return op.Compress(fed(_BLOCK), fed((3,), "bool", keep), axis=axis)


@family("unique/axis={axis}", axis=[None, 0], dtype=["float32", "int64"])
def unique(axis: int | None, dtype: str) -> Graph:
    return op.Unique(fed((9, 2), dtype, "ties"), axis=axis, outputs=4)


@family("col2im/{attributes}", attributes=[{}, {"pads": [1] * 4, "strides": [2, 2]}])
def fold(attributes: Attributes) -> Graph:
    return op.Col2Im(fed((2, 8, 4)), [3, 3], [2, 2], **attributes)


@family("maxunpool/halves")
def unpool() -> Graph:
    places = fed((1, 1, 2, 2), "int64", [5, 2, 12, 15])
    return op.MaxUnpool(fed((1, 1, 2, 2)), places, kernel_shape=[2, 2], strides=[2, 2])


@family("eyelike/k={k}", k=[0, 1, -2, 7])
def eye(k: int) -> Graph:
    return op.EyeLike(fed((3, 4)), k=k)


@family("reversesequence/time_axis={time}", time=[0, 1])
def reverse(time: int) -> Graph:
    lengths = fed((3,), "int64", [3, 1, 2])
    return op.ReverseSequence(fed((3, 3, 2)), lengths, time_axis=time, batch_axis=1 - time)


@family("centercroppad/{shape}", shape=[(2, 7), (6, 3)])
def crop(shape: Shape) -> Graph:
    return op.CenterCropPad(fed(_BLOCK), list(shape), axes=[-2, 2])


@family("nonmaxsuppression/center_point_box={centred}", centred=[0, 1], limit=[3, 0])
def suppress(centred: int, limit: int) -> Graph:
    boxes = fed((1, 4, 4), values=[0, 0, 2, 2, 0, 0.125, 2, 2.125, 5, 5, 6, 6, 9, 9, 8, 8])
    scores = fed((1, 1, 4), values=[0.5, 0.875, 0.75, 0.125])
    return op.NonMaxSuppression(boxes, scores, [limit], [0.6], [0.25], center_point_box=centred)
