"""What the drivers share: passing a tensor through a model, and noting what a call did."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from registry.errors import BoundsError, PolicyError, ShapeError, TensorTypeError
from registry.mlagents.runtime.tensors import Tensor
from registry.worker.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray


def send(session: Session, tensor: Tensor) -> Tensor:
    """Run a model whose input is ``x`` and whose output is ``y``."""
    return Tensor.from_native(session.backend, session.run_native({"x": tensor.native})["y"])


def values(tensor: Tensor) -> NDArray[Any]:
    """Copy a tensor's values, and keep the dtype so that it is compared too."""
    return (tensor.floats() if tensor.dtype.kind == "f" else tensor.ints()).copy()


def outcome(function: Callable[..., object], *arguments: Any) -> str:
    """Return the name of the error with which the runtime refuses a call, or else "accepted"."""
    try:
        function(*arguments)
    except (BoundsError, PolicyError, ShapeError, TensorTypeError) as error:
        return type(error).__name__
    return "accepted"
