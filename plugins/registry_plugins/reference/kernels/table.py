"""The table of kernels. A kernel is a function that computes one operator on numpy arrays.

Its signature says what it supports, and a node that asks for more is refused at load:

- A node's inputs are passed by position, and its attributes by their names in snake case. An
  attribute that became an input in a later opset is therefore a single parameter.
- A ``Literal`` lists the values of an attribute, and ``None`` marks an input that is unsupported.
- ``opset``, ``output_count`` and ``cache`` are passed to a kernel that names them.
- ``forwards_to`` names the callable whose keywords the kernel's ``**`` parameter stands for.

It returns one value or a tuple, and never changes its inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    is_rounded: bool = False
    is_prepared: bool = False
    forwards_to: Any = None


KERNELS: dict[tuple[str, str], Kernel] = {}


class Decorator:
    def __init__(self, op_type: str, domain: str, **traits: Any) -> None:
        self._key, self._traits = (domain, op_type), traits

    def __call__(self, function: Function) -> Function:
        KERNELS[self._key] = Kernel(function, **self._traits)
        return function


def rounded(op_type: str, domain: str = "", forwards_to: Any = None) -> Decorator:
    """Register a kernel that does arithmetic.

    It gets float32 in place of 16-bit floats, and may return wider floats than it got. They are
    rounded to the type of the node's first float input.
    """
    return Decorator(op_type, domain, is_rounded=True, forwards_to=forwards_to)


def exact(op_type: str, domain: str = "", forwards_to: Any = None) -> Decorator:
    """Register a kernel that gets its inputs as they are, and chooses its outputs' types."""
    return Decorator(op_type, domain, forwards_to=forwards_to)


def prepared(op_type: str, domain: str = "", forwards_to: Any = None) -> Decorator:
    """Register a function that gets the attributes once, at load, and returns an exact kernel."""
    return Decorator(op_type, domain, is_prepared=True, forwards_to=forwards_to)
