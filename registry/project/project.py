"""The project that a command runs in, and the bundled one that stands in for it."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from registry.hooks.loading import installed
from registry.project import MANIFESTS
from registry.project.lock import DEFAULT_INDEX, Lock, Request, lock_path, read_lock
from registry.project.targets import parse_versions, pick_versions
from registry.support.paths import BUNDLED

if TYPE_CHECKING:
    from registry.project.manifest import Manifest

BUNDLED_MANIFEST = BUNDLED / "registry.toml"


@dataclass(frozen=True)
class Project:
    root: Path
    manifest_path: Path | None = None
    manifest: "Manifest | None" = None

    @cached_property
    def lock(self) -> Lock:
        if self.manifest_path is None or not lock_path(self.manifest_path).exists():
            return Lock()
        return read_lock(lock_path(self.manifest_path))

    @cached_property
    def requests(self) -> dict[str, Request]:
        return requests_of(self.manifest) if self.manifest else {}

    @property
    def addresses(self) -> dict[str, str]:
        if self.manifest is None or self.manifest_path is None:
            return {}
        folder = self.manifest_path.parent
        addresses = {}
        for alias, address in self.manifest.indexes.items():
            addresses[alias] = (
                address if "://" in address else (folder / address).resolve().as_uri()
            )
        return addresses

    @property
    def pythons(self) -> list[int]:
        """The minor versions of Python that the manifest asks for."""
        listed = self.manifest.pythons if self.manifest else []
        return sorted({int(version.split(".")[1]) for version in listed})

    @property
    def targets(self) -> list[str]:
        return list(self.manifest.backends) if self.manifest else []

    def index_of(self, backend: str) -> str:
        return self.requests[backend].index if backend in self.requests else DEFAULT_INDEX

    def options(self, backend: str) -> dict[str, object]:
        """Return a backend's options. A variant that has no table takes those of its backend."""
        tables = self.manifest.backends if self.manifest else {}
        entry = tables.get(backend) or tables.get(installed().family_name(backend))
        return dict(entry.options) if entry else {}


def find_project(directory: str | os.PathLike[str]) -> Project:
    """Find the nearest folder with a manifest, from ``directory`` upwards, or else take that."""
    directory = Path(directory)
    start = directory.resolve()
    for folder in (start, *start.parents):
        for path in (folder / name for name in MANIFESTS):
            if path.exists():
                # Its validator is slow to import, and only a manifest needs it.
                from registry.project.manifest import read_manifest

                shown = directory / path.relative_to(start) if folder == start else path
                return Project(folder, shown, read_manifest(shown))
    return Project(start)


@cache
def bundled_lock() -> Lock:
    return read_lock(lock_path(BUNDLED_MANIFEST))


def requests_of(manifest: "Manifest") -> dict[str, Request]:
    """What is to be locked. An oracle is the host's own copy unless versions are asked for."""
    plugins = installed()
    return {
        name: Request(plugins.backend(name).project, entry.versions, entry.pick, entry.index)
        for name, entry in manifest.backends.items()
        if plugins.runnable(name) and (entry.versions or not plugins.backend(name).oracle)
    }


def is_current(lock: Lock, backend: str, request: Request) -> bool:
    """Whether the lock holds an answer to this very request."""
    versions = [Version(release.version) for release in lock.releases_of(backend)]
    allowed = filter(parse_versions(request.versions).admits, versions)
    return (
        lock.requests.get(backend) == request
        and bool(versions)
        and pick_versions(allowed, request.pick) == versions
    )
