"""Read a package's package.json out of its .tgz. Nothing is ever unpacked to disk."""

import gzip
import posixpath
import re
import tarfile
import zlib
from pathlib import Path

from registry.errors import InputError, describe
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.package import PACKAGE_JSON
from registry.support.files import TEXT_LIMIT, open_regular, refuse_pointer

UNPACKED_LIMIT = 2 * 2**30
MEMBER_LIMIT = 100_000
RATIO_LIMIT = 200
_ANY_RATIO_BELOW = 32 * 2**20
_DAMAGE = (tarfile.TarError, OSError, EOFError, ValueError, RecursionError, zlib.error)
_HINT = "Pack the package again with `npm pack`."


class _Stream(gzip.GzipFile):
    """A stream that refuses huge reads, since tarfile reads an extended header of any size."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > TEXT_LIMIT:
            raise tarfile.TarError("a header is larger than 16 MiB")
        return super().read(size)


def read_tarball(path: Path) -> Document:
    """Return the package.json in a tarball, after checking that every member is harmless."""
    with open_regular(path) as file:
        refuse_pointer(file.peek(), path)
        limit = min(UNPACKED_LIMIT, max(_ANY_RATIO_BELOW, RATIO_LIMIT * path.stat().st_size))
        try:
            with tarfile.open(fileobj=_Stream(fileobj=file), mode="r:") as archive:
                return _find_package_json(archive, path, limit)
        except _DAMAGE as error:
            message = f"not a readable .tgz file ({describe(error)})"
            raise InputError(message, file=path, hint=_HINT) from error


def _find_package_json(archive: tarfile.TarFile, path: Path, limit: int) -> Document:
    found: list[Document] = []
    for count, member in enumerate(archive, 1):
        name = member.name.replace("\\", "/")
        parts = posixpath.normpath(name).split("/")
        wanted = member.isfile() and parts[1:] == [PACKAGE_JSON]
        if _escapes(name, member):
            cause = f"holds {member.name!r}, which leads outside the package"
        elif not 0 <= member.size <= limit - member.offset_data:
            cause = f"unpacks to more than the limit of {limit // 2**20} MiB for a file of its size"
        elif count > MEMBER_LIMIT:
            cause = f"holds more than the limit of {MEMBER_LIMIT:,} files"
        elif wanted and member.size > TEXT_LIMIT:
            cause = "its package.json is larger than the limit of 16 MiB"
        elif wanted and found:
            cause = "holds more than one package.json at its top"
        else:
            if wanted and (content := archive.extractfile(member)):
                found.append(Document(path.joinpath(*parts), content.read()))
            continue
        raise InputError(cause, file=path, hint=_HINT)
    if not found:
        raise InputError("holds no package/package.json", file=path, hint=_HINT)
    return found[0]


def _escapes(name: str, member: tarfile.TarInfo) -> bool:
    target = member.linkname.replace("\\", "/")
    if ".." in name.split("/") or any(re.match("/|[A-Za-z]:", text) for text in (name, target)):
        return True
    if not target:
        return False
    name = posixpath.normpath(name)
    start = posixpath.dirname(name) if member.issym() else ""
    return posixpath.normpath(posixpath.join(start, target)).split("/")[0] != name.split("/")[0]
