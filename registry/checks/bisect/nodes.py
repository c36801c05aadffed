"""Find the fewest nodes that still fail in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import onnx

from registry.checks.bisect.failure import Failure
from registry.checks.bisect.minimize import removals
from registry.checks.bisect.optimizers import Blame
from registry.checks.models.inputs import Sample
from registry.checks.models.oracles import Oracle
from registry.errors import VerdictError
from registry.models.cutting import Piece, Source
from registry.models.graphs import save_variant
from registry.models.reading import read_proto
from registry.models.samples import Arrays
from registry.runtime.compare import compare
from registry.runtime.model import Model
from registry.runtime.samples import compare_sample


@dataclass(frozen=True)
class Example:
    """A model that was seen to fail, on one sample."""

    model: Model
    sample: Sample
    message: str
    oracle: str
    piece: Piece | None = None
    """None for the whole model."""


def whole_example(failure: Failure) -> Example | None:
    """The first sample that fails by itself, on the model with or without its randomness."""
    arguments = failure.arguments
    random_outputs = arguments.get("random_outputs", ())
    for sample in map(Sample.read, arguments["samples"]):
        steady = {name: x for name, x in sample.expected.items() if name not in random_outputs}
        forms = [(arguments["model"], replace(sample, noise={}, expected=steady))]
        if "derandomized" in arguments:
            fixed = replace(sample, inputs=sample.feed, noise={})
            forms.insert(0, (arguments["derandomized"], fixed))
        for model, form in forms:
            error = failure.error_of(failure.arguments_for(model, form))
            if failure.is_repeated_by(error):
                return Example(model, form, str(error), failure.result.oracle)
    return None


def find_witnesses(failure: Failure, whole: Example) -> list[Oracle]:
    """Those that get the whole model right, and so can speak for its parts.

    A good release can have faults of its own that only a part shows, so the reference seconds it.
    """
    check, sample = failure.check, whole.sample

    def is_right(oracle: Oracle) -> bool:
        try:
            outputs = _outputs(failure, oracle, whole.model, sample.inputs)
            compare_sample(vars(sample), outputs, check.rtol, check.atol)
        except VerdictError:
            return False
        return True

    last_resorts = [
        *failure.oracles.in_order(check, []),
        Oracle(failure.bad.candidate, unoptimized=True),
    ]
    preferred = filter(None, [failure.good, *failure.oracles.references(check)])
    return list(filter(is_right, preferred)) or list(islice(filter(is_right, last_resorts), 1))


def smaller_examples(
    failure: Failure, whole: Example, witnesses: Sequence[Oracle], blame: Blame
) -> Iterator[Example]:
    """Ever smaller examples. From the last, no one node can be removed."""
    cutter = _Cutter(failure, whole.model, witnesses, blame)
    piece = Source(read_proto(whole.model.path)).whole(whole.sample.inputs)
    # A piece gives only tensors, so it stops short of the nodes that pack a sequence or a map.
    packed = {spec.name for spec in whole.model.outputs if spec.dtype in ("sequence", "map")}
    start = piece.computing(piece.outputs)
    if packed:
        start = start.keeping([node for node in start.nodes if packed.isdisjoint(node.output)])
    if (example := cutter.attempt(piece, start)) is None:
        return
    yield example
    piece = example.piece or piece
    for stretch in removals(lambda: len(piece.nodes)):  # noqa: B023  (it must see each cut)
        kept = piece.nodes[: stretch.start] + piece.nodes[stretch.stop :]
        if example := cutter.attempt(piece, piece.keeping(kept)):
            yield example
            piece = example.piece or piece


def is_header_at_fault(failure: Failure, example: Example) -> bool:
    """Whether the release refuses the model's IR version or opsets, whatever its nodes are."""
    if failure.result.verdict != "unsupported" or not example.model.outputs:
        return False
    proto = read_proto(example.model.path)
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    nodes = [onnx.helper.make_node("Identity", ["x"], ["y"])]
    proto.graph.CopyFrom(onnx.helper.make_graph(nodes, "header", [x], [y]))
    del proto.functions[:]
    model = save_variant(proto, example.model, failure.scratch / "header.onnx")
    return failure.is_repeated_by(failure.error_of(failure.arguments_for(model)))


@dataclass
class _Cutter:
    failure: Failure
    original: Model
    witnesses: Sequence[Oracle]
    blame: Blame
    found: int = 0

    def attempt(self, current: Piece, smaller: Piece) -> Example | None:
        if not smaller.nodes:
            return None
        try:
            # Values are taken only where the cut falls, since exposing more would stop fusions.
            missing = smaller.missing()
            values = self._run(current.computing(missing)) if missing else {}
            smaller = smaller.given(values)
            expected = self._run(smaller)
        except (VerdictError, KeyError):  # A sequence, say, cannot be cut through.
            return None
        # The last example's file must outlive the attempts that follow it.
        path = self.failure.scratch / f"piece{self.found % 2}.onnx"
        model = save_variant(smaller.to_proto(expected), self.original, path)
        sample = Sample("the reduced inputs", smaller.inputs, expected=expected)
        arguments = self.failure.arguments_for(model, sample)
        error = self.failure.error_of(arguments)
        if not self.failure.is_repeated_by(error):
            return None
        if self.blame.cure and self.failure.error_of(arguments, self.blame.cure):
            return None
        if not self._is_seconded(model, sample):
            return None
        self.found += 1
        return Example(model, sample, str(error), " and ".join(map(str, self.witnesses)), smaller)

    def _is_seconded(self, model: Model, sample: Sample) -> bool:
        check = self.failure.check
        try:
            for witness in self.witnesses[1:]:
                outputs = _outputs(self.failure, witness, model, sample.inputs)
                compare(outputs, sample.expected, check.rtol, check.atol)
        except VerdictError:
            return False
        return True

    def _run(self, piece: Piece) -> Arrays:
        model = save_variant(piece.to_proto(), self.original, self.failure.scratch / "cut.onnx")
        outputs = _outputs(self.failure, self.witnesses[0], model, piece.inputs)
        return {name: outputs[name] for name in piece.outputs}


def _outputs(failure: Failure, oracle: Oracle, model: Model, inputs: Arrays) -> dict[str, Any]:
    (answer,) = failure.oracles.compute(oracle, model, [inputs])
    return dict(answer)
