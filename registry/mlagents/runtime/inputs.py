"""A policy's inputs, and which of an agent's sensors feeds each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from registry.errors import PolicyError
from registry.mlagents.runtime import names
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.tensors import FLOATS, INTS
from registry.worker.model import Model, TensorSpec

_SCALARS = (names.BATCH_SIZE, names.SEQUENCE_LENGTH)
# What each input may be: its dtypes, and its ranks with the batch.
_RULES = {
    names.VECTOR_OBSERVATION: (FLOATS, (2,)),
    names.VISUAL_OBSERVATION: (FLOATS, (4,)),
    names.OBSERVATION: (FLOATS, (2, 3, 4)),
    names.ACTION_MASKS: (FLOATS, (2,)),
    names.RECURRENT_IN: (FLOATS, (2, 3)),
    names.EPSILON: (FLOATS, (2,)),
    names.PREVIOUS_ACTION: (INTS, (2,)),
    names.BATCH_SIZE: (INTS, (0, 1, 2)),
    names.SEQUENCE_LENGTH: (INTS, (0, 1, 2)),
}


@dataclass(frozen=True)
class Input:
    """``role`` is the contract's name or prefix, or None for an input that the caller must feed."""

    spec: TensorSpec
    role: str | None
    dims: tuple[int, ...]

    @property
    def is_observation(self) -> bool:
        return self.role in (names.VECTOR_OBSERVATION, names.VISUAL_OBSERVATION, names.OBSERVATION)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.dims, channels_last=self.spec.name.endswith(names.TF_SUFFIX))

    def shape_for(self, batch: int) -> Shape:
        if self.role is None or self.role in _SCALARS:
            return self.shape
        fixed = self.spec.shape[0] if self.spec.shape else None
        if isinstance(fixed, int) and fixed != batch:
            raise PolicyError(f"the input {self.spec.name} takes a batch of {fixed}, not {batch}")
        return self.shape.with_batch(batch)


def read_inputs(model: Model) -> dict[str, Input]:
    """Return ``listed_inputs``, but raise if one breaks the contract."""
    inputs = listed_inputs(model)
    for item in inputs.values():
        fault = dtype_fault(item) or next(shape_faults(item), None)
        if fault:
            raise PolicyError(fault)
    return inputs


def listed_inputs(model: Model) -> dict[str, Input]:
    """Return the inputs by their plain names, sorted. An open size counts as 1 in ``dims``."""
    inputs = {}
    for spec in sorted(model.inputs, key=lambda spec: spec.name):
        name = names.plain(spec.name)
        dims = tuple(size if isinstance(size, int) else 1 for size in spec.shape or ())
        inputs[name] = Input(spec, _role(name), dims)
    return inputs


def sensor_shapes(inputs: Mapping[str, Input]) -> tuple[tuple[int, ...], ...]:
    """Return sensor shapes that fit. API 2 does not record how its vector splits among sensors."""
    placed = _numbered(inputs, names.OBSERVATION)
    visual = _numbered(inputs, names.VISUAL_OBSERVATION)
    others = [visual.get(place, (0, 0, 0)) for place in range(max(visual, default=-1) + 1)]
    if vector := inputs.get(names.VECTOR_OBSERVATION):
        others.insert(0, vector.shape.observation)
    count = max(max(placed, default=-1) + 1, len(placed) + len(others))
    rest = iter(others)
    return tuple(placed[place] if place in placed else next(rest, (0,)) for place in range(count))


def bind(
    inputs: Mapping[str, Input], api: int, shapes: Sequence[tuple[int, ...]]
) -> dict[str, list[int]]:
    """Return, for each observation input, the places of the sensors that feed it."""
    fed: dict[str, list[int]] = {name: [] for name, item in inputs.items() if item.is_observation}
    last_listed = max(_numbered(inputs, names.OBSERVATION), default=-1)
    for place, (name, shape) in enumerate(zip(_targets(api, shapes), shapes, strict=True)):
        # Exporters drop an input that the network ignores, which leaves a gap in the numbers.
        dropped = api > 2 and place < last_listed
        if name in fed:
            fed[name].append(place)
        elif math.prod(shape) and not dropped:
            raise PolicyError(f"sensor {place}, of shape {list(shape)}, has no input {name}")
    for name, places in fed.items():
        wanted = inputs[name].shape.observation
        if not places:
            raise PolicyError(f"no sensor feeds the input {name}, of shape {list(wanted)}")
        given = (sum(shapes[place][0] for place in places), *shapes[places[0]][1:])
        if given != wanted:
            raise PolicyError(f"the input {name} takes {list(wanted)}; sensors give {list(given)}")
    return fed


def _targets(api: int, shapes: Sequence[tuple[int, ...]]) -> list[str]:
    targets, images = [], 0
    for place, shape in enumerate(shapes):
        if not 1 <= len(shape) <= 3:
            raise PolicyError(f"sensor {place} has rank {len(shape)}, not 1, 2 or 3")
        if api > 2 or len(shape) == 2:
            targets.append(f"{names.OBSERVATION}{place}")
        elif len(shape) == 1:
            targets.append(names.VECTOR_OBSERVATION)
        else:
            targets.append(f"{names.VISUAL_OBSERVATION}{images}")
            images += 1
    return targets


def _numbered(inputs: Mapping[str, Input], prefix: str) -> dict[int, tuple[int, ...]]:
    shapes = {}
    for name, item in inputs.items():
        number = names.number(name, prefix)
        if number is not None:
            shapes[number] = item.shape.observation
    return shapes


def _role(name: str) -> str | None:
    for prefix in (names.OBSERVATION, names.VISUAL_OBSERVATION):
        if name.startswith(prefix):
            return None if names.number(name, prefix) is None else prefix
    return name if name in _RULES else None


def dtype_fault(item: Input) -> str | None:
    dtypes = _RULES[item.role][0] if item.role else FLOATS + INTS
    if item.spec.dtype in dtypes:
        return None
    return (
        f"the input {item.spec.name} is {item.spec.dtype or 'untyped'}, not {' or '.join(dtypes)}"
    )


def shape_faults(item: Input) -> Iterator[str]:
    name, shape = item.spec.name, item.spec.shape
    ranks = _RULES[item.role][1] if item.role else range(5)
    if len(item.dims) not in ranks:
        found = "no declared shape" if shape is None else f"rank {len(shape)}"
        yield f"the input {name} has {found}, not rank {' or '.join(map(str, ranks))}"
    elif item.role and item.role not in _SCALARS and shape and shape[1:] != item.dims[1:]:
        yield f"the input {name} has open sizes besides its batch: {list(shape)}"
    elif item.role == names.RECURRENT_IN and item.dims[1:-1] not in ((), (1,)):
        yield f"the input {name} holds {item.dims[1]} steps of memory, not one"
