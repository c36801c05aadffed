"""Marks that a translation puts on a node, where a backend may depart from plain arithmetic."""

from __future__ import annotations

from typing import Any

DOMAIN = "registry.ir"
"""The domain of FakeQuantize, and of a Conv or MatMul that is given the steps of its codes."""
KEY = "registry.liberty"
HALF_WEIGHTS = "half weights"
"""Its weights are scaled in float16, and a backend may or may not round them to that."""
QUANTISED_ROWS = "quantised rows"
"""A backend may round its first input to 8 bits, in blocks of ``BLOCK`` or a multiple of that."""
BLOCK = 32
UNROUNDED = "unrounded"
"""A backend may fuse this quantiser with the sum that follows it, and then only clip."""


def has_liberty(node: Any, liberty: str) -> bool:
    marks = node.proto.metadata_props
    return bool(marks) and any(mark.key == KEY and mark.value == liberty for mark in marks)
