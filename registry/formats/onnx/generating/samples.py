"""Search for samples that a model accepts: ordinary ones first, then the unusual ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import onnx

from registry.errors import InputError
from registry.formats.arrays import ARRAYS_LIMIT, fits_shape
from registry.formats.model_format import Arrays, Generated, Sizes
from registry.formats.onnx.generating import unusual
from registry.formats.onnx.generating.dimensions import Dimensions, whole_shapes, with_ranks
from registry.formats.onnx.generating.inference import Inferred, infer
from registry.formats.onnx.generating.plans import Plan, Planner, count_values
from registry.formats.onnx.generating.uses import Role, find_uses
from registry.formats.onnx.generating.values import Filler
from registry.formats.onnx.generating.wiring import Wiring
from registry.support.wording import shape_text
from registry.worker import wire
from registry.worker.model import Model, TensorSpec

_MOST_UNUSUAL, _MOST_UNUSUAL_IF_SMALL = 5, 16
_MOST_RUNS = 12
"""For a first sample whose shapes seem to fit."""
_MOST_RUNS_UNFIT = 3
"""For a first sample whose shapes seem not to. Shape inference is sometimes wrong."""
_MOST_INFERRED_NODES = 50_000
"""Inference takes time in proportion to the graph's size, so a large one gets few tries."""
_FEWEST_INFERENCES = 30
_MOST_SEARCHED_VALUES = 2**22


def generate_inputs(
    proto: onnx.ModelProto,
    model: Model,
    *,
    count: int,
    seed: int,
    sizes: Sizes,
    accepts: Callable[[Arrays], bool],
) -> Iterator[Generated]:
    """Yield samples as ``ModelFile.generate_inputs`` describes."""
    _check_sizes(model, sizes)
    wiring = Wiring(proto)
    searches = []
    for inputs in with_ranks(wiring, model.inputs, sizes):
        search = _Search(wiring, inputs, sizes, seed, accepts)
        if 8 * search.least_values > ARRAYS_LIMIT:
            raise InputError(
                f"its inputs pass the limit of {ARRAYS_LIMIT // 8} values", file=model.path
            )
        searches.append(search)

    for trusts_inference in (True, False):
        for search in searches:
            first = search.first_sample(trusts_inference)
            if first:
                yield from search.samples(first, count)
                return
    yield from searches[0].guesses(count)


