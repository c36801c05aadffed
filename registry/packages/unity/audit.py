"""Sort a repository's files into Unity projects and packages, and audit each."""

import re
from collections.abc import Iterator
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import AuditRequest, Fault
from registry.packages.audit_rules import error_fault
from registry.packages.unity.audit_package import package_faults
from registry.packages.unity.audit_project import ProjectAudit
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import PACKAGE_JSON
from registry.packages.unity.plugin import LOCK

_UNITY_PACKAGE = re.compile(r'"unity"\s*:\s*["\d]|"com\.unity\.[\w.-]+"\s*:')
_REVERSE_DOMAIN = re.compile(r'"name"\s*:\s*"[a-zA-Z]{2,3}\.[\w-]+\.')


def audit(request: AuditRequest) -> Iterator[Fault]:
    folders = dict.fromkeys(file.parent for file in request.files if _is_project_file(file))
    projects = [ProjectAudit(folder, request) for folder in folders]
    for project in projects:
        yield from project.faults()
    for file in request.files:
        if file.name.lower() != PACKAGE_JSON:
            continue
        folder = file.parent.resolve()
        users = [project for project in projects if folder in project.package_folders]
        known = bool(users) or folder.parent.name == "Packages" or Path(f"{file}.meta").exists()
        try:
            document = Document.read(file)
        except InputError as error:
            yield error_fault("unreadable-file", error, file)
            continue
        if known or _UNITY_PACKAGE.search(document.text) or _REVERSE_DOMAIN.search(document.text):
            names = [project.listed for project in users or projects]
            supplied = set.intersection(*names) if users else set[str]().union(*names)
            yield from package_faults(document, supplied)


def _is_project_file(file: Path) -> bool:
    """manifest.json is a common name: only the one in a Packages folder is Unity's."""
    name, folder = file.name.lower(), file.parent.resolve()
    if name == PACKAGE_JSON:
        return False
    beside = name == LOCK or (folder / LOCK).exists() or (folder.parent / "Assets").is_dir()
    return folder.name == "Packages" or (folder.name.lower() == "packages" and beside)
