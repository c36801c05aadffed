"""registry.lock as ``why`` and ``diff`` see it: a graph for each backend release."""

from collections import defaultdict
from pathlib import Path

from packaging.version import Version

from registry.hooks.ecosystems import Graph, LockedPackage
from registry.project.lock import LockedRelease, Package, Request, read_lock


def read_graphs(path: Path) -> dict[str, Graph]:
    lock = read_lock(path)
    return {
        f"{release.backend} {release.version}": _graph(release, lock.requests[release.backend])
        for release in lock.releases
    }


def _graph(release: LockedRelease, request: Request) -> Graph:
    variants = defaultdict(list)
    for package in sorted(release.packages, key=lambda package: Version(package.version)):
        variants[package.name].append(package)
    requires: dict[str, dict[str, str]] = defaultdict(dict)
    for package in release.packages:
        # What nothing asks for, such as numpy for the worker, is there for the backend's sake.
        for asker in {*(package.via or [request.distribution])} - {package.name}:
            requires[asker][package.name] = ""
    packages = {name: _locked(found, requires[name]) for name, found in variants.items()}
    return Graph(packages=packages, roots={request.distribution: request.versions})


def _locked(variants: list[Package], requires: dict[str, str]) -> LockedPackage:
    """A package can have a version for each Python or platform."""
    versions = [Version(each.version) for each in variants]
    return LockedPackage(
        version=", ".join(each.version for each in variants),
        source="index",
        origin=", ".join(sorted({each.index for each in variants})),
        hashes={f"{e.version}-{tag}": digest for e in variants for tag, digest in e.wheels.items()},
        requires=requires,
        prerelease=any(version.is_prerelease for version in versions),
        rank=versions[::-1],
        note="; ".join(f"{e.version} where {e.marker}" for e in variants if e.marker) or None,
    )
