"""Graphs written as expressions, such as ``op.Relu(fed((2, 3)) + const((3,)))``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper

Shape = tuple[int, ...]
Attributes = dict[str, Any]
Numbers = tuple[str, Any]
"""A leaf's ``dtype`` and ``values``."""


class Term:
    """A tensor. Terms are told apart by identity, so one used twice has two consumers."""

    def __add__(self, other: object) -> "Call":
        return op.Add(self, other)

    def __sub__(self, other: object) -> "Call":
        return op.Sub(self, other)

    def __mul__(self, other: object) -> "Call":
        return op.Mul(self, other)

    def __truediv__(self, other: object) -> "Call":
        return op.Div(self, other)

    def __matmul__(self, other: object) -> "Call":
        return op.MatMul(self, other)


@dataclass(frozen=True, eq=False)
class Leaf(Term):
    """An input or a weight. ``values`` names a kind in ``values.py``, or is the numbers."""

    shape: Shape
    dtype: str
    values: Any
    constant: bool


@dataclass(frozen=True, eq=False)
class Call(Term):
    """A node; as an operand, its first output."""

    operator: str
    operands: tuple[Any, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    outputs: int = 1

    def output(self, index: int) -> "Output":
        return Output(self, index)


@dataclass(frozen=True, eq=False)
class Output(Term):
    call: Call
    index: int


class _Operators:
    """``op.Name(*operands, outputs=1, **options)``.

    An option is an attribute or a named input, whichever the opset makes it; None leaves it out.
    Plain numbers and lists become weights of the type that the operator wants.
    """

    def __getattr__(self, operator: str) -> Callable[..., Call]:
        def call(*operands: Any, outputs: int = 1, **options: Any) -> Call:
            given = {name: value for name, value in options.items() if value is not None}
            return Call(operator, operands, given, outputs)

        return call

    __getitem__ = __getattr__


op = _Operators()


def fed(shape: Shape, dtype: str = "float32", values: Any = "mixed") -> Leaf:
    return Leaf(shape, dtype, values, constant=False)


def const(shape: Shape, dtype: str = "float32", values: Any = "mixed") -> Leaf:
    return Leaf(shape, dtype, values, constant=True)


def cast(x: Term, dtype: str) -> Call:
    return op.Cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def activation(name: str, x: Term) -> Call:
    """Apply a unary operator, with arguments that a faulty fusion could lose."""
    options: dict[str, Attributes] = {
        "Clip": {"min": -1, "max": 2},
        "Elu": {"alpha": 0.5},
        "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
        "LeakyRelu": {"alpha": 0.2},
        "Selu": {"alpha": 1.5, "gamma": 1.25},
        "ThresholdedRelu": {"alpha": 0.3},
    }
    return op[name](x, **options.get(name, {}))


def batch_norm(x: Term, channels: int, dtype: str = "float32", **options: Any) -> Call:
    scale, bias, mean = (const((channels,), dtype) for _ in range(3))
    variance = const((channels,), dtype, "positive")
    return op.BatchNormalization(x, scale, bias, mean, variance, **options)
