"""What ONNX gives as an attribute in one opset and as a tensor in the next."""

from collections.abc import Sequence
from typing import TypeAlias

from torch import Tensor

Integers: TypeAlias = Tensor | Sequence[int] | None


def integers(value: Integers) -> list[int]:
    return list(value.reshape(-1).tolist() if isinstance(value, Tensor) else value or ())
