"""``record``: run a program, and add the models that it uses to the manifest."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from registry.checks.copies import write_originals
from registry.checks.record.choosing import choose_samples
from registry.checks.record.keeping import lasting_model, open_folder, original_files, write_samples
from registry.checks.record.listing import RecordedModel, list_models
from registry.checks.record.program import lay_tap, run_program
from registry.checks.record.sightings import (
    Sighting,
    read_sightings,
    remarks,
    why_nothing_was_seen,
)
from registry.errors import InputError, RegistryError, describe
from registry.formats.known import format_of
from registry.formats.model_format import ModelFile
from registry.hooks.backends import OptionValue, flat_options
from registry.hooks.loading import installed
from registry.packages.resolving import resolve
from registry.project import MANIFESTS, SAMPLES_FOLDER
from registry.project.packaged import locate_model, packaged_part, portable_path
from registry.project.project import Project, find_project
from registry.support.digests import digest
from registry.support.observer import SILENT, Observer
from registry.support.scratch import scratch_folder
from registry.support.secrets import masked
from registry.support.wording import counted

MOST_SAMPLES = 64


@dataclass(frozen=True)
class Recording:
    exit_code: int
    """The program's own."""
    manifest: Path | None = None
    """None if no model was added to it."""
    models: list[RecordedModel] = field(default_factory=list)
    is_locked: bool = False


def record(
    command: Sequence[str],
    *,
    samples: int = 8,
    max_size: float = 64,
    git: bool = False,
    directory: str | os.PathLike[str] = ".",
    observer: Observer = SILENT,
) -> Recording:
    """Run a command, list the models that it loads in the manifest, and bring the lock up to date.

    At most ``samples`` inputs and ``max_size`` MB are kept for each model, out of git unless
    ``git``. Once the command has started nothing is raised, and ``observer`` hears of any fault.
    """
    if not command:
        raise InputError("no command to record", hint="Try `registry record -- python app.py`.")
    if not (1 <= samples <= MOST_SAMPLES and 0 < max_size <= 1000):
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}, and --max-size up to 1000")
    keeper = _Keeper(find_project(directory), samples, int(max_size * 1e6), git, observer)
    with ExitStack() as stack:
        try:
            tap_folder = stack.enter_context(scratch_folder())
            lay_tap(tap_folder, keeper.project.root, keeper.most_bytes)
        except OSError as error:
            observer.warn(f"the program will run, but nothing can be recorded: {error}")
            return Recording(run_program(command, Path(directory), None))
        code = run_program(command, Path(directory), tap_folder)
        try:
            models = keeper.keep_all(tap_folder, code)
            if not models:
                return Recording(code)
            list_models(keeper.manifest, models, observer)
        except Exception as error:  # Even a bug of ours must not change the exit code.
            observer.warn(f"nothing was added to the manifest: {_cause(error)}")
            return Recording(code)
    return Recording(code, keeper.manifest, models, _lock(keeper.manifest, observer))


