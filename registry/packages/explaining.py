"""Who asks for a package, in any kind of lock."""

import os
from collections import deque
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Graph
from registry.packages.locks import find_locks


@dataclass(frozen=True)
class Step:
    name: str
    version: str
    requested: str
    """What the step before, or else the project, asks for; empty if the lock does not say."""


@dataclass(frozen=True)
class Explanation:
    lock: Path
    environment: str
    name: str
    version: str
    source: str
    origin: str | None
    note: str | None
    chains: list[list[Step]]
    """For each asker, the shortest way from the project through it to the package."""


def why(name: str, directory: str | os.PathLike[str] = ".") -> list[Explanation]:
    """Explain a package in each environment of each lock in ``directory`` that has it."""
    explanations, known = [], set[str]()
    locks = find_locks(Path(directory))
    for ecosystem, lock in locks:
        for environment, graph in ecosystem.read_lock(lock).items():
            names = {ecosystem.canonical_name(each): each for each in graph.packages}
            known.update(graph.packages)
            if found := names.get(ecosystem.canonical_name(name.strip())):
                package = graph.packages[found]
                facts = package.version, package.source, package.origin, package.note
                explanations.append(
                    Explanation(lock, environment, found, *facts, _chains(graph, found))
                )
    if not explanations:
        close = sorted(n for n in known if name.lower() in n) or get_close_matches(name, known)
        raise InputError(
            f"{name} is not in {' or '.join(str(lock) for _, lock in locks)}",
            hint=f"Did you mean {' or '.join(close[:3])}?" if close else None,
        )
    return explanations


def _chains(graph: Graph, name: str) -> list[list[Step]]:
    packages = graph.packages
    paths = {n: [Step(n, packages[n].version, r)] for n, r in graph.roots.items() if n in packages}
    chains = [paths[name]] if name in paths else []
    queue = deque(paths)
    while queue:
        asker = queue.popleft()
        for child, request in packages[asker].requires.items():
            if child not in packages or asker == name:
                continue
            path = [*paths[asker], Step(child, packages[child].version, request)]
            if child == name:
                chains.append(path)
            if child not in paths:
                paths[child] = path
                queue.append(child)
    return chains
