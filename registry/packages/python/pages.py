"""Read a Simple API project page, in its JSON or HTML form."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from html.parser import HTMLParser
from typing import Any
from urllib.parse import parse_qsl, unquote, urldefrag, urljoin, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.http import Page
from registry.packages.python.wheels import wheel_suffix
from registry.support.parsing import load_json
from registry.support.urls import is_http, redact

UPSTREAM_YANKED = "_upstream-yanked"
"""Our server yanks what failed, and says here what its index said. Checks must see those files."""
_HTML = ("text/html", "application/vnd.pypi.simple.v1+html")
_FILENAME = re.compile(r"\w[\w.+!-]{0,254}", re.ASCII)
_DISTRIBUTION = re.compile(r"\.(whl|egg|exe|zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_SHA256 = re.compile(r"[0-9a-f]{64}")
# Only names whose tags a lock can hold.
_WHEEL = re.compile(r"[^-]+-[^-]+(-\d[\w.]*)?(-[\w.]+){3}\.whl")


@dataclass(frozen=True)
class File:
    filename: str
    url: str
    sha256: str | None = None
    requires_python: str | None = None
    yanked: str | None = None
    """The reason, which may be empty; None if the file is not yanked."""
    uploaded: datetime | None = None
    size: int | None = None
    has_metadata: bool = False
    """Its metadata is a file of its own too, at the same address with ``.metadata`` added."""
    failure: str = ""
    """Why our own server yanks it."""


@dataclass(frozen=True)
class Wheel:
    version: Version
    suffix: str
    file: File


def parse_page(page: Page) -> list[File]:
    """The files that can be used. One with a malformed name, address or hash is passed over."""
    listed: Iterable[File]
    try:
        if page.content_type.endswith("json"):
            listed = _json_files(load_json(page.body), page.url)
        elif page.content_type in _HTML:
            listed = _html_files(page.body.decode("utf-8-sig", errors="replace"), page.url)
        else:
            raise ValueError(f"its type is {page.content_type or 'not given'}")
        return [file for file in listed if _is_usable(file, page)]
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
    raise UnavailableError(redact(f"{page.url} is not a Simple API page ({cause})"))


def wheels_in(files: list[File], project: str) -> list[Wheel]:
    """The project's wheels. Source archives, other projects and malformed names are passed over."""
    wheels = []
    for file in filter(lambda each: _WHEEL.fullmatch(each.filename), files):
        with suppress(ValueError):
            name, version, _, _ = parse_wheel_filename(file.filename)
            if name == project:
                wheels.append(Wheel(version, wheel_suffix(file.filename), file))
    return wheels


def _is_usable(file: File, page: Page) -> bool:
    """A remote index may not point at our own disk."""
    is_local = page.url.startswith("file:") and file.url.startswith("file:")
    return bool(
        _FILENAME.fullmatch(file.filename)
        and (file.sha256 is None or _SHA256.fullmatch(file.sha256))
        and (is_local or is_http(file.url))
    )


def _joined(base: str, link: str) -> tuple[str, str]:
    """A link's address and its fragment; both empty if it is malformed."""
    with suppress(ValueError):
        url, fragment = urldefrag(urljoin(base, link.strip()))
        if url.isprintable() and urlsplit(url).scheme:
            return url, fragment
    return "", ""


def _check_api(version: str) -> None:
    if version.strip().partition(".")[0] != "1":
        raise ValueError(f"API version {version} is not supported")


def _json_files(document: dict[str, Any], base: str) -> Iterator[File]:
    _check_api(str(document.get("meta", {}).get("api-version", "1.0")))
    for entry in document["files"]:
        yanked, size = entry.get(UPSTREAM_YANKED, entry.get("yanked")), entry.get("size")
        yield File(
            filename=str(entry["filename"]),
            url=_joined(base, entry["url"])[0],
            sha256=entry.get("hashes", {}).get("sha256", "").lower() or None,
            requires_python=str(entry.get("requires-python") or "") or None,
            yanked=(yanked if isinstance(yanked, str) else "") if yanked else None,
            uploaded=_time(entry.get("upload-time")),
            size=size if type(size) is int and 0 <= size < 2**63 else None,
            has_metadata=entry.get("core-metadata", False) is not False,
        )


def _html_files(text: str, url: str) -> list[File]:
    parser = _Tags()
    parser.feed(text)
    base, files = None, []
    is_simple_page = "links for" in text.lower()
    for tag, values in parser.tags:
        link = values.get("href", "").strip()
        if tag == "meta" and values.get("name") == "pypi:repository-version":
            _check_api(values.get("content") or "1.0")
            is_simple_page = True
        elif tag == "base" and link and base is None:
            base = _joined(url, link)[0]
        elif tag == "a" and link:
            address, fragment = _joined(base or url, link)
            file = File(
                filename=unquote(urlsplit(address).path.rpartition("/")[2]),
                url=address,
                sha256=dict(parse_qsl(fragment.lower())).get("sha256"),
                requires_python=values.get("data-requires-python") or None,
                yanked=values.get("data-yanked"),
                uploaded=_time(values.get("data-upload-time")),
                has_metadata=values.get("data-core-metadata", "false") != "false",
            )
            files.append(file)
    if not is_simple_page and not any(_DISTRIBUTION.search(file.filename) for file in files):
        raise ValueError("it lists no files; a login or maintenance page may be in its place")
    return files


class _Tags(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str]]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, {name: value or "" for name, value in attrs}))


def _time(text: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (TypeError, ValueError, OverflowError):
        return None
