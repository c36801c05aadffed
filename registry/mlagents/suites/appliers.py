"""Cases for the appliers, which turn a policy's outputs into actions and memories."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from registry.hooks import Case
from registry.mlagents.suites.dotnet import uniforms
from registry.mlagents.suites.graphs import driven_case, floats, scaling

T, F = True, False
_LEGACY = "legacy_discrete"


def cases() -> Iterator[Case]:
    yield from _copies()
    yield from _legacy()
    yield from _sampler()
    yield from _memories()


def _copies() -> Iterator[Case]:
    rows = floats([[1, 2, 3], [4, 5, 6]])
    yield _acts("continuous", "continuous", rows, rows, ids=[0, 1])
    wide = floats([[-250, 1.5, 1e20]])
    yield _acts("continuous-not-clamped", "continuous", wide, wide, ids=[0])
    yield _acts("continuous-done", "continuous", rows, rows[1:], [9], ids=[3, 9], done=[T, F])
    yield _refuses("continuous-int", "continuous", _ints([[1, 2]]), "TensorTypeError", ids=[0])
    yield _refuses("continuous-missing-row", "continuous", rows, "ShapeError", ids=[0, 1, 2])
    chosen = _ints([[2, 1], [0, 0]])
    yield _acts("discrete", "discrete", chosen, chosen, ids=[42, 1337])
    yield _acts("discrete-int32", "discrete", chosen.astype(np.int32), chosen, ids=[42, 1337])
    # Agent 5 asks and then finishes; agent 6 finishes and starts again.
    order: dict[str, Any] = {"ids": [5, 6, 5, 6], "done": [F, T, T, F]}
    output = _ints([[1], [2], [3], [4]])
    yield _acts("discrete-same-agent-twice", "discrete", output, _ints([[4]]), [6], **order)
    yield _refuses("discrete-float", "discrete", floats([[1.9]]), "TensorTypeError", ids=[0])


def _legacy() -> Iterator[Case]:
    logits = floats([[0.5, 22.5, 0.1, 5, 1], [4, 5, 6, 7, 8]])
    known = _ints([[1, 1], [1, 2]])
    yield _acts("legacy", _LEGACY, logits, known, ids=[0, 1], branches=[2, 3], seed=0)
    low = -1000
    peaked = floats([[low, low, -1, low, -1], [-1, low, low, -1, low]])
    known = _ints([[2, 1], [0, 0]])
    yield _acts("legacy-peaked", _LEGACY, peaked, known, ids=[0, 1], branches=[3, 2], seed=2020)
    # Among equal logits, a draw u picks index floor(u * size).
    draws = uniforms(7)
    even = _ints([[int(next(draws) * size) for size in (5, 3)] for _ in range(40)])
    done = [agent % 5 == 0 for agent in range(50)]
    case = _acts(
        "legacy-draw-order",
        _LEGACY,
        np.ones((50, 8), np.float32),
        even,
        [agent for agent in range(50) if not done[agent]],
        ids=list(range(50)),
        done=done,
        branches=[5, 3],
        seed=7,
    )
    yield replace(case, oracle="a scalar calculation of .NET's generator")
    # These models give a forbidden action log(1e-7). Here the allowed ones are rarer still.
    masked = floats([[-16.118, -40, -90], [-90, -40, -16.118]])
    forbidden = np.array([[T, F, F], [F, F, T]])
    options: dict[str, Any] = {"forbidden": forbidden, "branches": [3], "seed": 0}
    yield _acts("legacy-forbidden", _LEGACY, masked, _ints([[1], [1]]), ids=[0, 1], **options)
    options = {"ids": [0, 1], "branches": [2, 2], "seed": 0}
    yield _refuses("legacy-wrong-branches", _LEGACY, logits, "ShapeError", **options)


def _sampler() -> Iterator[Case]:
    logits = [[math.log(1), math.log(2), math.log(4)], [1000, 1000, -1000]]
    sums = {"sums": floats([[0.25, 0.75, 1.75], [1, 2, 2]])}
    yield _case("cdf", "accumulate", floats(logits), sums)
    for name, row, draws, chosen in [
        ("sampler", [0.1, 0.3, 1], 2018, [2, 2, 2, 1]),
        ("sampler-not-normalised", [0.05, 0.15, 0.5], 2018, [2, 2, 2, 1]),
        ("sampler-one-entry", [1], 2018, [0, 0, 0, 0]),
        ("sampler-edges", [0, 1, 2, 2], [0, 0.5, 0.75, 1 - 2**-31], [1, 1, 2, 2]),
    ]:
        yield _case(name, "sample", floats([row] * 4), {"chosen": _ints(chosen)}, draws=draws)


def _memories() -> Iterator[Case]:
    first = ([7, 3], [F, F], [[1, 2], [3, 4]])
    yield _remembers("memory", [first], {3: [3, 4], 7: [1, 2]})
    later = ([5, 7], [F, F], [[5, 6], [7, 8]])
    yield _remembers("memory-absent-agent", [first, later], {3: [3, 4], 5: [5, 6], 7: [7, 8]})
    ending = ([7, 3], [T, F], [[5, 6], [7, 8]])
    yield _remembers("memory-done", [first, ending], {3: [7, 8], 7: None})
    twice = ([7, 3, 7, 3], [T, F, F, T], [[5, 5], [6, 6], [7, 7], [8, 8]])
    yield _remembers("memory-same-agent-twice", [first, twice], {3: None, 7: [7, 7]})


def _ints(values: Any) -> Any:
    return np.array(values, np.int64)


def _acts(
    name: str,
    applier: str,
    output: Any,
    actions: Any,
    deciding: Sequence[int] | None = None,
    **given: Any,
) -> Case:
    expected = {"outcome": "accepted", "ids": _ints(deciding or given["ids"]), "actions": actions}
    return _case(name, "apply", output, expected, applier=applier, **given)


def _refuses(name: str, applier: str, output: Any, error: str, **given: Any) -> Case:
    return _case(name, "apply", output, {"outcome": error}, applier=applier, **given)


def _remembers(name: str, steps: Sequence[Any], kept: dict[int, list[int] | None]) -> Case:
    """Build a case from steps of ids, done flags and memories. None marks a forgotten agent."""
    script = [{"ids": ids, "done": done, "x": -floats(rows)[:, None]} for ids, done, rows in steps]
    expected = {
        "memories": floats([row or [0, 0] for row in kept.values()]),
        "agents": sum(row is not None for row in kept.values()),
    }
    model = scaling((1, 1, 2), -1)
    return driven_case("appliers", name, "remember", model, expected, steps=script, ids=list(kept))


def _case(name: str, driver: str, output: Any, expected: dict[str, Any], **given: Any) -> Case:
    """Build a case whose model gives ``output``, by negating its input."""
    model = scaling(output.shape, -1, output.dtype)
    return driven_case("appliers", name, driver, model, expected, x=-output, **given)
