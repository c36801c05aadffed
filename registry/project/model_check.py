"""One model to check, and how."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from registry.errors import InputError
from registry.hooks.backends import flat_options
from registry.hooks.loading import installed
from registry.project.data_sets import data_sets_in, files_in, is_folder
from registry.project.packaged import locate_model
from registry.project.project import Project
from registry.project.targets import split_target
from registry.support.findings import Finding
from registry.support.observer import Observer
from registry.support.paths import relative_path

if TYPE_CHECKING:
    from registry.project.manifest import ModelEntry

File = str | os.PathLike[str]
MOST_SAMPLES = 1000
_FILE_LISTS = ("inputs", "expected")
_FILES = ("path", "demo", "prefab")


@dataclass(frozen=True)
class ModelCheck:
    """A model to check. What is left unset comes from the manifest's entry for it, if any."""

    path: File
    _: KW_ONLY
    backends: Sequence[str] = ()
    inputs: Sequence[File] = ()
    expected: Sequence[File] = ()
    baseline: str | None = None
    demo: File | None = None
    prefab: File | None = None
    rtol: float | None = None
    atol: float | None = None
    shape: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    samples: int | None = None
    seed: int | None = None
    deterministic: bool = False
    max_slowdown: float | None = None
    max_memory: float | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    """Backend options for this model alone. Each goes to the backends that have it."""
    name: str = ""
    """What results call it; by default, its path."""

    @property
    def subject(self) -> str:
        return self.name or os.fspath(self.path)

    @property
    def format(self) -> str:
        """The suffix under which backends list the model's format."""
        return format_suffix(self.path)

    def warning(self, rule: str, message: str) -> Finding:
        return Finding(rule, "warning", self.subject, None, message)

    def arguments(self) -> list[str]:
        """Spell it as a command line would, without the backends and their options."""
        words = [re.sub(r"^-", "./-", os.fspath(self.path))]
        for name, value in _given(self).items():
            option = f"--{name.replace('_', '-')}"
            if name == "shape":
                for key, size in value.items():
                    sizes = [size] if isinstance(size, int) else size
                    words += [option, f"{key}={'x'.join(map(str, sizes))}"]
            elif name in _FILE_LISTS:
                for file in value:
                    words += [option, str(file)]
            elif value is True:
                words.append(option)
            elif name not in ("path", "backends", "options", "name"):
                words += [option, str(value)]
        return words


def format_suffix(path: File) -> str:
    """Return a model's suffix. A file with one that no backend claims is read as ONNX."""
    suffix = Path(path).suffix.lower()
    is_claimed = any(suffix in plugin.formats for plugin in installed().backends.values())
    return suffix if is_claimed else ".onnx"


def resolve_checks(
    models: Iterable[File | ModelCheck],
    template: ModelCheck | None,
    project: Project,
    *,
    constrained: bool = False,
    observer: Observer | None = None,
) -> list[ModelCheck]:
    """Return the models asked for, or else the manifest's, each with ``template``'s options on top.

    If ``constrained``, a file chooses the releases, so the manifest's version limits are ignored.
    With an ``observer``, a model that the manifest does not list takes the inputs beside it.
    """
    listed = manifest_checks(project)
    if constrained:
        listed = [
            replace(entry, backends=list(map(_any_release, entry.backends))) for entry in listed
        ]
    checks = []
    for model in models:
        asked = model if isinstance(model, ModelCheck) else ModelCheck(model)
        entries = [
            entry for entry in listed if Path(entry.path).resolve() == Path(asked.path).resolve()
        ]
        checks += [_overlay(replace(entry, name=""), asked) for entry in entries] or [asked]
    checks = checks or listed
    if not checks:
        raise InputError("no model to check", hint="Name one, or list [[models]] in registry.toml.")
    if template:
        checks = [_overlay(check, replace(template, path=check.path)) for check in checks]
    checks = [_validated(check) for check in checks]
    if observer is None:
        return checks
    paths = {Path(entry.path).resolve() for entry in listed}
    return [
        check if Path(check.path).resolve() in paths else with_files_beside(check, observer)
        for check in checks
    ]


def with_files_beside(check: ModelCheck, observer: Observer) -> ModelCheck:
    """Use ``STEM.inputs.npz`` beside a model as its inputs.

    A model that has a folder to itself may have ``inputs.npz``, or ``test_data_set_N`` folders.
    """
    if check.inputs or check.shape or check.samples:
        return check
    path = Path(check.path)
    prefixes = [f"{path.stem}."]
    if sum(other.suffix == path.suffix for other in path.parent.glob("*")) == 1:
        prefixes.append("")
    for prefix in prefixes:
        inputs, outputs = path.parent / f"{prefix}inputs.npz", path.parent / f"{prefix}expected.npz"
        if os.path.isfile(inputs):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            expected = list(check.expected)
            if not (expected or check.baseline) and outputs.is_file():
                expected = [outputs]
            observer.note(f"{path} is checked with {', '.join(map(str, [inputs, *expected]))}")
            return replace(check, inputs=[inputs], expected=expected)
    if "" in prefixes and not check.expected:
        folders = data_sets_in(path.parent)
        if folders:
            observer.note(f"{path} is checked with {', '.join(map(str, folders))}")
            return replace(check, inputs=folders)
    return check


