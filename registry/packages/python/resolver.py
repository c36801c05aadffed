"""From a manifest to its lock, changing only what the manifest changed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from registry.errors import ConflictError, UnavailableError
from registry.hooks.ecosystems import Resolution, ResolveRequest
from registry.hooks.loading import installed
from registry.packages.python.indexes import Indexes
from registry.packages.python.wheels import OLDEST_PYTHON
from registry.project.lock import Lock, LockedRelease, Request, lock_path, read_lock, render_lock
from registry.project.manifest import read_manifest
from registry.project.project import Project, is_current, requests_of
from registry.project.targets import NoMatchError, group_of, parse_versions, pick_versions
from registry.support.files import read_text
from registry.support.observer import Observer
from registry.support.processes import parallel_map
from registry.support.toml import line_of


def resolve_manifest(request: ResolveRequest) -> Resolution:
    manifest = read_manifest(request.manifest)
    path = lock_path(request.manifest)
    old, changes = _old_lock(path, request.check)
    project = Project(request.manifest.parent, request.manifest, manifest)
    indexes = Indexes(project.addresses, request.mirrors, offline=request.offline)
    requests = requests_of(manifest)
    releases: list[LockedRelease] = []
    for name, wanted in requests.items():
        try:
            kept = Lock() if request.upgrade else old
            releases += lock_backend(name, wanted, kept, indexes, request.observer)
        except NoMatchError as error:
            error.file = str(request.manifest)
            error.line = line_of(read_text(request.manifest), ["backends", name, "versions"])
            raise
    new = Lock(requests, tuple(releases))
    content = render_lock(new)
    if not path.exists() and not requests:
        changes = []
    elif content != render_lock(old):
        changes += list(_differences(old, new)) or ["wheels, markers or dependencies changed"]
    return Resolution(lock=path, changes=tuple(changes), content=content.encode())


def lock_backend(
    name: str, wanted: Request, old: Lock, indexes: Indexes, observer: Observer
) -> list[LockedRelease]:
    """The releases that a lock should hold. Those already in ``old`` are not solved again."""
    if is_current(old, name, wanted):
        return old.releases_of(name)
    from registry.packages.http import Client
    from registry.packages.python.listing import matching_offers
    from registry.packages.python.solving import SOLVERS, solve

    before = old.requests.get(name)
    if before and replace(before, versions=wanted.versions, pick=wanted.pick) != wanted:
        before = None
    locked = {Version(each.version): each for each in old.releases_of(name)} if before else {}
    versions = parse_versions(wanted.versions)
    with Client(offline=indexes.offline) as client:
        offers = matching_offers(
            client, indexes[wanted.index], wanted.distribution, versions, observer
        )
        usable = {version for version, offer in offers.items() if offer.runs_in_worker}
        _mention_too_old(wanted.distribution, offers.keys() - usable, bool(usable), observer)
        pool = usable | set(filter(versions.admits, locked))
        if before and locked:
            older = pool - _published_since(before, locked, pool)
            # A specifier that only a newer version satisfies is a request for it.
            matches = ({*each.filter(pool)} for each in versions.alternatives)
            pool = {version for each in matches for version in (each & older) or each}
        chosen = pick_versions(pool, wanted.pick)

        def release(version: Version) -> LockedRelease:
            solved = locked.get(version) or solve(
                installed().backend(name), offers[version], wanted.index, indexes, client, observer
            )
            advance()
            return solved

        with observer.activity(f"Resolving {name}", len(chosen)) as advance:
            return parallel_map(release, chosen, SOLVERS)


def _published_since(
    request: Request, locked: Iterable[Version], versions: Iterable[Version]
) -> set[Version]:
    """Versions that the old request would have locked had they existed. They wait for --upgrade."""
    highest = {group_of(version, request.pick): version for version in sorted(locked)}
    return {
        version
        for version in parse_versions(request.versions).filter([*locked, *versions])
        if group_of(version, request.pick) not in highest
        or version > highest[group_of(version, request.pick)]
    }


def _mention_too_old(name: str, versions: set[Version], others: bool, observer: Observer) -> None:
    listed = ", ".join(map(str, sorted(versions)))
    cause = f"{name} {listed}: no wheel for Python 3.{OLDEST_PYTHON} or later, which workers need"
    if not others:
        raise UnavailableError(f"cannot lock {cause}")
    if versions:
        observer.warn(f"left out {cause}")


def _old_lock(path: Path, check: bool) -> tuple[Lock, list[str]]:
    if not path.exists():
        return Lock(), ["there was no lock"]
    try:
        return read_lock(path), []
    except ConflictError:
        if check:
            raise
        return Lock(), ["the lock had merge-conflict markers"]


def _differences(old: Lock, new: Lock) -> Iterator[str]:
    for name in sorted({*old.requests, *new.requests}):
        if name in old.requests and name in new.requests:
            yield from _changed(name, vars(old.requests[name]), vars(new.requests[name]))
        before, after = ({x.version: x for x in lock.releases_of(name)} for lock in (old, new))
        for version in sorted({*before, *after}, key=Version):
            if version not in before or version not in after:
                yield f"{'+' if version in after else '-'} {name} {version}"
            else:
                label = f"{name} {version}"
                yield from _changed(label, _pins(before[version]), _pins(after[version]))
                yield from _changed_hashes(label, before[version], after[version])


def _pins(release: LockedRelease) -> dict[str, str]:
    names = sorted({package.name for package in release.packages})
    return {n: ", ".join(sorted(p.version for p in release.packages if p.name == n)) for n in names}


def _changed(label: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield f"~ {label}: {key} {old.get(key) or '(none)'} -> {new.get(key) or '(none)'}"


def _changed_hashes(label: str, old: LockedRelease, new: LockedRelease) -> Iterator[str]:
    known = {(package.name, package.version): package.wheels for package in old.packages}
    for package in new.packages:
        wheels = known.get((package.name, package.version), {})
        if any(wheels.get(suffix, digest) != digest for suffix, digest in package.wheels.items()):
            yield f"~ {label}: {package.name} {package.version} has other hashes"
