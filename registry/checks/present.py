"""Hold one recorded result against the project as it is now."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_subject, select_cases
from registry.checks.current import Fingerprints, current_fingerprints, model_subject
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.request import ModelCheck, check_from_entry, manifest_checks
from registry.checks.standing import subjects_answered
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.packages.python.versions import parse_versions, split_target
from registry.results.expectations import all_expectations, apply_expectations
from registry.results.result import Result, suite_of
from registry.support.observer import Observer


class Present:
    def __init__(self, project: Project, observer: Observer) -> None:
        self._project = project
        self._paths = {x.subject: os.path.realpath(x.path) for x in manifest_checks(project)}
        self.models = set(self._paths)
        self._expectations = all_expectations(project)
        self._check, self._subject = cache(self._check_of), cache(self._subject_of)
        self._cases, self._locked = cache(_cases_of), _locked_wheels(project)
        self.asked: dict[str, Fingerprints] = {}
        self._is_readable = True
        try:
            self.asked = current_fingerprints(project)
        except InputError as error:
            observer.warn(f"the manifest's models count as stale: {error}")
            self._is_readable = False

    def judged(self, result: Result) -> Result:
        """By the expected failures as they are now, unless it came from who knows what project."""
        if result.kind != "case" or (result.detail.get("imported") and not self.is_listed(result)):
            return result
        return apply_expectations(result, self._expectations)

    def named(self, result: Result) -> list[Result]:
        """A model is the same model, however and wherever its path was typed."""
        if result.kind != "model":
            return [result]
        names = subjects_answered(result, self.asked.get(result.backend, {}))
        check = self._check(_request(result))
        if check and not (names or result.detail.get("imported")):
            path = os.path.realpath(check.path)
            names = [name for name, own in self._paths.items() if own == path]
            is_outside = check.subject.startswith("../") and Path(result.subject).is_absolute()
            if result.subject in names or (is_outside and not names):
                return [result]
            names = names[:1] or [check.subject]
        return [replace(result, subject=name) for name in names] or [result]

    def _check_of(self, request: str) -> ModelCheck | None:
        with suppress(ValueError):
            return check_from_entry(json.loads(request), self._project.root)
        return None

    def _subject_of(self, request: str) -> Subject | None:
        with suppress(InputError, OSError, ValueError):
            if check := self._check(request):
                return model_subject(check)
        return None

    def is_dropped(self, result: Result) -> bool:
        """Whether the lock has its backend, and yet the manifest no longer means its release."""
        locked = [version for backend, version in self._locked if backend == result.backend]
        if not locked or result.version in locked:
            return False
        targets = (x for check in manifest_checks(self._project) for x in check.backends)
        return not any(
            parse_versions(versions).admits(result.version)
            for backend, versions in map(split_target, targets)
            if backend == result.backend and versions
        )

    def has_own_options(self, result: Result) -> bool:
        if result.backend not in self.asked or result.static:
            return False
        plugin = installed().backend(result.backend)
        return result.options == plugin.configure(self._project.options(result.backend))

    def is_listed(self, result: Result) -> bool:
        """Whether the manifest says what this check is."""
        return self.has_own_options(result) and result.subject in self.asked[result.backend]

    def is_replaced(self, result: Result) -> bool:
        """Whether the lock now has other wheels for its release, as after a candidate's rebuild."""
        locked = self._locked.get((result.backend, result.version))
        is_known = result.wheels and not result.detail.get("imported")
        return bool(is_known and locked and locked.isdisjoint(result.wheels))

    def is_gone(self, result: Result) -> bool:
        if result.kind == "case":
            cases = self._cases(suite_of(result.subject))
            return bool(cases) and result.subject not in cases
        with suppress(OSError):
            return not (
                result.subject in self.models or (self._project.root / result.subject).exists()
            )
        return True

    def still_holds(self, result: Result) -> bool:
        """For a check that the manifest does not describe, its own request does."""
        plugin = installed().backends.get(result.backend)
        if result.static or not (result.fingerprint and plugin):
            return True
        if result.kind == "case":
            subject = self._cases(suite_of(result.subject)).get(result.subject)
            if subject is None:
                return True  # Its suite is not installed here.
        elif result.subject in self.models and not self._is_readable:
            return False
        else:
            subject = self._subject(_request(result))
        candidate = Candidate(plugin, result.version, result.options, None)
        return subject is not None and fingerprint(candidate, subject) == result.fingerprint


def _locked_wheels(project: Project) -> dict[tuple[str, str], set[str]]:
    try:
        lock = project.lock
    except InputError:
        return {}
    return {
        (x.backend, x.version): {*x.package(lock.requests[x.backend].distribution).wheels.values()}
        for x in lock.releases
    }


def _cases_of(suite: str) -> dict[str, Subject]:
    cases = select_cases([suite]) if suite in installed().suites else []
    return {case.subject: case_subject(case) for case in cases}


def _request(result: Result) -> str:
    return json.dumps(result.detail.get("request"))