def manifest_checks(project: Project) -> list[ModelCheck]:
    if project.manifest is None or project.manifest_path is None:
        return []
    checks = [_check_from(entry, project.manifest_path.parent) for entry in project.manifest.models]
    return [replace(check, backends=_with_variants(check.backends, project)) for check in checks]


def _with_variants(targets: Sequence[str], project: Project) -> list[str]:
    """Add to a model's targets the variants of its backends that the manifest checks too."""
    variants = [name for name in project.targets if name in installed().variants]
    if not variants:
        return list(targets)
    named = [backend_name(target) for target in targets]
    added = [
        name for name in variants if installed().family_name(name) in named and name not in named
    ]
    return [*targets, *added]


def files_of(check: ModelCheck) -> list[Path]:
    """List the files and folders that decide a check's verdict, except the model's side files."""
    files = check.path, *check.inputs, *check.expected, check.demo
    paths = [Path(file) for file in files if file]
    for samples in map(Path, (*check.inputs, *check.expected)):
        paths += data_sets_in(samples) + files_in(samples)
    return paths


def backend_name(target: str) -> str:
    return installed().any_backend(split_target(target)[0]).name


def _any_release(target: str) -> str:
    name = backend_name(target)
    return name if installed().runnable(name) else target


def entry_of(check: ModelCheck, folder: Path) -> dict[str, Any]:
    """Return the ``[[models]]`` entry that says the same in a manifest in ``folder``."""
    given = _given(replace(check, name=""))
    entry = {name.replace("_", "-"): value for name, value in given.items()}
    for name, value in entry.items():
        if name in _FILES:
            entry[name] = relative_path(value, folder)
        elif name in _FILE_LISTS:
            entry[name] = [relative_path(file, folder) for file in value]
        elif name == "shape":
            entry[name] = {
                key: size if isinstance(size, int) else list(size) for key, size in value.items()
            }
        elif name == "backends":
            entry[name] = list(value)
        elif name == "options":
            entry[name] = flat_options(value)
    return entry


def check_from_entry(entry: object, folder: Path) -> ModelCheck:
    """Undo ``entry_of``. Raise ``ValueError`` if ``entry`` is not a valid one."""
    from registry.project.manifest import ModelEntry
    from registry.project.schema import validate

    return _check_from(validate(ModelEntry, entry), folder)


def _check_from(entry: "ModelEntry", folder: Path) -> ModelCheck:
    values = asdict(entry)
    values |= {name: values[name] and folder / values[name] for name in _FILES}
    values |= {name: [folder / file for file in values[name]] for name in _FILE_LISTS}
    values["path"] = locate_model(entry.path, folder)
    return ModelCheck(**values, name=entry.path)


def _given(check: ModelCheck) -> dict[str, Any]:
    values = {member.name: getattr(check, member.name) for member in fields(check)}
    return {
        name: value
        for name, value in values.items()
        if value is not False and value not in (None, "", (), [], {})
    }


def _overlay(base: ModelCheck, top: ModelCheck) -> ModelCheck:
    # Expected outputs go with their own inputs, so new inputs or a chosen baseline drop them.
    if top.inputs or top.baseline:
        base = replace(base, expected=())
    top = replace(top, options=flat_options(base.options) | flat_options(top.options))
    return replace(base, **_given(top))


def _validated(check: ModelCheck) -> ModelCheck:
    if is_folder(check.path):
        hint = "Name the models in it. In a Unity project, `registry init` finds them."
        raise InputError("a folder, not a regular file", file=check.path, hint=hint)
    if check.inputs and (check.shape or check.samples):
        raise InputError("--shape and --samples are for generated inputs, not for --inputs")
    if check.samples is not None and not 1 <= check.samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}")
    # No difference is greater than NaN or infinity, so with either every release would pass.
    for name, value in {"rtol": check.rtol, "atol": check.atol, "seed": check.seed}.items():
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"--{name} must be a finite number from 0 up, not {value}")
    for name, limit in {"slowdown": check.max_slowdown, "memory": check.max_memory}.items():
        if limit is not None and not 1 <= limit < math.inf:
            raise InputError(f"--max-{name} must be a finite number from 1 up, not {limit}")
    options = flat_options(check.options)
    installed().require_options(options, map(backend_name, check.backends))
    return replace(check, options=options)
