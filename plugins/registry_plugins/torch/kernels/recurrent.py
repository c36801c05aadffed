"""The LSTM kernel. torch's own lacks peepholes, clipping and a choice of activations."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu}
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activations: Sequence[str] = ("Sigmoid", "Tanh", "Tanh") * 2,
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    if layout:
        x, initial_h, initial_c = (
            None if each is None else each.transpose(0, 1) for each in (x, initial_h, initial_c)
        )
    steps, batch, _ = x.shape
    directions, _, width = r.shape
    y = x.new_zeros(steps, directions, batch, width)
    h, c = (
        x.new_zeros(directions, batch, width) if each is None else each.clone()
        for each in (initial_h, initial_c)
    )
    for d, backwards in enumerate(_BACKWARDS[direction]):
        gate, candidate, squash = map(_activation, activations[3 * d : 3 * d + 3])
        driven = x @ w[d].T + (0 if bias is None else sum(bias[d].chunk(2)))
        peep_i, peep_o, peep_f = (0, 0, 0) if peepholes is None else peepholes[d].chunk(3)
        for t in reversed(range(steps)) if backwards else range(steps):
            i, o, f, g = (driven[t] + h[d] @ r[d].T).chunk(4, -1)
            i = gate((i + peep_i * c[d]).clamp(-clip, clip))
            f = 1 - i if input_forget else gate((f + peep_f * c[d]).clamp(-clip, clip))
            cell = f * c[d] + i * candidate(g.clamp(-clip, clip))
            hidden = gate((o + peep_o * cell).clamp(-clip, clip)) * squash(cell)
            live = slice(None) if lengths is None else t < lengths
            y[t, d, live] = h[d, live] = hidden[live]
            c[d, live] = cell[live]
    return (y.permute(2, 0, 1, 3), h.transpose(0, 1), c.transpose(0, 1)) if layout else (y, h, c)


def _activation(name: str) -> Callable[[Tensor], Tensor]:
    if name.lower() not in _ACTIVATIONS:
        raise NotImplementedError(f"the torch executor has no activation {name}")
    function: Callable[[Tensor], Tensor] = _ACTIVATIONS[name.lower()]
    return function
