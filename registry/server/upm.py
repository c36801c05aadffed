"""The npm protocol, as much of it as a Unity scoped registry needs."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from registry.packages.unity.versions import is_prerelease, rank
from registry.server.local_packages import Item
from registry.server.simple import timestamp

Document = dict[str, Any]
MOST_FOUND = 250
_HOISTED = ("author", "bugs", "contributors", "homepage", "keywords", "license", "repository")


def packument(items: Sequence[Item], registry: str) -> Document:
    """``items`` are one package's versions; ``registry`` is the address that the client used."""
    ordered = sorted(items, key=lambda item: rank(_version(item)))
    times = {_version(item): _time(item) for item in ordered}
    summary, latest = _summary(items), _latest(items).package_json or {}
    return {
        **{field: latest[field] for field in _HOISTED if field in latest},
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
    summaries = (_summary(packages[name]) for name in sorted(packages))
    words = text.lower().split()
    found = [{"package": x} for x in summaries if all(_matches(x, word) for word in words)]
    return {"objects": found[start : start + min(size, MOST_FOUND)], "total": len(found)}


def _matches(summary: Document, word: str) -> bool:
    """In ``keywords:a+b,c,-d``, a plus means and, a comma or, and a minus not."""
    keywords = {each.lower() for each in summary["keywords"]}
    if not word.startswith("keywords:"):
        fields = summary["name"], summary["displayName"], summary["description"], *keywords
        return any(word in field.lower() for field in fields)
    terms = word.removeprefix("keywords:").split(",")
    wanted = [set(term.split("+")) for term in terms if not term.startswith("-")]
    is_barred = any(term.startswith("-") and term[1:] in keywords for term in terms)
    return not is_barred and (not wanted or any(each <= keywords for each in wanted))


def everything(packages: Mapping[str, Sequence[Item]]) -> Document:
    """The older listing, which Unity falls back on."""
    listing: Document = {}
    for name in sorted(packages):
        summary = _summary(packages[name])
        tags = {"latest": summary["version"]}
        listing[name] = summary | {"dist-tags": tags, "versions": {summary["version"]: "latest"}}
    return listing


def _latest(items: Sequence[Item]) -> Item:
    return max(items, key=lambda x: (not is_prerelease(_version(x)), rank(_version(x))))


def _summary(items: Sequence[Item]) -> Document:
    latest = _latest(items)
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
