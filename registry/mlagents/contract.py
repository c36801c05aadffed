"""What a policy declares about itself, as plain data that needs neither onnx nor numpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

from registry.errors import PolicyError


@dataclass(frozen=True, kw_only=True)
class Contract:
    """A policy's inputs and actions. A field is None if the file does not declare it."""

    api: int | None
    observations: Mapping[str, Sequence[int]]
    """Shapes by input, without the batch and channel-first."""
    continuous: int | None
    discrete: int | None
    """The number of actions in all branches."""
    branches: Sequence[int] | None
    """Model API 2 does not record them."""
    memory: int
    deterministic: bool
    """Whether it has the ``deterministic_*`` outputs."""
    old_layout: Sequence[str]
    """The rank-2 inputs that expect Barracuda's storage order."""


def actions_text(continuous: int | None, branches: Sequence[int] | int | None) -> str:
    """Describe a set of actions. ``branches`` may be just their total."""
    parts = [f"{continuous} continuous"] if continuous else []
    if branches and isinstance(branches, int):
        parts.append(f"{branches} discrete in all")
    elif branches:
        parts.append(f"branches {list(branches)}")
    return " and ".join(parts) or "none"


def not_a_policy(model: str | PathLike[str], option: str) -> PolicyError:
    return PolicyError(
        f"{option} is for ML-Agents policies, and this model has no version_number and memory_size",
        file=model,
    )
