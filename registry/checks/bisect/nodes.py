"""Find the fewest nodes that still fail in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from registry.checks.bisect.failure import Failure
from registry.checks.bisect.optimizers import Blame
from registry.errors import VerdictError
from registry.execution.sample import Sample
from registry.formats.known import format_of
from registry.formats.model_format import Arrays, Piece
from registry.oracles.expected import Examiner
from registry.oracles.oracle import Oracle
from registry.oracles.tolerance import has_given_tolerance
from registry.project.model_check import format_suffix
from registry.support.minimize import removals
from registry.worker.model import Model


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
    """Find the first sample that fails by itself, on the user's model or on a copy of it."""
    steps = sorted(failure.sample_steps, key=lambda step: step.role != "derandomized")
    for step in steps:
        for sample in map(Sample.read, (*step.samples, *step.unusual)):
            error = failure.error_of(failure.steps_for(step.model, sample))
            if failure.is_repeated_by(error):
                return Example(step.model, sample, str(error), failure.result.oracle)
    return None


def find_witnesses(failure: Failure, whole: Example) -> list[Oracle]:
    """List the oracles that get the whole model right, and so can give its parts' outputs.

    The first gives the outputs. The others second it, since a part can show another fault.
    """

    def is_right(oracle: Oracle) -> bool:
        return _agrees(oracle, whole.model, whole.sample)

    check, oracles = failure.check, failure.oracles
    preferred = [*oracles.references(format_suffix(whole.model.path)), failure.good]
    if has_given_tolerance(check):
        preferred.reverse()  # The limits are about the change from one release to the next.
    last_resorts = filter(None, [oracles.baseline(check), Oracle(failure.release, oracles, "all")])
    witnesses = list(filter(is_right, filter(None, preferred)))
    return witnesses or list(islice(filter(is_right, last_resorts), 1))


def smaller_examples(
    failure: Failure, piece: Piece, witnesses: Sequence[Oracle], blame: Blame
) -> Iterator[Example]:
    """Yield ever smaller examples. From the last, no one node can be removed."""
    cutter = _Cutter(failure, witnesses, blame)
    example = cutter.attempt(piece, piece.trimmed())
    if example is None:
        return
    yield example
    piece = example.piece or piece
    for stretch in removals(lambda: len(piece)):  # noqa: B023  (it must see each cut)
        if example := cutter.attempt(piece, piece.without(stretch)):
            yield example
            piece = example.piece or piece


def is_header_at_fault(failure: Failure, example: Example) -> bool:
    """Return True if the release refuses the model's IR version or opsets, whatever its nodes."""
    if failure.result.verdict != "unsupported":
        return False
    path = example.model.path
    empty = format_of(path).read(path).header_only(failure.scratch)
    return empty is not None and failure.is_repeated_by(failure.error_of(failure.steps_for(empty)))


@dataclass
class _Cutter:
    failure: Failure
    witnesses: Sequence[Oracle]
    blame: Blame
    found: int = 0

    def attempt(self, current: Piece, smaller: Piece) -> Example | None:
        """Return the smaller piece as an example, if it fails in the same way."""
        failure = self.failure
        if not len(smaller):
            return None
        try:
            # Values are taken only where the cut falls, since exposing more would stop fusions.
            missing = smaller.missing()
            smaller = smaller.given(self._run(current.computing(missing)) if missing else {})
            # The last example's file must outlive the attempts that follow it.
            model = smaller.save(failure.scratch / f"piece{self.found % 2}", self._run(smaller))
            sample = self._sample(model, smaller.inputs)
        except (VerdictError, KeyError):  # A sequence, say, cannot be cut through.
            return None
        steps = failure.steps_for(model, sample)
        error = failure.error_of(steps)
        if not failure.is_repeated_by(error):
            return None
        if self.blame.cure and failure.error_of(steps, self.blame.cure):
            return None
        if not all(_agrees(witness, model, sample) for witness in self.witnesses[1:]):
            return None
        self.found += 1
        return Example(model, sample, str(error), " and ".join(map(str, self.witnesses)), smaller)

    def _sample(self, model: Model, inputs: Arrays) -> Sample:
        file, failure = format_of(model.path).read(model.path), self.failure
        examiner = Examiner(self.witnesses[0], file, failure.check, failure.scratch, may_cut=False)
        return Sample.read(examiner.examine(Sample("the reduced inputs", inputs)).path)

    def _run(self, piece: Piece) -> Arrays:
        outputs = self.witnesses[0].outputs(piece.save(self.failure.scratch / "cut"), piece.inputs)
        return {name: outputs[name] for name in piece.outputs}


def _agrees(oracle: Oracle, model: Model, sample: Sample) -> bool:
    try:
        sample.compare(oracle.outputs(model, sample.inputs))
    except VerdictError:
        return False
    return True
