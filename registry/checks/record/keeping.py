"""Put samples, and models that would not last, into the project's folder for them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.checks.record.sightings import LoadedFile
from registry.errors import InputError
from registry.formats.known import format_of
from registry.formats.model_format import Arrays
from registry.project import SAMPLES_FOLDER
from registry.support.digests import digest, file_digest
from registry.support.files import open_regular, replacing, write_atomically
from registry.tap.spool import write_arrays

_IGNORE = "# Recorded inputs are your data. Delete this file to commit them.\n*\n"


def open_folder(project: Path, *, in_git: bool) -> Path:
    """Make the folder if need be. A new one is kept out of git, unless the user asks otherwise."""
    folder = project / SAMPLES_FOLDER
    if in_git:
        (folder / ".gitignore").unlink(missing_ok=True)
    elif not any(folder.glob("*")):
        write_atomically(folder / ".gitignore", _IGNORE)
    return folder


def lasting_model(loaded: LoadedFile, project: Path, *, in_git: bool, stem: str = "") -> Path:
    """Return a file that holds what the program loaded.

    The program's own is best, since a check of it follows every later change. A ``stem`` renames a
    copy and its side files.
    """
    if own := _own_file(loaded, project):
        return own
    assert loaded.copy is not None
    files = _with_side_files(loaded.copy)
    folder = open_folder(project, in_git=in_git) / digest(list(map(file_digest, files)))[:8]
    kept = [folder / (stem + file.suffix if stem else file.name) for file in files]
    for file, path in zip(files, kept, strict=True):
        with open_regular(file) as source, replacing(path) as target:
            shutil.copyfileobj(source, target)
    return kept[0]


def original_files(made_from: Sequence[LoadedFile], project: Path) -> list[Path]:
    """List the lasting files that the program read to make a model."""
    files = []
    for loaded in made_from:
        if loaded.path and not (loaded.copy or loaded.path.exists()):
            continue  # The program removed it, so it is not one that the user keeps.
        if own := _own_file(loaded, project):
            try:
                files += _with_side_files(own)
            except InputError:  # Only the backend can read its format.
                files.append(own)
    return list(dict.fromkeys(files))


def _own_file(loaded: LoadedFile, project: Path) -> Path | None:
    """Return the file that was loaded, or the project's file with the same content as a copy."""
    if loaded.copy is None:
        if not loaded.is_unchanged:
            cause = "it was changed or removed after the program loaded it"
            raise InputError(cause, file=loaded.path)
        return loaded.path
    for path in _files_of_size(project, loaded.copy.stat().st_size):
        is_alike = format_of(path) is format_of(loaded.copy)
        if is_alike and file_digest(path) == file_digest(loaded.copy):
            return path if len(_with_side_files(loaded.copy)) == 1 else None
    return None


def _with_side_files(path: Path) -> list[Path]:
    return [path, *format_of(path).read(path).model.side_files]


def write_samples(path: Path, samples: Sequence[Arrays]) -> None:
    numbered = {}
    for number, arrays in enumerate(samples):
        for name, array in arrays.items():
            numbered[f"{number}/{name}"] = array.astype(str) if array.dtype == object else array
    with replacing(path) as file:
        write_arrays(file, numbered)


def _files_of_size(project: Path, size: int) -> Iterator[Path]:
    """Look through the project's own files, and not those of its tools and environments."""
    for parent, folders, names in os.walk(project):
        is_environment = "pyvenv.cfg" in names
        folders[:] = [name for name in sorted(folders) if name[0] != "." and not is_environment]
        if parent == str(project) and SAMPLES_FOLDER in folders:
            folders.remove(SAMPLES_FOLDER)
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and path.stat().st_size == size:
                yield path
