"""Find the files in ONNX's ``test_data_set_N`` folders, without reading them."""

import os
import re
from pathlib import Path

from registry.errors import InputError


def data_sets_in(folder: Path) -> list[Path]:
    """List the ``test_data_set_N`` folders that a folder holds."""
    return list(_numbered(folder, r"test_data_set_(\d+)").values())


def tensor_files(folder: Path, role: str) -> dict[int, Path]:
    """Return one data set's ``input_N.pb`` or ``output_N.pb`` files, by their numbers."""
    return _numbered(folder, rf"{role}_(\d+)\.pb")


def has_outputs(path: Path) -> bool:
    """Return True for a data set with outputs, or a folder of such sets."""
    return any(tensor_files(folder, "output") for folder in data_sets_in(path) or [path])


def files_in(path: Path) -> list[Path]:
    """List the tensors' files in a data set, or in a folder of them."""
    files: list[Path] = []
    for folder in data_sets_in(path) or [path]:
        files += tensor_files(folder, "input").values()
        files += tensor_files(folder, "output").values()
    return files


def is_folder(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises for a name that is too long)


def _numbered(folder: Path, pattern: str) -> dict[int, Path]:
    if not is_folder(folder):
        return {}
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=folder) from error
    found: dict[int, Path] = {}
    for path in paths:
        match = re.fullmatch(pattern, path.name)
        if match and found.setdefault(int(match[1]), path) != path:
            raise InputError(f"it has the number of {found[int(match[1])].name}", file=path)
    return dict(sorted(found.items()))
