"""Gather a model's samples, from files or by generating them. Faults here are the user's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import onnx

from registry.checks.models.request import ModelCheck
from registry.errors import InputError
from registry.models.generating import generate_inputs
from registry.models.samples import Arrays, check_expected, check_inputs, read_samples
from registry.runtime import wire
from registry.runtime.model import Model
from registry.runtime.samples import read_sample
from registry.support.wording import abridged, counted, shape_text

DEFAULT_SAMPLES = 4
_PLAIN = {"bool", "string", "float16", "float32", "float64", "complex64", "complex128"}
_PLAIN |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_CONTAINERS = {"", "sequence", "map", "optional"}


@dataclass
class Sample:
    name: str
    inputs: Arrays
    noise: Arrays = field(default_factory=dict)
    expected: Arrays = field(default_factory=dict)
    ties: dict[str, list[object]] = field(default_factory=dict)
    """Other values that an output may have, because scores tie."""
    rounding: dict[str, float] = field(default_factory=dict)
    """A wider ``atol`` for the outputs that are computed in float16."""

    @property
    def feed(self) -> Arrays:
        return {**self.inputs, **self.noise}

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_sample(path))

    def write(self, path: Path) -> Path:
        """In the form that workers read."""
        path.write_bytes(wire.dumps(vars(self)))
        return path


def gather_samples(check: ModelCheck, model: Model, proto: onnx.ModelProto | None) -> list[Sample]:
    _refuse_exotic_types(check, model)
    if check.inputs:
        samples = []
        names = [spec.name for spec in model.inputs]
        for path, label, arrays in read_samples([*map(Path, check.inputs)], names):
            if proto is not None:
                check_inputs(arrays, model.inputs, path)
            samples.append(Sample(label, arrays))
    elif proto is None:
        raise InputError(
            f"inputs cannot be generated for {check.format} files; give --inputs", file=check.path
        )
    elif check.expected and model.inputs:
        raise InputError("--expected needs the --inputs that gave those outputs", file=check.path)
    else:
        count = (check.samples or DEFAULT_SAMPLES) if model.inputs else 1
        made = generate_inputs(proto, model, count=count, seed=check.seed or 0, sizes=check.shape)
        samples = [Sample(f"generated sample {n}", arrays) for n, arrays in enumerate(made, 1)]
    if check.expected:
        _add_expected(check, model, samples)
    return samples


def describe_inputs(check: ModelCheck, samples: list[Sample]) -> str:
    count = counted(len(samples), "sample")
    if check.inputs:
        return f"{count} from {', '.join(Path(file).name for file in check.inputs)}"
    shapes = [f"{name} {shape_text(array.shape)}" for name, array in samples[0].inputs.items()]
    listed = abridged(shapes, 4)
    return f"{count} generated with seed {check.seed or 0}, the first with {listed or 'no inputs'}"


def _add_expected(check: ModelCheck, model: Model, samples: list[Sample]) -> None:
    found = read_samples([*map(Path, check.expected)], [spec.name for spec in model.outputs])
    if len(found) != len(samples):
        raise InputError(
            f"{len(found)} samples of expected outputs, but {len(samples)} of inputs",
            file=check.expected[-1],
        )
    for sample, (path, _, arrays) in zip(samples, found, strict=True):
        check_expected(arrays, model.outputs, path)
        sample.expected = arrays


def _refuse_exotic_types(check: ModelCheck, model: Model) -> None:
    for specs, allowed in ((model.inputs, _PLAIN), (model.outputs, _PLAIN | _CONTAINERS)):
        for spec in specs:
            if spec.dtype not in allowed:
                raise InputError(
                    f"{spec.name!r} is {spec.dtype or 'untyped'}, which numpy cannot hold",
                    file=check.path,
                    hint="Wrap the model so that it takes and gives plain tensors.",
                )
