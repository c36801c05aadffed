"""The steps that turn the requested models into jobs, for every command that checks models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from registry.checks.model_files import require_files
from registry.checks.static import is_static, running_releases
from registry.checks.subjects import ModelSubject, read_cached, write_cached
from registry.environments.environment import NotInstalledError
from registry.environments.existing import existing_environment
from registry.errors import InputError, UnavailableError
from registry.execution.executor import Executor
from registry.execution.fingerprints import local_digest, model_content, request_digest
from registry.execution.job import Job
from registry.execution.releases import Release, every_install
from registry.execution.subject import Subject, require_unchanged, stamp
from registry.formats.known import format_of
from registry.formats.onnx.format import ONNX
from registry.hooks.backends import flat_options
from registry.hooks.loading import installed
from registry.oracles.oracle import Oracle, Oracles
from registry.project.model_check import ModelCheck, backend_name, files_of
from registry.project.project import Project, bundled_lock
from registry.project.settings import Settings
from registry.suites.catalogue import select_cases
from registry.support.digests import digest, library_versions, program_digest
from registry.support.home import cache_folder
from registry.support.scratch import scratch_folder

Selection = Sequence[tuple[ModelCheck, Sequence[Release]]]
"""Each model's check, with the releases that it runs on."""
Subjects = Mapping[ModelSubject, Sequence[Release]]
"""The same, once each model is prepared."""

SAMPLING_SUITES = ("sampling", "bernoulli")


def select_releases(
    checks: Iterable[ModelCheck], executor: Executor, *, once_each: bool = False
) -> Selection:
    """Find the releases that each model is to run on, among those that can load its format.

    A version comes for each of its Pythons and builds, unless ``once_each``.
    """
    by_targets: dict[tuple[str, ...], list[Release]] = {}
    selection = []
    for check in checks:
        targets = tuple(targets_of(check, executor.project, executor.settings))
        if targets not in by_targets:
            found = running_releases(targets, executor)
            by_targets[targets] = found if once_each else every_install(found)
        suffix, able, unable = check.format, [], []
        for release in by_targets[targets]:
            if suffix in release.plugin.formats:
                able.append(release)
            else:
                unable.append(release.plugin.name)
        if format_of(check.path) is not ONNX:
            unable += [backend_name(target) for target in targets if is_static(target)]
        names = ", ".join(dict.fromkeys(unable))
        if unable and not able:
            raise InputError(f"{names} cannot load {suffix} files", file=check.path)
        if unable:
            executor.settings.observer.note(f"{check.subject} is not in a format for {names}")
        # --option overrides a model's own option, as it does a backend's.
        given = flat_options(executor.settings.options)
        options = {name: value for name, value in check.options.items() if name not in given}
        selection.append((replace(check, backends=targets, options=options), able))
    return selection


def targets_of(check: ModelCheck, project: Project, settings: Settings) -> Sequence[str]:
    """Return the targets that were named, or else those that suit the model's format.

    Those are the backends that ``--python`` has, or else the first with bundled releases.
    """
    named = check.backends or project.targets
    if named:
        return named
    plugins = installed().backends
    able = [name for name, plugin in plugins.items() if check.format in plugin.formats]
    able = [name for name in able if not plugins[name].oracle]
    if settings.python:
        present = [name for name in able if _has(settings.python, name)]
        if not present:
            wanted = ", ".join(plugins[name].distribution for name in able)
            raise UnavailableError(f"none of {wanted} is installed for {settings.python}")
        return present
    bundled = [name for name in able if bundled_lock().releases_of(name)]
    if not able:
        raise InputError("no backend to check on", hint="`registry backends` names them.")
    return (bundled or able)[:1]


def _has(python: str, backend: str) -> bool:
    try:
        existing_environment(installed().backend(backend), python)
    except NotInstalledError:
        return False
    return True


@contextmanager
def prepare_models(selection: Selection, executor: Executor) -> Iterator[Subjects]:
    """Prepare every model, so that their faults are raised before any release runs.

    The subjects' files last until the block ends.
    """
    subjects = {}
    with ExitStack() as folders:
        preparing = executor.settings.observer.activity("Preparing models", len(selection))
        with preparing as advance, Oracles(executor) as oracles:
            for check, releases in selection:
                subjects[_subject(check, releases, oracles, executor, folders)] = releases
                advance()
        yield subjects


def make_jobs(subjects: Subjects, cases: Sequence[Subject] = ()) -> list[Job]:
    """Pair each model with its releases and baseline, and add cases for its random operators.

    A sampling case that is among ``cases`` is taken from there, so that it runs only once.
    """
    jobs = []
    for subject, releases in subjects.items():
        jobs += [Job(release, subject) for release in releases]
        if subject.baseline:
            jobs.append(Job(subject.baseline, subject))
    if not any(subject.random_operators for subject in subjects):
        return jobs
    known = {case.name: case for case in cases}
    sampling = [known.get(case.name, case) for case in select_cases(SAMPLING_SUITES)]
    for subject, releases in subjects.items():
        for case in sampling:
            if set(case.operators).intersection(subject.random_operators):
                jobs += [Job(release.with_options(subject.options), case) for release in releases]
    return jobs


def _subject(
    check: ModelCheck,
    releases: Sequence[Release],
    oracles: Oracles,
    executor: Executor,
    folders: ExitStack,
) -> ModelSubject:
    """Take a model's subject from the cache, which needs neither onnx nor an oracle, or make it."""
    require_files(check, executor.settings.observer)
    sources = {path: stamp(path) for path in files_of(check)}
    request = request_digest(check)
    runs, baseline = bool(releases or check.demo), oracles.baseline(check)
    order = [*oracles.references(check.format), *filter(None, [baseline])]
    key = _cache_key(check, request, order if runs else None, executor.settings.timeout)
    subject = read_cached(key) if key and not executor.settings.fresh else None
    if subject is None:
        if order and runs:
            order[0].worker.warm_up()  # It starts while onnx is imported here.
        executor.warm_up([release.with_options(check.options) for release in releases])
        from registry.checks.prepare import prepare_model

        folder = folders.enter_context(scratch_folder(cache_folder("models")))
        subject = prepare_model(check, oracles, folder, runs=runs)
        content = model_content(request, Path(check.path), subject.side_files)
        subject = replace(subject, content=content)
        require_unchanged(sources)
        if key and not subject.problem:
            subject = write_cached(key, subject, folder)
    for note in subject.notes:
        executor.settings.observer.note(note)
    return replace(
        subject,
        check=check,
        options=check.options,
        command=("check-model", *check.arguments(), "--backend"),
        sources=sources | {path: stamp(path) for path in subject.side_files},
        baseline=baseline.release if baseline and releases else None,
    )


def _cache_key(
    check: ModelCheck, request: str, order: Sequence[Oracle] | None, timeout: float
) -> str | None:
    """Hash all that a prepared model depends on. Return None if an oracle can change unseen."""
    oracles = []
    for oracle in order or ():
        local = local_digest(oracle.release, timeout)
        if oracle.release.environment and local is None:
            return None
        oracles.append((str(oracle), local))
    names = [str(file) for file in (*check.inputs, *check.expected)]
    places = check.subject, str(Path(check.path).absolute()), str(check.demo or "")
    home = str(cache_folder("models"))
    panels = {name: list(plugin.panel) for name, plugin in installed().backends.items()}
    code = program_digest(), library_versions()
    return digest(request, names, places, home, order is None, oracles, panels, code)
