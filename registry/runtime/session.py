"""A loaded model, with the backend's exceptions sorted into verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from registry.errors import LoadError, RunError, VerdictError, describe
from registry.runtime.backend import Backend
from registry.runtime.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Session:
    """A model loaded on a backend. Raises ``LoadError``, ``RunError`` or ``UnsupportedError``."""

    def __init__(self, backend: Backend, model: Model) -> None:
        self.backend = backend
        self.model = model
        with _blamed_as(LoadError):
            self._loaded = backend.load(model)

    def run_native(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Run on tensors of the backend's own type."""
        with _blamed_as(RunError):
            return self.backend.run(self._loaded, inputs)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Run on arrays."""
        with _blamed_as(RunError):
            tensors = {name: self.backend.from_numpy(array) for name, array in inputs.items()}
            outputs = self.run_native(tensors)
            return {name: self.backend.to_numpy(tensor) for name, tensor in outputs.items()}


@contextmanager
def _blamed_as(verdict: type[VerdictError]) -> Iterator[None]:
    try:
        yield
    except VerdictError:
        raise
    except Exception as error:
        raise verdict(describe(error)) from error
