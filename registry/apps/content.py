"""Hash what an app's verdict depends on, so that a recorded one goes stale when that changes."""

import glob
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from registry.apps.needs import read_needs
from registry.apps.tree import project_files
from registry.errors import RegistryError
from registry.packages.python.constraints import CONSTRAINTS, PIN_MARK
from registry.project import MANIFESTS
from registry.project.app_check import AppCheck
from registry.project.lock import lock_path
from registry.support.digests import bytes_digest, digest, file_digest
from registry.support.files import open_regular
from registry.support.paths import relative_path

_LARGEST_TEXT = 2**20
_UNREADABLE = "unreadable"
_NEVER_COUNTED = ("*.log", "*.pyc", ".coverage*", "coverage.xml", "*.DS_Store", "*.registry-tmp")
_REPORT_SUFFIXES = (".json", ".sarif", ".xml", ".html", ".md")
# A shell leaves the file empty until the command that it redirects has ended.
_REPORT = re.compile(
    rb'\A\Z|\A\{\s+"schema": 1,|<testsuites|sarif-|(\A# |<title>)Compatibility matrix'
)


def file_digests(
    app: AppCheck, reading: Callable[[Path], object] = lambda path: None
) -> dict[str, str]:
    """Hash the app's requirements and code, by each file's path from the app's folder.

    ``reading`` hears of each file and folder just before it is read.
    """
    try:
        needs = read_needs(app)
    except RegistryError:
        # Nothing can pass like this. The folder is still watched, since that is where it is mended.
        named, folders = list(app.requirements), [app.folder]
    else:
        named, folders = list(needs.files), [app.folder, *needs.projects]
    for pattern in app.watch:
        for name in glob.glob(pattern, root_dir=app.folder, recursive=True):  # noqa: PTH207
            path = app.folder / name
            reading(path.parent)
            named += filter(Path.is_file, [path, *path.rglob("*")])
    counted = set(named)
    for folder in dict.fromkeys(folders):
        counted.update(path for path in project_files(folder, reading) if _counts(path, app))
    digests = {}
    for path in sorted(counted):
        reading(path)
        found = _digest(path, may_be_report=path not in named)
        if found:
            digests[relative_path(path, app.folder)] = found
    return digests


def app_content(app: AppCheck, digests: Mapping[str, str]) -> str:
    """Identify an app with those files. The digest is the same on every machine."""
    requirements = [relative_path(path, app.folder) for path in app.requirements]
    return digest(app.command, requirements, app.extras, app.groups, dict(digests))


def _counts(path: Path, app: AppCheck) -> bool:
    for manifest in MANIFESTS:
        if path.name in (Path(manifest).name, lock_path(Path(manifest)).name):
            return False
    name = relative_path(path, app.folder)
    for pattern in (*_NEVER_COUNTED, *app.ignore):
        if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*"):
            return False
    return True


def _digest(path: Path, *, may_be_report: bool) -> str | None:
    """Hash a file whatever its line endings. Return None if this program wrote all of it."""
    try:
        with open_regular(path) as file:
            content = file.read(_LARGEST_TEXT + 1)
        if may_be_report and path.suffix in _REPORT_SUFFIXES and _REPORT.search(content[:1000]):
            return None
        if len(content) > _LARGEST_TEXT or b"\0" in content:
            return file_digest(path)
    except (RegistryError, OSError):
        return _UNREADABLE
    if path.name != CONSTRAINTS:
        return bytes_digest(content.replace(b"\r\n", b"\n"))
    lines = content.decode(errors="replace").splitlines()
    users_lines = [line for line in lines if not PIN_MARK.search(line)]
    return digest(users_lines) if users_lines else None
