"""Cases for the generators, which fill a policy's inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from registry.hooks import Case
from registry.mlagents.suites.graphs import counting, driven_case, floats, scaling

T, F = True, False


def cases() -> Iterator[Case]:
    yield _fills("batch-size", "batch size", [[4]], "int32", ids=[5, 6, 7, 8])
    yield _fills("sequence-length", "sequence length", [[1]], "int32")
    yield _refuses("batch-size-float", "batch size", (1, 1), "float32", "TensorTypeError", ids=[1])
    yield from _observations()
    yield from _remembered()
    yield from _masks()
    yield from _noise()


def _observations() -> Iterator[Case]:
    empty = np.zeros((2, 0), np.float32)
    parts = [floats([[7], [8]]), empty, empty, floats([[1, 2, 3], [4, 5, 6]])]
    for way, name in (("sensors", "observation"), ("arrays", "observation-arrays")):
        yield _fills(name, way, [[7, 1, 2, 3], [8, 4, 5, 6]], arrays=parts, done=[F, F])
        rows = [[[1, 2], [3, 4]], [[0, 0], [0, 0]], [[9, 10], [11, 12]]]
        yield _fills(f"{name}-done", way, rows, arrays=[counting(3, 2, 2)], done=[F, T, F])
        # A cube, so that the shape alone cannot tell the layouts apart.
        yield _fills(
            f"{name}-channel-last",
            way,
            [[[[1, 5], [2, 6]], [[3, 7], [4, 8]]]],
            arrays=[counting(1, 2, 2, 2)],
            done=[F],
            channels_last=True,
        )
    rearranged = [[[1, 3, 5], [2, 4, 6]]]
    yield _fills("observation-old-layout", "old layout", rearranged, natural=counting(1, 2, 3))


def _remembered() -> Iterator[Case]:
    stored = {"ids": [42, 7], "rows": [[1, 2], [3, 4]]}
    memory, action = "recurrent input", "previous action"
    yield _fills("memory", memory, [[[3, 4]], [[0, 0]], [[1, 2]]], stored=stored, ids=[7, 8, 42])
    yield _fills(
        "memory-done",
        memory,
        [[[0, 0]], [[3, 4]], [[0, 0]]],
        stored=stored,
        ids=[42, 7, 42],
        done=[T, F, F],
    )
    yield _fills("memory-short", memory, [[1, 2, 0], [3, 4, 0]], stored=stored, ids=[42, 7])
    yield _fills("memory-long", memory, [[1], [3]], stored=stored, ids=[42, 7])
    yield _fills("previous-action", action, [[1, 2], [3, 4]], "int32", stored=stored, ids=[42, 7])
    yield _fills(
        "previous-action-none",
        action,
        [[0, 0], [0, 0], [1, 2]],
        "int64",
        stored=stored,
        ids=[8, 7, 42],
        done=[F, T, F],
    )


def _masks() -> Iterator[Case]:
    flags = [[F, F, F, F, F], [T, F, F, F, F]]
    yield _fills("mask", "action mask", [[1, 1, 1, 1, 1], [0, 1, 1, 1, 1]], forbidden=flags)
    yield _fills("mask-none", "action mask", [[1, 1, 1, 1, 1]], forbidden=None)
    yield _refuses("mask-short", "action mask", (2, 6), "float32", "BoundsError", forbidden=flags)


def _noise() -> Iterator[Case]:
    yield _fills("epsilon", "epsilon", [[-1.19580], [-0.97345]], seed=2018)
    first = [[-0.4315872, -1.11074, 0.3414804, -1.130287, 0.1413168]]
    yield _fills("epsilon-flat-order", "epsilon", first, seed=1982)
    yield _fills("epsilon-continues", "epsilon", [[-1.177194]], seed=1982, earlier=[3, 20])
    yield _refuses("epsilon-int", "epsilon", (1, 2), "int32", "TensorTypeError", seed=0)


def _fills(
    name: str,
    generator: str,
    values: Any,
    dtype: str = "float32",
    outcome: str = "accepted",
    **given: Any,
) -> Case:
    doubled = 2 * np.array(values, dtype)
    model = scaling(doubled.shape, 2, dtype)
    expected = {"outcome": outcome, "doubled": doubled}
    given |= {"generator": generator, "dims": doubled.shape, "dtype": dtype}
    return driven_case("generators", name, "generate", model, expected, **given)


def _refuses(
    name: str, generator: str, dims: tuple[int, ...], dtype: str, error: str, **given: Any
) -> Case:
    """Build a case that raises ``error``, and leaves the nines that the tensor starts with."""
    return _fills(name, generator, np.full(dims, 9), dtype, error, **given)
