"""Prepare the steps that check a model's inner values, where its outputs alone say too little."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from registry.execution.sample import Sample
from registry.execution.subject import RunSamples
from registry.oracles.expected import Examined, Examiner
from registry.worker.model import Model, TensorSpec

_MOST_FED_SAMPLES = 4


def samples_step(model: Model, samples: Sequence[Examined], **fields: object) -> RunSamples:
    ordinary = tuple(sample.path for sample in samples if not sample.unusual)
    unusual = tuple(sample.path for sample in samples if sample.unusual)
    return replace(RunSamples(model, ordinary, unusual), **fields)  # type: ignore[arg-type]


def cut_steps(samples: Sequence[Examined], examiner: Examiner) -> tuple[list[RunSamples], set[str]]:
    """Cut the model at its quantisers and choices. Return what to run, and the outputs tested.

    Samples that take other branches need other cuts, and so a copy of their own.
    """
    groups: dict[object, list[Examined]] = {}
    for sample in samples:
        if sample.cut_inputs:
            ranks = [(name, len(spec.shape or ())) for name, spec in sample.cuts.items()]
            groups.setdefault((*ranks, *sample.branches.items()), []).append(sample)
    steps, tested = [], set[str]()
    for group in groups.values():
        specs = {name: _common([sample.cuts[name] for sample in group]) for name in group[0].cuts}
        stem = examiner.folder / f"cut-{group[0].path.name}"
        copy = examiner.file.cut_at(specs, group[0].branches, stem)
        examined = []
        for sample in group:
            assert sample.cut_inputs is not None
            inputs = replace(
                Sample.read(sample.cut_inputs), name=sample.name, unusual=sample.unusual
            )
            examined.append(examiner.examine(inputs, copy=copy))
            tested |= examined[-1].tested
            sample.cut_inputs.unlink()
        steps.append(samples_step(examiner.file.for_backends(copy), examined, role="inner"))
    return steps, tested


def uncut(samples: Sequence[Examined]) -> str:
    """Say why a pass would prove too little, if no ordinary sample is cut at all of its steps."""
    ordinary = [sample for sample in samples if not sample.unusual]
    places = [sample.uncut for sample in ordinary if sample.uncut]
    if not places or any(sample.cuts and not sample.uncut for sample in ordinary):
        return ""
    return (
        f"a small fault could hide in its rounding, since it cannot be cut inside {places[0]}; "
        "give smaller --inputs, or set your own limit with --rtol or --atol"
    )


def feeder_step(
    untested: Collection[str], samples: Sequence[Examined], examiner: Examiner
) -> tuple[list[RunSamples], set[str]]:
    """Compare what feeds the outputs that stay zero, NaN or empty, and name those that it tests."""
    file, chosen = (
        examiner.file,
        [sample for sample in samples if not sample.unusual][:_MOST_FED_SAMPLES],
    )
    if not (untested and chosen and file.drivers):
        return [], set()
    arguments = {"inputs": Sample.read(chosen[0].path).inputs, "outputs": sorted(untested)}
    feeders = examiner.oracle.call(f"{file.drivers}:live_feeders", file.model, arguments)
    specs = {}
    for tensors in feeders.values():
        for name, (dtype, shape) in tensors.items():
            specs[name] = TensorSpec(name, dtype, (None,) * len(shape))
    if not specs:
        return [], set()
    copy = file.exposing(list(specs.values()), examiner.folder / "feeders")
    examined = []
    for sample in chosen:
        inputs = Sample(sample.name, Sample.read(sample.path).inputs)
        examined.append(examiner.examine(inputs, copy=copy))
    live = set().union(*(sample.tested for sample in examined))
    tested = {output for output, tensors in feeders.items() if live & tensors.keys()}
    return [samples_step(copy, examined, role="inner")], tested


def _common(specs: Sequence[TensorSpec]) -> TensorSpec:
    """Keep the sizes that all samples share, since backends need some of them to be fixed.

    A size of 0 is left free, as a backend may refuse to load a model that is always empty.
    """
    by_axis = zip(*(spec.shape or () for spec in specs), strict=True)
    shape = tuple(sizes[0] if len(set(sizes)) == 1 and sizes[0] else None for sizes in by_axis)
    return replace(specs[0], shape=shape)
