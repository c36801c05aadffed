"""From targets to the releases to check, each with its options and its environment."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from registry.checks.settings import Settings
from registry.environments.environment import (
    Environment,
    NoPythonError,
    NoWheelError,
    existing_environment,
    host_environment,
    plan_environment,
)
from registry.errors import InputError, UnavailableError
from registry.hooks.backends import BackendPlugin, OptionValue
from registry.hooks.loading import installed
from registry.packages.python.constraints import both, read_constraints
from registry.packages.python.lock import Release
from registry.packages.python.selection import Selected, Selector
from registry.packages.python.versions import Versions, parse_versions, split_target
from registry.results.merging import version_order
from registry.runtime.references import module_of
from registry.support.digests import code_digest, digest


@dataclass(frozen=True, eq=False)
class Candidate:
    plugin: BackendPlugin
    version: str
    options: Mapping[str, OptionValue]
    environment: Environment | None
    release: Release | None = None
    problem: str = ""
    """Why there is no environment."""

    def __str__(self) -> str:
        return f"{self.plugin.name} {self.version}"

    @cached_property
    def wheels(self) -> tuple[str, ...]:
        recipe = self.environment.recipe if self.environment else None
        own = [x for x in recipe.packages if x.name == self.plugin.project] if recipe else []
        return tuple(sorted(digest for package in own for digest in package.wheels.values()))

    @cached_property
    def code(self) -> str:
        """A digest of the plugin, its options and the runtime."""
        modules = {"registry.runtime", module_of(self.plugin.adapter)}
        if self.plugin.prepare:
            modules.add(self.plugin.prepare.__module__)
        sources = sorted(map(code_digest, modules))
        return digest(sources, dict(self.options), dict(self.plugin.environment))


def find_candidates(
    targets: Iterable[str], selector: Selector, settings: Settings
) -> list[Candidate]:
    """Targets add up. Backends come in the order given, and their releases oldest first."""
    named = map(split_target, targets)
    wanted = [(installed().backend(name), parse_versions(versions)) for name, versions in named]
    if settings.constraints:
        wanted = list(_constrained(wanted, settings))
    for name in settings.options:
        if wanted and not any(name in plugin.options for plugin, _ in wanted):
            wanted[0][0].configure({name: ""})
    found: dict[str, dict[str, Candidate]] = {}
    for plugin, versions in wanted:
        given = {name: x for name, x in settings.options.items() if name in plugin.options}
        options = plugin.configure({**selector.project.options(plugin.name), **given})
        for candidate in _candidates(plugin, versions, options, selector, settings):
            found.setdefault(plugin.name, {})[candidate.version] = candidate
    return [own[version] for own in found.values() for version in sorted(own, key=version_order)]


def pinnable_projects() -> set[str]:
    """An oracle's distribution is an everyday library, so a pin on it is not about the oracle."""
    return {plugin.project for plugin in installed().backends.values() if not plugin.oracle}


def _constrained(
    wanted: Iterable[tuple[BackendPlugin, Versions]], settings: Settings
) -> Iterator[tuple[BackendPlugin, Versions]]:
    paths = [*map(Path, settings.constraints)]
    limits = read_constraints(paths, pinnable_projects())
    if settings.pick not in (None, "all"):
        settings.observer.warn("with --pick, only some of the allowed releases are checked")
    for plugin, versions in wanted:
        if plugin.project not in limits and not plugin.oracle:
            raise InputError(
                f"{', '.join(map(str, paths))}: any release of {plugin.project} is allowed",
                hint="`registry check --pin` writes a pin; --backend names the backends to check.",
            )
        yield plugin, both(versions, limits.get(plugin.project, Versions()))


def _candidates(
    plugin: BackendPlugin,
    versions: Versions,
    options: Mapping[str, OptionValue],
    selector: Selector,
    settings: Settings,
) -> Iterator[Candidate]:
    if settings.python:
        environment = existing_environment(plugin, settings.python)
        if not versions.admits(environment.version):
            raise InputError(f"{settings.python} has {environment}, which is not {versions}")
        yield Candidate(plugin, environment.version, options, environment)
        return
    if plugin.oracle and not versions and plugin.name not in selector.project.requests:
        environment = host_environment(plugin)
        yield Candidate(plugin, environment.version, options, environment)
        return
    yield from _planned(plugin, selector.select(plugin, versions, settings.pick), options, settings)


def _planned(
    plugin: BackendPlugin,
    selected: Iterable[Selected],
    options: Mapping[str, OptionValue],
    settings: Settings,
) -> Iterator[Candidate]:
    """A release that neither this machine nor a cluster's workers can install is skipped."""
    observer = settings.observer
    unfit: dict[Release, str] = {}
    for each in selected:
        if each.release is None:
            yield Candidate(plugin, each.version, options, None, problem=each.problem)
            continue
        try:
            environment = plan_environment(
                plugin, each.release, offline=settings.offline, observer=observer
            )
        except UnavailableError as error:
            if isinstance(error, (NoWheelError, NoPythonError) if each.bundled else NoWheelError):
                unfit[each.release] = str(error)
            else:
                yield Candidate(plugin, each.version, options, None, each.release, str(error))
        else:
            yield Candidate(plugin, each.version, options, environment, each.release)
    skipped = set(unfit)
    if unfit and settings.scheduler:
        from registry.checks.cluster.dispatch import beyond_cluster

        skipped = beyond_cluster(list(unfit), settings)
    for release, problem in unfit.items():
        if release in skipped:
            observer.note(f"skipped {plugin.name} {release.version}: {problem}")
        else:
            yield Candidate(plugin, release.version, options, None, release, problem)
