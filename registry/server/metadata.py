"""A wheel's core metadata, which installers can read without fetching the wheel."""

import io
import zipfile
from contextlib import suppress
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from registry.errors import InputError, RegistryError
from registry.packages.http import Client
from registry.packages.python.indexes import Index
from registry.packages.python.pages import File
from registry.packages.python.simple import authorization

_LIMIT = 16 * 2**20
# Beyond this, pip could give up while the wheel is fetched for the sake of its metadata.
_LARGEST_TO_FETCH = 64 * 2**20


def is_metadata_offered(file: File) -> bool:
    is_at_hand = file.has_metadata or file.url.startswith("file:")
    return file.filename.endswith(".whl") and (is_at_hand or (file.size or 0) <= _LARGEST_TO_FETCH)


def read_metadata(wheel: Path) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            tops = (name for name in archive.namelist() if name.count("/") == 1)
            (member,) = (name for name in tops if name.endswith(".dist-info/METADATA"))
            with archive.open(member) as content:
                return content.read(_LIMIT)
    except Exception:  # Each method of compression has errors of its own.
        raise InputError("not a wheel, or a truncated one") from None


def fetch_metadata(client: Client, index: Index, file: File) -> bytes | None:
    """Fetch the index's own copy. Return None if it has none, or sends something else."""
    parts, received = urlsplit(file.url), io.BytesIO()
    url = parts._replace(path=f"{parts.path}.metadata").geturl()
    with suppress(RegistryError):
        client.download(url, received, limit=_LIMIT, authorization=authorization(index, url))
        name = str(BytesHeaderParser().parsebytes(received.getvalue()).get("Name", ""))
        if canonicalize_name(name) == canonicalize_name(file.filename.partition("-")[0]):
            return received.getvalue()
    return None
