"""Choose the inputs that a model is timed on, and hand them over."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from registry.errors import VerdictError
from registry.execution.sample import Sample
from registry.execution.subject import RunSamples
from registry.execution.worker import Worker
from registry.formats.model_format import Arrays
from registry.support.home import cache_folder
from registry.support.scratch import scratch_folder

_MOST_SAMPLES, _MOST_BYTES = 8, 2**24
# A smaller array may be a shape or a setting.
_FEWEST_VALUES = 8


def timed_samples(step: RunSamples, start: Callable[[], Worker]) -> list[Arrays]:
    """Take the first few samples. A lone one gets a twin, since some leaks need changing inputs."""
    samples, size = [], 0
    for path in step.samples[:_MOST_SAMPLES]:
        samples.append(Sample.read(path).inputs)
        size += size_of(samples[-1])
        if size > _MOST_BYTES and len(samples) > 1:
            break
    if len(samples) > 1:
        return samples
    twin = {name: _shifted(array) for name, array in samples[0].items()}
    with start() as worker:
        worker.load(step.model)
        try:
            worker.run(twin)
        except VerdictError:
            return samples
    return [*samples, twin]


def size_of(sample: Arrays) -> int:
    return sum(array.nbytes for array in sample.values())


@contextmanager
def saved_samples(samples: Sequence[Arrays]) -> Iterator[list[dict[str, Path]]]:
    """Save each array to a file. A message would be copied in the worker, and raise its peak."""
    with scratch_folder(cache_folder("models")) as folder:
        saved: list[dict[str, Path]] = []
        for number, sample in enumerate(samples):
            saved.append({})
            for position, (name, array) in enumerate(sample.items()):
                saved[-1][name] = folder / f"{number}-{position}.npy"
                np.save(saved[-1][name], array.astype(str) if array.dtype == object else array)
        yield saved


def _shifted(array: np.ndarray) -> np.ndarray:
    is_data = array.dtype.kind == "f" or array.size >= _FEWEST_VALUES
    return np.roll(array, 1) if is_data else array
