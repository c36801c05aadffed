"""From results to the requirement that admits the good releases, and to the project's pin."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from registry.checks.history import standing_failures
from registry.checks.pin_checks import listed_checks
from registry.checks.pin_file import (
    SUITES,
    UNNAMED,
    Pin,
    entry_text,
    pinned_backends,
    read_pin,
    write_constraints,
)
from registry.checks.specifiers import pin_requirements, specifier
from registry.checks.status import (
    Tried,
    good_releases,
    install_of,
    installable_together,
    tried_today,
)
from registry.errors import RegistryError
from registry.execution.executor import Executor
from registry.hooks.loading import installed
from registry.packages.python.constraints import CONSTRAINTS, PYTHONS, name_in
from registry.packages.python.published import published_versions
from registry.packages.python.wheels import python_specifier
from registry.project.project import Project
from registry.results import history
from registry.results.merging import nameable_versions
from registry.results.result import Result, Today
from registry.results.store import Store
from registry.support.findings import Finding
from registry.support.paths import shown_path


def safe_versions(results: Sequence[Result]) -> dict[str, list[Version]]:
    """Return each backend's good releases, in order."""
    safe = {}
    for backend in dict.fromkeys(result.backend for result in results if not result.static):
        good = good_releases([result for result in results if result.backend == backend])
        safe[backend] = nameable_versions(good)
    return safe


def safe_requirements(results: Sequence[Result], executor: Executor) -> dict[str, str | None]:
    """Return a requirement for each backend's good releases, or None if it has none."""
    requirements: dict[str, str | None] = {}
    for backend, safe in safe_versions(results).items():
        # Results from another machine may be for a plugin that is not installed here.
        plugin = installed().runnable(backend)
        requirements[backend] = None
        if safe:
            known, is_whole = known_versions(backend, results, executor, ask=len(safe) > 1)
            spelled = specifier(safe if is_whole else safe[-1:], known)
            requirements[backend] = (plugin.project if plugin else "") + spelled
    return requirements


def write_pins(results: Sequence[Result], executor: Executor) -> tuple[Path | None, list[Finding]]:
    """Write the project's constraints file. Return its path, if anything was pinned."""
    project, warn = executor.project, executor.settings.observer.warn
    path, safe = project.root / CONSTRAINTS, safe_versions(results)
    if not safe and any(result.static for result in results):
        warn("nothing is pinned: static verdicts verify no release")

    lines, findings = [], []
    pinnable = _pinnable(results, safe, executor)
    for backend, versions in safe.items():
        if not versions:
            warn(f"no {backend} release is safe, so its pin is left as it was")
            continue
        pin = _new_pin(
            backend,
            [install for install in pinnable if install.backend == backend],
            results,
            executor,
        )
        refusal = f"no safe {backend} release can be pinned, so its pin is left as it was"
        if pin:
            refusal = _untried_bounds(backend, pin, safe, project)
        if pin and not refusal:
            lines += pin.lines(backend)
        else:
            findings.append(Finding("nothing-pinned", "error", shown_path(path), None, refusal))
    if lines:
        write_constraints(path, lines)
    return (path if lines else None), findings


def _untried_bounds(backend: str, pin: Pin, checked: Collection[str], project: Project) -> str:
    """Return a refusal if a new bound would hold for a pinned backend that never ran within it."""
    name = installed().backend(backend).project
    others = [other for other in pinned_backends(project) if other not in checked]
    earlier = read_pin(project, backend).requirements
    bounds = [line for line in pin.requirements if name_in(line) != name and line not in earlier]
    if not (others and bounds):
        return ""
    return (
        f"{backend} is not pinned: {' and '.join(bounds)} would hold for {' and '.join(others)} "
        "too, which this run did not check; pin them in one run, with a --backend for each"
    )


def _pinnable(
    results: Sequence[Result], safe: Mapping[str, Sequence[Version]], executor: Executor
) -> list[Tried]:
    """Keep the safe releases that have failed nowhere else, and that can share one pin."""
    observer = executor.settings.observer
    warn = observer.warn
    by_install: dict[object, list[Result]] = {}
    for result in results:
        good = safe.get(result.backend, ())
        if any(version in good for version in nameable_versions([result.version])):
            by_install.setdefault(install_of(result), []).append(result)
    tried = list(filter(None, map(trial_of, by_install.values())))

    left_out = set()
    for failure in standing_failures(executor.project, by_install.values(), observer):
        left_out.add((failure.backend, failure.version))
        warn(
            f"{failure.backend} {failure.version} is not pinned: {failure.subject} has failed "
            f"there before, on {failure.platform} with Python {failure.python}"
        )
    tried = [install for install in tried if (install.backend, install.version) not in left_out]
    together = installable_together(
        sorted(tried, key=lambda install: Version(install.version), reverse=True)
    )
    for install in tried:
        if install not in together:
            left_out.add((install.backend, install.version))
            warn(
                f"{install.backend} {install.version} is not pinned: it cannot share its packages "
                "with a newer release"
            )
    return [install for install in together if (install.backend, install.version) not in left_out]


