"""Choose a small, varied set from the inputs that were saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from registry.errors import InputError
from registry.formats.arrays import read_samples
from registry.formats.model_format import Arrays, ModelFile
from registry.formats.sample_files import SampleReader
from registry.tap.tap import traits
from registry.worker import wire


@dataclass(frozen=True, eq=False)
class _Candidate:
    number: int
    size: int
    traits: dict[str, list[int]]
    arrays: Arrays
    """The tap saves only a few times what will be kept, so all of them fit in memory."""


def choose_samples(
    paths: Sequence[Path], file: ModelFile, count: int, most_bytes: int
) -> tuple[list[Arrays], set[Path]]:
    """Return at most ``count`` varied samples, and the files of those that the model refuses.

    No two are alike, and they keep their order. The first is taken first, and then always the one
    that differs most from those taken so far.
    """
    candidates: dict[str, _Candidate] = {}
    refused = set()
    reader = SampleReader.for_inputs(file, note=lambda message: None)
    names = [spec.name for spec in file.model.inputs]
    for number, (path, _, arrays) in enumerate(read_samples(paths, names)):
        if len(arrays) == len(names) and arrays.keys() != set(names):
            # A backend may give inputs other names, but keeps their order.
            arrays = dict(zip(names, arrays.values(), strict=True))
        try:
            arrays = reader.fit(arrays, path)
        except InputError:
            refused.add(path)
            continue
        size = sum(array.nbytes for array in arrays.values())
        described = {name: traits(array) for name, array in arrays.items()}
        content = wire.digest(dict(sorted(arrays.items())))
        candidates.setdefault(content, _Candidate(number, size, described, arrays))
    chosen: list[_Candidate] = []
    left = list(candidates.values())
    while len(chosen) < count:
        room = most_bytes - sum(candidate.size for candidate in chosen)
        left = [candidate for candidate in left if candidate.size <= room]
        if not left:
            break
        best = max(left, key=lambda candidate: _novelty(candidate, chosen)) if chosen else left[0]
        chosen.append(best)
        left.remove(best)
    chosen.sort(key=lambda candidate: candidate.number)
    return [candidate.arrays for candidate in chosen], refused


def _novelty(candidate: _Candidate, chosen: Sequence[_Candidate]) -> tuple[int, int]:
    """Return how far it is from the nearest chosen one in kind, and then in time."""
    in_kind = min(_distance(candidate, other) for other in chosen)
    return in_kind, min(abs(candidate.number - other.number) for other in chosen)


def _distance(first: _Candidate, second: _Candidate) -> int:
    """Add up the differences. A decoder's many caches differ alike, and so count only once."""
    differences = set()
    for name, own in first.traits.items():
        other = second.traits.get(name, [])
        if len(own) == len(other):
            differences.add(tuple(np.abs(np.subtract(own, other)).tolist()))
        else:
            differences.add((len(own) + len(other),))
    return sum(map(sum, differences))
