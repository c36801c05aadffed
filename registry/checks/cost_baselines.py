"""Choose the release whose speed and memory the others are held to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from registry.checks.subjects import ModelSubject
from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.packages.python.constraints import project_pins
from registry.project.model_check import ModelCheck, backend_name, manifest_checks
from registry.project.project import Project
from registry.results.cost import limits_of
from registry.results.merging import version_order


def baselines_for(
    subject: ModelSubject,
    release: Release,
    checked: Sequence[Release],
    executor: Executor,
    *,
    is_bench: bool,
) -> Iterator[Release]:
    """Yield the baselines to try. The first that runs the model counts.

    A manifest's limits go by the oldest release that it asks for. If they went by the pin, or by
    the releases being checked, a gate would compare a newly pinned release with itself.
    """
    if subject.baseline:
        yield subject.baseline
        return
    project, plugin = executor.project, release.plugin
    targets = _targets_with_limits(subject.check, project, plugin.name)
    if is_bench and not targets:
        targets = [f"{plugin.name}=={version}" for version in _pinned(project, plugin.project)]
    if targets:
        settings = replace(executor.settings, python=None, pick=None, constraints=())
        found = executor.releases(targets, settings)
        checked = [replace(other, options=release.options) for other in found]
    for other in sorted(checked, key=lambda other: version_order(other.version)):
        if other.plugin.name == plugin.name and other.options == release.options:
            yield other


def _targets_with_limits(check: ModelCheck, project: Project, backend: str) -> list[str]:
    """Return the manifest's targets of that backend for a model, if it gives the model limits."""
    targets: list[str] = []
    for listed in manifest_checks(project):
        if limits_of(listed) and Path(listed.path).resolve() == Path(check.path).resolve():
            targets += listed.backends or project.targets
    return [target for target in targets if backend_name(target) == backend]


def _pinned(project: Project, distribution: str) -> list[str]:
    """Return the versions that the project's requirements or lock name exactly."""
    versions = []
    for limits in project_pins(project.root, [distribution]).values():
        for limit in limits.values():
            for specifier in limit.alternatives:
                exact = [clause.version for clause in specifier if clause.operator == "=="]
                versions += [version for version in exact if "*" not in version]
    return list(dict.fromkeys(versions))
