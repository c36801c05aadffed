"""The operators that the executor claims.

A kernel takes a node's inputs in order, and its attributes by their names in snake case. Where a
later opset turned an attribute into an input, one parameter takes both. The executor fills in
``device`` and ``generator``. A kernel raises ``NotImplementedError`` for a form that it lacks.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch

from registry_plugins.torch.kernels import arithmetic, layers, layout, recurrent, sampling

# Widen this only after reading what the new opset changes in the operators below.
OPSETS = range(9, 30)

Kernel = Callable[..., Any]

_KERNELS: dict[str, Kernel] = {
    "Abs": lambda x: x.abs(),
    "Add": lambda a, b: a + b,
    "ArgMax": arithmetic.arg_max,
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_normalization,
    "Bernoulli": sampling.bernoulli,
    "Cast": layout.cast,
    "Clip": arithmetic.clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": layout.constant,
    "ConstantOfShape": layout.constant_of_shape,
    "Conv": layers.conv,
    "Div": arithmetic.divide,
    "Einsum": lambda *operands, equation: torch.einsum(equation.replace(" ", ""), *operands),
    "Equal": lambda a, b: a == b,
    "Exp": lambda x: x.exp(),
    "Expand": layout.expand,
    "Flatten": layout.flatten,
    "Gather": layout.gather,
    "Gemm": arithmetic.gemm,
    "Greater": lambda a, b: a > b,
    "Identity": lambda x: x,
    "LayerNormalization": layers.layer_normalization,
    "LeakyRelu": lambda x, *, alpha=0.01: torch.nn.functional.leaky_relu(x, alpha),
    "Less": lambda a, b: a < b,
    "Log": lambda x: x.log(),
    "LogSoftmax": arithmetic.log_softmax,
    "LSTM": recurrent.lstm,
    "MatMul": lambda a, b: a @ b,
    "Max": lambda *terms: reduce(torch.maximum, terms),
    "MaxPool": layers.max_pool,
    "Min": lambda *terms: reduce(torch.minimum, terms),
    "Mul": lambda a, b: a * b,
    "Multinomial": sampling.multinomial,
    "Neg": lambda x: -x,
    "Pad": layout.pad,
    "Pow": arithmetic.power,
    "RandomNormal": sampling.normal,
    "RandomNormalLike": sampling.normal,
    "RandomUniform": sampling.uniform,
    "RandomUniformLike": sampling.uniform,
    "ReduceMean": partial(arithmetic.reduce, arithmetic.mean),
    "ReduceSum": partial(arithmetic.reduce, arithmetic.total),
    "ReduceSumSquare": partial(arithmetic.reduce, arithmetic.total_of_squares),
    "Relu": lambda x: x.relu(),
    "Reshape": layout.reshape,
    "Shape": layout.shape_of,
    "Sigmoid": lambda x: x.sigmoid(),
    "Sin": lambda x: x.sin(),
    "Slice": layout.slice_of,
    "Softmax": lambda x, *, axis=-1: x.softmax(axis),
    "Sqrt": lambda x: x.sqrt(),
    "Squeeze": layout.squeeze,
    "Sub": lambda a, b: a - b,
    "Tanh": lambda x: x.tanh(),
    "TopK": arithmetic.top_k,
    "Transpose": lambda x, *, perm=None: x.permute(perm or [*reversed(range(x.ndim))]),
    "Unsqueeze": layout.unsqueeze,
    "Where": lambda condition, a, b: torch.where(condition, a, b),
}
# These two used to normalise over every axis from ``axis`` on.
_BEFORE_OPSET_13: dict[str, Kernel] = {
    "LogSoftmax": lambda x, *, axis=1: arithmetic.log_softmax(x.flatten(axis)).reshape(x.shape),
    "Softmax": lambda x, *, axis=1: x.flatten(axis).softmax(-1).reshape(x.shape),
}


def kernels(opset: int) -> dict[str, Kernel]:
    return _KERNELS | _BEFORE_OPSET_13 if opset < 13 else _KERNELS
