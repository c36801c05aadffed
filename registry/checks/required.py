"""The checks that a project requires of each backend, as its files are now."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from registry.checks.copies import require_current
from registry.execution.fingerprints import fingerprint, model_content, request_digest
from registry.formats.known import format_of
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.packages.unity.plugin import find_unity_project
from registry.project.app_check import AppCheck, manifest_apps
from registry.project.model_check import ModelCheck, backend_name, files_of, manifest_checks
from registry.project.project import Project
from registry.results.result import Kind
from registry.suites.catalogue import select_cases

if TYPE_CHECKING:
    from registry.checks.agents import AgentGate

Required = dict[str, set[str]]
"""Fingerprints by subject. A model that the manifest lists twice, with other options, has two."""
Reading = Callable[[Path], object]
ContentReader = Callable[[ModelCheck, Reading], str]


def required_models(project: Project, reading: Reading = lambda path: None) -> list[ModelCheck]:
    """Return the models that a release must pass: the manifest's, and those of Unity agents."""
    checks = manifest_checks(project)
    if not named_backends(project):
        return checks  # No release runs, so Unity's files need not be read.
    for gate in agent_gates(project, checks, reading):
        checks += gate.unlisted_models() + gate.unreadable_models()
    return checks


def agent_gates(
    project: Project, checks: Sequence[ModelCheck], reading: Reading | None = None
) -> list["AgentGate"]:
    """Survey each Unity project that holds the manifest or one of its models."""
    places = [project.root, *(check.path for check in checks)]
    gates = []
    for root in dict.fromkeys(filter(None, map(find_unity_project, places))):
        from registry.checks.agents import AgentGate, agent_files

        if reading:
            for path in agent_files(root):
                reading(path)
        gates.append(AgentGate(root, project, checks))
    return gates


def required_checks(
    project: Project,
    reading: Reading = lambda path: None,
    read_content: ContentReader | None = None,
    fallback: Iterable[BackendPlugin] = (),
    checks: Sequence[ModelCheck] | None = None,
) -> dict[str, Required]:
    """Return the default suites, models and apps that apply to each backend in the manifest.

    ``reading`` hears of each of the project's files just before it is read. One that cannot be
    read raises ``InputError``. ``read_content`` takes the place of ``content_of``. The
    ``fallback`` backends count if the manifest names none. ``checks`` are the ``required_models``,
    if they are at hand.
    """
    plugins = named_backends(project) or list(fallback)
    if not plugins:
        return {}
    cases = [(case.name, case.content) for case in select_cases(())]
    read_content = read_content or content_of
    if checks is None:
        checks = required_models(project, reading)
    models = [(check, read_content(check, reading)) for check in checks]
    apps = [(app, content_of_app(app, reading)) for app in manifest_apps(project)]
    by_backend = {}
    for plugin in plugins:
        options = plugin.configure(project.options(plugin.name))
        applying = [
            (check.subject, content) for check, content in models if _applies(check, plugin)
        ]
        applying += [(app.subject, content) for app, content in apps if app.applies_to(plugin)]
        required: Required = {}
        for subject, content in cases + applying:
            required.setdefault(subject, set()).add(fingerprint(plugin, options, content))
        by_backend[plugin.name] = required
    return by_backend


def listed_subjects(project: Project, checks: Iterable[ModelCheck]) -> dict[str, Kind]:
    """Return the kind of each of those models and the manifest's apps, by what results call it."""
    kinds: dict[str, Kind] = {check.subject: "model" for check in checks}
    for app in manifest_apps(project):
        kinds[app.subject] = "app"
    return kinds


def named_backends(project: Project) -> list[BackendPlugin]:
    """List the backends in ``[backends]`` and those that an entry names, but for static ones."""
    targets = project.targets
    for check in manifest_checks(project):
        targets += check.backends
    for app in manifest_apps(project):
        targets += app.backends
    names = dict.fromkeys(map(backend_name, targets))
    return list(filter(None, map(installed().runnable, names)))


def content_of(check: ModelCheck, reading: Callable[[Path], object] = lambda path: None) -> str:
    """Work out the ``content`` that a model's subject would have, without preparing it."""
    for path in files_of(check):
        reading(path)
    require_current(Path(check.path), reading)
    side_files = format_of(check.path).read(Path(check.path)).model.side_files
    for path in side_files:
        reading(path)
    return model_content(request_digest(check), Path(check.path), side_files)


def content_of_app(app: AppCheck, reading: Callable[[Path], object] = lambda path: None) -> str:
    """Hash an app's command, requirements and code as they are now."""
    from registry.apps.content import app_content, file_digests

    return app_content(app, file_digests(app, reading))


def _applies(check: ModelCheck, plugin: BackendPlugin) -> bool:
    # A target's specifier does not excuse other releases: they are just unchecked.
    is_named = not check.backends or plugin.name in map(backend_name, check.backends)
    return is_named and check.format in plugin.formats
