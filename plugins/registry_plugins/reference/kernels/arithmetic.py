"""Arithmetic, comparisons and logic, element by element."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from registry_plugins.reference.kernels.common import convert, require, widen
from registry_plugins.reference.kernels.table import MICROSOFT, Array, exact, rounded


def divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    return (a - mod(a, b, fmod=1)) // b  # Integers round towards zero.


def power(x: Array, exponent: Array) -> Array:
    if x.dtype.kind != "f":
        if exponent.dtype.kind != "f" and exponent.min(initial=0) >= 0:
            return np.power(x, exponent.astype(x.dtype))
        return np.power(x.astype(np.float64), exponent).astype(x.dtype)
    if exponent.size == 1 and exponent.ndim <= x.ndim and exponent.item() in (2, 3):
        return x * x if exponent.item() == 2 else x * x * x
    return np.power(x, exponent)


@rounded("Mod")
def mod(a: Array, b: Array, *, fmod: Literal[0, 1] = 0) -> Array:
    require(a.dtype.kind == "f" or b.all() or not a.size, "an integer is divided by zero")
    return np.fmod(a, b) if fmod else np.mod(a, b)


_UNARY: dict[str, Callable[[Array], Array]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Floor": np.floor,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "And": np.logical_and,
    "Div": divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Pow": power,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}


def _unary(function: Callable[[Array], Array], x: Array) -> Array:
    return function(x)


def _binary(
    function: Callable[[Array, Array], Array],
    a: Array,
    b: Array,
    *,
    broadcast: int = 0,
    axis: int | None = None,
) -> Array:
    require(a.dtype == b.dtype or function is power, "the inputs differ in type")
    if broadcast and axis is not None:  # Before opset 7, B's axes could start at any of A's.
        b = b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))
    return function(a, b)


def _fold(function: Callable[[Array, Array], Array], *inputs: Array) -> Array:
    return functools.reduce(function, inputs)


for _name, _one_input in _UNARY.items():
    rounded(_name)(functools.partial(_unary, _one_input))
for _name, _two_inputs in _BINARY.items():
    rounded(_name)(functools.partial(_binary, _two_inputs))
rounded("Max")(functools.partial(_fold, np.maximum))
rounded("Min")(functools.partial(_fold, np.minimum))
rounded("Sum")(functools.partial(_fold, np.add))


@rounded("Mean")
def mean(*inputs: Array) -> Array:
    return _fold(np.add, *inputs) / len(inputs)


@rounded("BiasAdd", MICROSOFT)
def bias_add(x: Array, bias: Array, skip: Array) -> Array:
    return x + bias + skip


@exact("Clip")
def clip(x: Array, min: Any = None, max: Any = None) -> Array:
    require(np.size(min) == np.size(max) == 1, "each bound must be a scalar")
    y = widen(x)
    limits: Any = np.finfo(y.dtype) if y.dtype.kind == "f" else np.iinfo(y.dtype)
    low = np.asarray(limits.min if min is None else min).astype(y.dtype).reshape(())
    high = np.asarray(limits.max if max is None else max).astype(y.dtype).reshape(())
    return convert(y.clip(low, high), x.dtype)


@exact("Where")
def where(condition: Array, a: Array, b: Array) -> Array:
    require(a.dtype == b.dtype, "the inputs differ in type")
    return np.where(condition, a, b)
