"""Ask a Simple API index about a project."""

import hashlib
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.credentials import basic_authorization
from registry.packages.http import PAGE_LIMIT, Client, Page
from registry.packages.python.indexes import Index, NoProjectError
from registry.packages.python.pages import File, Wheel, parse_page, wheels_in
from registry.project.lock import Package
from registry.support.digests import file_digest
from registry.support.files import open_regular, read_bytes
from registry.support.urls import is_http, local_path, redact

WHEEL_LIMIT = 16 * 2**30
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.01"
)


def project_files(client: Client, index: Index, project: str) -> list[File] | None:
    """A project's files, or None if the index does not have it."""
    url = index.url if index.is_flat else f"{index.url}/{project}/"
    if url.startswith("file:"):
        path = local_path(url)
        if index.is_flat and path.is_dir():
            return _folder_wheels(path, project)
        if not index.is_flat:
            path /= "index.html"
        page = Page(url, "text/html", read_bytes(path, PAGE_LIMIT)) if path.exists() else None
        return None if page is None else parse_page(page)
    parse = cache(parse_page)
    page = client.get(url, accept=_ACCEPT, authorization=authorization(index, url), check=parse)
    return None if page is None else parse(page)


def _folder_wheels(folder: Path, project: str) -> list[File]:
    files = [File(path.name, path.as_uri()) for path in sorted(folder.glob("*.whl"))]
    hashed = []
    for wheel in wheels_in(files, project):
        hashed.append(replace(wheel.file, sha256=file_digest(folder / wheel.file.filename)))
    return hashed


def project_wheels(client: Client, index: Index, project: str) -> list[Wheel]:
    files = project_files(client, index, project)
    if not files:
        raise NoProjectError(
            f"index {index.alias!r} ({redact(index.url)}) has no files for {project}",
            hint="Check the index's address; it usually ends in /simple.",
        )
    return wheels_in(files, project)


def locked_wheels(client: Client, index: Index, package: Package) -> list[Wheel]:
    """The index's files for a locked package, where they are still the ones that were locked."""
    wheels = [
        wheel
        for wheel in project_wheels(client, index, package.name)
        if wheel.version == Version(package.version) and wheel.suffix in package.wheels
    ]
    for wheel in wheels:
        locked = package.wheels[wheel.suffix]
        if wheel.file.sha256 and f"sha256:{wheel.file.sha256}" != locked:
            raise UnavailableError(
                f"hash mismatch for {wheel.file.filename}: the lock has {locked}, "
                f"index {index.alias!r} has sha256:{wheel.file.sha256}",
                hint="Find out which one changed before you run `registry resolve --upgrade`.",
            )
    return wheels


def download(client: Client, index: Index | None, url: str, file: BinaryIO) -> None:
    """Copy a listed file, local or remote, into ``file``."""
    if url.startswith("file:"):
        with open_regular(local_path(url)) as source:
            shutil.copyfileobj(source, file)
        return
    credentials = authorization(index, url) if index else None
    if not client.download(url, file, limit=WHEEL_LIMIT, authorization=credentials):
        raise UnavailableError(f"{redact(url)} is listed, but not there")


def hash_of(client: Client, index: Index, url: str) -> str:
    """Download a file to learn the hash that its index does not give."""
    with tempfile.TemporaryFile() as file:
        download(client, index, url, file)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def authorization(index: Index, url: str) -> str | None:
    """The index's credentials, for addresses on its own host only."""
    if index.credentials and is_on_host(index, url):
        return basic_authorization(*index.credentials)
    return None


def is_on_host(index: Index, url: str) -> bool:
    """An index may spell out its default port in its links."""
    return is_http(url) and _origin(url) == _origin(index.url)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
