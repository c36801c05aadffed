"""The folder given as ``--packages``: candidate wheels, and Unity packages that pass the audit."""

import hashlib
import os
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from registry.errors import InputError
from registry.packages.python.pages import File
from registry.packages.unity.audit_package import tarball_findings
from registry.packages.unity.tarballs import read_tarball
from registry.server.metadata import read_metadata
from registry.server.upstream import version_of
from registry.server.watching import Watch
from registry.support.digests import file_digest
from registry.support.files import open_regular
from registry.support.observer import Observer


@dataclass(frozen=True)
class Item:
    name: str
    file: File
    package_json: Mapping[str, Any] | None = None
    """None for a wheel."""
    sha1: str = ""
    sha512: bytes = b""


@dataclass(frozen=True)
class Stock:
    wheels: dict[str, list[Item]] = field(default_factory=dict)
    unity: dict[str, list[Item]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """Why, by the file's path in the folder."""


class Shelf:
    def __init__(self, folder: Path | None, observer: Observer) -> None:
        self._folder = folder
        self._observer = observer
        self._read: dict[tuple[Path, Hashable], Item | str] = {}

    def take_stock(self, watch: Watch) -> Stock:
        """Only files that changed are read again."""
        if self._folder is None:
            return Stock()
        keys = [(path, watch(path)) for path in _packages_in(self._folder, watch)]
        self._read = {key: self._read.get(key) or _item_or_refusal(key[0]) for key in keys}
        outcomes = {path: outcome for (path, _), outcome in self._read.items()}
        twins: dict[str, dict[Path, Item]] = {}
        for path, item in outcomes.items():
            if isinstance(item, Item):
                twins.setdefault(item.file.filename, {})[path] = item
        stock = Stock()
        for filename, items in twins.items():
            if len({item.file.sha256 for item in items.values()}) > 1:
                outcomes |= dict.fromkeys(items, f"files that differ each claim to be {filename}")
                continue
            path, item = items.popitem()
            kind = stock.wheels if item.package_json is None else stock.unity
            kind.setdefault(item.name, []).append(item)
            watch.narrow(path, item.name)
        for path, cause in outcomes.items():
            if isinstance(cause, str):
                stock.refused[path.relative_to(self._folder).as_posix()] = cause
                self._observer.warn(f"{path} is not served: {cause}")
        return stock


def _packages_in(root: Path, watch: Watch) -> Iterator[Path]:
    watch(root)
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in folders:
            watch(Path(parent, name))
        for name in sorted(files):
            if name.lower().endswith((".whl", ".tgz")) and not name.startswith("."):
                yield Path(parent, name)


def _item_or_refusal(path: Path) -> Item | str:
    try:
        # The hash comes first: were the file swapped during the audit, it would not be served.
        sha256, status = file_digest(path), path.stat()
        changed = datetime.fromtimestamp(status.st_mtime, timezone.utc)
        url = path.absolute().as_uri()
        file = File(path.name, url, sha256, uploaded=changed, size=status.st_size)
        return _wheel(path, file) if path.suffix.lower() == ".whl" else _tarball(path, file)
    except InputError as error:
        return error.message
    except OSError as error:
        return f"cannot be read: {error.strerror}"


def _wheel(path: Path, file: File) -> Item:
    try:
        name = parse_wheel_filename(path.name)[0]
    except ValueError:
        name = None
    if name is None or version_of(path.name, name) is None:
        raise InputError("its name is not of the form NAME-VERSION-PYTHON-ABI-PLATFORM.whl")
    metadata = BytesHeaderParser().parsebytes(read_metadata(path))
    needs = " ".join(str(metadata.get("Requires-Python", "")).split())
    return Item(name, replace(file, requires_python=needs or None))


def _tarball(path: Path, file: File) -> Item:
    if errors := [finding for finding in tarball_findings(path) if finding.severity == "error"]:
        raise InputError(f"{errors[0].rule}: {errors[0].message}")
    package = read_tarball(path).strict()
    with open_regular(path) as content:
        sha1 = hashlib.file_digest(content, "sha1").hexdigest()
        content.seek(0)
        sha512 = hashlib.file_digest(content, "sha512").digest()
    named = replace(file, filename=f"{package['name']}-{package['version']}.tgz")
    return Item(package["name"], named, package, sha1, sha512)
