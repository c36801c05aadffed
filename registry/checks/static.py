"""Verdicts from what a backend documents. Nothing runs, so they are never cached or recorded."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from registry.checks.subjects import ModelSubject
from registry.errors import UnavailableError, VerdictError
from registry.execution.executor import Executor
from registry.execution.releases import Release
from registry.hooks.backends import StaticBackend, StaticRelease, StaticTarget
from registry.hooks.loading import installed
from registry.project.model_check import backend_name
from registry.project.targets import split_target
from registry.results.result import Evidence, Result
from registry.support.findings import Finding

ORACLE = "its documentation"


def is_static(target: str) -> bool:
    return backend_name(target) in installed().static_backends


def running_releases(targets: Sequence[str], executor: Executor) -> list[Release]:
    """Return the releases of the targets that are not static."""
    plugins, settings = installed(), executor.settings
    statics = [plugins.static_backends[backend_name(text)] for text in filter(is_static, targets)]
    options = {}
    for name, value in settings.options.items():
        is_for_static = any(backend.has_option(name) for backend in statics)
        if not is_for_static or any(
            plugin.has_option(name) for plugin in plugins.backends.values()
        ):
            options[name] = value
    others = [target for target in targets if not is_static(target)]
    if statics and not others:
        statics[0].configure(options)  # This raises for an option that nothing takes.
    return executor.releases(others, replace(settings, options=options))


def judge_statically(
    subject: ModelSubject, executor: Executor
) -> tuple[list[Result], list[Finding]]:
    """Judge a model on each release of its static targets."""
    if subject.facts is None:
        return [], []
    by_backend: dict[str, dict[str, tuple[StaticRelease, StaticTarget]]] = {}
    for text in filter(is_static, subject.check.backends):
        backend = installed().static_backends[backend_name(text)]
        target = _target(backend, split_target(text)[1], subject, executor)
        for release in backend.releases(target):
            by_backend.setdefault(backend.name, {})[release.version] = release, target

    results, findings = [], []
    for name, releases in by_backend.items():
        for release, target in releases.values():
            verdict, message = "pass", "nothing in its documentation rules the model out"
            detail = Evidence()
            try:
                for rule, warning in release.judge(subject.facts).items():
                    findings.append(subject.check.warning(rule, warning))
            except VerdictError as error:
                verdict, message = error.verdict, error.message
                detail = cast(Evidence, error.detail)
            except UnavailableError as error:
                verdict, message = "unavailable", str(error)
            if release.caveat:
                message += f" ({release.caveat})"
                note = Finding("undocumented-release", "note", subject.name, None, release.caveat)
                findings.append(note)
            result = Result(
                backend=name,
                version=release.version,
                subject=subject.name,
                kind="model",
                verdict=verdict,
                message=f"static check: {message}",
                oracle=ORACLE,
                operators=subject.operators,
                static=True,
                detail=detail,
                options=target.options,
            )
            results.append(result)
    return results, list(dict.fromkeys(findings))


def _target(
    backend: StaticBackend, versions: str, subject: ModelSubject, executor: Executor
) -> StaticTarget:
    """Describe what is asked for. A bare name means what the manifest asks for, if anything."""
    project, settings = executor.project, executor.settings
    pick = settings.pick or "all"
    entry = project.manifest.backends.get(backend.name) if project.manifest else None
    if entry and not versions:
        versions, pick = entry.versions, settings.pick or entry.pick
    options = backend.overridden(project.options(backend.name), settings.options)
    return StaticTarget(
        versions=versions,
        pick=pick,
        options=backend.keywords(backend.overridden(options, subject.options)),
        folders=[Path(subject.check.path).absolute().parent, Path(settings.directory)],
    )
