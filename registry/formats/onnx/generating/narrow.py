"""Generate samples for a model that takes bfloat16 or 8-bit floats."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import onnx

from registry.formats.converting import round_to
from registry.formats.model_format import Arrays, Generated, Sizes
from registry.formats.onnx.generating.samples import generate_inputs
from registry.worker.model import Model, narrow_dtypes


def generate_rounded_inputs(
    proto: onnx.ModelProto,
    model: Model,
    *,
    count: int,
    seed: int,
    sizes: Sizes,
    accepts: Callable[[Arrays], bool],
) -> Iterator[Generated]:
    """Generate such an input as float16, which keeps its values small, and then round it."""
    narrow = narrow_dtypes(model.inputs)

    def rounded(inputs: Arrays) -> Arrays:
        return inputs | {name: round_to(inputs[name], dtype) for name, dtype in narrow.items()}

    specs = [
        replace(spec, dtype="float16") if spec.name in narrow else spec for spec in model.inputs
    ]
    for sample in generate_inputs(
        proto,
        replace(model, inputs=tuple(specs)),
        count=count,
        seed=seed,
        sizes=sizes,
        accepts=lambda inputs: accepts(rounded(inputs)),
    ):
        yield replace(sample, inputs=rounded(sample.inputs))
