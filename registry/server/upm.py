"""The npm protocol, as much of it as a Unity scoped registry needs."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from registry.packages.unity.versions import is_prerelease, rank
from registry.server.shelf import Item
from registry.server.simple import timestamp

Document = dict[str, Any]
MOST_FOUND = 250


def packument(items: Sequence[Item], registry: str) -> Document:
    """``items`` are one package's versions; ``registry`` is the address that the client used."""
    ordered = sorted(items, key=lambda item: rank(_version(item)))
    times = {_version(item): _time(item) for item in ordered}
    summary = _summary(items)
    return {
        "_id": summary["name"],
        "name": summary["name"],
        "description": summary["description"],
        "dist-tags": {"latest": summary["version"]},
        "versions": {_version(item): _release(item, registry) for item in ordered},
        "time": {"created": min(times.values()), "modified": max(times.values()), **times},
    }


def versions_of(items: Sequence[Item]) -> list[str]:
    return sorted(map(_version, items), key=rank)


def search(packages: Mapping[str, Sequence[Item]], text: str, start: int, size: int) -> Document:
    """Every word must be in the name, the display name, the description or a keyword."""
    words = text.lower().split()
    found = []
    for summary in (_summary(packages[name]) for name in sorted(packages)):
        fields = summary["name"], summary["displayName"], summary["description"]
        searched = " ".join([*fields, *summary["keywords"]]).lower()
        if all(word in searched for word in words):
            found.append({"package": summary})
    return {"objects": found[start : start + min(size, MOST_FOUND)], "total": len(found)}


def everything(packages: Mapping[str, Sequence[Item]]) -> Document:
    """The older listing, which Unity falls back on."""
    listing: Document = {}
    for name in sorted(packages):
        summary = _summary(packages[name])
        tags = {"latest": summary["version"]}
        listing[name] = summary | {"dist-tags": tags, "versions": {summary["version"]: "latest"}}
    return listing


def _summary(items: Sequence[Item]) -> Document:
    latest = max(items, key=lambda x: (not is_prerelease(_version(x)), rank(_version(x))))
    package = latest.package_json or {}
    keywords = package.get("keywords")
    return {
        "name": latest.name,
        "version": _version(latest),
        "displayName": str(package.get("displayName") or latest.name),
        "description": str(package.get("description") or ""),
        "keywords": [*map(str, keywords)] if isinstance(keywords, list) else [],
        "date": _time(latest),
        "maintainers": [],
    }


def _release(item: Item, registry: str) -> Document:
    dist = {
        "tarball": f"{registry}/{item.name}/-/{quote(item.file.filename)}",
        "shasum": item.sha1,
        "integrity": f"sha512-{base64.b64encode(item.sha512).decode()}",
    }
    return {**(item.package_json or {}), "_id": f"{item.name}@{_version(item)}", "dist": dist}


def _version(item: Item) -> str:
    return str((item.package_json or {})["version"])


def _time(item: Item) -> str:
    return timestamp(item.file.uploaded) or ""
