"""Gather a model's samples, from files or by generating them. Faults here are the user's."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from registry.errors import InputError
from registry.execution.sample import Sample
from registry.formats.model_format import Arrays, ModelFile
from registry.formats.sample_files import SampleReader
from registry.project.model_check import ModelCheck
from registry.worker.model import CONTAINERS, NARROW_DTYPES, PLAIN_DTYPES, Model

DEFAULT_SAMPLES = 4


def gather_samples(
    check: ModelCheck,
    file: ModelFile,
    accepts: Callable[[Arrays], bool],
    note: Callable[[str], object],
) -> Iterator[Sample]:
    """Load the user's samples, with any expected outputs, or else generate some.

    ``accepts`` says whether the oracle runs some generated inputs. ``note`` hears of conversions.
    """
    _refuse_exotic_types(check, file.model)
    if check.inputs:
        samples = _load_samples(check, file, note)
    elif check.expected and file.model.inputs:
        raise InputError("--expected needs the --inputs that gave those outputs", file=check.path)
    else:
        samples = generate_samples(check, file, accepts)
    return _with_expected_files(check, file, samples, note) if check.expected else samples


def generate_samples(
    check: ModelCheck, file: ModelFile, accepts: Callable[[Arrays], bool]
) -> Iterator[Sample]:
    count = (check.samples or DEFAULT_SAMPLES) if file.model.inputs else 1
    made = file.generate_inputs(
        count=count, seed=check.seed or 0, sizes=check.shape, accepts=accepts
    )
    for number, generated in enumerate(made, 1):
        yield Sample(f"generated sample {number}", generated.inputs, unusual=generated.unusual)


def _load_samples(
    check: ModelCheck, file: ModelFile, note: Callable[[str], object]
) -> Iterator[Sample]:
    reader = SampleReader.for_inputs(file, note)
    for label, arrays in reader.read([Path(name) for name in check.inputs]):
        yield Sample(label, arrays)


def _with_expected_files(
    check: ModelCheck, file: ModelFile, samples: Iterator[Sample], note: Callable[[str], object]
) -> Iterator[Sample]:
    specs = file.model.outputs if file.is_described else None
    reader = SampleReader("output", specs, note, aliases=file.aliases)
    found = reader.read([Path(name) for name in check.expected])
    inputs = outputs = 0
    for sample, expected in zip_longest(samples, found):
        inputs += sample is not None
        outputs += expected is not None
        if sample is not None and expected is not None:
            yield replace(sample, expected=expected[1])
    if inputs != outputs:
        message = f"{outputs} samples of expected outputs, but {inputs} of inputs"
        raise InputError(message, file=check.expected[-1])


def _refuse_exotic_types(check: ModelCheck, model: Model) -> None:
    tensors = PLAIN_DTYPES | NARROW_DTYPES
    for specs, allowed in ((model.inputs, tensors), (model.outputs, tensors | CONTAINERS | {""})):
        for spec in specs:
            if spec.dtype not in allowed:
                raise InputError(
                    f"{spec.name!r} is {spec.dtype or 'untyped'}, which numpy cannot hold",
                    file=check.path,
                    hint="Wrap the model so that it takes and gives plain tensors.",
                )