@dataclass(frozen=True)
class _Keeper:
    """Turns what the tap saw into files in the project."""

    project: Project
    count: int
    most_bytes: int
    in_git: bool
    observer: Observer

    @property
    def manifest(self) -> Path:
        return self.project.manifest_path or self.project.root / MANIFESTS[0]

    def keep_all(self, tap_folder: Path, exit_code: int) -> list[RecordedModel]:
        problems = remarks(tap_folder / "spool", "problem")
        for problem in problems:
            self.observer.warn(f"something was not recorded: {problem}")
        sightings = read_sightings(tap_folder)
        if not (sightings or problems):
            self.observer.warn(f"no model was seen: {why_nothing_was_seen(tap_folder, exit_code)}")
        models, used = {}, set()
        for sighting in sightings:
            try:
                model = self._keep(sighting)
            except InputError as error:
                self.observer.warn(f"a model was left out: {error}")
                continue
            # The samples of a model that was seen twice have gone into one file.
            key = digest(model.path, model.backend, model.options)
            models[key] = model
            if model.inputs or sighting.was_run:
                used.add(key)
        # Exporters load a model just to see that they can, with settings that are never used.
        were_run = {models[key].path for key in used}
        return [model for key, model in models.items() if key in used or model.path not in were_run]

    def _keep(self, sighting: Sighting) -> RecordedModel:
        root = self.project.root
        originals = {}
        for original in original_files(sighting.made_from, root):
            originals[portable_path(original, root) or self._listed(original, root)] = original
        stem = f"{Path(next(iter(originals))).stem}-edited" if originals else ""
        path = lasting_model(sighting.file, root, in_git=self.in_git, stem=stem)
        if originals and path.parent.parent == root / SAMPLES_FOLDER:
            write_originals(path, originals)
        file, name = format_of(path).read(path), self._model_name(path)
        options = self._options(sighting, name)
        for problem in sighting.problems:
            self.observer.warn(f"{name}: {problem}")

        family = installed().family_name(sighting.backend)
        target = root / SAMPLES_FOLDER / f"{path.stem}-{digest(name, family, options)[:8]}.npz"
        earlier = [target] if target.exists() else []
        samples, refused = choose_samples(
            sighting.samples + earlier, file, self.count, self.most_bytes
        )
        if samples:
            open_folder(root, in_git=self.in_git)
            write_samples(target, samples)
        refused.discard(target)  # An earlier recording may be of an older model.
        if refused:
            self.observer.warn(
                f"{name}: left out {counted(len(refused), 'sample')} that the program ran, but "
                "that the inputs declared in its file do not allow"
            )
        return RecordedModel(
            path=name,
            backend=sighting.backend,
            version=sighting.version,
            options=options,
            inputs=self._listed(target, self.manifest.resolve().parent) if samples else None,
            samples=len(samples),
            shape={} if samples else _free_sizes(sighting.shape, file),
            made_from=tuple(originals),
        )

    def _options(self, sighting: Sighting, name: str) -> dict[str, OptionValue]:
        """Return the options that a model needs of its own, to run as it did in the program."""
        plugin, seen = installed().backend(sighting.backend), {}
        for key, value in flat_options(sighting.options).items():
            try:
                if masked(f"{key}={value}") != f"{key}={value}":
                    raise InputError(f"{key} looks like a secret")
                plugin.configure({key: value})
            except InputError as error:
                self.observer.warn(f"{name}: a setting was left out: {error.message}")
            else:
                seen[key] = value
        wanted, inherited = (
            plugin.configure(seen),
            plugin.configure(self.project.options(plugin.name)),
        )
        keys = [key for key in inherited | wanted if wanted.get(key) != inherited.get(key)]
        return {key: wanted.get(key, "") for key in keys}

    def _model_name(self, path: Path) -> str:
        """Spell a package's model as the manifest does already, or else as any machine can."""
        folder = self.manifest.parent
        for entry in self.project.manifest.models if self.project.manifest else ():
            is_same = locate_model(entry.path, folder).resolve() == path.resolve()
            if is_same and packaged_part(entry.path):
                return entry.path
        return portable_path(path, folder) or self._listed(path, self.manifest.resolve().parent)

    def _listed(self, path: Path, folder: Path) -> str:
        """Spell a path from ``folder`` if it is in the project, and else in full."""
        for inside in (path, path.parent.resolve() / path.name):
            if inside.is_relative_to(self.project.root):
                return Path(os.path.relpath(inside, folder)).as_posix()
        return path.as_posix()


def _free_sizes(shape: dict[str, Any], file: ModelFile) -> dict[str, Any]:
    """Keep the sizes of the inputs and dimensions that the model's file leaves free."""
    free = set()
    for spec in file.model.inputs:
        sizes = [size for size in spec.shape or () if not isinstance(size, int)]
        if sizes or spec.shape is None:
            free.update([spec.name, *sizes])
    return {name: size for name, size in shape.items() if name in free}


def _lock(manifest: Path, observer: Observer) -> bool:
    try:
        resolve(manifest, observer=observer)
    except Exception as error:
        observer.warn(f"the lock was not written: {_cause(error)}")
        return False
    return True


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, RegistryError | OSError) else describe(error)
