"""What to ask uv for: the project's needs as they are today, or with one release of a backend."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from registry.apps.needs import Needs
from registry.execution.releases import Release
from registry.hooks.loading import installed
from registry.packages.python.constraints import CONSTRAINTS, PIN_MARK, Limits, holds, name_in
from registry.packages.python.indexes import Indexes
from registry.packages.python.pinning.demands import Demand, Source
from registry.support.files import read_text

_COMMIT = re.compile(r"#([0-9a-f]{40,64})$")
# A repository, the revision that may follow it, and the rest.
_GIT = re.compile(r"(git\+\w+://[^/]*/[^@#]*)(?:@[^#]*)?(.*)")


@dataclass
class Order:
    """The lines of the three kinds of file that uv takes."""

    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    bound: dict[str, str] = field(default_factory=dict)
    """The alias of the one index that a package may come from, by its name."""
    hashes: dict[tuple[str, str], frozenset[str]] = field(default_factory=dict)
    """The hashes that a requirements file allows, by name and version."""


def locked_versions(needs: Needs, python: int) -> dict[str, str]:
    """Return the versions that the project's locks have under a Python."""
    versions = {}
    for demand in needs.locked:
        if demand.versions.pins and holds(demand.marker, python):
            versions[demand.name] = demand.versions.pins[0]
    return versions


def todays_order(needs: Needs, family: Collection[str], python: int, indexes: Indexes) -> Order:
    """Ask for the project as it is, with a locked backend held to its version."""
    order = _order(needs.demands, needs, python, indexes)
    for name, version in locked_versions(needs, python).items():
        if name in family:
            order.constraints.append(f"{name}=={version}")
    return order


def free_order(needs: Needs, family: Collection[str], python: int, indexes: Indexes) -> Order:
    """Ask for the project without its limits on a backend, nor the bounds of that one's pin."""
    kept = []
    for demand in needs.demands:
        if demand.name not in family and not _is_pinned_for(demand, family):
            kept.append(demand)
    return _order(kept, needs, python, indexes)


def release_order(
    needs: Needs, release: Release, python: int, limits: Limits, indexes: Indexes
) -> Order:
    """Ask for the project with a release in place of its backend, within more ``limits``."""
    assert release.locked is not None
    name = release.plugin.project
    order = free_order(needs, family_names(release), python, indexes)
    own = [demand for demand in needs.demands if demand.name == name]
    extras = frozenset[str]().union(*[demand.extras for demand in own])
    line = f"{name}{_brackets(extras)}==={release.version}"  # === keeps 2.0+cpu from matching 2.0.
    order.requirements.append(line)
    if any(demand.role == "override" for demand in own):
        order.overrides.append(line)
    order.bound[name] = release.locked.package(name).index
    order.constraints += limits.constraints
    order.overrides += [line for line in limits.overrides if line not in order.overrides]
    return order


def family_names(release: Release) -> list[str]:
    """Name the distributions that install the same module as a release's."""
    return [member.project for member in installed().family_of(release.plugin)]


def _order(demands: Sequence[Demand], needs: Needs, python: int, indexes: Indexes) -> Order:
    order, locked = Order(), locked_versions(needs, python)
    for demand in demands:
        if not holds(demand.marker, python):
            continue
        line = _line(_at_locked_commit(demand, needs), locked.get(demand.name))
        if demand.role == "override":
            order.overrides.append(line)
        elif demand.is_constraint:
            order.constraints.append(line)
        else:
            order.requirements.append(line)
        for source in demand.sources:
            if source.kind in ("index", "links"):
                is_flat = source.kind == "links"
                order.bound[demand.name] = indexes.add(source.address, is_flat=is_flat)
    required = set(map(name_in, order.requirements))
    order.bound = {name: alias for name, alias in order.bound.items() if name in required}
    for demand in [*demands, *needs.locked]:
        # A lock's hashes are left out, because they have been narrowed to this platform's wheels.
        if demand.hashes and demand.versions.pins and demand.role != "locked":
            order.hashes[demand.name, demand.versions.pins[0]] = demand.hashes
    return order


def _at_locked_commit(demand: Demand, needs: Needs) -> Demand:
    """Put the lock's commit in place of the branch or tag that a package is asked for at."""
    asked = _GIT.fullmatch(demand.sources[0].address) if demand.sources else None
    if asked is None:
        return demand
    for entry in needs.locked:
        commit = _COMMIT.search(entry.sources[0].address) if entry.sources else None
        if commit and entry.name == demand.name:
            return replace(demand, sources=(Source("code", f"{asked[1]}@{commit[1]}{asked[2]}"),))
    return demand


def _line(demand: Demand, locked: str | None) -> str:
    name = demand.name + _brackets(demand.extras)
    marker = f" ; {demand.marker}" if demand.marker else ""
    for source in demand.sources:
        if source.kind in ("wheel", "code"):
            return f"{name} @ {source.address}{marker}" if demand.name else source.address + marker
    # Poetry's `a || b` has no spelling here, so the locked alternative stands for it, or the last.
    alternatives = demand.versions.alternatives
    fitting = [choice for choice in alternatives if locked and choice.contains(locked, True)]
    return f"{name}{(fitting or alternatives)[-1]}{marker}"


def _brackets(extras: Collection[str]) -> str:
    return f"[{','.join(sorted(extras))}]" if extras else ""


def _is_pinned_for(demand: Demand, family: Collection[str]) -> bool:
    """Return True for a line that ``--pin`` wrote for a backend, and would write anew."""
    if demand.file.name != CONSTRAINTS or demand.line is None:
        return False
    mark = PIN_MARK.search(read_text(demand.file).split("\n")[demand.line - 1])
    plugin = mark and installed().runnable(mark[1])
    return bool(plugin and plugin.project in family)
