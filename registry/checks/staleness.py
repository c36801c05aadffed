"""Compare one recorded result with the project as it is now."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from registry.checks.required import (
    ContentReader,
    Reading,
    Required,
    content_of,
    content_of_app,
    listed_subjects,
    required_checks,
    required_models,
)
from registry.checks.status import required_subjects
from registry.errors import InputError
from registry.execution.fingerprints import fingerprint
from registry.hooks.loading import installed
from registry.project.app_check import manifest_apps
from registry.project.model_check import ModelCheck, check_from_entry, manifest_checks
from registry.project.project import Project
from registry.project.targets import parse_versions, split_target
from registry.results.expectations import all_expectations, apply_expectations
from registry.results.result import Result, suite_of
from registry.suites.catalogue import select_cases
from registry.support.observer import Observer


class CurrentProject:
    """Reads a project's files once, and then answers questions about any number of results."""

    def __init__(
        self,
        project: Project,
        observer: Observer,
        reading: Reading = lambda path: None,
        read_content: ContentReader = content_of,
        backends: Iterable[str] = (),
    ) -> None:
        """``reading`` hears of each file just before it is read.

        If the manifest lists models and names no backend, it asks for them on ``backends``.
        """
        self._project, self._checks = project, manifest_checks(project)
        # If the agents cannot be read, this is tried again below, where the error is reported.
        checks = None
        with suppress(InputError):
            self._checks = checks = required_models(project, reading)
        self._reading, self._read_model = reading, read_content
        self._paths = {check.subject: os.path.realpath(check.path) for check in self._checks}
        self.models = set(self._paths)
        self.kinds = listed_subjects(project, self._checks)
        self._apps = {app.subject: app for app in manifest_apps(project)}
        self._content_of_app = cache(partial(content_of_app, reading=reading))
        self._expectations = all_expectations(project)
        self._locked = _locked_wheels(project)
        self._check_of = cache(self._read_request)
        self._content_of = cache(self._read_content)
        self._cases_of = cache(_case_contents)
        self.required: dict[str, Required] = {}
        self.unreadable: list[InputError] = []
        self._is_readable = True
        fallback = filter(None, map(installed().runnable, backends if self.kinds else ()))
        try:
            self.required = required_checks(
                project, reading, self._listed_content, fallback, checks
            )
            for error in self.unreadable:
                observer.warn(f"a model counts as stale: {error}")
        except InputError as error:
            self.unreadable.append(error)
            observer.warn(f"the manifest's models count as stale: {error}")
            self._is_readable = False

    def with_expectations(self, result: Result) -> Result:
        """Apply today's expected failures, unless the result may be another project's."""
        if result.kind != "case" or (result.detail.get("imported") and not self.is_listed(result)):
            return result
        return apply_expectations(result, self._expectations)

    def renamed(self, result: Result) -> list[Result]:
        """Give a model's result its names in the manifest, or else its path from the root."""
        if result.kind != "model":
            return [result]
        names = required_subjects(result, self.required.get(result.backend, {}))
        check = self._check_of(_request(result))
        if check and not (names or result.detail.get("imported")):
            path = os.path.realpath(check.path)
            names = [name for name, listed in self._paths.items() if listed == path]
            is_outside = check.subject.startswith("../") and Path(result.subject).is_absolute()
            if result.subject in names or (is_outside and not names):
                return [result]
            names = names[:1] or [check.subject]
        return [replace(result, subject=name) for name in names] or [result]

    def is_up_to_date(self, result: Result) -> bool:
        """Return True if nothing that a check outside the manifest was made from has changed."""
        plugin = installed().runnable(result.backend)
        if result.static or not (result.fingerprint and plugin):
            return True
        if result.kind == "case":
            content = self._cases_of(suite_of(result.subject)).get(result.subject)
            if content is None:
                return True  # Its suite is not installed here.
        elif result.kind == "app":
            app = self._apps.get(result.subject)
            content = self._content_of_app(app) if app else None
        elif result.subject in self.models and not self._is_readable:
            return False
        else:
            content = self._content_of(_request(result))
        return bool(content and fingerprint(plugin, result.options, content) == result.fingerprint)

    def is_listed(self, result: Result) -> bool:
        """Return True if the manifest describes this check."""
        return self.has_manifest_options(result) and result.subject in self.required[result.backend]

    def has_manifest_options(self, result: Result) -> bool:
        if result.backend not in self.required or result.static:
            return False
        plugin = installed().backend(result.backend)
        return result.options == plugin.configure(self._project.options(result.backend))

    def is_release_dropped(self, result: Result) -> bool:
        """Return True if the lock has its backend, and the manifest no longer means its release."""
        locked = [version for backend, version in self._locked if backend == result.backend]
        if not locked or result.version in locked:
            return False
        for check in self._checks:
            for backend, versions in map(split_target, check.backends):
                is_named = backend == result.backend and versions
                if is_named and parse_versions(versions).admits(result.version):
                    return False
        return True

    def has_other_wheels(self, result: Result) -> bool:
        """Return True if the lock now has other wheels for its release, as after a rebuild."""
        locked = self._locked.get((result.backend, result.version))
        is_known = result.wheels and not result.detail.get("imported")
        return bool(is_known and locked and locked.isdisjoint(result.wheels))

    def is_subject_gone(self, result: Result) -> bool:
        if result.kind == "case":
            cases = self._cases_of(suite_of(result.subject))
            return bool(cases) and result.subject not in cases
        if result.kind == "app":
            return result.subject not in self._apps
        self._reading(self._project.root / result.subject)
        is_there = os.path.exists(self._project.root / result.subject)  # noqa: PTH110 (never raises)
        return not (result.subject in self.models or is_there)

    def _listed_content(self, check: ModelCheck, reading: Reading) -> str:
        """Give a model that cannot be read a content that no result has, so only it is stale."""
        try:
            return self._read_model(check, reading)
        except InputError as error:
            self.unreadable.append(error)
            return f"unreadable {check.subject}"

    def _read_request(self, request: str) -> ModelCheck | None:
        with suppress(ValueError):
            return check_from_entry(json.loads(request), self._project.root)
        return None

    def _read_content(self, request: str) -> str | None:
        with suppress(InputError, OSError, ValueError):
            if check := self._check_of(request):
                return self._read_model(check, self._reading)
        return None


def _locked_wheels(project: Project) -> dict[tuple[str, str], set[str]]:
    try:
        lock = project.lock
    except InputError:
        return {}
    wheels = {}
    for release in lock.releases:
        package = release.package(lock.requests[release.backend].distribution)
        wheels[release.backend, release.version] = set(package.wheels.values())
    return wheels


def _case_contents(suite: str) -> dict[str, str]:
    cases = select_cases([suite]) if suite in installed().suites else []
    return {case.name: case.content for case in cases}


def _request(result: Result) -> str:
    return json.dumps(result.detail.get("request"))
