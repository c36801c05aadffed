"""Recurrent layers in plain numpy, in the manner of ``general.py``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from registry.formats.onnx.formulas.general import Array


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


# A cell takes the input's share of its gates, the recurrent weights and bias, and the states.
def _rnn(given: Array, r: Array, bias: Array, h: Array) -> list[Array]:
    return [np.tanh(given + h @ r.T + bias)]


def _gru(
    given: Array, r: Array, bias: Array, h: Array, linear_before_reset: int = 0
) -> list[Array]:
    update, reset, _ = np.split(_sigmoid(given + h @ r.T + bias), 3, axis=-1)
    carried = (
        np.tile(reset, 3) * (h @ r.T + bias) if linear_before_reset else (reset * h) @ r.T + bias
    )
    candidate = np.split(np.tanh(given + carried), 3, axis=-1)[2]
    return [(1 - update) * candidate + update * h]


def _lstm(given: Array, r: Array, bias: Array, h: Array, c: Array) -> list[Array]:
    admit, emit, forget, candidate = np.split(given + h @ r.T + bias, 4, axis=-1)
    c = _sigmoid(forget) * c + _sigmoid(admit) * np.tanh(candidate)
    return [_sigmoid(emit) * np.tanh(c), c]


def _layer(
    cell: Callable[..., list[Array]],
    _: int,
    x: Array,
    w: Array,
    r: Array,
    biases: Array = None,
    _lengths: None = None,
    *initial: Array,
    direction: str,
    hidden_size: int,
    **options: int,
) -> tuple[Array, ...]:
    y = np.zeros((len(x), len(w), x.shape[1], hidden_size))
    states = np.array(initial or np.zeros((1 + (cell is _lstm), *y.shape[1:])))
    for way in range(len(w)):
        w_bias, r_bias = (0, 0) if biases is None else np.split(biases[way], 2)
        for time in range(len(x))[:: -1 if way or direction == "reverse" else 1]:
            given = x[time] @ w[way].T + w_bias
            states[:, way] = cell(given, r[way], r_bias, *states[:, way], **options)
            y[time, way] = states[0, way]
    return y, *states


FORMULAS: dict[str, Callable[..., Any]] = {
    "GRU": partial(_layer, _gru),
    "LSTM": partial(_layer, _lstm),
    "RNN": partial(_layer, _rnn),
}
