"""What the project asks of each backend, as its files and our code are now."""

from collections.abc import Callable
from pathlib import Path

from registry.checks.candidates import Candidate
from registry.checks.conformance import case_subject, select_cases
from registry.checks.matrix import Subject, fingerprint
from registry.checks.models.plan import model_content, request_digest
from registry.checks.models.request import ONNX, ModelCheck, backend_name, manifest_checks
from registry.hooks.backends import BackendPlugin
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.support.digests import file_digest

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
    for file in (check.path, *check.inputs, *check.expected, check.demo):
        if file:
            reading(Path(file))
    side_files = set(_side_files(Path(check.path)) if check.format == ONNX else ())
    for path in side_files:
        reading(path)
    folder = Path(check.path).absolute().parent
    digests = {str(x.relative_to(folder)): file_digest(x) for x in side_files}
    content = model_content(request_digest(check), digests)
    return Subject(check.subject, "model", content, ())


def _side_files(path: Path) -> tuple[Path, ...]:
    from registry.models.reading import describe_model, read_proto

    return describe_model(read_proto(path), path).side_files
