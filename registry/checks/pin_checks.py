"""What else must be checked before the pin may change, since it is the whole project's."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from registry.checks.models import Selection
from registry.checks.pin_file import entry_text, read_pin
from registry.checks.required import agent_gates
from registry.errors import InputError
from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.hooks.loading import installed
from registry.packages.python.constraints import CONSTRAINTS
from registry.project.app_check import manifest_apps
from registry.project.model_check import (
    ModelCheck,
    backend_name,
    check_from_entry,
    entry_of,
    files_of,
    manifest_checks,
)
from registry.project.project import Project


def require_every_model(checks: Sequence[ModelCheck], project: Project) -> None:
    """Refuse to pin for some of the manifest's models, since the pin is the whole project's."""
    paths = {Path(check.path).resolve() for check in checks}
    left_out = []
    for check in checks:
        for target in check.backends or project.targets:
            for listed in listed_checks(project, backend_name(target)):
                if Path(listed.path).resolve() not in paths:
                    left_out.append(listed.subject)
    if left_out:
        names = ", ".join(dict.fromkeys(left_out))
        raise InputError(
            f"--pin would speak for models that are not being checked: {names}",
            hint="Name no model, to check all that the manifest lists.",
        )


def require_no_apps(selection: Selection, project: Project) -> None:
    """Refuse to pin for models alone, if the manifest has an app that uses their backend."""
    for app in manifest_apps(project):
        for _, releases in selection:
            if any(app.applies_to(release.plugin) for release in releases):
                raise InputError(
                    f"--pin would speak for an app that is not being run: {app.subject}",
                    hint="Use `registry check --pin`, which runs it too.",
                )


def listed_checks(project: Project, backend: str) -> list[ModelCheck]:
    """Return the manifest's models that apply to a backend, or to another of its family."""
    family_name, listed = installed().family_name, []
    for check in manifest_checks(project):
        families = [
            family_name(backend_name(target)) for target in check.backends or project.targets
        ]
        if not families or family_name(backend) in families:
            listed.append(check)
    return listed


def with_project_options(releases: Sequence[Release], executor: Executor) -> list[Release]:
    """Add each release with the project's own options, where the command line gives others."""
    found = list(releases)
    for release in releases:
        usual = release.plugin.configure(executor.project.options(release.plugin.name))
        if usual != release.options:
            original = release.original and replace(release.original, options=usual)
            found.append(replace(release, options=usual, original=original, others=()))
            given = []
            for name in {**release.options, **usual}:
                if release.options.get(name) != usual.get(name):
                    given.append(f"{name}={release.options.get(name, '')}")
            executor.settings.observer.warn(
                f"the pin must also hold without {', '.join(given)}; to pin with it alone, set it "
                "in registry.toml and in production"
            )
    return list(dict.fromkeys(found))


def with_pinned_models(
    selection: Selection, executor: Executor, others: Sequence[Release] = ()
) -> Selection:
    """Add each model as the project asks for it, Unity agents' models, and those pinned before.

    ``others`` are the releases that only the suites may run on.
    """
    project, by_entry, releases = executor.project, {}, list(others)
    for check, chosen in selection:
        releases += chosen
        key = _entry(check, project), tuple(check.backends)
        by_entry[key] = check, with_project_options(chosen, executor)
    agents_models = []
    for gate in agent_gates(project, manifest_checks(project)):
        agents_models += gate.unlisted_models()
    for backend in dict.fromkeys(release.plugin.name for release in releases):
        own = [release for release in releases if release.plugin.name == backend]
        given = [check for check, chosen in selection if not set(own).isdisjoint(chosen)]
        covered = {_entry(check, project) for check in given}
        for check in [
            *_as_the_project_asks(given, backend, executor),
            *[check for check in agents_models if backend in map(backend_name, check.backends)],
            *_earlier(backend, executor),
        ]:
            entry = _entry(check, project)
            if entry not in covered and check.format in own[0].plugin.formats:
                covered.add(entry)
                added = replace(check, backends=(backend,))
                by_entry[entry, (backend,)] = added, with_project_options(own, executor)
    return list(by_entry.values())


def _as_the_project_asks(
    given: Sequence[ModelCheck], backend: str, executor: Executor
) -> Iterator[ModelCheck]:
    """Yield each model's entries in the manifest, or else the model with default tolerances."""
    listed = listed_checks(executor.project, backend)
    for check in given:
        path = Path(check.path).resolve()
        entries = [entry for entry in listed if Path(entry.path).resolve() == path]
        entries = entries or [replace(check, rtol=None, atol=None)]
        asked = [_entry(entry, executor.project) for entry in entries]
        if _entry(check, executor.project) not in asked:
            executor.settings.observer.warn(
                f"the pin must also hold for {check.subject} without the options given here; to "
                "pin with them alone, put them in registry.toml"
            )
        yield from entries


def _earlier(backend: str, executor: Executor) -> Iterator[ModelCheck]:
    """Yield the models that the pin names, where their files are still there."""
    project = executor.project
    listed = {Path(check.path).resolve() for check in listed_checks(project, backend)}
    for subject in read_pin(project, backend).subjects:
        with suppress(ValueError, RecursionError):
            check = check_from_entry(json.loads(subject), project.root)
            if Path(check.path).resolve() not in listed and all(map(Path.exists, files_of(check))):
                executor.settings.observer.note(
                    f"the pin holds for {check.subject}, until its line in {CONSTRAINTS} is deleted"
                )
                yield check


def _entry(check: ModelCheck, project: Project) -> str:
    return entry_text(entry_of(replace(check, backends=()), project.root))
