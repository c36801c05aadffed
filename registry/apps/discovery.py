"""Choose the files, extras and groups that a project's tests are usually installed from."""

import glob
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from registry.errors import InputError
from registry.packages.python.pinning.demands import at
from registry.project.app_check import AppCheck
from registry.support.files import is_readable, read_text
from registry.support.toml import parse_toml

PYPROJECT = "pyproject.toml"
_PROJECT_LOCKS = ("uv.lock", "poetry.lock")
_REQUIREMENTS = (
    *("requirements.txt", "requirements-test.txt", "requirements-dev.txt"),
    *("test-requirements.txt", "dev-requirements.txt", "pylock.toml"),
)
_FOR_TESTS = ("test", "tests", "testing")


def requirement_files(app: AppCheck) -> list[Path]:
    """Return the files that were named or else the usual ones, each after what it was made from."""
    files = []
    for path in app.requirements or _usual_files(app.folder):
        if path.suffix in (".lock", ".toml") and is_project(path.parent):
            files.append(_project_file(path.parent))
        elif path.name in _PROJECT_LOCKS:
            raise InputError(f"there is no {PYPROJECT} beside it", file=path)
        elif is_compiled(path):
            files.append(path.with_suffix(".in"))
        files.append(path)
    if not files:
        raise InputError(
            f"there is no requirements.txt, {PYPROJECT}, setup.py or pylock.toml",
            file=app.folder,
            hint="Name the project's requirements with -r FILE.",
        )
    return list(dict.fromkeys(files))


def is_compiled(path: Path) -> bool:
    """Return True for a requirements file that was compiled from the ``.in`` file beside it."""
    if path.suffix != ".txt" or not path.with_suffix(".in").is_file():
        return False
    return "# via" in read_text(path)


def is_project(folder: Path) -> bool:
    """Return True if a folder declares dependencies, and does not just configure tools."""
    document = pyproject_in(folder)
    has_tables = document.keys() & {"project", "dependency-groups", "build-system"}
    return bool(has_tables or at(document, dict, "tool", "poetry")) or _has_setup(folder)


def is_package(folder: Path, *, by_default: bool = False) -> bool:
    """Return True if a project is itself installed, as uv and Poetry decide that."""
    document = pyproject_in(folder)
    said = at(document, dict, "tool", "uv").get("package")
    said = at(document, dict, "tool", "poetry").get("package-mode", said)
    if said is None:
        return by_default or "build-system" in document or _has_setup(folder)
    return bool(said)


def pyproject_in(folder: Path) -> dict[str, Any]:
    path = folder / PYPROJECT
    return parse_toml(read_text(path), path) if path.is_file() else {}


def workspace_of(folder: Path) -> list[Path]:
    """List the folders of a project's uv workspace, root first, or else just its own."""
    for root in (folder, *folder.parents):
        if not is_readable(root / PYPROJECT):
            continue
        workspace = at(pyproject_in(root), dict, "tool", "uv", "workspace")
        members = _matching(root, at(workspace, list, "members"))
        members -= _matching(root, at(workspace, list, "exclude"))
        if members and (folder == root or folder in members):
            return [root, *sorted(members - {root})]
    return [folder]


def chosen_scopes(app: AppCheck, offered: Collection[str], defaults: Sequence[str]) -> list[str]:
    """Return the extras and groups that were named, or else those that are meant for tests.

    Each is spelled as a demand's scope. ``defaults`` are the groups that uv installs unasked.
    """
    named = [f"extra {canonicalize_name(name)}" for name in app.extras]
    named += [f"group {canonicalize_name(name)}" for name in app.groups]
    if named:
        return named
    usual = [f"group {canonicalize_name(name)}" for name in (*_FOR_TESTS, "dev", *defaults)]
    usual += [f"extra {name}" for name in _FOR_TESTS]
    found = [scope for scope in dict.fromkeys(usual) if scope in offered]
    return found or [scope for scope in offered if scope == "extra dev"]


def _usual_files(folder: Path) -> list[Path]:
    for name in _PROJECT_LOCKS:
        if (folder / name).is_file():
            return [folder / name]
    files = [folder / name for name in _REQUIREMENTS if (folder / name).is_file()]
    return [_project_file(folder), *files] if is_project(folder) else files


def _matching(root: Path, patterns: Sequence[object]) -> set[Path]:
    folders = set()
    for pattern in patterns:
        for name in glob.glob(str(pattern), root_dir=root):  # noqa: PTH207 (a pattern may be ".")
            folders.add((root / name).resolve())
    return folders


def _project_file(folder: Path) -> Path:
    return folder / (PYPROJECT if (folder / PYPROJECT).is_file() else "setup.py")


def _has_setup(folder: Path) -> bool:
    return (folder / "setup.py").is_file()