class _Search:
    """Tries plans for inputs of known ranks, and runs only those whose shapes seem to fit."""

    def __init__(
        self,
        wiring: Wiring,
        inputs: Sequence[TensorSpec],
        sizes: Sizes,
        seed: int,
        accepts: Callable[[Arrays], bool],
    ) -> None:
        self._wiring = wiring
        self._seed = seed
        self._accepts = accepts
        self._dimensions = Dimensions(wiring, inputs, sizes)
        self._uses = find_uses(wiring, self._dimensions, inputs)
        self._planner = Planner(wiring, self._dimensions)
        self._inferred: dict[object, Inferred] = {}
        self._refused: set[object] = set()
        self._trusts_inference = True
        self.least_values = count_values(self._planner.plans[0].shapes(self._dimensions))

    def first_sample(self, trusts_inference: bool) -> Filler | None:
        """Find any sample that is accepted, within a bounded number of runs."""
        self._trusts_inference = trusts_inference
        work = len(self._wiring.nodes) + self._wiring.skeleton.ByteSize() // 1000 + 1
        inferences = max(_FEWEST_INFERENCES, _MOST_INFERRED_NODES // work)
        fillers = self._untried(self._planner.first_tries(), 0, inferences)
        for filler in islice(fillers, _MOST_RUNS if trusts_inference else _MOST_RUNS_UNFIT):
            if self._is_accepted(filler):
                # Timid values were only a way to find the sizes.
                if filler.plan.is_timid:
                    return self._first_accepted([replace(filler.plan, is_timid=False)], 0) or filler
                return filler
        return None

    def samples(self, first: Filler, count: int) -> Iterator[Generated]:
        """Yield ``count`` ordinary samples, starting with ``first``, and then the unusual ones."""
        accepted = [first]
        yield Generated(first.arrays())
        for number in range(1, count):
            filler = self._first_accepted(self._planner.later_tries(number, first.plan), number)
            if filler:
                accepted.append(filler)
                yield Generated(filler.arrays())

        # More values reach more faults, but cost too much in a large model.
        accepted.sort(key=lambda filler: count_values(filler.shapes))
        model = accepted[-1] if self._wiring.is_small else accepted[0]
        most = _MOST_UNUSUAL_IF_SMALL if self._wiring.is_small else _MOST_UNUSUAL
        yield from islice(_distinct(self._unusual_samples(replace(model, number=count))), most)

    def guesses(self, count: int) -> Iterator[Generated]:
        """Yield the likeliest samples though they are refused, so that the caller can say why."""
        plans = self._planner.plans
        for number in range(count):
            filler = self._filler(plans[number % len(plans)], number)
            yield Generated(filler.arrays())

    def _unusual_samples(self, ordinary: Filler) -> Iterator[Generated]:
        yield from self._resized(unusual.empty_plans(ordinary), ordinary.number)
        crowded = self._first_accepted(unusual.crowded_plans(ordinary), ordinary.number)
        if crowded:
            yield Generated(crowded.arrays(), "many repeated indices")
        yield from self._resized(unusual.small_plans(ordinary), ordinary.number)
        for phrase, choices in unusual.unusual_values(ordinary):
            arrays = next(filter(self._accepts, choices), None)
            if arrays:
                yield Generated(arrays, phrase)
        yield from self._resized(unusual.ragged_plans(ordinary), ordinary.number)

    def _resized(self, kinds: unusual.SizeKinds, number: int) -> Iterator[Generated]:
        """Yield a sample for the first plan of each kind that has a defined result."""
        for phrase, plans in kinds:
            for plan in plans:
                filler = self._filler(plan, number)
                # Shape inference is often wrong about empty tensors.
                is_empty = 0 in plan.by_name.values()
                fits = is_empty or filler.inferred.is_consistent or not self._trusts_inference
                is_defined = fits and unusual.has_defined_sizes(self._wiring, filler.inferred)
                if is_defined and self._is_accepted(filler):
                    yield Generated(filler.arrays(), phrase)
                    break

    def _first_accepted(self, plans: Iterable[Plan], number: int) -> Filler | None:
        for filler in self._untried(plans, number):
            if self._is_accepted(filler):
                return filler
        return None

    def _untried(
        self, plans: Iterable[Plan], number: int, most_inferences: int | None = None
    ) -> Iterator[Filler]:
        """Skip the plans that are too large, that do not fit, or that come to a refused sample."""
        largest = min(max(_MOST_SEARCHED_VALUES, 8 * self.least_values), ARRAYS_LIMIT // 8)
        for plan in plans:
            shapes = plan.shapes(self._dimensions)
            is_new = tuple(shapes.values()) not in self._inferred
            if is_new and len(self._inferred) == most_inferences:
                return
            if count_values(shapes) > largest:
                continue
            filler = self._filler(plan, number)
            fits = filler.inferred.is_consistent or not self._trusts_inference
            if fits and self._key(filler) not in self._refused:
                yield filler

    def _filler(self, plan: Plan, number: int) -> Filler:
        shapes = plan.shapes(self._dimensions)
        key = tuple(shapes.values())
        if key not in self._inferred:
            self._inferred[key] = infer(self._wiring, shapes)
        return Filler(
            self._wiring,
            self._dimensions,
            self._uses,
            plan,
            shapes,
            self._inferred[key],
            self._seed,
            number,
        )

    def _is_accepted(self, filler: Filler) -> bool:
        is_accepted = self._accepts(filler.arrays())
        if not is_accepted:
            self._refused.add(self._key(filler))
        return is_accepted

    def _key(self, filler: Filler) -> object:
        """Return a value that is the same for two fillers if they make the same sample."""
        has_flags = any(use.role is Role.FLAG for use in self._uses)
        flags = filler.plan.flags if has_flags else 0
        return tuple(filler.shapes.values()), flags, filler.plan.is_timid, filler.number


def _distinct(samples: Iterable[Generated]) -> Iterator[Generated]:
    seen = set()
    for sample in samples:
        digest = wire.digest(sample.inputs)
        if digest not in seen:
            seen.add(digest)
            yield sample


def _check_sizes(model: Model, sizes: Sizes) -> None:
    whole = whole_shapes(model.inputs, sizes)
    symbols: set[str] = set()
    for spec in model.inputs:
        symbols.update(size for size in spec.shape or () if isinstance(size, str))
        if spec.name in whole and spec.shape and not fits_shape(whole[spec.name], spec.shape):
            raise InputError(
                f"--shape gives {spec.name!r} {shape_text(whole[spec.name])}, "
                f"but the model takes {shape_text(spec.shape)}",
                file=model.path,
            )
    for name, size in sizes.items():
        if name not in whole and (name not in symbols or not isinstance(size, int)):
            raise InputError(
                f"--shape names {name!r}, which is neither an input nor a single dimension",
                file=model.path,
                hint=f"Its dimensions are: {', '.join(sorted(symbols)) or 'all fixed'}.",
            )
