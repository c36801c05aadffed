"""Who asks for a package, in any kind of lock."""

import os
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Ecosystem, Graph
from registry.packages.projects import find_locks, nearest_project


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
    """Explain a package in each environment that has it, in the project around ``directory``.

    The end of a dotted name will do, if only one package has it.
    """
    locks = find_locks(nearest_project(Path(directory)) or Path(directory))
    graphs = [
        (ecosystem, lock, environment, graph)
        for ecosystem, lock in locks
        for environment, graph in ecosystem.read_lock(lock).items()
    ]
    locked = {n: ecosystem for ecosystem, *_, graph in graphs for n in graph.packages}
    asked = {n: ecosystem for ecosystem, *_, graph in graphs for n in graph.roots}
    name = name.strip()
    meant = _meant(name, locked)
    if len(meant) > 1:
        raise InputError(f"several packages end in {name}", hint=_suggestion(name.lower(), meant))
    if not meant:
        raise InputError(
            f"{name} is not in {' or '.join(str(lock) for _, lock in locks)}",
            hint="The manifest asks for it: run `registry resolve`."
            if _meant(name, asked)
            else _suggestion(name.lower(), locked),
        )
    (name,) = meant
    return [
        Explanation(lock, where, name, x.version, x.source, x.origin, x.note, _chains(graph, name))
        for _, lock, where, graph in graphs
        if (x := graph.packages.get(name))
    ]


def _meant(name: str, known: Mapping[str, Ecosystem]) -> list[str]:
    exact = [n for n, x in known.items() if x.canonical_name(n) == x.canonical_name(name)]
    return exact[:1] or [n for n in known if n.lower().endswith(f".{name.lower()}")]


def _suggestion(name: str, known: Collection[str]) -> str | None:
    """Dotted names share so much that only their last parts tell what is close."""
    last = {each: each.rpartition(".")[2] for each in known}
    alike = get_close_matches(name.rpartition(".")[2], last.values(), cutoff=0.7)
    close = sorted(x for x in known if name in x) or sorted(x for x in known if last[x] in alike)
    return f"Did you mean {' or '.join(close[:3])}?" if close else None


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
