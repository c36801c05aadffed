"""Recurrent layers: RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.activations import find_activation
from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.table import Array, rounded

Activation = Callable[[Array], Array]
# From the direction, the input's share of the gates, and the states, to the next states.
Cell = Callable[[int, Array, list[Array]], list[Array]]


class Layer:
    """The attributes that the recurrent layers share, and the loop over time."""

    def __init__(
        self,
        usual_activations: list[str],
        *,
        hidden_size: int | None = None,
        direction: Literal["forward", "reverse", "bidirectional"] = "forward",
        layout: int = 0,
        clip: float | None = None,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        output_sequence: int = 0,
    ) -> None:
        self.hidden_size, self.layout, self.clip = hidden_size, layout, clip
        self.is_backwards = {"forward": [False], "reverse": [True]}.get(direction, [False, True])
        unused = [list(activation_alpha), list(activation_beta)]
        functions = []
        for name in activations or usual_activations * 2:
            function, parameter_count = find_activation(name)
            parameters = {}
            for key, values in zip(["alpha", "beta"][:parameter_count], unused, strict=False):
                if values:
                    parameters[key] = values.pop(0)
            functions.append(partial(function, **parameters))
        count = len(usual_activations)
        self.activations: list[Sequence[Activation]] = [functions[:count], functions[count:]]

    def bound(self, gates: Array) -> Array:
        return gates if self.clip is None else gates.clip(-self.clip, self.clip)

    def time_first(self, x: Array) -> Array:
        return x.swapaxes(0, 1) if self.layout else x

    def run(
        self, cell: Cell, shares: Array, size: int, lengths: Array, initial: list[Array]
    ) -> tuple[Array, ...]:
        """Run a cell over ``shares``, of shape (directions, time, batch, gates)."""
        ways, duration, batch = shares.shape[:3]
        require(ways == len(self.is_backwards), "the weights do not fit the direction")
        require(self.hidden_size in (None, size), "the weights do not fit hidden_size")
        if lengths is not None:
            is_valid = lengths.shape == (batch,) and np.all((lengths >= 0) & (lengths <= duration))
            require(is_valid, "sequence_lens does not fit the input")
        finals = np.zeros((len(initial), ways, batch, size), shares.dtype)
        for final, state in zip(finals, initial, strict=True):
            if state is not None:
                require(self.time_first(state).shape == final.shape, "a state has the wrong shape")
                final[...] = self.time_first(state)
        y = np.zeros((duration, ways, batch, size), shares.dtype)
        for way, is_backwards in enumerate(self.is_backwards):
            states = list(finals[:, way])
            for time in range(duration)[:: -1 if is_backwards else 1]:
                updated = cell(way, shares[way, time], states)
                if lengths is None:
                    y[time, way], states = updated[0], updated
                    continue
                is_live = (time < lengths)[:, None]
                y[time, way] = np.where(is_live, updated[0], 0)
                states = list(np.where(is_live, updated, states))
            finals[:, way] = states
        if lengths is not None:
            finals[:, :, lengths == 0] = 0  # ONNX is silent on this, and the backends give zeros.
        return y.transpose(2, 0, 1, 3) if self.layout else y, *map(self.time_first, finals)


def _input_shares(x: Array, w: Array, bias: Array) -> Array:
    """Multiply the inputs of all times by each direction's weights, and add a bias."""
    require(x.ndim == 3, "the input must have rank 3")
    rows = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
    shares = rows @ w.swapaxes(1, 2) + bias[:, None]
    return shares.reshape(len(w), *x.shape[:2], w.shape[1])


def _split_biases(biases: Array, w: Array) -> list[Array]:
    """Return the biases of the input's weights and of the recurrent ones."""
    if biases is None:
        return [np.zeros(w.shape[:2], w.dtype)] * 2
    return np.split(biases, 2, axis=1)


@rounded("RNN", forwards_to=Layer)
def rnn(
    x: Array,
    w: Array,
    r: Array,
    biases: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    **options: Any,
) -> tuple[Array, ...]:
    layer = Layer(["Tanh"], **options)

    def cell(way: int, share: Array, states: list[Array]) -> list[Array]:
        return [layer.activations[way][0](layer.bound(share + states[0] @ r[way].T))]

    shares = _input_shares(layer.time_first(x), w, sum(_split_biases(biases, w)))
    return layer.run(cell, shares, r.shape[2], lengths, [initial_h])


@rounded("GRU", forwards_to=Layer)
def gru(
    x: Array,
    w: Array,
    r: Array,
    biases: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    layer, size = Layer(["Sigmoid", "Tanh"], **options), r.shape[2]
    w_bias, r_bias = _split_biases(biases, w)
    gates, last = slice(2 * size), slice(2 * size, None)

    def cell(way: int, share: Array, states: list[Array]) -> list[Array]:
        (h,), (gate, activate) = states, layer.activations[way]
        opened = gate(layer.bound(share[:, gates] + h @ r[way, gates].T + r_bias[way, gates]))
        update, reset = opened[:, :size], opened[:, size:]
        if linear_before_reset:
            carried = reset * (h @ r[way, last].T + r_bias[way, last])
        else:
            carried = (reset * h) @ r[way, last].T + r_bias[way, last]
        candidate = activate(layer.bound(share[:, last] + carried))
        return [(1 - update) * candidate + update * h]

    shares = _input_shares(layer.time_first(x), w, w_bias)
    return layer.run(cell, shares, size, lengths, [initial_h])


@rounded("LSTM", forwards_to=Layer)
def lstm(
    x: Array,
    w: Array,
    r: Array,
    biases: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    initial_c: Array = None,
    peepholes: Array = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Array, ...]:
    layer = Layer(["Sigmoid", "Tanh", "Tanh"], **options)
    cell = lstm_cell(layer, lambda way, h: h @ r[way].T, peepholes, input_forget)
    shares = _input_shares(layer.time_first(x), w, sum(_split_biases(biases, w)))
    return layer.run(cell, shares, r.shape[2], lengths, [initial_h, initial_c])


def lstm_cell(
    layer: Layer, recur: Callable[[int, Array], Array], peepholes: Array, input_forget: int
) -> Cell:
    """Make an LSTM's cell. ``recur`` multiplies a state by a direction's recurrent weights."""

    def cell(way: int, share: Array, states: list[Array]) -> list[Array]:
        (h, c), (gate, activate, squash) = states, layer.activations[way]
        gates = (share + recur(way, h)).reshape(len(h), 4, h.shape[1])
        admit, emit, forget, candidate = gates.swapaxes(0, 1)
        if peepholes is not None:
            admit_weight, emit_weight, forget_weight = peepholes[way].reshape(3, -1)
            admit, forget = admit + admit_weight * c, forget + forget_weight * c
        admit = gate(layer.bound(admit))
        forget = 1 - admit if input_forget else gate(layer.bound(forget))
        c = forget * c + admit * activate(layer.bound(candidate))
        if peepholes is not None:
            emit = emit + emit_weight * c
        return [gate(layer.bound(emit)) * squash(c), c]

    return cell
