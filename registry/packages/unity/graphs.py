"""packages-lock.json as ``why`` and ``diff`` see it."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import Graph, LockedPackage
from registry.packages.unity.jsonfile import Document
from registry.packages.unity.lock import Entry, public_requests, read_lock
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.versions import is_prerelease, parse, rank


def read_graphs(path: Path) -> dict[str, Graph]:
    entries = read_lock(path)
    roots = {name: entry.version for name, entry in entries.items() if entry.depth == 0}
    # The lock does not show a manifest entry that another package's request has raised.
    with suppress(InputError):
        manifest = Manifest(Document.read(path.with_name("manifest.json")))
        if not manifest.findings:
            embedded = {name: "" for name in roots if entries[name].source == "embedded"}
            roots = embedded | public_requests(manifest.requests)
    requests = defaultdict(list)
    for asked in (roots, *(entry.dependencies for entry in entries.values())):
        for name, request in asked.items():
            requests[name].append(request)
    packages = {
        name: LockedPackage(
            version=entry.version,
            source=entry.source,
            origin=entry.url,
            commit=entry.hash,
            requires=entry.dependencies,
            depth=entry.depth,
            prerelease=is_prerelease(entry.version),
            rank=parse(entry.version),
            note=_note(entry, requests[name]),
        )
        for name, entry in entries.items()
    }
    return {"": Graph(packages=packages, roots=roots)}


def _note(entry: Entry, requests: list[str]) -> str | None:
    if entry.source == "embedded":
        return "it is a folder in Packages, which beats any request"
    if all(request == entry.version for request in requests):
        return None
    if entry.source == "builtin":
        return "it is built into the Editor, which beats any request"
    if entry.source != "registry":
        return "the project supplies it, which beats any request"
    highest = max(map(rank, requests))
    if highest < rank(entry.version):
        return "above every request: the Editor's minimum version or resolutionStrategy raised it"
    if highest > rank(entry.version):
        return "below a request: it is pinned, or the lock is out of date"
    return "the highest request wins"
