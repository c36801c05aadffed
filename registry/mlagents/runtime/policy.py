"""Work out a policy's inputs and actions. Declared sizes are often wrong, so a trial run wins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import PolicyError
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import Input, sensor_shapes
from registry.mlagents.runtime.tensors import FLOATS, INTS
from registry.worker.model import Model
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Outputs = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Policy:
    """What a model takes and gives. The ``*_output`` names are those in use, without ``:0``."""

    api: int
    sensor_shapes: tuple[tuple[int, ...], ...]
    continuous: int
    branches: tuple[int, ...]
    memory: int
    continuous_output: str | None
    discrete_output: str | None


def check_outputs(model: Model) -> None:
    """Refuse a model that is no policy, before a backend spends time on it."""
    listed = {names.plain(spec.name) for spec in model.outputs}
    for name in (names.VERSION, names.MEMORY_SIZE):
        if name not in listed:
            raise PolicyError(f"not an ML-Agents policy: it has no output {name}")
    actions = (names.CONTINUOUS, names.DISCRETE, names.DEPRECATED_ACTION)
    if not any(name.removeprefix(names.DETERMINISTIC) in actions for name in listed):
        raise PolicyError(f"it has no action output: none of {', '.join(actions)}")


def read_policy(
    session: Session,
    inputs: Mapping[str, Input],
    deterministic: bool,
    branches: Sequence[int] | None,
) -> Policy:
    outputs = _trial_run(session, inputs, mask=1)
    api = _constant(outputs, names.VERSION)
    if api not in (2, 3):
        age = "old" if api < 2 else "new"
        raise PolicyError(f"model API {api} is too {age}: only 2 and 3 are known")
    memory = _memory(api, inputs, outputs)
    continuous, discrete = _action_outputs(outputs, deterministic)
    given = None if branches is None else tuple(map(int, branches))
    sizes: tuple[int, ...] = ()
    if discrete and api == 2:
        discrete = _logits_output(discrete, inputs, outputs, alone=not continuous)
        sizes = given or _infer_branches(session, inputs, outputs, discrete)
        if sum(sizes) != _width(outputs, discrete, FLOATS) or min(sizes) < 1:
            width = outputs[discrete].shape[-1]
            raise PolicyError(f"branches {list(sizes)} do not fit {discrete}, {width} wide")
    elif discrete:
        sizes = _declared_branches(outputs, discrete)
    if given is not None and given != sizes:
        raise PolicyError(f"its discrete branches are {list(sizes)}, not {list(given)}")
    _check_width(inputs, names.ACTION_MASKS, sum(sizes), "discrete actions in all branches")
    _check_width(inputs, names.PREVIOUS_ACTION, len(sizes), "discrete branches")
    width = _width(outputs, continuous, FLOATS) if continuous else 0
    return Policy(api, sensor_shapes(inputs), width, sizes, memory, continuous, discrete)


def trial_feed(inputs: Mapping[str, Input], mask: int = 1) -> dict[str, NDArray[Any]]:
    """Make the inputs for one agent that observes zeros."""
    values = {names.ACTION_MASKS: mask, names.BATCH_SIZE: 1, names.SEQUENCE_LENGTH: 1}
    return {
        item.spec.name: np.full(item.dims, values.get(name, 0), item.spec.dtype)
        for name, item in inputs.items()
    }


def _trial_run(session: Session, inputs: Mapping[str, Input], mask: int) -> Outputs:
    outputs = session.run(trial_feed(inputs, mask))
    return {names.plain(name): array.copy() for name, array in outputs.items()}


def _constants(outputs: Outputs, name: str) -> list[int]:
    """Read an output of whole numbers, which torch exports as float and tf2onnx as int."""
    if name not in outputs:
        raise PolicyError(f"it has no output {name}")
    values = outputs[name].reshape(-1).tolist()
    is_real = outputs[name].dtype.kind in "biuf"
    if not is_real or not all(float(value).is_integer() for value in values):
        raise PolicyError(f"the output {name} is {values[:8]}, not whole numbers")
    return [int(value) for value in values]


def _constant(outputs: Outputs, name: str) -> int:
    values = _constants(outputs, name)
    if len(values) != 1:
        raise PolicyError(f"the output {name} holds {len(values)} values, not one")
    return values[0]


def _width(outputs: Outputs, name: str, dtypes: Sequence[str]) -> int:
    array = outputs[name]
    if array.dtype.name not in dtypes:
        raise PolicyError(f"the output {name} is {array.dtype}, not {' or '.join(dtypes)}")
    if not 1 <= array.ndim <= 4:
        raise PolicyError(f"the output {name} has rank {array.ndim}, not a row per agent")
    return array.size // max(len(array), 1)


def _check_width(inputs: Mapping[str, Input], name: str, width: int, what: str) -> None:
    found = inputs[name].dims[-1] if name in inputs else width
    if found != width:
        raise PolicyError(f"the input {name} is {found} wide, but there are {width} {what}")


def _memory(api: int, inputs: Mapping[str, Input], outputs: Outputs) -> int:
    declared = _constant(outputs, names.MEMORY_SIZE)
    dims = inputs[names.RECURRENT_IN].dims if names.RECURRENT_IN in inputs else (0,)
    if declared < 0:
        raise PolicyError(f"memory_size is {declared}, which is negative")
    if declared and not dims[-1]:
        raise PolicyError(f"memory_size is {declared}, but it has no {names.RECURRENT_IN} to match")
    if not dims[-1]:
        return 0
    if api == 2 and len(dims) == 3:
        raise PolicyError(
            "model API 2 with memory: a recurrent torch export for ML-Agents 1.x, "
            "which later packages refuse",
            hint="Train it again with mlagents 0.26 or later.",
        )
    if names.RECURRENT_OUT not in outputs:
        raise PolicyError(f"it has a {names.RECURRENT_IN} but no output {names.RECURRENT_OUT}")
    width = _width(outputs, names.RECURRENT_OUT, FLOATS)
    _check_width(inputs, names.RECURRENT_IN, width, f"values in {names.RECURRENT_OUT}")
    return width


def _action_outputs(outputs: Outputs, deterministic: bool) -> tuple[str | None, str | None]:
    """Return the names of the continuous and the discrete output. Either may be None."""
    present = {name for name, array in outputs.items() if array.size}
    prefix = names.DETERMINISTIC if deterministic else ""
    chosen = []
    for name in (names.CONTINUOUS, names.DISCRETE):
        if prefix + name not in present and {name, names.DETERMINISTIC + name} & present:
            raise PolicyError(f"it has no output {prefix}{name}")
        chosen.append(prefix + name if prefix + name in present else None)
    if any(chosen):
        return chosen[0], chosen[1]
    if names.DEPRECATED_ACTION not in present:
        raise PolicyError("its action outputs are all empty")
    if deterministic:
        raise PolicyError("it has only the deprecated output action, which is not deterministic")
    if _constant(outputs, names.IS_CONTINUOUS):
        return names.DEPRECATED_ACTION, None
    return None, names.DEPRECATED_ACTION


def _declared_branches(outputs: Outputs, name: str) -> tuple[int, ...]:
    sizes = _constants(outputs, names.BRANCH_SIZES)
    width = _width(outputs, name, INTS)
    if width != len(sizes) or min(sizes) < 1:
        raise PolicyError(f"{name} is {width} wide, but {names.BRANCH_SIZES} is {sizes}")
    return tuple(sizes)


def _logits_output(name: str, inputs: Mapping[str, Input], outputs: Outputs, alone: bool) -> str:
    """Name the output with every branch, as the mask shows. In some exports that is ``action``."""
    width = _width(outputs, name, FLOATS)
    if alone and names.ACTION_MASKS in inputs and names.DEPRECATED_ACTION in outputs:
        whole = inputs[names.ACTION_MASKS].dims[-1]
        if width != whole == _width(outputs, names.DEPRECATED_ACTION, FLOATS):
            return names.DEPRECATED_ACTION
    return name


def _infer_branches(
    session: Session, inputs: Mapping[str, Input], outputs: Outputs, name: str
) -> tuple[int, ...]:
    """Infer API 2's branch sizes, of which it records only the total. Each branch sums to 1."""
    sizes = _split_at_whole_sums(outputs[name])
    if not sizes and names.ACTION_MASKS in inputs:
        # A very unlikely action could belong to either neighbour. Forbidding all evens them out.
        sizes = _split_at_whole_sums(_trial_run(session, inputs, mask=0)[name])
    if not sizes:
        raise PolicyError(
            f"model API 2 does not record its branch sizes, and {name} does not reveal them",
            hint="Pass them as `branches`.",
        )
    return sizes


def _split_at_whole_sums(log_probabilities: NDArray[Any]) -> tuple[int, ...]:
    """Split where the probabilities sum to whole numbers. Return () unless there is one way."""
    with np.errstate(over="ignore"):
        sums = np.cumsum(np.exp(log_probabilities[0].astype(np.float64)))
    count = round(sums[-1]) if sums[-1] <= sums.size + 0.5 else 0
    ends = [np.flatnonzero(abs(sums - whole) < 1e-3) + 1 for whole in range(1, count + 1)]
    if not ends or sums.size not in ends[-1] or any(end.size != 1 for end in ends[:-1]):
        return ()
    return tuple(np.diff([0, *(end[0] for end in ends[:-1]), sums.size]).tolist())
