"""Addresses: keeping credentials out of them, and sending them to a mirror."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from registry.errors import InputError

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
# A password with a bare "/" in it; a port is digits.
_RAW_PASSWORD = re.compile(r"(?<=://)[^\s/@:\[]*:(?!\d+/)[^\s@]{0,2000}+@")
# The query is optional so that a URL without one is passed over once, not at each "://" in it.
_QUERY = re.compile(r"(://[^\s?]*)(?:\?[^\s`'\")]+)?")


def without_credentials(text: str) -> str:
    """Remove the user and password from every URL in ``text``."""
    return _USERINFO.sub("", text)


def redact(text: str) -> str:
    """Make text safe to show: URLs lose their credentials and their query, often a token."""
    return _QUERY.sub(r"\1", without_credentials(_RAW_PASSWORD.sub("", text)))


def url_credentials(url: str) -> tuple[str, str] | None:
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return unquote(parts.username), unquote(parts.password or "")


def is_http(url: str) -> bool:
    """Return True if ``url`` is a well-formed http or https address."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_index(url: str) -> bool:
    """Return True if ``url`` is an address that a Python index can have."""
    return (is_http(url) or bool(re.match(r"file://[\w.:-]*/", url))) and not re.search(r"\s", url)


def as_address(text: str, folder: Path) -> str:
    """Turn the path of a file or folder that exists into an address. Leave other text as it is."""
    path = os.path.join(folder, os.path.expanduser(text))  # noqa: PTH111, PTH118 (these never raise)
    if "://" in text or not os.path.exists(path):  # noqa: PTH110
        return text
    return Path(path).resolve().as_uri()


def local_path(url: str) -> Path:
    """Return the path that a ``file:`` address names."""
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def parse_mirrors(pairs: Iterable[str]) -> dict[str, str]:
    """Read ``FROM=TO`` pairs."""
    mirrors = {}
    for pair in pairs:
        source, _, mirror = (part.strip() for part in pair.partition("="))
        if not source or not is_http(mirror):
            raise InputError(
                f"--mirror {redact(pair)!r} is not FROM=TO",
                hint="TO is an http or https address; FROM is an address, an index's alias or *.",
            )
        mirrors[source] = mirror
    return mirrors


def mirrored(url: str, mirrors: Mapping[str, str], alias: str | None = None) -> str:
    """Return the address to fetch from in place of the registry at ``url``."""
    names = (without_credentials(url).rstrip("/").lower(), alias)
    for source, mirror in mirrors.items():
        if without_credentials(source).rstrip("/").lower() in names:
            return mirror
    return mirrors.get("*", url)
