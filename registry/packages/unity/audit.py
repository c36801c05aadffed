"""Sort a repository's files into Unity projects and packages, and audit each."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import AuditRequest, Fault
from registry.packages.audit_rules import error_fault
from registry.packages.unity.audit_package import package_faults
from registry.packages.unity.audit_project import ProjectAudit, real_path
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import PACKAGE_JSON
from registry.packages.unity.plugin import LOCK
from registry.support.files import read_bytes

_UNITY_PACKAGE = re.compile(r'"unity"\s*:\s*["\d]|"com\.unity\.[\w.-]+"\s*:')
_REVERSE_DOMAIN = re.compile(r'"name"\s*:\s*"[a-zA-Z]{2,3}\.[\w-]+\.')
_NPM_PACKAGE = re.compile(r'"(?:main|bin|scripts|private|devDependencies|cordova)"\s*:')


def audit(request: AuditRequest) -> Iterator[Fault]:
    folders = dict.fromkeys(file.parent for file in request.files if _is_project_file(file))
    projects = [ProjectAudit(folder, request) for folder in folders]
    for project in projects:
        yield from project.faults()
    for file in request.files:
        if file.name.lower() != PACKAGE_JSON:
            continue
        folder = real_path(file.parent)
        users = [project for project in projects if folder in project.package_folders]
        if not users and not _is_unitys(file):
            continue
        try:
            document = Document.read(file)
        except InputError as error:
            yield error_fault("unreadable-file", error, file)
            continue
        names = [project.listed for project in users or projects]
        supplied = set.intersection(*names) if users else set[str]().union(*names)
        yield from package_faults(document, supplied)


def _is_unitys(file: Path) -> bool:
    """npm's packages have a package.json too, and Unity gives a .meta to any file in Assets."""
    text = ""
    with suppress(InputError):
        # Every key that matters is ASCII, so this reads UTF-16 and legacy encodings alike.
        text = read_bytes(file).replace(b"\0", b"").decode("latin-1")
    placed = real_path(file.parent).parent.name == "Packages" or Path(f"{file}.meta").exists()
    signs = [placed, _REVERSE_DOMAIN.search(text)]
    is_likely = all(signs) if _NPM_PACKAGE.search(text) else any(signs)
    return is_likely or bool(_UNITY_PACKAGE.search(text))


def _is_project_file(file: Path) -> bool:
    """manifest.json is a common name: only the one in a Packages folder is Unity's."""
    name, folder = file.name.lower(), file.parent.resolve()
    if name == PACKAGE_JSON:
        return False
    beside = name == LOCK or (folder / LOCK).exists() or (folder.parent / "Assets").is_dir()
    return folder.name == "Packages" or (folder.name.lower() == "packages" and beside)
