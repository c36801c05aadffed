"""Float and int tensors, which a backend sees in its own type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import RunError, TensorTypeError
from registry.mlagents.runtime.shape import Shape
from registry.worker.backend import Backend
from registry.worker.session import blamed_as

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

FLOATS = ("float32",)
INTS = ("int32", "int64")
_FLOATS, _INTS = (tuple(map(np.dtype, names)) for names in (FLOATS, INTS))


class Tensor:
    """float32, int32 or int64 values. Using one kind as the other is an error, never a cast.

    The backend's tensor may live elsewhere, such as on a GPU, so writes gather in an array and
    cross over in one conversion when ``native`` is read. The array is borrowed, not copied.
    """

    def __init__(self, backend: Backend, array: NDArray[Any], channels_last: bool = False) -> None:
        if array.dtype not in _FLOATS + _INTS:
            raise TensorTypeError(f"a tensor holds float32, int32 or int64, not {array.dtype}")
        self.backend = backend
        self.shape = Shape(array.shape, channels_last)
        self.dtype = array.dtype
        self._array = array
        self._source: Any = None
        self._may_differ = True

    @classmethod
    def zeros(
        cls, backend: Backend, shape: Shape | Sequence[int], dtype: DTypeLike = np.float32
    ) -> Tensor:
        shape = shape if isinstance(shape, Shape) else Shape(tuple(shape))
        return cls(backend, np.zeros(shape.dims, dtype), shape.channels_last)

    @classmethod
    def from_native(cls, backend: Backend, native: Any, channels_last: bool = False) -> Tensor:
        tensor = cls(backend, convert(backend.to_numpy, native), channels_last)
        # The array may borrow the native tensor's memory, so that is kept even after a write.
        tensor._source, tensor._may_differ = native, False
        return tensor

    @property
    def native(self) -> Any:
        """The present values, in the backend's own type. Read it again after writing."""
        if not self._may_differ:
            return self._source
        plain = self._array.flags.carray
        return convert(self.backend.from_numpy, self._array if plain else self._array.copy())

    def floats(self) -> NDArray[np.float32]:
        """Return the values of a float tensor, to read or write."""
        return self._values(_FLOATS, "float")

    def ints(self) -> NDArray[np.signedinteger[Any]]:
        """Return the values of an int tensor, to read or write."""
        return self._values(_INTS, "int")

    def resized(self, batch: int) -> Tensor:
        """Return zeros of this type and layout, for another batch size."""
        return Tensor.zeros(self.backend, self.shape.with_batch(batch), self.dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {list(self.shape.dims)})"

    def _values(self, dtypes: tuple[np.dtype[Any], ...], kind: str) -> NDArray[Any]:
        if self.dtype not in dtypes:
            raise TensorTypeError(f"a tensor of {self.dtype} cannot be used as {kind}")
        if not self._array.flags.writeable:
            self._array = self._array.copy()
        self._may_differ = True
        return self._array


def convert(conversion: Callable[[Any], Any], value: Any) -> Any:
    """Call ``from_numpy`` or ``to_numpy``, and report a failure as the backend's ``RunError``."""
    with blamed_as(RunError):
        return conversion(value)
