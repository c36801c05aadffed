"""What changed between two locks of one kind, grouped by what it means."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Graph, LockedPackage
from registry.packages.audit_rules import is_internal
from registry.packages.projects import nearest_project
from registry.packages.revisions import locks_at

KINDS = {
    "prerelease": "moved to a preview",
    "internal-registry": "moved to an internal registry",
    "registry": "moved to another registry",
    "source": "moved to another kind of source",
    "hashes": "changed hashes at the same version",
    "commit": "moved to another commit",
    "downgraded": "downgraded",
    "upgraded": "upgraded",
    "relocated": "moved to another path or URL",
    "added": "added",
    "removed": "removed",
    "dependencies": "changed dependencies at the same version",
    "depth": "changed only in depth",
}
"""The kinds of change and their headings, the weightiest first."""


@dataclass(frozen=True)
class Change:
    name: str
    old: str | None
    new: str | None
    environment: str


@dataclass(frozen=True)
class Group:
    kind: str
    changes: list[Change]


def diff(
    old: str | os.PathLike[str] | None = None, new: str | os.PathLike[str] | None = None
) -> list[Group]:
    """Compare two locks, project folders or git revisions. A package can be in two groups.

    By default ``old`` is HEAD and ``new`` is this project. A path alone is compared with HEAD.
    """
    here = nearest_project(Path()) or Path()
    if new is None and old and os.path.lexists(old):
        old, new = None, old
    old, new = os.fspath(old or "HEAD"), os.fspath(here if new is None else new)
    project = next((Path(each) for each in (new, old) if os.path.lexists(each)), here)
    after, before = locks_at(new, project), locks_at(old, project)
    if not before.keys() & after.keys():
        raise InputError(
            f"{old} is a {next(iter(before))} lock and {new} is a {next(iter(after))} lock",
            hint="Compare two locks of the same kind.",
        )
    changes = defaultdict(list)
    for name in sorted({*before, *after}):
        for kind, change in _compare_locks(before.get(name, {}), after.get(name, {})):
            changes[kind].append(change)
    return [Group(kind, changes[kind]) for kind in KINDS if kind in changes]


def _compare_locks(
    old: Mapping[str, Graph], new: Mapping[str, Graph]
) -> Iterator[tuple[str, Change]]:
    for environment in {**old, **new}:
        before, after = (
            lock[environment].packages if environment in lock else {} for lock in (old, new)
        )
        names = {*before, *after}
        if environment and not (before and after):
            # A whole environment came or went: what it is there for says enough.
            names = {*{**old, **new}[environment].roots}
        for name in sorted(names):
            for kind, was, now in _compare(before.get(name), after.get(name)):
                yield kind, Change(name, was, now, environment)


def _compare(
    old: LockedPackage | None, new: LockedPackage | None
) -> list[tuple[str, str | None, str | None]]:
    if old is None or new is None:
        was, now = (each.version if each else None for each in (old, new))
        return [("added" if new else "removed", was, now)]
    found: list[tuple[str, str | None, str | None]] = []
    if old.source != new.source:
        found.append(("source", f"{old.source} {old.version}", f"{new.source} {new.version}"))
    elif old.origin != new.origin:
        internal = "://" in (new.origin or "") and is_internal(new.origin or "", ())
        found.append(("internal-registry" if internal else "registry", old.origin, new.origin))
    if old.version == new.version:
        found += _same_version(old, new)
    elif new.prerelease and not old.prerelease:
        found.append(("prerelease", old.version, new.version))
    elif old.rank is not None and new.rank is not None:
        found.append(
            ("downgraded" if new.rank < old.rank else "upgraded", old.version, new.version)
        )
    elif old.source == new.source:
        found.append(("relocated", old.version, new.version))
    if old.commit != new.commit and old.source == new.source:
        found.append(("commit", old.commit, new.commit))
    if not found and old.depth != new.depth:
        found.append(("depth", str(old.depth), str(new.depth)))
    return found


def _same_version(old: LockedPackage, new: LockedPackage) -> Iterator[tuple[str, str, str]]:
    for kind, before, after in (
        ("hashes", old.hashes, new.hashes),
        ("dependencies", old.requires, new.requires),
    ):
        if keys := sorted({key for key, _ in before.items() ^ after.items()}):
            was, now = (
                ", ".join(f"{key} {side[key]}".strip() for key in keys if key in side) or "none"
                for side in (before, after)
            )
            yield kind, was, now
