"""Random operators draw from the right distribution, within one call and from call to call."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from registry.formats.onnx.building import build_model, node
from registry.hooks import Case

_DRAWS = 16_384
_CALLS = 16
_WIDTH = 4

_CHANCES = np.array([[0.1, 0.2, 0.3, 0.4], [0.55, 0.05, 0.25, 0.15]])
_MASKS = np.array([[0, 1, 1, 1], [1, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 0]], bool)


class _Law(NamedTuple):
    """Closed intervals, and each one's chance. Output rows take those of ``chances`` in turn."""

    name: str
    intervals: Sequence[Sequence[float]]
    chances: Any


def cases() -> Iterator[Case]:
    for calls in (1, _CALLS):
        yield from _continuous(calls)
        # Adding 3 changes nothing for a backend that normalises its logits, as it must.
        yield _multinomial("multinomial", np.log(_CHANCES) + 3, calls)
    yield _multinomial("multinomial-many-samples", np.log(_CHANCES[:1]), samples=_WIDTH)
    # Policies forbid an action with either of these.
    masked = [np.where(_MASKS, np.log(_CHANCES[0]), low) for low in (-np.inf, -1e8)]
    yield _multinomial("multinomial-masked", np.concatenate(masked))


def bernoulli_cases() -> Iterator[Case]:
    """Not default cases: no policy draws this way, and ONNX defines it in two opposite ways."""
    chances = np.array([0.125, 0.75], np.float32)
    law = _discrete("the Bernoulli distribution", np.stack([1 - chances, chances], 1))
    for calls in (1, _CALLS):
        x = np.tile(chances[:, None], (_DRAWS // calls // len(chances) // _WIDTH, _WIDTH))
        yield _case("bernoulli", "Bernoulli", {}, {"x": x}, x, law, calls, opset=15)


def _continuous(calls: int) -> Iterator[Case]:
    like = np.zeros((_DRAWS // calls // _WIDTH, _WIDTH), np.float32)
    for name, operator, law, attributes in (
        ("normal", "RandomNormalLike", _normal(0, 1), {}),
        ("normal-fixed-shape", "RandomNormal", _normal(2, 0.5), {"mean": 2.0, "scale": 0.5}),
        ("uniform", "RandomUniformLike", _uniform(0, 1), {}),
        ("uniform-fixed-shape", "RandomUniform", _uniform(-1, 3), {"low": -1.0, "high": 3.0}),
    ):
        if operator.endswith("Like"):
            yield _case(name, operator, attributes, {"x": like}, like, law, calls)
        else:
            yield _case(name, operator, {**attributes, "shape": like.shape}, {}, like, law, calls)


def _multinomial(name: str, logits: NDArray[Any], calls: int = 1, samples: int = 1) -> Case:
    x = np.tile(logits.astype(np.float32), (_DRAWS // calls // samples // len(logits), 1))
    weights = np.exp(logits)
    law = _discrete("the softmax of the logits", weights / weights.sum(1, keepdims=True))
    attributes = {"sample_size": samples, "dtype": TensorProto.INT64}
    output = np.zeros((len(x), samples), np.int64)
    return _case(name, "Multinomial", attributes, {"x": x}, output, law, calls)


def _normal(mean: float, scale: float) -> _Law:
    # Beyond 8 deviations counts as impossible: one of all the draws gets there once in 5e10 runs.
    edges = mean + scale * np.array([-8, *np.linspace(-3, 3, 13), 8])
    return _between("the normal distribution", edges, list(map(NormalDist(mean, scale).cdf, edges)))


def _uniform(low: float, high: float) -> _Law:
    shares = np.linspace(0, 1, 17)
    return _between("the uniform distribution", low + (high - low) * shares, shares.tolist())


def _between(name: str, edges: NDArray[Any], cumulative: Sequence[float]) -> _Law:
    chances = [upper - lower for lower, upper in combinations(cumulative, 2)]
    return _Law(name, list(combinations(edges, 2)), [chances])


def _discrete(name: str, chances: NDArray[Any]) -> _Law:
    return _Law(name, [(value, value) for value in range(chances.shape[1])], chances)


def _case(
    name: str,
    operator: str,
    attributes: Mapping[str, Any],
    inputs: Mapping[str, NDArray[Any]],
    output: NDArray[Any],
    law: _Law,
    calls: int,
    opset: int = 9,
) -> Case:
    # A case runs with its model's options, which may fix the size of an "x" or a "batch".
    inputs = {f"sampling_{key}": x for key, x in inputs.items()}
    rows = "sampling_rows" if inputs else len(output)
    model = build_model(
        [node(operator, list(inputs), "draws", **attributes)],
        {key: (x.dtype, [rows, x.shape[1]]) for key, x in inputs.items()},
        {"draws": (output.dtype, [rows, output.shape[1]])},
        opset=opset,
    )
    chances = np.array(law.chances, np.float64)
    return Case(
        name=name if calls == 1 else f"{name}-across-calls",
        models={"model": model},
        driver="registry.suites.drivers.sampling:check_draws",
        arguments={
            "inputs": inputs,
            "calls": calls,
            "intervals": np.array(law.intervals, np.float64),
            "chances": chances,
            "dtype": output.dtype.name,
            "shape": output.shape,
        },
        # The driver's own test is far stricter. This puts the largest gap into the result.
        expected={"chances": chances},
        atol=0.1,
        oracle=law.name,
    )
