"""What to install: each backend's newest safe release, and the requirements of its pin."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import Requirement
from packaging.version import Version

from registry.checks.pins import safe_versions, trial_of
from registry.checks.specifiers import pin_requirements, specifier
from registry.checks.status import Tried, good_releases, installable_together, latest_by_install
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.project.lock import DEFAULT_INDEX
from registry.project.project import Project
from registry.results.merging import is_experiment, is_stale, nameable_versions
from registry.results.result import Result
from registry.support.wording import abridged

KnownVersions = Callable[[str], Collection[Version] | None]
"""Returns the versions of a backend that may exist, or None if its index gave no answer."""
_MOST_NAMES = 5


@dataclass
class Answer:
    """One backend's answer to "which release do I install?"."""

    backend: str
    status: Literal["safe", "failed", "unchecked"]
    """``failed`` means that every release has a failure."""
    newest: str = ""
    """The newest release that ``requirements`` admit."""
    others: list[str] = field(default_factory=list)
    """The other safe releases."""
    requirements: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    platforms: list[str] = field(default_factory=list)
    """Where the backend was checked."""


def find_answers(
    results: Sequence[Result], past: Sequence[Result], project: Project, known_of: KnownVersions
) -> list[Answer]:
    """Answer for each backend, going by the results that are not experiments.

    ``past`` holds the runs behind them, under every Python, since each may need other bounds.
    """
    deciding = [result for result in results if not (is_experiment(result) or result.static)]
    safe = safe_versions(deciding)
    trials = _trials(deciding, past, safe)
    together = installable_together(trials)

    answers = []
    for backend in sorted(safe):
        own = [result for result in deciding if result.backend == backend]
        plugin = installed().runnable(backend)
        if not safe[backend]:
            answer = _without_safe_release(backend, own)
        elif plugin is None:
            *others, newest = map(str, safe[backend])
            note = "Its plugin is not installed here, so the package to install is not known."
            answer = Answer(backend, "safe", newest, others, notes=[note])
        else:
            tried = _of_backend(together, backend)
            tried = tried or installable_together(_of_backend(trials, backend))
            answer = _with_pin(plugin, safe[backend], tried, own, known_of(backend))
            answer.notes += _setup_notes(plugin, own, project)
        answer.platforms = sorted({result.platform for result in own if result.platform})
        answer.notes += _partial_notes(answer, own)
        answer.notes += _experiment_notes(answer, results)
        answers.append(answer)
    return answers


def _of_backend(trials: Sequence[Tried], backend: str) -> list[Tried]:
    return [tried for tried in trials if tried.backend == backend]


def _trials(
    deciding: Sequence[Result], past: Sequence[Result], safe: dict[str, list[Version]]
) -> list[Tried]:
    """Find the installs of safe releases that passed beside today's packages too, newest first."""
    asked: dict[tuple[str, str, str], set[str]] = {}
    for result in deciding:
        place = result.backend, result.version, result.platform
        asked.setdefault(place, set()).add(result.fingerprint)
    runs: dict[str, list[Result]] = {}
    for result in past:
        if result.fingerprint in asked.get((result.backend, result.version, result.platform), ()):
            runs.setdefault(result.backend, []).append(result)

    trials = []
    for backend in filter(installed().runnable, runs):
        for install, found in latest_by_install(runs[backend]).items():
            is_safe = any(name in safe[backend] for name in nameable_versions([install.version]))
            ran = {result.fingerprint for result in found}
            if is_safe and ran == asked[backend, install.version, install.platform]:
                tried = trial_of(found)
                if tried and tried.pythons:
                    trials.append(tried)
    return sorted(trials, key=lambda tried: Version(tried.version), reverse=True)


