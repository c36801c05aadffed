"""The project that a command runs in, and the bundled one that stands in for it."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from registry.hooks.loading import installed
from registry.packages.python.lock import DEFAULT_INDEX, Lock, Request, lock_path, read_lock
from registry.packages.python.plugin import MANIFESTS
from registry.packages.python.versions import parse_versions, pick_versions
from registry.support.bundled import BUNDLED

if TYPE_CHECKING:
    from registry.packages.python.manifest import Manifest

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
        return self.manifest.indexes if self.manifest else {}

    @property
    def targets(self) -> list[str]:
        return list(self.manifest.backends) if self.manifest else []

    def index_of(self, backend: str) -> str:
        return self.requests[backend].index if backend in self.requests else DEFAULT_INDEX

    def options(self, backend: str) -> dict[str, object]:
        entry = self.manifest.backends.get(backend) if self.manifest else None
        return dict(entry.options) if entry else {}


def find_project(directory: Path) -> Project:
    """The nearest folder with a manifest, from ``directory`` upwards; else one without."""
    start = directory.resolve()
    for folder in (start, *start.parents):
        for path in (folder / name for name in MANIFESTS):
            if path.exists():
                # pydantic is slow to import, and only a manifest needs it.
                from registry.packages.python.manifest import read_manifest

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
        if name in plugins.backends and (entry.versions or not plugins.backend(name).oracle)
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
