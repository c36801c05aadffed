"""One model to check, and how."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from registry.errors import InputError
from registry.hooks.loading import installed
from registry.packages.python.project import Project
from registry.packages.python.versions import split_target
from registry.support.paths import relative_path

if TYPE_CHECKING:
    from registry.packages.python.manifest import ModelEntry

File = str | os.PathLike[str]
ONNX = ".onnx"
MOST_SAMPLES = 1000
_FILE_LISTS = ("inputs", "expected")
_FILES = ("path", "demo", "prefab")


@dataclass(frozen=True)
class ModelCheck:
    """What is left unset comes from the manifest's entry for that file, if there is one."""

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
    name: str = ""
    """What results call it; by default, its path."""

    @property
    def subject(self) -> str:
        return self.name or os.fspath(self.path)

    @property
    def format(self) -> str:
        """Its file suffix. A file with one that no backend claims is read as ONNX."""
        suffix = Path(self.path).suffix.lower()
        claimed = any(suffix in plugin.formats for plugin in installed().backends.values())
        return suffix if claimed else ONNX

    def arguments(self) -> list[str]:
        """As a command line would say it, without the backends."""
        words = [re.sub(r"^-", "./-", os.fspath(self.path))]
        for name, value in _given(self).items():
            if name == "shape":
                sizes = {key: [x] if isinstance(x, int) else x for key, x in value.items()}
                value = [f"{key}={'x'.join(map(str, x))}" for key, x in sizes.items()]
            if value is True:
                words.append(f"--{name}")
            elif name not in ("path", "backends", "name"):
                values = value if name in (*_FILE_LISTS, "shape") else [value]
                words += [word for each in values for word in (f"--{name}", str(each))]
        return words


def requested_checks(
    models: Iterable[File | ModelCheck],
    template: ModelCheck | None,
    project: Project,
    *,
    constrained: bool = False,
) -> list[ModelCheck]:
    """The models asked for, or else the manifest's, each with ``template``'s options on top.

    If ``constrained``, a file chooses the releases, so the manifest excuses no model from any.
    """
    listed = manifest_checks(project)
    if constrained:
        listed = [replace(x, backends=[*map(_any_release, x.backends)]) for x in listed]
    checks = []
    for model in models:
        own = model if isinstance(model, ModelCheck) else ModelCheck(model)
        entries = [x for x in listed if Path(x.path).resolve() == Path(own.path).resolve()]
        checks += [_overlay(replace(entry, name=""), own) for entry in entries] or [own]
    if not (checks or listed):
        raise InputError("no model to check", hint="Name one, or list [[models]] in registry.toml.")
    if template:
        checks = [_overlay(each, replace(template, path=each.path)) for each in checks or listed]
    return [_validated(check) for check in checks or listed]


def manifest_checks(project: Project) -> list[ModelCheck]:
    if project.manifest is None or project.manifest_path is None:
        return []
    return [_check_from(entry, project.manifest_path.parent) for entry in project.manifest.models]


def files_of(check: ModelCheck) -> list[Path]:
    """Those that decide its verdict, but for the side files that the model names."""
    return [Path(x) for x in (check.path, *check.inputs, *check.expected, check.demo) if x]


def backend_name(target: str) -> str:
    return installed().any_backend(split_target(target)[0]).name


def _any_release(target: str) -> str:
    name = backend_name(target)
    return name if name in installed().backends else target


def entry_of(check: ModelCheck, folder: Path) -> dict[str, Any]:
    """The ``[[models]]`` entry that says the same in a manifest in ``folder``."""
    entry = {name: value for name, value in _given(check).items() if name != "name"}
    for name, value in entry.items():
        if name in _FILES:
            entry[name] = relative_path(value, folder)
        elif name in _FILE_LISTS:
            entry[name] = [relative_path(file, folder) for file in value]
        elif name == "shape":
            entry[name] = {key: x if isinstance(x, int) else list(x) for key, x in value.items()}
        elif name == "backends":
            entry[name] = list(value)
    return entry


def check_from_entry(entry: object, folder: Path) -> ModelCheck:
    """The reverse of ``entry_of``. Raises ``ValueError`` for what is no entry."""
    from registry.packages.python.manifest import ModelEntry

    return _check_from(ModelEntry.model_validate(entry), folder)


def _check_from(entry: "ModelEntry", folder: Path) -> ModelCheck:
    values = entry.model_dump()
    values |= {name: values[name] and folder / values[name] for name in _FILES}
    values |= {name: [folder / file for file in values[name]] for name in _FILE_LISTS}
    return ModelCheck(**values, name=entry.path)


def _given(check: ModelCheck) -> dict[str, Any]:
    values = {each.name: getattr(check, each.name) for each in fields(check)}
    return {
        name: value
        for name, value in values.items()
        if value is not False and value not in (None, "", (), [], {})
    }


def _overlay(base: ModelCheck, top: ModelCheck) -> ModelCheck:
    # Expected outputs belong to the inputs that they came with, and yield to a chosen baseline.
    if top.inputs or top.baseline:
        base = replace(base, expected=())
    return replace(base, **_given(top))


def _validated(check: ModelCheck) -> ModelCheck:
    if os.path.isdir(check.path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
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
    return check
