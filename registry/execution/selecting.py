"""From targets to the releases to check."""

from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from registry.environments.environment import host_environment
from registry.environments.existing import existing_environment
from registry.errors import InputError
from registry.execution.gate import Gate
from registry.execution.releases import Planner, Release
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.project.targets import Versions, parse_versions, split_target
from registry.results.merging import version_order


def find_releases(targets: Iterable[str], planner: Planner) -> list[Release]:
    """Return the releases that any target means: by backend in the order given, oldest first.

    Each version comes once. Its other Pythons and builds are its ``others``.
    """
    settings, wanted = planner.settings, []
    for name, versions in map(split_target, targets):
        wanted.append((installed().backend(name), parse_versions(versions)))
    for name in settings.options:
        if wanted and not any(plugin.has_option(name) for plugin, _ in wanted):
            wanted[0][0].configure({name: ""})  # This raises, and lists the real options.

    gate = Gate(planner) if settings.constraints else None
    by_backend: dict[str, dict[str, list[Release]]] = {}
    for plugin, allowed in wanted:
        for release in _installs(plugin, allowed, planner, gate):
            by_version = by_backend.setdefault(release.plugin.name, {})
            by_version.setdefault(release.version, []).append(release)
    releases = []
    for by_version in by_backend.values():
        for version in sorted(by_version, key=version_order):
            installs = dict.fromkeys(by_version[version])
            first, *others = sorted(installs, key=lambda install: install.environment is None)
            releases.append(replace(first, others=tuple(others)))
    return releases


def pinnable_projects() -> set[str]:
    """Name the backends' distributions. An oracle's is an everyday library, and is left out."""
    plugins = [*installed().backends.values(), *installed().variants.values()]
    return {plugin.project for plugin in plugins if not plugin.oracle}


def _installs(
    plugin: BackendPlugin, versions: Versions, planner: Planner, gate: Gate | None
) -> list[Release]:
    settings = planner.settings
    if settings.python:
        return [_installed(plugin, versions, planner, gate)]
    if gate and not plugin.oracle:
        return gate.releases(plugin, versions)
    if plugin.oracle and not versions and plugin.name not in planner.project.requests:
        environment = host_environment(plugin)
        return [Release(plugin, environment.version, planner.options(plugin), environment)]
    releases = []
    for selected in planner.selector().select(plugin, versions, settings.pick):
        releases += planner.installs(plugin, selected)
    return releases


def _installed(
    plugin: BackendPlugin, versions: Versions, planner: Planner, gate: Gate | None
) -> Release:
    """Return the release that ``--python`` imports, which may be a variant's."""
    python = str(planner.settings.python)
    environment = existing_environment(plugin, python)
    plugin = installed().backend(environment.backend)
    if not versions.admits(environment.version):
        raise InputError(f"{python} has {environment}, which is not {versions}")
    if gate and not plugin.oracle:
        gate.require_allowed(plugin, environment)
    for bound in map(Requirement, plugin.bounds_of(environment.version)):
        found = environment.dependencies.get(canonicalize_name(bound.name))
        if found and not bound.specifier.contains(found, prereleases=True):
            message = f"{python} has {bound.name} {found}, but {environment} needs {bound}"
            planner.settings.observer.warn(message)
    return Release(plugin, environment.version, planner.options(plugin), environment)