def _with_pin(
    plugin: BackendPlugin,
    safe: Sequence[Version],
    tried: Sequence[Tried],
    results: Sequence[Result],
    listed: Collection[Version] | None,
) -> Answer:
    """Spell the pin, or the newest safe release alone if none has had its trial."""
    known = {*nameable_versions(result.version for result in results), *(listed or ())}
    notes = []
    if tried and listed is None:
        tried = [install for install in tried if install.version == tried[0].version]
    if tried:
        requirements = pin_requirements(plugin.project, tried, known)
    else:
        requirements = [plugin.project + specifier(safe[-1:], known)]
        requirements += plugin.bounds_of(str(safe[-1]))
        notes.append(
            "It has not been run beside the packages that an installer would choose today, so it "
            "may need other bounds. `registry check` finds out."
        )

    admitted: list[Version] = []
    for requirement in map(Requirement, requirements):
        if requirement.name == plugin.project:
            admitted += requirement.specifier.filter(safe)
    newest = max(admitted)
    if newer := [str(version) for version in safe if version > newest]:
        notes.append(
            f"{', '.join(newer)} passed too, but cannot be pinned: a pin takes only final releases "
            "that `registry check` has run beside today's packages."
        )
    if listed is None and len(safe) > 1:
        notes.append("The index gave no list of releases, so the line names just this one.")
    older = [str(version) for version in safe if version < newest]
    return Answer(plugin.name, "safe", str(newest), older, requirements, notes)


def _without_safe_release(backend: str, results: Sequence[Result]) -> Answer:
    failed = {result.version for result in results if result.status == "failed"}
    undecided = [result for result in results if result.version not in failed]
    if not undecided:
        return Answer(backend, "failed", notes=["Every release that was checked has a failure."])
    if stale := _names(list(filter(is_stale, undecided))):
        note = f"Changed since the last check: {stale}. Run `registry check`."
    elif unchecked := _names([result for result in undecided if result.status == "unavailable"]):
        note = f"Not checked on every release: {unchecked}. Run `registry check`."
    else:
        note = "No release has passed all that the others were asked, on every platform."
    return Answer(backend, "unchecked", notes=[note])


def _setup_notes(plugin: BackendPlugin, results: Sequence[Result], project: Project) -> list[str]:
    """Say what the install line leaves out: the options, and the index."""
    notes = []
    # Even a GPU build runs on the CPU unless an option says otherwise.
    usual = {} if plugin.name in installed().variants else plugin.configure({})
    options = set()
    for result in results:
        for name, value in result.options.items():
            if value not in (usual.get(name), ""):
                options.add(f"{name}={value}")
    if options:
        notes.append(f"It was checked with `{', '.join(sorted(options))}`.")
    alias = project.index_of(plugin.name)
    if alias != DEFAULT_INDEX:
        notes.append(f"It was checked as the index `{alias}` has it, so install it from there.")
    return notes


def _partial_notes(answer: Answer, results: Sequence[Result]) -> list[str]:
    """Name each platform that ran fewer checks than the others, or that has newer good releases."""
    by_platform: dict[str, list[Result]] = {}
    for result in results:
        by_platform.setdefault(result.platform or "an unknown platform", []).append(result)
    if len(by_platform) == 1:
        return []
    notes = []
    failed = {result.version for result in results if result.status == "failed"}
    for platform, found in sorted(by_platform.items()):
        ran = {result.subject for result in found}
        if lacking := _names([result for result in results if result.subject not in ran]):
            notes.append(f"Never run on {platform}: {lacking}.")
            continue
        good = nameable_versions(set(good_releases(found)) - failed)
        if good and (not answer.newest or good[-1] > Version(answer.newest)):
            notes.append(f"{good[-1]} passed on {platform}, but was not checked on every platform.")
    return notes


def _experiment_notes(answer: Answer, results: Sequence[Result]) -> list[str]:
    failures = []
    for result in filter(is_experiment, results):
        is_newest = (result.backend, result.version) == (answer.backend, answer.newest)
        if is_newest and result.status == "failed":
            failures.append(result)
    return [f"It fails in an experiment below: {_names(failures)}."] if failures else []


def _names(results: Sequence[Result]) -> str:
    """Name the first few subjects, with suites' cases last."""
    ordered = sorted(results, key=lambda result: result.kind == "case")
    return abridged(list(dict.fromkeys(result.subject for result in ordered)), _MOST_NAMES)
