"""The bundled tables of what each release documents."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from semver import Version


@dataclass(frozen=True)
class Documentation:
    operators: frozenset[str]
    policies_only: frozenset[str]
    """Operators that are documented for ML-Agents' models and no others."""
    opsets: range


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A row of limits.toml."""

    packages: list[str]
    before: str | None = None
    fact: str
    problem: str
    source: str


@cache
def limits(package: str, version: str) -> list[Limit]:
    """Return what a release cannot do."""
    table = tomllib.loads(Path(__file__).with_name("limits.toml").read_text("utf-8"))
    found = []
    for row in table["limit"]:
        limit = Limit(**row)
        is_lifted = limit.before is not None and Version.parse(version) >= limit.before
        if package in limit.packages and not is_lifted:
            found.append(limit)
    return found


def nearest_documented(package: str, version: str) -> str | None:
    """Return the release itself if it is documented, or else the nearest older one that is."""
    if version in documentation(package):
        return version
    older = [known for known in documentation(package) if Version.parse(known) <= version]
    return older[-1] if older else None


@cache
def documentation(package: str) -> dict[str, Documentation]:
    """Return what each release of a package documents, by version, oldest first."""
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
