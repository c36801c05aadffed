"""``check_app``: on which releases does the project's own command pass?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from registry.checks.apps import run_app
from registry.checks.history import save_history
from registry.checks.pins import safe_requirements
from registry.errors import InputError
from registry.execution.releases import every_install
from registry.execution.run import open_executor
from registry.hooks.loading import installed
from registry.project.app_check import AppCheck, manifest_apps
from registry.project.model_check import File
from registry.project.project import Project, find_project
from registry.project.settings import Settings
from registry.project.targets import split_target
from registry.results.report import Report


def check_app(
    command: Sequence[str] = (),
    *,
    backends: Iterable[str] = (),
    requirements: Iterable[File] = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    app: str | None = None,
    timeout: float | None = None,
    settings: Settings | None = None,
) -> Report:
    """Run a command in the project's own environment, built once for each release.

    It runs in ``settings.directory``. Without a command, the manifest's ``[[apps]]`` run, or the
    one that ``app`` names. ``timeout`` is in seconds, for each run.
    """
    settings, given = settings or Settings(), list(backends)
    if isinstance(command, str) or isinstance(requirements, str) or isinstance(backends, str):
        raise InputError("the command, backends and requirements must be lists")
    if settings.python or settings.scheduler or settings.options:
        raise InputError("an app takes no python, scheduler or options: it sets itself up, here")
    project = find_project(settings.directory)
    asked = AppCheck(
        command=tuple(command),
        folder=Path(settings.directory).resolve(),
        requirements=tuple(Path(file).absolute() for file in requirements),
        extras=tuple(extras),
        groups=tuple(groups),
    )
    apps = _chosen_apps(asked, app, project)
    if timeout is not None:
        Settings(timeout=timeout)  # This raises for one that makes no sense.
        apps = [replace(chosen, timeout=timeout) for chosen in apps]

    results, findings = [], []
    with open_executor(project, settings) as executor:
        for chosen in apps:
            releases = every_install(executor.releases(_targets(chosen, given, project)))
            if not releases:
                continue
            runs, warnings = run_app(chosen, releases, executor, keep_pythons=bool(project.pythons))
            if chosen.is_listed:
                save_history(project, {}, runs, settings.observer)
            results += runs
            findings += warnings
    return Report(results, safe_requirements(results, executor), findings)


def _chosen_apps(asked: AppCheck, name: str | None, project: Project) -> list[AppCheck]:
    """Return the manifest's apps that are meant, or else the one that was described."""
    listed = manifest_apps(project)
    is_described = bool(asked.requirements or asked.extras or asked.groups)
    if asked.command and name is not None:
        raise InputError("give a command or --app, not both")
    if asked.command:
        same = [app for app in listed if (app.command, app.folder) == (asked.command, asked.folder)]
        return same if same and not is_described else [asked]
    if is_described or not listed:
        raise InputError(
            "no command to run",
            hint="Give it last, as in `-- pytest`, or list [[apps]] in registry.toml.",
        )
    named = [app for app in listed if name in (None, app.subject)]
    if not named:
        raise InputError(
            f"there is no app called {name!r}",
            file=project.manifest_path,
            hint=f"The apps are: {', '.join(app.subject for app in listed)}.",
        )
    return named


def _targets(app: AppCheck, given: Sequence[str], project: Project) -> list[str]:
    """Return those of the given targets that the app uses, or else of the manifest's."""
    targets = []
    for target in given or dict.fromkeys([*project.targets, *app.backends]):
        name = split_target(target)[0]
        plugin = installed().backend(name) if given else installed().runnable(name)
        if plugin and app.applies_to(plugin):
            targets.append(target)
    if not targets and not (given and app.backends):
        raise InputError(
            f"no backend to run {app.subject} on", hint="Name one, as in --backend 'onnx>=1.18'."
        )
    return targets
