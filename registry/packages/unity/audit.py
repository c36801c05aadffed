"""Sort a repository's files into Unity projects and packages, and audit each."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import AuditRequest
from registry.packages.audit_rules import error_finding
from registry.packages.unity.audit_package import package_findings
from registry.packages.unity.audit_project import ProjectAudit, real_path
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import PACKAGE_JSON
from registry.packages.unity.plugin import LOCK
from registry.support.files import read_bytes
from registry.support.findings import Finding

_UNITY_PACKAGE = re.compile(r'"unity"\s*:\s*["\d]|"com\.unity\.[\w.-]+"\s*:')
_REVERSE_DOMAIN = re.compile(r'"name"\s*:\s*"[a-zA-Z]{2,3}\.[\w-]+\.')
_NPM_PACKAGE = re.compile(r'"(?:main|bin|scripts|private|devDependencies|cordova)"\s*:')


def audit(request: AuditRequest) -> Iterator[Finding]:
    folders = dict.fromkeys(file.parent for file in request.files if _is_project_file(file))
    projects = [ProjectAudit(folder, request) for folder in folders]
    for project in projects:
        yield from project.findings()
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
            yield error_finding("unreadable-file", error, file)
            continue
        names = [project.listed for project in users or projects]
        supplied = set.intersection(*names) if users else set[str]().union(*names)
        yield from package_findings(document, supplied)


def _is_unitys(file: Path) -> bool:
    """Return True if a package.json that no project uses is Unity's rather than npm's.

    A ``unity`` field or a Unity dependency settles it. So does either a place in a Unity project
    or a name like com.company.package. A file with npm's fields needs both of those, because Unity
    gives a .meta to any file in Assets.
    """
    text = ""
    with suppress(InputError):
        data = read_bytes(file)
        text = data.decode(json.detect_encoding(data), errors="replace")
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
