"""Which of a project's recorded results still stand, given its files as they are now."""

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
from registry.checks.current import Fingerprints, current_fingerprints, model_subject
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.request import ModelCheck, manifest_checks
from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.results.merging import as_stale, setup_of
from registry.results.result import Result
from registry.support.observer import Observer


def standing_results(
    recorded: Iterable[Result], project: Project, observer: Observer
) -> list[Result]:
    """The latest for each subject, release, platform and options; ``recorded`` is oldest first.

    Results for the files as they are now come before any others, so undoing an edit brings them
    back. If there are none, the latest is marked stale.
    """
    histories = defaultdict(list)
    for result in recorded:
        histories[setup_of(result), result.version, result.subject].append(result)
    if not histories:
        return []
    now = _Now(project, observer)
    results = []
    for history in histories.values():
        latest = history[-1]
        if now.is_listed(latest):
            # A model that is listed twice has two results.
            wanted = now.asked[latest.backend][latest.subject]
            standing = [*{x.fingerprint: x for x in history if x.fingerprint in wanted}.values()]
            standing += [latest] if not latest.fingerprint else []
        elif now.is_gone(latest):
            if not latest.detail.get("imported"):
                observer.note(f"{latest.subject} is left out, since there is no such file now")
                continue
            standing = [latest]
        else:
            standing = [x for x in history if now.still_holds(x)][-1:]
        results += standing or [as_stale(latest)]
    return [*results, *_unchecked_models(results, now)]


class _Now:
    def __init__(self, project: Project, observer: Observer) -> None:
        self._project = project
        self._folders = list(dict.fromkeys([project.root, Path.cwd()]))
        self.models = {check.subject for check in manifest_checks(project)}
        self._subject = cache(_subject_of)
        self.asked: dict[str, Fingerprints] = {}
        self._is_readable = True
        try:
            self.asked = current_fingerprints(project)
        except InputError as error:
            observer.warn(f"the manifest's models count as stale: {error}")
            self._is_readable = False

    def has_own_options(self, result: Result) -> bool:
        if result.backend not in self.asked or result.static:
            return False
        plugin = installed().backend(result.backend)
        return result.options == plugin.configure(self._project.options(result.backend))

    def is_listed(self, result: Result) -> bool:
        """Whether the manifest says what this check is."""
        return self.has_own_options(result) and result.subject in self.asked[result.backend]

    def is_gone(self, result: Result) -> bool:
        is_stray = result.kind == "model" and result.subject not in self.models
        with suppress(OSError):
            return is_stray and not any((x / result.subject).exists() for x in self._folders)
        return True

    def still_holds(self, result: Result) -> bool:
        """For a check that the manifest does not describe, its own command does."""
        plugin = installed().backends.get(result.backend)
        if result.kind == "case" or result.static or not (result.fingerprint and plugin):
            return True
        if result.subject in self.models and not self._is_readable:
            return False
        candidate = Candidate(plugin, result.version, result.options, None)
        command = result.rerun.partition(" --backend ")[0]
        subjects = filter(None, (self._subject(command, folder) for folder in self._folders))
        return any(fingerprint(candidate, x) == result.fingerprint for x in subjects)


def _subject_of(command: str, folder: Path) -> Subject | None:
    """What that ``check-model`` command would check now, if it were run in ``folder``."""
    try:
        words = shlex.split(command, posix=sys.platform != "win32")[2:]
        words = [word.strip('"') for word in words] if sys.platform == "win32" else words
        return model_subject(_parsed(iter(words), folder))
    except (InputError, OSError, ValueError, StopIteration):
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