def trial_of(results: Sequence[Result]) -> Tried | None:
    """Sum up one install's trial. The reference that comes with the host needs none."""
    backend, version = results[0].backend, results[0].version
    if installed().backend(backend).oracle and not results[0].wheels:
        today = Today(bounds=[], shared=[], newest={}, pythons=python_specifier(PYTHONS))
        return Tried(backend, version, PYTHONS[0], today)
    return tried_today(results)


def _new_pin(
    backend: str, tried: Sequence[Tried], results: Sequence[Result], executor: Executor
) -> Pin | None:
    project, observer = executor.project, executor.settings.observer
    name, old = installed().backend(backend).project, read_pin(project, backend)
    subjects, unchecked = _subjects(backend, old, results, project)
    old_requirements = _requirements(old.requirements, name)
    kept_bounds = []
    if unchecked:
        observer.warn(
            f"the {backend} pin can only get narrower, since it also holds for {unchecked[0]}, "
            f"which cannot be checked here; to start afresh, delete its lines in {CONSTRAINTS}"
        )
        allowed = [requirement.specifier for requirement in old_requirements]
        tried = [
            install
            for install in tried
            if any(limit.contains(install.version, True) for limit in allowed)
        ]
        kept_bounds = [line for line in old.requirements if name_in(line) != name]
    if not tried:
        return None

    known, is_whole = known_versions(backend, results, executor, ask=True, refresh=True)
    for requirement in old_requirements:
        known.update(nameable_versions(clause.version for clause in requirement.specifier))
    if not is_whole:
        tried = [install for install in tried if install.version == tried[0].version]
    requirements = pin_requirements(name, tried, known)
    _mention_left_out(backend, tried, _requirements(requirements, name), executor)
    return Pin(list(dict.fromkeys(requirements + kept_bounds)), subjects + unchecked)


def _subjects(
    backend: str, old: Pin, results: Sequence[Result], project: Project
) -> tuple[list[str], list[str]]:
    """Return what the new pin must name: what this run has checked, and what it has not."""
    listed = {Path(check.path).resolve() for check in listed_checks(project, backend)}

    def is_listed(subject: str) -> bool:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return (project.root / json.loads(subject)["path"]).resolve() in listed
        return False

    checked = []
    for result in results:
        if result.backend == backend and "request" in result.detail:
            checked.append(entry_text(result.detail["request"]))
    named = [subject for subject in dict.fromkeys(checked) if not is_listed(subject)]
    unchecked = [
        subject
        for subject in old.subjects
        if subject not in (SUITES, *checked) and not is_listed(subject)
    ]
    # 0.1.0 named no models. It did require all that the manifest lists.
    if old.requirements and not (old.subjects or listed):
        unchecked = [UNNAMED]
    return sorted(named) or ([] if listed else [SUITES]), unchecked


def _requirements(lines: Collection[str], name: str) -> list[Requirement]:
    requirements = []
    for line in lines:
        with suppress(ValueError):
            if name_in(line) == name:
                requirements.append(Requirement(line))
    return requirements


def _mention_left_out(
    backend: str, tried: Sequence[Tried], requirements: Sequence[Requirement], executor: Executor
) -> None:
    left_out = []
    for version in nameable_versions(install.version for install in tried):
        if not any(requirement.specifier.contains(version, True) for requirement in requirements):
            left_out.append(str(version))
    if left_out:
        executor.settings.observer.note(
            f"{backend} {', '.join(left_out)} passed too, but no short pin can admit that and the "
            "newest; to pin it instead, name it with --backend"
        )


def known_versions(
    backend: str, results: Sequence[Result], executor: Executor, *, ask: bool, refresh: bool = False
) -> tuple[set[Version], bool]:
    """Gather the versions that may exist, and say whether the index's list is among them.

    A development build that never ran is left out: installers pass over it.
    """
    project, observer = executor.project, executor.settings.observer
    checked = nameable_versions(result.version for result in results if result.backend == backend)
    known = set(checked)
    if not ask:
        return known, True
    store = Store(observer)
    known |= history.versions(store, project.root, backend)
    known.update(nameable_versions(version for name, version in store.tally() if name == backend))
    with suppress(RegistryError):
        known.update(Version(release.version) for release in project.lock.releases_of(backend))
    try:
        name, alias = installed().backend(backend).project, project.index_of(backend)
        published = published_versions(name, alias, executor.indexes, checked, refresh)
    except RegistryError as error:
        if len(safe_versions(results)[backend]) > 1:
            observer.warn(
                f"only the newest safe {backend} is named, since the releases in between are "
                f"unknown: {error}"
            )
        return known, False
    return known | {version for version in published if not version.is_devrelease}, True
