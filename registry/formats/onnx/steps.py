"""Find where a model must be cut, in one run of it. This runs in the oracle's worker.

After a step function, such as a quantiser or an ArgMax, one unit of rounding can change everything.
So the step's input becomes an output of the model, and the step is fed the oracle's value. Each
stretch between two cuts then has only its own rounding.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from registry.formats.onnx import liberties, operators
from registry.formats.onnx.error_sizes import block_steps, dynamic_codes, has_tied_zero_point
from registry.formats.onnx.jitter import is_float
from registry.formats.onnx.liberties import has_liberty
from registry.formats.onnx.node_kinds import blends_codes, is_choice, is_coarse, makes_float8
from registry.formats.onnx.places import scope_name, step_names
from registry.formats.onnx.rounding import Compute, Rounding
from registry.formats.onnx.ties import without_ties
from registry.worker.backend import Node

# A tape is held whole, and is copied each time that it is read.
_MOST_TAPE_BYTES, _MOST_COPIED_BYTES = 2**28, 2**35


class CutFinder:
    """Watches a run beside ``rounding``, and keeps the value to feed at each cut.

    A cut inside a loop has a *tape*: its values in all turns, one after the other.
    """

    def __init__(self, rounding: Rounding) -> None:
        self.branches: dict[str, bool] = {}
        """The way that each If outside the loops went, by its first output."""
        self.is_nested = False
        """Whether a cut lies inside a subgraph."""
        self._rounding = rounding
        self._values: dict[str, Any] = {}
        self._scope = ""
        self._tapes: dict[str, list[Any]] = {}
        self._tape_bytes = 0
        self._obstacle = ""
        self._can_hide_faults = False
        self._first_steps: dict[str, Node] = {}

    def found(self) -> dict[str, Any]:
        """Return the values by tensor. A QuantizeLinear's output has the dequantised value."""
        if self._obstacle:
            return self._values
        tapes = {name: np.concatenate(turns, axis=None) for name, turns in self._tapes.items()}
        return self._values | {name: tape for name, tape in tapes.items() if tape.size}

    def uncut(self) -> str:
        """Name the place whose steps have got no cuts, if a fault could hide behind them."""
        return self._obstacle if self._can_hide_faults else ""

    def __call__(self, node: Node, values: list[Any], compute: Compute) -> list[Any]:
        scope = self._scope
        if node.op_type == "If":
            condition = bool(np.asarray(values[0]).item())
            if scope:
                self._scope += scope_name(node.proto, "then_branch" if condition else "else_branch")
            else:
                self.branches[node.outputs[0]] = condition
        elif node.op_type in operators.CONTROL:
            self._scope += scope_name(node.proto, "body")
        outputs = self._rounding(node, values, compute)
        self._scope = scope
        cuts = self._cuts(node, values, outputs)
        self.is_nested |= bool(cuts) and node.is_nested
        if not scope:
            self._values |= cuts
        elif cuts:
            self._record(node, cuts, can_hide_faults=not is_choice(node, values))
        return outputs

    def _record(self, node: Node, cuts: dict[str, Any], *, can_hide_faults: bool) -> None:
        """Add one turn's values to their tapes, once however many steps read each."""
        self._can_hide_faults |= can_hide_faults
        if "SequenceMap" in self._scope:
            self._obstacle = "a SequenceMap"
        if self._obstacle:
            return
        for tensor, value in cuts.items():
            name = self._scope + tensor
            if self._first_steps.setdefault(name, node) is node:
                tape = self._tapes.setdefault(name, [])
                tape.append(value)
                self._tape_bytes += value.nbytes
                if self._tape_bytes > min(_MOST_TAPE_BYTES, _MOST_COPIED_BYTES // len(tape)):
                    self._obstacle = "a loop that runs too long"

    def _cuts(self, node: Node, values: list[Any], outputs: list[Any]) -> dict[str, Any]:
        if node.op_type == "QuantizeLinear":
            return {node.outputs[0]: _dequantized(values, outputs[0])}
        if node.op_type == "FakeQuantize" and node.inputs[0] in self._rounding.variable:
            return {node.outputs[0]: _nearest_levels(node, values)}
        if makes_float8(node, values) and node.inputs[0] in self._rounding.rounded:
            return {node.inputs[0]: outputs[0].astype(np.float32).astype(values[0].dtype)}
        gives_codes = operators.is_requantizer(node.op_type) and not is_float(outputs[0])
        if gives_codes or blends_codes(node, values):
            return {node.outputs[0]: outputs[0]}
        if node.op_type in operators.DYNAMIC_QUANTIZERS:
            return {node.inputs[0]: _centred(values[0])}
        if has_liberty(node, liberties.QUANTISED_ROWS) and values[0].size:
            return {node.inputs[0]: _lossless_in_any_blocks(node, values[0])}
        if node.op_type == "DynamicQuantizeLSTM" and values[0].size:
            return _lstm_cuts(node, values, outputs)
        if is_coarse(node) and values[0].size:
            steps = block_steps(node, values[0])
            return {node.inputs[0]: (np.rint(values[0] / steps) * steps).astype(values[0].dtype)}
        if is_choice(node, values):
            inputs = list(zip(node.inputs, without_ties(node, values), strict=False))
        elif node.op_type in operators.LAYERS and values[0].dtype.name in ("float16", "bfloat16"):
            inputs = [(node.inputs[0], values[0])]
        elif self._is_noisy_attention(node):
            pairs = zip(node.inputs[:2], values, strict=False)
            inputs = [pair for pair in pairs if pair[0] not in self._rounding.softmaxes]
        else:
            return {}
        return {name: value for name, value in inputs if is_float(value) and self._needs_cut(name)}

    def _needs_cut(self, tensor: str) -> bool:
        if self._scope:
            # A tape needs every turn, even one in which the tensor happens to be exact.
            return tensor in self._rounding.variable or tensor in self._rounding.rounded
        return tensor in self._rounding.rounded and tensor not in self._values

    def _is_noisy_attention(self, node: Node) -> bool:
        """Return True for a product of two activations that carry the noise of float16 weights.

        Unless it is cut there, the noise of the values hides a fault in the queries or keys.
        """
        if node.op_type != "MatMul" or not self._rounding.has_half_weights:
            return False
        return self._rounding.variable.issuperset(node.inputs)


def _lstm_cuts(node: Node, inputs: list[Any], outputs: list[Any]) -> dict[str, Any]:
    """Cut around a layer that quantises its state at each time, and feed one more step of it.

    No cut can reach that state, so the copy takes the step in a node of its own.
    """
    given = {name: value for name, value in zip(node.outputs, outputs, strict=True) if name}
    state = outputs[0][0] if node.outputs[0] else next(iter(given.values()))
    step = _lossless_in_any_rows(inputs[0][:1]), _lossless_in_any_rows(state), state[None]
    fed = dict(zip(step_names(node.proto), step, strict=True))
    return {node.inputs[0]: inputs[0]} | given | fed


def _lossless_in_any_rows(array: Any) -> Any:
    """Round to 8 bits, and give every row both extremes, since each thread quantises its own."""
    codes, step = dynamic_codes(array)
    lowest = codes.min(initial=0)
    codes = codes.clip(lowest, lowest + 255)
    codes[..., 0], codes[..., -1] = sorted([lowest, lowest + 255], key=abs)
    return (codes * step).astype(array.dtype)


def _dequantized(inputs: list[Any], codes: Any) -> Any:
    """Return the centres of the codes, which every backend quantises alike."""
    original, scale, *rest = inputs
    if scale.size != 1 or not (codes.dtype.kind in "iu" or "float8" in codes.dtype.name):
        return original
    zero = rest[0].item() if rest and rest[0] is not None else 0
    return np.asarray((codes.astype(np.float32) - zero) * scale.item(), original.dtype)


def _nearest_levels(node: Node, inputs: list[Any]) -> Any:
    """Move a FakeQuantize's input to the centres of its codes, where no rounding changes one."""
    array, low, high = inputs[:3]
    last = node.attributes["levels"] - 1
    step = (high - low) / last
    centres = np.clip(np.rint((array - low) / step), 0, last) * step + low
    return np.where(step != 0, centres, array).astype(array.dtype)


def _lossless_in_any_blocks(node: Node, array: Any) -> Any:
    """Round each row to 8 bits, and give every block the row's peak, so that all have one step."""
    steps = block_steps(node, array)
    codes = np.rint(array / steps)
    for start in range(0, array.shape[-1], liberties.BLOCK):
        block = codes[..., start : start + liberties.BLOCK]
        places = np.abs(block).argmax(-1)[..., None]
        np.put_along_axis(block, places, 127 * np.sign(np.take_along_axis(block, places, -1)), -1)
    return (codes * steps).astype(array.dtype)


def _centred(array: Any) -> Any:
    """Move each value to the centre of its code, but keep the extremes, which set the codes."""
    if not array.size:
        return array
    codes, step = dynamic_codes(array)
    if has_tied_zero_point(array, within=0.01):
        array = array + array.dtype.type(step / 4)
    low, high = array.min(), array.max()
    centred = np.clip(codes * array.dtype.type(step), low, high)
    return np.where((array == low) | (array == high), array, centred)
