"""What is known of each backend, without running anything."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from registry.environments.cache import built_releases
from registry.hooks.backends import Option, OptionValue
from registry.hooks.loading import installed
from registry.packages.python.project import bundled_lock, find_project
from registry.packages.python.wheels import fits_platform, worker_pythons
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
    options: Mapping[str, OptionValue]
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
    with Store() as store:
        tally = store.tally()
    overviews = []
    for name, plugin in installed().backends.items():
        own = project.lock.releases_of(name)
        locked = own or bundled_lock().releases_of(name)
        releases = []
        for release in locked:
            wheels = filter(fits_platform, release.package(plugin.project).wheels)
            pythons = sorted(x for x in worker_pythons(wheels) if x <= _NEWEST_LISTED)
            known = (x.case for x in expectations if x.target.names(name, release.version))
            overview = ReleaseOverview(
                release.version,
                tuple(f"3.{minor}" for minor in pythons),
                (name, release.version) in built,
                tally.get((name, release.version), 0),
                tuple(dict.fromkeys(known)),
            )
            releases.append(overview)
        unlocked = "host" if plugin.oracle else "index"
        overviews.append(
            BackendOverview(
                name,
                plugin.distribution,
                plugin.summary,
                tuple(plugin.formats),
                plugin.configure(project.options(name)),
                _help(plugin.options),
                "project" if own else "bundled" if locked else unlocked,
                tuple(releases),
            )
        )
    for name, static in installed().static_backends.items():
        overviews.append(
            BackendOverview(
                name,
                static.distribution,
                static.summary,
                (".onnx",),
                static.configure(project.options(name)),
                _help(static.options),
                "documentation",
                tuple(ReleaseOverview(x, (), False, 0, ()) for x in static.documented()),
                static=True,
            )
        )
    return overviews


def _help(options: Mapping[str, Option]) -> dict[str, str]:
    return {
        name: f"{x.help} ({', '.join(map(str, x.choices))})".strip() if x.choices else x.help
        for name, x in options.items()
    }
