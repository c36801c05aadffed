"""Which of a project's recorded results still stand, given its files as they are now."""

import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_subject, select_cases
from registry.checks.current import Fingerprints, current_fingerprints, model_subject
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.request import ModelCheck, manifest_checks
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.project import Project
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
    return [*results, *_unchecked_models(results, now)]


def _deciding(history: Iterable[Result], wanted: str) -> list[Result]:
    """The latest with that fingerprint, unless one under another Python is worse."""
    latest: dict[str, Result] = {}
    for result in (x for x in history if x.fingerprint == wanted):
        # What was seen with --python counts until the release is next run.
        if "" in latest and latest[""].checked <= result.checked:
            del latest[""]
        latest[".".join(result.python.split(".")[:2]) if result.wheels else ""] = result
    return sorted(latest.values(), key=lambda x: (gravity(x), x.checked))[-1:]


class _Now:
    def __init__(self, project: Project, observer: Observer) -> None:
        self._project = project
        self._paths = {x.subject: os.path.realpath(x.path) for x in manifest_checks(project)}
        self.models = set(self._paths)
        self._expectations = all_expectations(project)
        self._subject, self._cases = cache(_subject_of), cache(_cases_of)
        self._names, self._locked = cache(self._names_of), _locked_wheels(project)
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
        asked = self.asked.get(result.backend, {})
        names = [name for name, own in asked.items() if result.fingerprint in own]
        if not names and not result.detail.get("imported"):
            names = self._names(result.subject, _command(result), self._folder(result))
        return [replace(result, subject=name) for name in names] or [result]

    def _names_of(self, subject: str, command: str, folder: Path) -> list[str]:
        """As the manifest has it, or else from the project's root."""
        check = _check_of(command, folder)
        if check is None:
            return []
        path = os.path.realpath(check.path)
        if names := [name for name, own in self._paths.items() if own == path]:
            return [subject] if subject in names else names[:1]
        typed, root = Path(os.path.normpath(check.path)), self._project.root
        if typed != Path(os.path.normpath(folder / subject)):
            return []  # It was given a name.
        return [(typed.relative_to(root) if typed.is_relative_to(root) else typed).as_posix()]

    def _folder(self, result: Result) -> Path:
        return self._project.root / str(result.detail.get("folder", "."))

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
        """For a check that the manifest does not describe, its own command does."""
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
            subject = self._subject(_command(result), self._folder(result))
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


def _command(result: Result) -> str:
    return result.rerun.partition(" --backend ")[0]


def _subject_of(command: str, folder: Path) -> Subject | None:
    """What that ``check-model`` command would check now, if it were run in ``folder``."""
    with suppress(InputError, OSError, ValueError):
        if check := _check_of(command, folder):
            return model_subject(check)
    return None


def _check_of(command: str, folder: Path) -> ModelCheck | None:
    try:
        words = shlex.split(command, posix=sys.platform != "win32")[2:]
        words = [word.strip('"') for word in words] if sys.platform == "win32" else words
        return _parsed(iter(words), folder)
    except (ValueError, StopIteration):
        return None


def _parsed(words: Iterator[str], folder: Path) -> ModelCheck:
    """The reverse of ``ModelCheck.arguments``."""
    values: dict[str, Any] = {"path": folder / next(words), "inputs": [], "expected": []}
    types = {"rtol": float, "atol": float, "samples": int, "seed": int, "baseline": str}
    defaults = {each.name: each.default for each in fields(ModelCheck)}
    for name in (word.removeprefix("--") for word in words):
        if name not in defaults:
            raise ValueError(name)
        if defaults[name] is False:
            values[name] = True
        elif name == "shape":
            key, _, text = next(words).rpartition("=")
            sizes = [*map(int, text.split("x"))]
            values.setdefault(name, {})[key] = sizes if sizes[1:] else sizes[0]
        elif name in ("inputs", "expected"):
            values[name].append(folder / next(words))
        else:
            values[name] = types.get(name, folder.joinpath)(next(words))
    return ModelCheck(**values)


def _unchecked_models(results: Sequence[Result], now: _Now) -> Iterator[Result]:
    """No release is safe while a model in the manifest has not been run on it."""
    releases: dict[object, list[Result]] = defaultdict(list)
    for result in filter(now.has_own_options, results):
        releases[setup_of(result), result.version].append(result)
    for own in releases.values():
        first, seen = own[0], {(x.subject, x.fingerprint) for x in own}
        blank = Result(
            backend=first.backend,
            version=first.version,
            subject="",
            kind="model",
            verdict="unavailable",
            message="a model in the manifest has not been checked on it",
            options=first.options,
            platform=first.platform,
        )
        excused = {x.subject for x in own if x.verdict == "unavailable"}
        for subject in sorted(now.models - excused):
            for each in sorted(now.asked[first.backend].get(subject, ())):
                if (subject, each) not in seen:
                    yield replace(blank, subject=subject, fingerprint=each)
