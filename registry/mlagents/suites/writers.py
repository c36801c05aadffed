"""The observation writer and the sensors."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from registry.hooks import Case
from registry.mlagents.suites.graphs import counting, driven_case, floats, scaling

_case = partial(driven_case, "writers")
# Bottom row first, with an alpha channel that must not show.
_TEXTURE = np.array([[[255, 0, 51, 7], [0, 102, 0, 7]], [[0, 0, 255, 7], [153, 204, 51, 7]]], "u1")
_COLOURS = floats([[[0, 0.6], [1, 0]], [[0, 0.8], [0, 0.4]], [[1, 0.2], [0.2, 0]]])
_GRAYS = floats([[[1 / 3, 1.6 / 3], [0.4, 0.4 / 3]]])

Line = tuple[Any, ...]


def cases() -> Iterator[Case]:
    yield from _flat_writes()
    yield from _block_writes()
    yield from _refused_writes()
    yield from _sensors()
    yield from _stacks()


def _flat_writes() -> Iterator[Case]:
    yield _write(
        "buffer-offsets",
        [
            ((0, 0, "set", 0, 1), [[1, 0, 0]]),
            ((0, 0, "set", 2, 2), [[1, 0, 2]]),
            ((0, 1, "set", 0, 3), [[1, 3, 2]]),
            ((0, 0, "add_list", [4, 5]), [[4, 5, 2]]),
            ((0, 1, "add_list", [6, 7]), [[4, 6, 7]]),
        ],
        counts=[2, 2],
        buffer=True,
    )
    yield _write(
        "tensor-offsets",
        [
            ((0, 0, "set", 0, 1), [[1, 0, 0], [0, 0, 0]]),
            ((1, 1, "set", 0, 2), [[1, 0, 0], [0, 2, 0]]),
            ((1, 1, "set", 1, 3), [[1, 0, 0], [0, 2, 3]]),
        ],
    )
    yield _write("list", [((1, 1, "add_list", [-1, -2]), [[0, 0, 0], [0, -1, -2]])], counts=[2])
    yield _write(
        "vector-and-quaternion",
        [
            ((0, 1, "add_vector", [1, 2, 3]), [[9, 1, 2, 3, 9, 9]]),
            ((0, 1, "add_quaternion", [4, 5, 6, 7], 1), [[9, 1, 4, 5, 6, 7]]),
        ],
        counts=[3, 4],
        fill=9,
    )
    yield _write(
        "flat-write-to-higher-rank",
        [
            ((1, 0, "set", 2, 5), [[[0, 0], [0, 0]], [[0, 0], [5, 0]]]),
            ((1, 1, "add_list", [6, 7]), [[[0, 0], [0, 0]], [[0, 6], [7, 0]]]),
        ],
        counts=[2],
    )


def _block_writes() -> Iterator[Case]:
    yield _write(
        "rank-2",
        [
            ((1, 0, "set", 1, 0, 5), _only((2, 2, 3), (1, 1, 0), 5)),
            ((1, 1, "write_array", [[1, 2, 3]]), _only((2, 2, 3), (1, 1), [1, 2, 3])),
        ],
        counts=[3],
    )
    yield _write(
        "channel-first",
        [
            ((0, 0, "set", 1, 1, 0, 1), _only((2, 3, 2, 2), (0, 1, 1, 0), 1)),
            ((0, 1, "set", 0, 1, 0, 2), _only((2, 3, 2, 2), (0, 1, 1, 0), 2)),
        ],
    )
    cell = (0, 1, "set", 0, 1, 0, 2)
    yield _write("channel-last", [(cell, _only((2, 2, 2, 3), (0, 1, 0, 1), 2))], channels_last=True)
    in_order = _only((1, 3, 2, 2), (0, 1, 1, 0), 2)
    yield _write("buffer-channel-first", [(cell, in_order)], buffer=True)
    yield _write(
        "array-channel-last",
        [((0, 1, "write_array", counting(2, 1, 2)), [[[[9, 1, 3], [9, 2, 4]]]])],
        counts=[4],
        channels_last=True,
        fill=9,
    )
    yield _write("texture", [((0, 0, "write_texture", _TEXTURE), [_COLOURS])], counts=[12])
    yield _write(
        "texture-grayscale",
        [((0, 1, "write_texture", _TEXTURE, True), [[np.zeros((2, 2)), _GRAYS[0]]])],
        counts=[4],
        buffer=True,
    )


def _refused_writes() -> Iterator[Case]:
    lines: list[Line] = [(0, 0, "set", 3, 1), (0, 1, "set", 2, 1), (0, 1, "set", -1, 1)]
    lines += [(0, 2, "add_list", [1, 2]), (2, 0, "set", 0, 1)]
    yield _refused("bounds-rank-1", lines, (2, 3), "BoundsError")
    # The last would land in the next pixel if the channel were checked before the offset.
    cells = [(0, 0, 2, 0), (0, 0, 0, 2), (0, 3, 0, 0), (0, 0, -1, 0), (1, 2, 0, 0)]
    lines = [(0, offset, "set", *cell, 1) for offset, *cell in cells]
    lines.append((0, 1, "write_texture", _TEXTURE))
    dims = (1, 2, 2, 3)
    yield _refused("bounds-rank-3", lines, dims, "BoundsError", buffer=True, channels_last=True)
    lines = [(0, 0, "write_array", counting(3, 2)), (0, 0, "set", 0, 0, 0, 1)]
    yield _refused("wrong-shape", lines, (1, 2, 3), "ShapeError")
    yield _refused("int-target", [(0, 0, "set", 0, 1)], (1, 2), "TensorTypeError", dtype="int32")


def _sensors() -> Iterator[Case]:
    send, update = ("send",), ("update",)
    script: list[Line] = [("add", True), ("add", [0.5, False]), ("add_one_hot", 1, 2), send, update]
    script += [("add_one_hot", 3, 3), ("add_one_hot", -1, 2), send]
    yield _sense("vector-sensor", ("VectorSensor", 5), script, [[1, 0.5, 0, 0, 1], [0] * 5])
    script = [("add", [1, 2, 3]), send, update, ("add", 4), send]
    yield _sense("vector-cut-and-padded", ("VectorSensor", 2), script, [[1, 2], [4, 0]], warnings=2)
    script = [("append", [1, 2]), ("append", [3, 4]), ("append", [5, 6]), send, update]
    script += [("append", [7]), ("append", [7, 8]), send]
    sent = [[[1, 2], [3, 4]], [[7, 8], [0, 0]]]
    yield _sense("buffer-sensor", ("BufferSensor", 2, 2), script, sent, errors="ShapeError")
    names = ["size2", "Size10", "b", "_z", "A", "a", "VectorSensor_size4", "StackingSensor_size2_b"]
    yield _case(
        "sensor-order",
        "order",
        scaling((1, 8), 2),
        {"doubled": 2 * floats([[3, 5, 4, 2, 1, 0, 7, 6]]), "repeated name": "PolicyError"},
        names=names,
    )


def _stacks() -> Iterator[Case]:
    send, update = ("send",), ("update",)
    stack = ("StackingSensor", ("VectorSensor", 2), 3)
    script: list[Line] = []
    for first in (1, 3, 5, 7):
        script += [("add", [first, first + 1]), send, update]
    sent = [[0, 0, 0, 0, 1, 2], [0, 0, 1, 2, 3, 4], [1, 2, 3, 4, 5, 6], [3, 4, 5, 6, 7, 8]]
    yield _sense("stack", stack, script, sent)
    script += [("reset",), ("add", [5, 6]), send, send]
    yield _sense("stack-reset", stack, script, [*sent, [0, 0, 0, 0, 5, 6], [0, 0, 0, 0, 5, 6]])
    frames = counting(2, 2, 2, 1)
    images = [[[0, 0], [0, 0], [1, 2], [3, 4]], [[1, 2], [3, 4], [5, 6], [7, 8]]]
    yield _sense(
        "stack-channels",
        ("StackingSensor", ("ArraySensor", "grid", frames[0]), 2),
        [send, update, ("observe", frames[1]), send],
        floats(images)[..., None],
    )
    inner = [
        ("TextureSensor", "gray", _TEXTURE, True),
        ("TextureSensor", "colour", _TEXTURE),
        ("ArraySensor", "grid", counting(4, 1, 1)),
    ]
    mapped = [0, 0, 0, 1, 1, 1, *range(6), 0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1]
    yield _case(
        "stack-mapping",
        "mappings",
        scaling((24,), 2, np.int32),
        {"doubled": 2 * np.array(mapped, np.int32)},
        stacks=[("StackingSensor", sensor, 2) for sensor in inner],
    )


def _only(dims: tuple[int, ...], cell: tuple[int, ...], value: ArrayLike) -> NDArray[Any]:
    array = np.zeros(dims, np.float32)
    array[cell] = value
    return array


def _write(
    name: str, steps: Sequence[tuple[Line, Any]], counts: Sequence[int] = (), **target: Any
) -> Case:
    """Build a case from steps, each a line of the script and the whole target after it."""
    script, after = [line for line, _ in steps], floats([state for _, state in steps])
    dims = after.shape[1:]
    expected = {"outcomes": ["accepted"] * len(steps), "doubled": 2 * after, "counts": list(counts)}
    return _case(name, "write", scaling(dims, 2), expected, script=script, dims=dims, **target)


def _refused(
    name: str, script: Sequence[Line], dims: tuple[int, ...], error: str, **target: Any
) -> Case:
    """Build a case in which every line raises ``error`` and leaves the target as it was."""
    untouched = np.full((len(script), *dims), 18, target.get("dtype", "float32"))
    expected = {"outcomes": [error] * len(script), "doubled": untouched}
    model = scaling(dims, 2, untouched.dtype)
    return _case(name, "write", model, expected, script=script, dims=dims, fill=9, **target)


def _sense(
    name: str,
    sensor: Line,
    script: Sequence[Line],
    sent: Any,
    errors: str = "none",
    warnings: int = 0,
) -> Case:
    expected = {"doubled": 2 * floats(sent), "errors": errors, "warnings": warnings}
    model = scaling(np.shape(sent), 2)
    return _case(name, "sense", model, expected, sensor=sensor, script=list(script))
