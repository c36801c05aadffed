"""Name the cuts that are no tensor of the main graph, alike for the host and the oracle."""

from __future__ import annotations

from typing import Any

INSIDE = " >> "
"""It follows each subgraph in the name of a tensor that lies in a loop."""
TAPE = "/tape"
"""It ends the name of a loop's state that holds the oracle's values."""
ONE_STEP = "/one more step"


def scope_name(node: Any, subgraph: str) -> str:
    """Return the start of the names in a node's subgraph, since two may use the same names."""
    return f"{subgraph} of {node.op_type} {_first_output(node)}{INSIDE}"


def step_names(lstm: Any) -> list[str]:
    """Name the input, the state and the result of a step that is added to a quantised LSTM."""
    step = _first_output(lstm) + ONE_STEP
    return [f"{step}/input", f"{step}/state", step]


def _first_output(node: Any) -> str:
    return str(next(filter(None, node.output)))
