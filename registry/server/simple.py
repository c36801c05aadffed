"""The Simple API's pages, in JSON and HTML."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from html import escape
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from registry.packages.python.pages import UPSTREAM_YANKED, File
from registry.server.metadata import is_metadata_offered

JSON = "application/vnd.pypi.simple.v1+json"
HTML = "application/vnd.pypi.simple.v1+html"
_OFFERED = {
    "text/html": ("text/html", "text/*", "*/*"),
    HTML: (HTML, HTML.replace("v1", "latest"), "application/*", "*/*"),
    JSON: (JSON, JSON.replace("v1", "latest"), "application/*", "*/*"),
}


class Body:
    """Made once, and sent many times."""

    def __init__(self, text: str) -> None:
        self.content = text.encode(errors="backslashreplace")
        self.etag = f'"{hashlib.sha256(self.content).hexdigest()[:32]}"'


@dataclass(frozen=True)
class Listing:
    name: str
    files: Mapping[File, Version]

    @cached_property
    def by_filename(self) -> dict[str, File]:
        return {file.filename: file for file in self.files}

    def page(self, media_type: str) -> Body:
        return self._json if media_type == JSON else self._html

    @property
    def _api_version(self) -> str:
        """1.1 promises every file's size, which an index's HTML does not give."""
        return "1.1" if all(file.size is not None for file in self.files) else "1.0"

    @cached_property
    def _json(self) -> Body:
        document = {
            "meta": {"api-version": self._api_version},
            "name": self.name,
            "versions": [*map(str, sorted(set(self.files.values())))],
            "files": [self._json_file(file) for file in self.files],
        }
        return Body(json.dumps(document, separators=(",", ":")))

    def _json_file(self, file: File) -> dict[str, Any]:
        fields = {
            "filename": file.filename,
            "url": self._address(file),
            "hashes": {"sha256": file.sha256} if file.sha256 else {},
            "requires-python": file.requires_python,
            "size": file.size,
            "upload-time": timestamp(file.uploaded),
            "yanked": _json_yanked(_yanked(file)),
            "core-metadata": is_metadata_offered(file) or None,
            UPSTREAM_YANKED: _json_yanked(file.yanked) if file.failure else None,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @cached_property
    def _html(self) -> Body:
        links = []
        for file in self.files:
            attributes = {
                "href": self._address(file) + (f"#sha256={file.sha256}" if file.sha256 else ""),
                "data-requires-python": file.requires_python,
                "data-upload-time": timestamp(file.uploaded),
                "data-yanked": _yanked(file),
                "data-core-metadata": "true" if is_metadata_offered(file) else None,
            }
            links.append(_link(file.filename, attributes))
        return _html_page(f"Links for {self.name}", links, self._api_version)

    def _address(self, file: File) -> str:
        """Relative, so that each index leads to its own files, behind any proxy."""
        return f"../../files/{self.name}/{quote(file.filename)}"


def _yanked(file: File) -> str | None:
    return "; ".join(filter(None, [file.failure, file.yanked])) if file.failure else file.yanked


def _json_yanked(reason: str | None) -> str | bool:
    return reason is not None and (reason or True)


def root_page(names: Iterable[str], media_type: str) -> Body:
    if media_type == JSON:
        projects = [{"name": name} for name in names]
        return Body(json.dumps({"meta": {"api-version": "1.1"}, "projects": projects}))
    return _html_page("Projects", [_link(name, {"href": f"{name}/"}) for name in names], "1.1")


@lru_cache(64)
def negotiate(accept: str) -> str | None:
    """The media type that a client likes best; None if it takes none of ours."""
    weights = {}
    for entry in (accept.lower() or "*/*").split(","):
        name, *parameters = (part.strip() for part in entry.split(";"))
        weights[name] = 1.0
        for parameter in parameters:
            if parameter.startswith("q="):
                with suppress(ValueError):
                    weights[name] = float(parameter.removeprefix("q="))

    def liking(media_type: str) -> tuple[float, int]:
        """Of types that a client names, the richest wins; a wildcard gets the plainest."""
        name = next((x for x in _OFFERED[media_type] if x in weights), "")
        richness = -1 if "*" in name else list(_OFFERED).index(media_type)
        return weights[name] if name else 0, richness

    best = max(_OFFERED, key=liking)
    return best if liking(best)[0] > 0 else None


def timestamp(moment: datetime | None) -> str | None:
    return moment.isoformat().replace("+00:00", "Z") if moment else None


def _link(text: str, attributes: Mapping[str, str | None]) -> str:
    written = "".join(f' {name}="{escape(x)}"' for name, x in attributes.items() if x is not None)
    return f"<a{written}>{escape(text)}</a><br>\n"


def _html_page(title: str, links: Iterable[str], api_version: str) -> Body:
    return Body(
        '<!DOCTYPE html>\n<html><head><meta charset="utf-8">'
        f'<meta name="pypi:repository-version" content="{api_version}">'
        f"<title>{escape(title)}</title></head><body>\n{''.join(links)}</body></html>\n"
    )
