"""A project's recorded results as a report shows them, given its files as they are now."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_subject, select_cases
from registry.checks.current import Fingerprints, current_fingerprints, model_subject
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.request import ModelCheck, check_from_entry, manifest_checks
from registry.checks.standing import gaps, latest_by_install, subjects_answered
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.packages.python.versions import parse_target, split_target
from registry.results.expectations import all_expectations, apply_expectations
from registry.results.merging import as_stale, gravity, setup_of
from registry.results.result import Result
from registry.support.observer import Observer


def standing_results(
    recorded: Sequence[Result], project: Project, observer: Observer
) -> list[Result]:
    """The latest for each subject, release, platform and options; ``recorded`` is oldest first.

    Results for the files as they are now come before any others, so undoing an edit brings them
    back. If there are none, the latest is marked stale.
    """
    if not recorded:
        return []
    now = _Now(project, observer)
    histories = defaultdict(list)
    for result in recorded:
        for each in now.named(now.judged(result)):
            histories[setup_of(each), each.version, each.subject].append(each)
    results, gone = [], {}
    for history in histories.values():
        latest = history[-1]
        history = [x for x in history if not now.is_replaced(x)]
        if now.is_listed(latest):
            # A model that is listed twice has two results.
            wanted = now.asked[latest.backend][latest.subject]
            standing = [x for each in sorted(wanted) for x in _deciding(history, each)]
            standing += [latest] if not latest.fingerprint else []
        elif now.is_gone(latest):
            if not latest.detail.get("imported"):
                gone[latest.subject] = "file" if latest.kind == "model" else "case"
                continue
            standing = [latest]
        else:
            holding = [x for x in history if now.still_holds(x)]
            standing = _deciding(holding, holding[-1].fingerprint) if holding else []
        results += standing or [as_stale(latest)]
    for subject, noun in gone.items():
        observer.note(f"{subject} is left out, since there is no such {noun} now")
    return _without_leftovers([*results, *_unchecked_models(results, now)], now, observer)


def _deciding(history: Iterable[Result], wanted: str) -> list[Result]:
    """The latest with that fingerprint, unless one under another Python is worse."""
    installs = latest_by_install(x for x in history if x.fingerprint == wanted)
    in_order = sorted(installs.items(), key=lambda item: item[1][0].checked)
    by_python = {install.python: result for install, (result,) in in_order}
    return sorted(by_python.values(), key=lambda x: (gravity(x), x.checked))[-1:]


class _Now:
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
        return apply_expectations(replace(result, expected=False, reason=None), self._expectations)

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
            is_named = result.subject in names or (is_outside and not names)
            names = [result.subject] if is_named else names[:1] or [check.subject]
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
        targets = (x for check in manifest_checks(self._project) for x in check.backends)
        own = (x for x in targets if split_target(x)[0] == result.backend and split_target(x)[1])
        return (
            any(backend == result.backend for backend, _ in self._locked)
            and (result.backend, result.version) not in self._locked
            and not any(parse_target(x).names(result.backend, result.version) for x in own)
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
            cases = self._cases(result.subject.partition("/")[0])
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
            subject = self._cases(result.subject.partition("/")[0]).get(result.subject)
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


def _unchecked_models(results: Sequence[Result], now: _Now) -> Iterator[Result]:
    """No release is safe while a model in the manifest has not been run on it."""
    stale = {(setup_of(x), x.version, x.subject) for x in results if x.verdict == "unavailable"}
    for backend, asked in now.asked.items():
        own = [x for x in results if x.backend == backend and now.has_own_options(x)]
        models = {subject: asked[subject] for subject in sorted(now.models & asked.keys())}
        for gap in gaps(own, models, models):
            if (setup_of(gap), gap.version, gap.subject) not in stale:
                yield gap


def _without_leftovers(results: Sequence[Result], now: _Now, observer: Observer) -> list[Result]:
    """No check will fill the gaps of a release that the manifest has dropped. Failures stay."""
    lacking = {(x.backend, x.version): x for x in results if x.verdict == "unavailable"}
    left = [release for release, result in lacking.items() if now.is_dropped(result)]
    if left:
        listed = ", ".join(map(" ".join, left))
        observer.note(f"left out, since the lock does not have them and they are stale: {listed}")
    return [x for x in results if (x.backend, x.version) not in left or x.status == "failed"]
