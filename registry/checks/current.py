"""What the project asks of each backend, as its files and our code are now."""

from collections.abc import Callable
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_subject, select_cases
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.plan import model_content, request_digest, side_digests
from registry.checks.models.request import ONNX, ModelCheck, backend_name, files_of, manifest_checks
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.packages.python.project import Project

Fingerprints = dict[str, set[str]]
"""By subject. A model that the manifest lists twice, with other options, has two."""


def current_fingerprints(
    project: Project, reading: Callable[[Path], object] = lambda path: None
) -> dict[str, Fingerprints]:
    """For each backend that the manifest names: the default suites, and its models.

    A result is current if its fingerprint is among its subject's. ``reading`` hears of each of the
    project's files just before it is read; one that cannot be read raises ``InputError``.
    """
    plugins = named_backends(project)
    if not plugins:
        return {}
    cases = [case_subject(case) for case in select_cases(())]
    models = [(check, model_subject(check, reading)) for check in manifest_checks(project)]
    current: dict[str, Fingerprints] = {}
    for plugin in plugins:
        candidate = Candidate(plugin, "", plugin.configure(project.options(plugin.name)), None)
        own = current[plugin.name] = {}
        for subject in (*cases, *(x for check, x in models if _applies(check, plugin))):
            own.setdefault(subject.name, set()).add(fingerprint(candidate, subject))
    return current


def named_backends(project: Project) -> list[BackendPlugin]:
    """Those in ``[backends]``, and those that a model names, but for static ones."""
    targets = [*project.targets, *(x for each in manifest_checks(project) for x in each.backends)]
    names = dict.fromkeys(map(backend_name, targets))
    return [installed().backends[name] for name in names if name in installed().backends]


def _applies(check: ModelCheck, plugin: BackendPlugin) -> bool:
    """A target's specifier does not excuse other releases: they are just unchecked."""
    named = not check.backends or plugin.name in map(backend_name, check.backends)
    return named and check.format in plugin.formats


def model_subject(
    check: ModelCheck, reading: Callable[[Path], object] = lambda path: None
) -> Subject:
    for path in files_of(check):
        reading(path)
    digests = _side_digests(Path(check.path), reading) if check.format == ONNX else {}
    return Subject(check.subject, "model", model_content(request_digest(check), digests), ())


def _side_digests(path: Path, reading: Callable[[Path], object]) -> dict[str, str]:
    from registry.models.reading import describe_model, read_proto

    model = describe_model(read_proto(path), path)
    for side_file in model.side_files:
        reading(side_file)
    return side_digests(model)
