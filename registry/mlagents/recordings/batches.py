"""Lists of arrays as one batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from registry.errors import ShapeError, TensorTypeError, UnavailableError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


def to_batch(items: ArrayLike, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Stack arrays or numbers of one shape. Floats become integers by truncation toward zero.

    Ragged items raise a ``ValueError``. Text, and numbers that do not fit an integer dtype, raise
    a ``TypeError``.
    """
    target: np.dtype[Any] = np.dtype(np.float32 if dtype is None else dtype)
    try:
        batch = np.asarray(items)
    except ValueError as error:
        raise ShapeError("the items of a batch differ in shape") from error
    # Given the dtype at once, numpy would parse strings, read None as NaN and wrap large numbers.
    if batch.dtype.kind not in "biuf" or target.kind not in "biuf":
        raise TensorTypeError(f"a batch of {batch.dtype} cannot become real numbers of {target}")
    if target.kind in "iu" and batch.size and not np.can_cast(batch.dtype, target):
        bounds = np.iinfo(target)
        if not (bounds.min - 1 < batch.min().item() and batch.max().item() < bounds.max + 1):
            raise TensorTypeError(f"the batch holds values that do not fit in {target}")
    return batch.astype(target, copy=False)


def to_tensor(items: ArrayLike, dtype: Any = np.float32) -> Any:
    """Stack items as ``to_batch`` does, into a torch tensor with no further copy.

    ``dtype`` may be numpy's or torch's.
    """
    torch = import_torch()
    if dtype is torch.bfloat16:  # numpy has none.
        return to_tensor(items).to(dtype)
    if isinstance(dtype, torch.dtype):
        dtype = torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
    return torch.from_numpy(np.require(to_batch(items, dtype), requirements=["C", "W"]))


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise UnavailableError(
            "tensors need torch, which is not installed", hint="Install backend-registry[torch]."
        ) from error
    return torch
