"""What each release documents."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Documentation:
    operators: frozenset[str]
    policies_only: frozenset[str]
    """Operators that are documented for ML-Agents' models and no others."""
    opsets: range


@cache
def documentation(package: str) -> dict[str, Documentation]:
    """By version, oldest first."""
    table = tomllib.loads(Path(__file__).with_name("operators.toml").read_text("utf-8"))
    releases: dict[str, Documentation] = {}
    operators: frozenset[str] = frozenset()
    for group in table[package]:
        operators = operators.union(group["adds"])
        first, last = group["opsets"]
        limited = frozenset(group.get("policies-only", ()))
        described = Documentation(operators, limited, range(first, last + 1))
        releases |= dict.fromkeys(group["releases"], described)
    return releases
