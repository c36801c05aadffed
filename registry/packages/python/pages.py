"""Read a Simple API project page, in its JSON or HTML form."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from registry.errors import UnavailableError
from registry.packages.http import Page
from registry.packages.python.wheels import wheel_suffix
from registry.support.urls import redact

_HTML = ("text/html", "application/vnd.pypi.simple.v1+html")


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


@dataclass(frozen=True)
class Wheel:
    version: Version
    suffix: str
    file: File


def parse_page(page: Page) -> list[File]:
    try:
        if page.content_type.endswith("json"):
            return list(_json_files(json.loads(page.body), page.url))
        if page.content_type in _HTML:
            links = _Links(page.url)
            links.feed(page.body.decode("utf-8-sig", errors="replace"))
            return links.files
        cause = f"its type is {page.content_type or 'not given'}"
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError, RecursionError) as bad:
        cause = f"{bad} is missing" if isinstance(bad, KeyError) else str(bad)
    raise UnavailableError(redact(f"{page.url} is not a Simple API page ({cause})"))


def wheels_in(files: list[File], project: str) -> list[Wheel]:
    """The project's wheels. Source archives, other projects and malformed names are passed over."""
    wheels = []
    for file in files:
        with suppress(ValueError):
            name, version, _, _ = parse_wheel_filename(file.filename)
            if name == project:
                wheels.append(Wheel(version, wheel_suffix(file.filename), file))
    return wheels


def _json_files(document: dict[str, Any], base: str) -> Iterator[File]:
    api = str(document.get("meta", {}).get("api-version", "1.0"))
    if api.partition(".")[0] != "1":
        raise ValueError(f"API version {api} is not supported")
    for entry in document["files"]:
        yanked, size = entry.get("yanked"), entry.get("size")
        yield File(
            filename=str(entry["filename"]),
            url=urldefrag(urljoin(base, entry["url"])).url,
            sha256=entry.get("hashes", {}).get("sha256", "").lower() or None,
            requires_python=str(entry.get("requires-python") or "") or None,
            yanked=(yanked if isinstance(yanked, str) else "") if yanked else None,
            uploaded=_time(entry.get("upload-time")),
            size=size if isinstance(size, int) else None,
        )


class _Links(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.files: list[File] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if not (link := values.get("href", "").strip()):
            return
        if tag == "base":
            self.base = urljoin(self.base, link)
        elif tag == "a":
            url, fragment = urldefrag(urljoin(self.base, link))
            algorithm, _, digest = fragment.lower().partition("=")
            file = File(
                filename=unquote(urlsplit(url).path.rpartition("/")[2]),
                url=url,
                sha256=digest if algorithm == "sha256" else None,
                requires_python=values.get("data-requires-python") or None,
                yanked=values.get("data-yanked"),
                uploaded=_time(values.get("data-upload-time")),
            )
            self.files.append(file)


def _time(text: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (TypeError, ValueError, OverflowError):
        return None
