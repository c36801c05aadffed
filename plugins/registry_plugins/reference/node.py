"""A node as the evaluator shows it to its callers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx


@dataclass(frozen=True, eq=False)
class Node:
    """One node of a model, made at load. It is equal only to itself, so it can be a key."""

    proto: onnx.NodeProto
    op_type: str
    domain: str
    """Empty for a standard operator."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    """Decoded, and without defaults."""
    is_nested: bool
    """True inside a subgraph."""

    @property
    def operator(self) -> str:
        """Name the operator for a message, with its domain if it has one."""
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type


Compute = Callable[[list[Any]], list[Any]]
"""Turn a node's input values into its output values. An omitted one is None."""

Watch = Callable[[Node, list[Any], Compute], list[Any]]
"""Stand in for a node's computation. It may change values, and compute any number of times."""

Borrow = Callable[[Node, list[Any]], list[Any]]
"""Compute a node that the evaluator has no implementation of."""
