"""What a backend's adapter implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from registry.errors import UnavailableError
from registry.worker.model import Model

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Node(Protocol):
    """One node of an ONNX model, as an ``Evaluator`` shows it."""

    @property
    def proto(self) -> Any: ...
    @property
    def op_type(self) -> str: ...
    @property
    def domain(self) -> str: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    @property
    def attributes(self) -> Mapping[str, Any]: ...
    @property
    def is_nested(self) -> bool: ...


class Evaluator(Protocol):
    """A model that an oracle runs one node at a time, perhaps in several threads at once."""

    @property
    def output_names(self) -> Sequence[str]: ...

    @property
    def saturations(self) -> Sequence[str]:
        """Name the ways in which backends may saturate its sums of 8-bit products, if any."""

    def run(
        self, inputs: Mapping[str, Any], watch: Callable[..., list[Any]], saturation: str = "", /
    ) -> dict[str, Any]:
        """Compute the outputs, calling ``watch(node, values, compute)`` in place of each node."""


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

    def from_bits(self, bits: NDArray[Any], dtype: str, /) -> Any:
        """Make a tensor of bfloat16 or an 8-bit float from unsigned integers of the same width."""
        raise UnavailableError(f"its adapter cannot pass {dtype} inputs")

    def to_bits(self, tensor: Any, dtype: str, /) -> NDArray[Any]:
        """Undo ``from_bits``, for an output of that type."""
        raise UnavailableError(f"its adapter cannot read {dtype} outputs")

    def optimizers(self, model: Model, /) -> Sequence[str]:
        """The names of the optimisers that may rewrite this model."""
        return ()

    def without_optimizers(self, names: Collection[str] | None = None, /) -> Backend | None:
        """This backend with those optimisers off, or all of them; None if it has no switch."""
        return None

    def precision(self) -> str | None:
        """Return ``float16`` or ``bfloat16`` if it computes float32 models in that type."""
        return None

    def profile(
        self, model: Model, runs: Sequence[Mapping[str, Any]], /
    ) -> Sequence[Mapping[str, float]]:
        """Run a model on each of those inputs, and return each run's seconds by operator."""
        return ()

    def evaluator(
        self,
        model: Model,
        borrow: Callable[[Node, list[Any]], list[Any]],
        may_fold: Callable[[Node], bool],
        /,
    ) -> Evaluator | None:
        """Load a model so that its rounding can be measured. Only an oracle needs this.

        ``borrow`` computes a node that the backend lacks. A node with constant inputs may be
        computed once, unwatched, if ``may_fold`` says so.
        """
        return None
