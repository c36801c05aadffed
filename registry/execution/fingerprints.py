"""The two digests that decide whether an earlier result still holds.

A *fingerprint* is the same on every machine, and stays the same when this program is upgraded,
unless its rules change. The history goes by it. A *cache key* covers all that could change a
verdict on this machine, including every line of this program.
"""

from collections.abc import Mapping
from pathlib import Path

from registry.environments.machine import machine_identity
from registry.execution.releases import Release
from registry.execution.subject import Subject
from registry.hooks.backends import BackendPlugin
from registry.project.data_sets import files_in, is_folder
from registry.project.model_check import ModelCheck
from registry.support.digests import (
    OWN_PACKAGES,
    code_digest,
    digest,
    file_digest,
    library_versions,
    program_digest,
)
from registry.worker.references import module_of

RULES_VERSION = 2
"""Raise this whenever a check that passed before could now fail, or the reverse.

That makes every recorded result stale. tests/execution/test_rules.py fails when it is due.
"""


def fingerprint(plugin: BackendPlugin, options: Mapping[str, object], content: str) -> str:
    """Identify a check of the subject with that ``content``, on any release of a backend."""
    return digest(RULES_VERSION, plugin.name, plugin_digest(plugin), dict(options), content)


def plugin_digest(plugin: BackendPlugin) -> str:
    modules = [module_of(plugin.adapter)]
    if plugin.prepare:
        modules.append(plugin.prepare.__module__)
    return digest([outside_code(module) for module in modules], dict(plugin.environment))


def outside_code(module: str) -> str:
    """Hash a third party's module. ``RULES_VERSION`` stands for this program's own."""
    if module.partition(".")[0] in OWN_PACKAGES:
        return ""
    return code_digest(module)


def request_digest(check: ModelCheck) -> str:
    """Hash a check's options and the files that it names."""
    contents = []
    for files in ([check.path], check.inputs, check.expected, [check.demo]):
        contents.append([_content_digest(Path(file)) for file in files if file])
    options = check.baseline, check.rtol, check.atol, check.samples, check.seed, check.deterministic
    limits = check.max_slowdown, check.max_memory
    parts = [contents, check.format, options, dict(check.shape), limits]
    if check.options:
        parts.append(dict(check.options))
    return digest(*parts)


def _content_digest(path: Path) -> str:
    if not is_folder(path):
        return file_digest(path)
    return digest({file.relative_to(path).as_posix(): file_digest(file) for file in files_in(path)})


def model_content(request: str, model: Path, side_files: tuple[Path, ...]) -> str:
    """Add the digests of a model's side files to that of the request."""
    folder = model.absolute().parent
    sides = {path.relative_to(folder).as_posix(): file_digest(path) for path in side_files}
    return digest(request, sides)


def local_digest(release: Release, timeout: float) -> str | None:
    """Hash what decides a release's outputs here. Return None if that can change unseen."""
    if release.environment is None or release.environment.key is None:
        return None
    plugin = release.plugin
    # A plugin prepares models with the host's libraries.
    libraries = library_versions() if plugin.prepare else None
    code = program_digest(), plugin.adapter, libraries
    setup = fingerprint(plugin, release.options, ""), release.environment.key
    return digest(code, setup, machine_identity(), float(timeout))


def cache_key(local: str | None, subject: Subject) -> str | None:
    """Identify a job, given its release's ``local_digest``. None means that it is never reused."""
    if local is None or subject.local_content is None:
        return None
    return digest(local, subject.content, subject.local_content)
