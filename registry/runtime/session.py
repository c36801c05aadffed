"""A loaded model, with the backend's exceptions sorted into verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import FeedError, LoadError, RunError, UnavailableError, VerdictError, describe
from registry.runtime.adapters import by_name
from registry.runtime.backend import Backend
from registry.runtime.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Session:
    """A model loaded on a backend. Raises ``LoadError``, ``RunError`` or ``UnsupportedError``."""

    def __init__(self, backend: Backend, model: Model) -> None:
        self.backend = backend
        self.model = model
        with blamed_as(LoadError):
            self._loaded = backend.load(model)

    def run_native(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Run on tensors of the backend's own type."""
        with blamed_as(RunError):
            return by_name(self.backend.run(self._loaded, inputs))

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Run on arrays. The items of a sequence or map come out as ``name[key]``."""
        with blamed_as(RunError):
            tensors = {name: self.backend.from_numpy(array) for name, array in inputs.items()}
            outputs = self.run_native(tensors).items()
            return dict(pair for name, value in outputs for pair in self._arrays(name, value))

    def _arrays(self, name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
        if isinstance(value, (list, dict)):
            yield f"len({name})", np.array(len(value), np.int64)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._arrays(f"{name}[{key}]", item)
        elif type(value) is float:
            yield name, np.array(value, np.float32)  # ONNX's maps hold float32.
        else:
            yield name, self.backend.to_numpy(value)


@contextmanager
def blamed_as(verdict: type[VerdictError]) -> Iterator[None]:
    try:
        yield
    except (VerdictError, FeedError, UnavailableError):
        raise
    except Exception as error:
        raise verdict(describe(error)) from error
