"""From a target such as ``onnx>=1.18`` to the releases that it means."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from registry.errors import RegistryError
from registry.hooks.backends import BackendPlugin
from registry.packages.python.indexes import Indexes
from registry.packages.python.wheels import OLDEST_PYTHON, describe_pythons
from registry.project.lock import (
    DEFAULT_INDEX,
    Lock,
    LockedRelease,
    Request,
    parse_lock,
    render_lock,
)
from registry.project.project import Project, bundled_lock, is_current
from registry.project.targets import Pick, Versions, parse_versions, pick_versions
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.observer import Observer
from registry.support.processes import parallel_map
from registry.support.sealed import read_sealed, write_sealed

if TYPE_CHECKING:
    from registry.packages.http import Client
    from registry.packages.python.listing import Offer


@dataclass(frozen=True)
class Selected:
    version: str
    release: LockedRelease | None
    problem: str = ""
    """Why there is no release."""
    bundled: bool = False
    """Chosen by the bundled lock rather than by the user."""


@dataclass(frozen=True)
class Selector:
    project: Project
    indexes: Indexes
    observer: Observer
    alias: str | None = None
    """The index to take the backend from, in place of the one that the manifest binds it to."""

    def select(
        self, plugin: BackendPlugin, versions: Versions, pick: Pick | None = None
    ) -> list[Selected]:
        """Oldest first. With no specifier, the locked releases; else those on the index."""
        if not versions:
            return self._locked(plugin, pick)
        return self.solved_before(plugin, versions, pick) or self.listed(plugin, versions, pick)

    def solved_before(
        self, plugin: BackendPlugin, versions: Versions, pick: Pick | None = None
    ) -> list[Selected]:
        """Answer from the locks and the cache, if all that is asked for is exact and is there."""
        if versions.are_pins:
            solved = [self._already_solved(plugin, pin) for pin in versions.pins]
            if all(release and versions.admits(release.version) for release in solved):
                return _picked(filter(None, solved), pick)
        return []

    def _alias(self, plugin: BackendPlugin) -> str:
        return self.alias or self.project.index_of(plugin.name)

    def _already_solved(self, plugin: BackendPlugin, pin: str) -> LockedRelease | None:
        exact = parse_versions(f"=={pin}")
        known = (release for release in self._known(plugin) if exact.admits(release.version))
        return next(known, None) or self._cached(plugin, pin)

    def _locked(self, plugin: BackendPlugin, pick: Pick | None) -> list[Selected]:
        lock, request = self.project.lock, self.project.requests.get(plugin.name)
        if request and not is_current(lock, plugin.name, request):
            from registry.packages.python.resolver import lock_backend

            self.observer.warn(
                f"registry.lock is missing or out of date for {plugin.name}, so the manifest is "
                "resolved for this run only; run `registry resolve`"
            )
            releases = lock_backend(plugin.name, request, lock, self.indexes, self.observer)
        else:
            releases = lock.releases_of(plugin.name)
        # A checkout of this project has the bundled lock as its own.
        is_bundled = not releases or releases == bundled_lock().releases_of(plugin.name)
        releases = releases or bundled_lock().releases_of(plugin.name)
        if not releases:
            if pick is None:
                self.observer.note(f"no lock has {plugin.name}, so its newest release is used")
            return self.listed(plugin, Versions(), pick or "latest")
        return _picked(releases, pick, is_bundled)

    def listed(
        self,
        plugin: BackendPlugin,
        versions: Versions,
        pick: Pick | None,
        met: Collection[str] = (),
    ) -> list[Selected]:
        """Ask the index for the releases that match, but for those whose hashes are all ``met``."""
        from registry.packages.http import Client
        from registry.packages.python.listing import matching_offers
        from registry.packages.python.solving import SOLVERS

        index, known = self.indexes[self._alias(plugin)], self._known(plugin)
        with Client(offline=self.indexes.offline) as client:
            offers = matching_offers(client, index, plugin.project, versions, self.observer)

            def select(version: Version) -> Selected:
                release = next((x for x in known if Version(x.version) == version), None)
                selected = (
                    Selected(release.version, release)
                    if release
                    else self._solved(plugin, offers[version], client)
                )
                advance()
                return selected

            chosen = pick_versions(offers, pick or "all")
            if met:
                chosen = [version for version in chosen if offers[version].has_wheel_besides(met)]
            with self.observer.activity(f"Resolving {plugin.name}", len(chosen)) as advance:
                return parallel_map(select, chosen, SOLVERS)

    def _solved(self, plugin: BackendPlugin, offer: "Offer", client: "Client") -> Selected:
        from registry.packages.python.solving import solve

        version, alias = str(offer.version), self._alias(plugin)
        if not offer.runs_in_worker:
            pythons = describe_pythons(offer.pythons) if offer.pythons else "2"
            problem = f"it needs Python {pythons}, and workers need 3.{OLDEST_PYTHON} or later"
            return Selected(version, None, problem)
        release = self._cached(plugin, version)
        if release is None or not _same_files(release, plugin, offer):
            try:
                release = solve(plugin, offer, alias, self.indexes, client, self.observer)
            except RegistryError as error:
                return Selected(version, None, str(error))
            request = Request(plugin.project, f"=={version}", "all", alias)
            content = render_lock(Lock({plugin.name: request}, (release,)))
            write_sealed(self._cache_path(plugin, version), content)
        return Selected(version, release)

    def _known(self, plugin: BackendPlugin) -> list[LockedRelease]:
        """Releases already solved for the index that the backend is bound to."""
        locks = [self.project.lock]
        if DEFAULT_INDEX not in self.project.addresses:
            locks.append(bundled_lock())
        return [
            release
            for lock in locks
            for release in lock.releases_of(plugin.name)
            if lock.requests[plugin.name].index == self._alias(plugin)
            and lock.requests[plugin.name].distribution == plugin.project
        ]

    def _cached(self, plugin: BackendPlugin, version: str) -> LockedRelease | None:
        path = self._cache_path(plugin, version)
        with suppress(RegistryError):  # A later release of this program may have written it.
            if content := read_sealed(path):
                return parse_lock(content, path).releases[0]
        return None

    def _cache_path(self, plugin: BackendPlugin, version: str) -> Path:
        aliases = [self._alias(plugin), DEFAULT_INDEX]
        sources = [(alias, self.indexes[alias].url) for alias in aliases]
        key = digest(plugin.name, plugin.project, version, sources, plugin.companions_of(version))
        return cache_folder("solutions") / f"{key}.solved"


def _picked(
    releases: Iterable[LockedRelease], pick: Pick | None, bundled: bool = False
) -> list[Selected]:
    by_version = {Version(release.version): release for release in releases}
    chosen = (by_version[version] for version in pick_versions(by_version, pick or "all"))
    return [Selected(release.version, release, bundled=bundled) for release in chosen]


def _same_files(release: LockedRelease, plugin: BackendPlugin, offer: "Offer") -> bool:
    locked = release.package(plugin.project).wheels
    return all(
        locked[wheel.suffix] == f"sha256:{wheel.file.sha256}"
        for wheel in offer.wheels
        if wheel.file.sha256 and wheel.suffix in locked
    )
