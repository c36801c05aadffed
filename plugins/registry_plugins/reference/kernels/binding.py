"""Bind a node to the kernel that computes it."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.kernels.common import FLOATS, HALVES, convert, widen
from registry_plugins.reference.kernels.fallback import onnx_kernel
from registry_plugins.reference.kernels.table import KERNELS, Kernel
from registry_plugins.reference.node import Node


def bind(node: Node, opsets: Mapping[str, int], cache: Cache) -> Callable[..., list[Any]]:
    """Return a function from a node's input values to its output values.

    Raise ``UnsupportedError`` if no kernel supports the node's operator, inputs and attributes.
    """
    kernel = KERNELS.get((node.domain, node.op_type))
    input_count, output_count = _count(node.inputs), _count(node.outputs)
    if kernel is None:
        kernel = onnx_kernel(node, opsets)
        function = kernel.function
    else:
        context = {"opset": opsets.get(node.domain), "output_count": output_count, "cache": cache}
        keywords = _keywords(node, kernel, context)
        function = functools.partial(kernel.function, **keywords)
        if kernel.is_prepared:
            function = function()
    is_rounded = kernel.is_rounded

    def compute(inputs: list[Any], **subgraphs: Any) -> list[Any]:
        operands = [_finish(value, None) for value in inputs[:input_count]]
        dtype = _widen_operands(operands, cache) if is_rounded else None
        results = function(*operands, **subgraphs)
        if not isinstance(results, tuple):
            results = (results,)
        if len(results) < output_count:
            raise UnsupportedError(f"output {len(results)} of {node.operator} is not implemented")
        outputs = [_finish(result, dtype) for result in results[:output_count]]
        return outputs + [None] * (len(node.outputs) - output_count)

    return compute


@functools.cache
def _signature(kernel: Kernel) -> inspect.Signature:
    """Return a kernel's signature, with its ``**`` parameter spelled out."""
    signature = inspect.signature(kernel.function)
    if kernel.forwards_to is None:
        return signature
    parameters = list(signature.parameters.values())[:-1]
    for parameter in inspect.signature(kernel.forwards_to).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and parameter.name not in signature.parameters:
            parameters.append(parameter)
    return signature.replace(parameters=parameters)


def _count(names: tuple[str, ...]) -> int:
    """Count the names, without the omitted ones at the end."""
    count = len(names)
    while count and not names[count - 1]:
        count -= 1
    return count


def _keywords(node: Node, kernel: Kernel, context: dict[str, Any]) -> dict[str, Any]:
    """Turn a node's attributes into a kernel's keywords, and check that it supports the node."""
    signature = _signature(kernel)
    parameters = signature.parameters
    keywords = {name: value for name, value in context.items() if name in parameters}
    for name, value in node.attributes.items():
        if name == "consumed_inputs":  # A hint about memory, in opsets before 6.
            continue
        keyword = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        if keyword not in parameters:
            raise UnsupportedError(f"the attribute {name} of {node.operator} is not implemented")
        annotation = parameters[keyword].annotation
        if get_origin(annotation) is Literal and value not in get_args(annotation):
            raise UnsupportedError(f"{name}={value!r} of {node.operator} is not implemented")
        keywords[keyword] = value
    inputs = () if kernel.is_prepared else node.inputs[: _count(node.inputs)]
    for name, parameter in zip(inputs, parameters.values(), strict=False):
        if name and parameter.annotation is None:
            raise UnsupportedError(
                f"the input {parameter.name} of {node.operator} is not implemented"
            )
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise UnsupportedError(f"this {node.operator} is not implemented: {error}") from None
    return keywords


def _widen_operands(operands: list[Any], cache: Cache) -> Any:
    """Replace 16-bit floats in the list by float32, and return the first float's type."""
    first = None
    for position, operand in enumerate(operands):
        if isinstance(operand, np.ndarray) and operand.dtype in FLOATS:
            if first is None:
                first = operand.dtype
            if operand.dtype in HALVES:
                operands[position] = cache(widen, operand)
    return first


def _finish(result: Any, dtype: Any) -> Any:
    """Turn one of numpy's scalars into an array, and round a float to the node's type."""
    if result is None or isinstance(result, (list, dict)):
        return result
    result = np.asarray(result, object if isinstance(result, str) else None)
    if dtype is not None and result.dtype != dtype and result.dtype in FLOATS:
        return convert(result, dtype)
    return result
