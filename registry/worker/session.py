"""A loaded model, with the backend's exceptions sorted into verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import FeedError, LoadError, RunError, UnavailableError, VerdictError, describe
from registry.worker.adapters import by_name
from registry.worker.backend import Backend
from registry.worker.model import Model, narrow_dtypes
from registry.worker.narrow import from_bits, to_bits

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Session:
    """A model loaded on a backend. Raises ``LoadError``, ``RunError`` or ``UnsupportedError``."""

    def __init__(self, backend: Backend, model: Model) -> None:
        self.backend = backend
        self.model = model
        self._narrow_inputs = narrow_dtypes(model.inputs)
        self._narrow_outputs = narrow_dtypes(model.outputs)
        with blamed_as(LoadError):
            self._loaded = backend.load(model)

    def run_native(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Run on tensors of the backend's own type."""
        with blamed_as(RunError):
            return by_name(self.backend.run(self._loaded, inputs))

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Run on arrays. The items of a sequence or map come out as ``name[key]``.

        The values of bfloat16 and the 8-bit floats go in and come out as float32.
        """
        with blamed_as(RunError):
            tensors = to_tensors(self.backend, inputs, self._narrow_inputs)
            arrays: dict[str, NDArray[Any]] = {}
            for name, value in self.run_native(tensors).items():
                if dtype := self._narrow_outputs.get(name):
                    arrays[name] = from_bits(self.backend.to_bits(value, dtype), dtype)
                else:
                    arrays.update(flatten(self.backend, name, value))
            return arrays


def to_tensors(
    backend: Backend, inputs: Mapping[str, NDArray[Any]], narrow: Mapping[str, str]
) -> dict[str, Any]:
    """Make the backend's own tensors. ``narrow`` has the types of those that numpy lacks."""
    tensors = {}
    for name, array in inputs.items():
        if name not in narrow:
            tensors[name] = backend.from_numpy(array)
            continue
        try:
            bits = to_bits(array, narrow[name])
        except ValueError as error:
            raise FeedError(f"the input {name!r} must be rounded first: {error}") from None
        tensors[name] = backend.from_bits(bits, narrow[name])
    return tensors


def flatten(backend: Backend, name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Turn one output into named arrays. An empty optional value is like an empty sequence."""
    if value is None:
        value = []
    if isinstance(value, (list, dict)):
        yield f"len({name})", np.array(len(value), np.int64)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(backend, f"{name}[{key}]", item)
    elif type(value) is float:
        yield name, np.array(value, np.float32)  # ONNX's maps hold float32.
    else:
        yield name, backend.to_numpy(value)


@contextmanager
def blamed_as(verdict: type[VerdictError]) -> Iterator[None]:
    try:
        yield
    except (VerdictError, FeedError, UnavailableError):
        raise
    except MemoryError as error:
        raise UnavailableError("it ran out of memory") from error
    except Exception as error:
        raise verdict(describe(error)) from error
