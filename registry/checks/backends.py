"""What is known of each backend, without running anything."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from registry.environments.cache import built_releases
from registry.hooks.backends import BackendPlugin, Option, OptionValue, StaticBackend
from registry.hooks.loading import installed
from registry.packages.python.wheels import fits_platform, worker_pythons
from registry.project.lock import LockedRelease
from registry.project.project import Project, bundled_lock, find_project
from registry.results.expectations import all_expectations
from registry.results.store import Store

_NEWEST_LISTED = 20


@dataclass(frozen=True)
class ReleaseOverview:
    version: str
    pythons: tuple[str, ...]
    """The Pythons that it has wheels for on this platform."""
    built: bool
    stored_results: int
    expected_failures: tuple[str, ...]


@dataclass(frozen=True)
class BackendOverview:
    name: str
    distribution: str
    summary: str
    formats: tuple[str, ...]
    options: Mapping[str, OptionValue | Mapping[str, str]]
    option_help: Mapping[str, str]
    source: str
    """Where its releases come from: ``project``, ``bundled``, ``host`` or ``index``; or its
    ``documentation``."""
    releases: tuple[ReleaseOverview, ...]
    static: bool = False


def backends(directory: str | os.PathLike[str] = ".") -> list[BackendOverview]:
    """The installed backends, each with its locked releases."""
    project = find_project(Path(directory))
    expectations = all_expectations(project)
    built = built_releases()
    store = Store()
    tally = store.tally()

    def release_overview(plugin: BackendPlugin, release: LockedRelease) -> ReleaseOverview:
        key = plugin.name, release.version
        wheels = filter(fits_platform, release.package(plugin.project).wheels)
        minors = sorted(x for x in worker_pythons(wheels) if x <= _NEWEST_LISTED)
        known = (x.case for x in expectations if x.target.names(*key))
        return ReleaseOverview(
            version=release.version,
            pythons=tuple(f"3.{minor}" for minor in minors),
            built=key in built,
            stored_results=tally.get(key, 0),
            expected_failures=tuple(dict.fromkeys(known)),
        )

    def running(plugin: BackendPlugin) -> BackendOverview:
        source, releases = _locked(plugin, project)
        return BackendOverview(
            name=plugin.name,
            distribution=plugin.distribution,
            summary=plugin.summary,
            formats=tuple(plugin.formats),
            options=plugin.keywords(plugin.configure(project.options(plugin.name))),
            option_help=_help(plugin.options),
            source=source,
            releases=tuple(release_overview(plugin, release) for release in releases),
        )

    statics = (_static(backend, project) for backend in installed().static_backends.values())
    plugins = list(installed().backends.values())
    plugins += [plugin for name, plugin in installed().variants.items() if name in project.targets]
    return [*map(running, plugins), *statics]


def _locked(plugin: BackendPlugin, project: Project) -> tuple[str, list[LockedRelease]]:
    """Where its releases come from, and those of them that are locked."""
    if releases := project.lock.releases_of(plugin.name):
        return "project", releases
    if releases := bundled_lock().releases_of(plugin.name):
        return "bundled", releases
    return "host" if plugin.oracle else "index", []


def _static(backend: StaticBackend, project: Project) -> BackendOverview:
    return BackendOverview(
        name=backend.name,
        distribution=backend.distribution,
        summary=backend.summary,
        formats=(".onnx",),
        options=backend.keywords(backend.configure(project.options(backend.name))),
        option_help=_help(backend.options),
        source="documentation",
        releases=tuple(ReleaseOverview(x, (), False, 0, ()) for x in backend.documented()),
        static=True,
    )


def _help(options: Mapping[str, Option]) -> dict[str, str]:
    return {
        name: f"{x.help} ({', '.join(map(str, x.choices))})".strip() if x.choices else x.help
        for name, x in options.items()
    }
