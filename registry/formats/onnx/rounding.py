"""Follow rounding through one run of a model, and disturb it. This runs in the oracle's worker."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import is_
from typing import Any

import numpy as np

from registry.formats.onnx import liberties, operators
from registry.formats.onnx.error_sizes import (
    absolute_error,
    could_be_zero,
    dynamic_codes,
    dynamic_step,
    fine_unit,
    has_tied_zero_point,
    int8_error,
    sum_error,
)
from registry.formats.onnx.jitter import Jitter, is_float, unit_of
from registry.formats.onnx.liberties import has_liberty
from registry.formats.onnx.node_kinds import (
    blends_codes,
    is_choice,
    is_coarse,
    is_move,
    is_quantizer,
    jumps,
    makes_float8,
)
from registry.formats.onnx.places import TAPE
from registry.worker.backend import Node
from registry.worker.noise import CHAOTIC, CODES, GAIN, JUMPED, SMOOTH

Compute = Callable[[list[Any]], list[Any]]
# Below 6e-5, float16 has no relative precision, only steps that round by this much.
_FLOAT16_GAP = 2.0**-25
_FEWEST_LEVELS = 126
# A backend may round to float16 on its way to an 8-bit float, as OpenVINO does.
_FLOAT16_UNIT = 2.0**-12
_MOST_REUSED_VALUES = 4096
# This share of a step is about as far as disturbed rounding moves the extremes of 8-bit codes.
_TIE = 0.002


class Rounding:
    """Watches each node of one run. With a ``jitter``, it adds errors wherever a backend rounds.

    ``plain`` is the watcher of the undisturbed run, by which it sees that a step went another way.
    """

    def __init__(
        self,
        inputs: Iterable[str],
        jitter: Jitter | None = None,
        plain: Rounding | None = None,
    ) -> None:
        self._inputs = tuple(inputs)
        self.variable = set(self._inputs)
        """The tensors that depend on the inputs' values, and not only on sizes and constants."""
        self.rounded: set[str] = set()
        """The tensors on which two correct backends may differ."""
        self.chosen: set[str] = set()
        """The tensors that depend on a choice between rounded values."""
        self.kinds: dict[str, int] = {}
        """What lies before each tensor, where that is more than ``SMOOTH``."""
        self.halves: dict[str, str] = {}
        """The 16-bit type of float that each tensor's values have passed through, if any."""
        self.softmaxes: set[str] = set()
        """The tensors that a Softmax gives."""
        self.has_steps = self.has_quantizers = self.has_half_weights = False
        self.work = 0
        """Roughly how many values were computed."""
        self.has_uncut_jumps = False
        """Whether rounded values reach an operator that is not continuous, and is no choice."""
        self._jitter, self._plain = jitter, plain
        self._steps: dict[tuple[int, int], Any] = {}
        self._calls: Counter[int] = Counter()
        self._sizes: dict[int, list[Any]] = {}
        self._reusable: dict[int, tuple[list[Any], list[Any]]] = {}

    def disturbed(self, jitter: Jitter) -> Rounding:
        """Return a watcher for another run of the same sample, which adds those errors."""
        return Rounding(self._inputs, jitter, self)

    def __call__(self, node: Node, values: list[Any], compute: Compute) -> list[Any]:
        if node.op_type in operators.CONTROL:
            return self._control(node, values, compute)
        if node.op_type in operators.SIZES:
            return self._share_size(node, compute(values))
        # Half of many a model's nodes only work out sizes, and need not do so in every run.
        if self._plain and id(node) in self._plain._reusable:
            usual_values, outputs = self._plain._reusable[id(node)]
            if all(map(is_, values, usual_values)):
                return outputs
        outputs = self._run(node, values, compute)
        if self._plain is None and self._is_reusable(node, outputs):
            self._reusable[id(node)] = values, outputs
        return outputs

    def _share_size(self, node: Node, outputs: list[Any]) -> list[Any]:
        """Return the plain run's own array for an unchanged size, so that its uses are reused."""
        usual = (self._plain or self)._sizes.setdefault(id(node), outputs)
        return usual if usual[0].tolist() == outputs[0].tolist() else outputs

    def _is_reusable(self, node: Node, outputs: list[Any]) -> bool:
        """Return True for small arrays that follow exactly from sizes and constants."""
        for name, output in zip(node.outputs, outputs, strict=False):
            if name in self.variable or name in self.rounded or name in self.chosen:
                return False
            if not isinstance(output, np.ndarray) or output.size > _MOST_REUSED_VALUES:
                return False
        return True

    def _run(self, node: Node, values: list[Any], compute: Compute) -> list[Any]:
        op_type = node.op_type
        is_variable = not self.variable.isdisjoint(node.inputs)
        is_rounded = not self.rounded.isdisjoint(node.inputs)
        kind = max([self.kinds.get(name, SMOOTH) for name in node.inputs], default=SMOOTH)
        self.has_uncut_jumps |= is_rounded and jumps(node, values)

        if has_liberty(node, liberties.HALF_WEIGHTS):
            self.has_half_weights = True
            compute, is_rounded = partial(self._with_half_weights, node, compute), True

        if is_move(node, values):
            outputs = compute(values)
        elif is_choice(node, values):
            outputs, kind = self._choose(node, values, compute, kind, is_rounded)
            is_rounded = op_type in operators.TREES or (is_rounded and op_type == "TopK")
        elif blends_codes(node, values):
            outputs, kind = self._blend_codes(values, compute, kind)
            is_rounded = True
        elif is_quantizer(node) or makes_float8(node, values):
            outputs, kind = self._quantize(node, values, compute, kind)
            is_rounded = True
        else:
            outputs, is_rounded = self._calculate(node, values, compute, is_variable, is_rounded)
            self.has_quantizers |= is_coarse(node)
            if kind == CODES and op_type != "DequantizeLinear":
                kind = CHAOTIC

        self._mark(node.outputs, is_variable, is_rounded, kind)
        if is_variable and self._plain is None:
            self._mark_halves(node, outputs)
        if not self.chosen.isdisjoint(node.inputs):
            self.chosen.update(node.outputs)
        if op_type in operators.CLASSIFIERS:
            outputs = self._relabel(node, outputs)
        return outputs

    def _mark(self, names: Iterable[str], is_variable: bool, is_rounded: bool, kind: int) -> None:
        for name in filter(None, names):
            if is_variable:
                self.variable.add(name)
            if is_rounded:
                self.rounded.add(name)
            if kind != SMOOTH:
                self.kinds[name] = kind

    def _mark_halves(self, node: Node, outputs: list[Any]) -> None:
        before = [self.halves[name] for name in node.inputs if name in self.halves]
        for name, output in zip(node.outputs, outputs, strict=False):
            if is_float(output) and (before or output.itemsize == 2):
                types = {*before, output.dtype.name}
                self.halves[name] = "bfloat16" if "bfloat16" in types else "float16"

    def _control(self, node: Node, values: list[Any], compute: Compute) -> list[Any]:
        """Run a node with subgraphs, whose own nodes are watched too."""
        graphs = [field.g for field in node.proto.attribute if field.HasField("g")]
        kind = max([self.kinds.get(name, SMOOTH) for name in node.inputs], default=SMOOTH)
        for graph in graphs:
            for value in graph.input:
                self._mark([value.name], True, not value.name.endswith(TAPE), kind)
        outputs = compute(values)
        for graph in graphs:
            # What one turn of a loop passes on, or whether it goes on, can reach every output.
            passed = [value.name for value in graph.output][: _passed_count(node, graph)]
            worst = max([self.kinds.get(name, SMOOTH) for name in passed], default=SMOOTH)
            kind = max(kind, worst) if worst >= CHAOTIC else kind
            # A loop's first output is its condition, which is none of the node's outputs.
            inner = [value.name for value in graph.output][-len(node.outputs) :]
            for source, name in zip(inner, node.outputs, strict=False):
                own_kind = max(kind, self.kinds.get(source, SMOOTH), self.kinds.get(name, SMOOTH))
                self._mark([name], True, source in self.rounded, own_kind)
                if source in self.halves:
                    self.halves[name] = self.halves[source]
                if source in self.chosen or not self.chosen.isdisjoint([*node.inputs, *passed]):
                    self.chosen.add(name)
        return outputs

    def _choose(
        self, node: Node, values: list[Any], compute: Compute, kind: int, is_rounded: bool
    ) -> tuple[list[Any], int]:
        outputs = compute(values)
        if is_rounded:
            self.has_steps = True
            self.chosen.update(node.outputs)
            # Codes that have changed move a score further than the runs can be relied on to show.
            if self._went_another_way(node, outputs[-1]) or kind != SMOOTH:
                kind = JUMPED
        if node.op_type in operators.TREES:
            count = len(set(node.attributes.get("nodes_treeids", ()))) or 1
            outputs = self._disturb_results(node, values, outputs, sum_error(count))
        return outputs, kind

    def _quantize(
        self, node: Node, values: list[Any], compute: Compute, kind: int
    ) -> tuple[list[Any], int]:
        self.has_steps = self.has_quantizers = True
        values = self._with_whole_levels(node, values)
        disturbed = list(values)
        if self._jitter:
            # The scales of a requantiser stand for its inner arithmetic.
            is_inner = operators.is_requantizer(node.op_type)
            least_unit = _FLOAT16_UNIT if makes_float8(node, values) else 0
            for position in range(len(values)) if is_inner else [0]:
                if is_float(values[position]):
                    error = GAIN * max(unit_of(values[position]), least_unit)
                    shift = None
                    if node.op_type == "FakeQuantize":  # It subtracts its lower limit first.
                        shift = error * np.abs(values[1])
                    disturbed[position] = self._jitter.disturb(values[position], error, shift)
            is_dynamic = node.op_type in operators.DYNAMIC_QUANTIZERS
            if is_dynamic and has_tied_zero_point(values[0], within=_TIE):
                # A backend takes all the saturated values to the next code at once. Separate
                # errors never do, since they widen the range.
                step = dynamic_step(values[0])
                disturbed[0] = self._jitter.shift(disturbed[0], 3 * _TIE * step)
        outputs = compute(disturbed)
        self.work += 4 * outputs[0].size
        if node.op_type == "DynamicQuantizeMatMul":
            codes = dynamic_codes(disturbed[0])[0]
            is_changed = self._went_another_way(node, codes) or kind != SMOOTH
            outputs = self._disturb_results(node, values, outputs, 1.0)
            return outputs, max(kind, CHAOTIC) if is_changed else kind
        is_changed = self._went_another_way(node, outputs[0])
        if node.op_type == "FakeQuantize":
            outputs = self._disturb_results(node, values, outputs, 1.0)
        if self._jitter and has_liberty(node, liberties.UNROUNDED):
            step = (values[4] - values[3]) / (node.attributes["levels"] - 1)
            outputs, is_changed = [self._jitter.disturb(outputs[0], 0, step / math.sqrt(12))], True
        if kind == CODES and operators.is_requantizer(node.op_type):
            return outputs, CHAOTIC
        return outputs, max(kind, CODES) if is_changed else kind

    def _with_whole_levels(self, node: Node, values: list[Any]) -> list[Any]:
        """In some runs, round 1 / scale down for a quantised Softmax, as onnxruntime does.

        The scale that its own quantiser writes, 1 / 255 in float32, then has only 254 levels.
        """
        is_fusable = node.op_type == "QuantizeLinear" and node.inputs[0] in self.softmaxes
        is_softmax = is_fusable or node.op_type == "QLinearSoftmax"
        if not (is_softmax and self._jitter and self._jitter.is_biased):
            return values
        position = 1 if is_fusable else 3
        scale = values[position]
        levels = np.floor(1 / scale)
        # With a few levels, dropping one would be more than rounding.
        coarser = np.where(levels >= _FEWEST_LEVELS, 1 / levels, scale)
        return [*values[:position], coarser, *values[position + 1 :]]

    def _with_half_weights(self, node: Node, compute: Compute, values: list[Any]) -> list[Any]:
        """Add the error of weights in float16. The weights are large, so it is added elsewhere."""
        if self._jitter is None:
            return compute(values)
        error = GAIN * _FLOAT16_UNIT
        if is_move(node, values):
            outputs = compute(values)
            return [self._jitter.disturb(outputs[0], error, GAIN * _FLOAT16_GAP), *outputs[1:]]
        disturbed = list(values)
        for position in [0] if node.op_type in operators.SUMS else range(len(values)):
            if is_float(values[position]):
                disturbed[position] = self._jitter.disturb(values[position], error)
        return compute(disturbed)

    def _blend_codes(self, values: list[Any], compute: Compute, kind: int) -> tuple[list[Any], int]:
        """Let each result be one code off, since some backends truncate it and others round it."""
        self.has_steps = self.has_quantizers = True
        outputs = compute(values)
        if self._jitter is None:
            return outputs, kind
        kind = CODES if kind == SMOOTH else max(kind, CHAOTIC)
        return [self._jitter.shift_codes(outputs[0])], kind

    def _calculate(
        self, node: Node, values: list[Any], compute: Compute, is_variable: bool, is_rounded: bool
    ) -> tuple[list[Any], bool]:
        """Run a node that may round, and say whether its outputs are rounded."""
        if node.op_type == "Softmax":
            self.softmaxes.update(node.outputs)
        if node.op_type in operators.ARITHMETIC and not is_rounded:
            outputs = compute(values)
            # Sizes and masks are worked out in floats too, and must stay exact.
            if not (is_variable and is_float(outputs[0])) or _is_whole(outputs[0]):
                return outputs, False
            if self._jitter and node.op_type in ("Add", "Sub", "Sum", "Mean"):
                outputs = compute(self._disturb_inputs(node, values, 1.0))
            return self._disturb_results(node, values, outputs, 1.0), True
        times, count = 1.0, 1
        if node.op_type in operators.SUMS:
            count = operators.terms(node.op_type, values, node.attributes)
            times = sum_error(count)
        if node.op_type in operators.SUMS or not is_rounded or is_coarse(node):
            outputs = compute(self._disturb_inputs(node, values, times))
        else:
            outputs = compute(values)
        if node.op_type in ("Div", "Reciprocal") and node.inputs[-1] in self.rounded:
            outputs = [self._reach_poles(node, values[-1], outputs[0])]
        floats = [output for output in outputs if is_float(output)]
        self.work += sum(output.size for output in floats) * (1 + count // 64)
        return self._disturb_results(node, values, outputs, times), is_rounded or bool(floats)

    def _reach_poles(self, node: Node, divisor: Any, quotient: Any) -> Any:
        """Give the largest quotient where a divisor is lost in its noise, and so may be zero.

        An infinity would turn into NaN in functions that level off, and leave nothing checked.
        """
        usual = self._usual(node, divisor)
        if usual is divisor or not is_float(quotient):
            return quotient
        places = could_be_zero(divisor, usual)
        if not np.any(places):
            return quotient
        largest = np.nextafter(quotient.dtype.type(np.inf), quotient.dtype.type(0))
        return np.where(places, np.copysign(largest, quotient), quotient)

    def _disturb_inputs(self, node: Node, values: list[Any], times: float) -> list[Any]:
        """Disturb the inputs, which shows the error of a result in which large terms cancel."""
        if self._jitter is None:
            return values
        disturbed = list(values)
        for position, (name, value) in enumerate(zip(node.inputs, values, strict=False)):
            is_data = position == 0 or name in self.variable or name in self.rounded
            if is_data and is_float(value) and value.size:
                coarse = None
                if position == 0 and is_coarse(node):
                    coarse = GAIN * int8_error(node, value)
                error = GAIN * unit_of(value, times)
                disturbed[position] = self._jitter.disturb(value, error, coarse)
        return disturbed

    def _disturb_results(
        self, node: Node, values: list[Any], outputs: list[Any], times: float
    ) -> list[Any]:
        if self._jitter is None:
            return outputs
        if node.op_type in operators.POWERS:
            times = 4
        disturbed = list(outputs)
        for position, output in enumerate(outputs):
            if is_float(output) and output.size:
                size = absolute_error(node, values, output)
                absolute = None if size is None else GAIN * fine_unit(output) * size
                if output.dtype == np.float16:
                    absolute = _FLOAT16_GAP * GAIN + (0 if absolute is None else absolute)
                error = GAIN * unit_of(output, times)
                disturbed[position] = self._jitter.disturb(output, error, absolute)
        return disturbed

    def _relabel(self, node: Node, outputs: list[Any]) -> list[Any]:
        """Change a classifier's label wherever its disturbed scores have another winner."""
        self.has_steps = True
        self.chosen.update(node.outputs[:1])
        if len(outputs) < 2 or outputs[1].ndim != 2 or not outputs[1].size:
            return outputs
        winners = outputs[1].argmax(1)
        usual = self._usual(node, winners)
        if usual.shape != winners.shape or (usual == winners).all():
            return outputs
        self.kinds[node.outputs[0]] = JUMPED
        labels = _class_labels(node.attributes)
        changed = np.array(outputs[0])
        changed[usual != winners] = [labels[n % len(labels)] for n in winners[usual != winners]]
        return [changed, *outputs[1:]]

    def _went_another_way(self, node: Node, output: Any) -> bool:
        usual = self._usual(node, output)
        return usual is not output and not np.array_equal(usual, output, is_float(output))

    def _usual(self, node: Node, value: Any) -> Any:
        """Return what the plain run had at this point, and remember it if this is that run."""
        self._calls[id(node)] += 1
        key = id(node), self._calls[id(node)]
        if self._plain is None:
            return self._steps.setdefault(key, value)
        return self._plain._steps.get(key, np.zeros(()))


def _passed_count(node: Node, graph: Any) -> int:
    """Count a subgraph's first outputs, which its next turn gets."""
    if node.op_type == "Scan":
        return int(len(graph.input) - node.attributes["num_scan_inputs"])
    return len(graph.input) - 1 if node.op_type == "Loop" else 0


def _is_whole(array: Any) -> bool:
    return bool((array == np.rint(array)).all())


def _class_labels(attributes: Mapping[str, Any]) -> list[Any]:
    return next(list(value) for name, value in attributes.items() if name.startswith("classlabels"))
