"""What a backend's adapter implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.runtime.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Backend(ABC):
    """The worker half of a plugin. The constructor gets the plugin's options as keywords.

    Let the backend's own exceptions through: they become ``load-error`` and ``run-error``.
    Raise ``UnsupportedError`` for an opset, IR version, operator or dtype that it lacks, and
    ``LoadError`` if compiling had to wait for ``run`` and fails there.

    So that adapters keep working, this class has no state, its methods keep their arguments, and
    any that it gains will have a default.
    """

    @abstractmethod
    def load(self, model: Model, /) -> Any:
        """Compile a model, and return whatever ``run`` needs."""

    @abstractmethod
    def run(self, loaded: Any, inputs: Mapping[str, Any], /) -> Mapping[str, Any]:
        """Compute every output. Values in and out are of the backend's own tensor type."""

    def from_numpy(self, array: NDArray[Any], /) -> Any:
        """A tensor of the backend's own type, which may share the array's memory."""
        return array

    def to_numpy(self, tensor: Any, /) -> NDArray[Any]:
        """An array with the tensor's values, which may share its memory."""
        array = np.asarray(tensor)
        if array.dtype == object and not array.shape and tensor is not None and array[()] is tensor:
            raise TypeError(
                f"the adapter's run returned a {type(tensor).__name__}, which numpy cannot read; "
                "return arrays, or define to_numpy"
            )
        return array

    def optimizers(self, model: Model, /) -> Sequence[str]:
        """The names of the optimisers that may rewrite this model."""
        return ()

    def without_optimizers(self, names: Collection[str] | None = None, /) -> Backend | None:
        """This backend with those optimisers off, or all of them; None if it has no switch."""
        return None
