"""What each index offers of a project. Pages and files both come from here, so they agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from registry.packages.python.indexes import Index
from registry.packages.python.lock import DEFAULT_INDEX
from registry.packages.python.pages import File, wheels_in
from registry.server.evidence import Standing, standings
from registry.server.sharing import Recent
from registry.server.shelf import Item, Stock
from registry.server.simple import Listing
from registry.server.state import Evidence, Rules, State
from registry.server.upstream import Found, Upstream, UpstreamError
from registry.server.watching import Watched, identical


@dataclass(frozen=True)
class Entry:
    everything: Listing | None
    """None if there is no such project."""
    verified: Listing | None
    index: Index | None
    standings: Mapping[str, Mapping[Version, Standing]]
    """By backend."""


class Catalog:
    def __init__(self, state: State, upstream: Upstream, stock: Watched[Stock]) -> None:
        self.state = state
        self.stock = stock
        self._upstream = upstream
        self._entries = Recent[tuple[tuple[object, ...], Entry]]()

    async def entry(self, name: str) -> Entry:
        """``name`` is normalised."""
        rules = await self.state.rules()
        backends = rules.guarded.get(name)
        evidence = None if backends is None else await self.state.evidence()
        candidates = (await self.stock.get(topic=name)).wheels.get(name, ())
        alias = rules.project.index_of(backends[0]) if backends else DEFAULT_INDEX
        try:
            # New results may be about a release that is newer than our copy of the page.
            since = evidence.time if evidence else 0
            found = await self._upstream.find(name, alias, rules.addresses, since)
        except UpstreamError:
            if not candidates:
                raise
            found = None
        sources = rules, evidence, found, candidates
        kept = self._entries.get(name)
        if kept is None or not identical(kept[0], sources):
            kept = self._entries[name] = sources, _entry(name, *sources)
        return kept[1]

    async def names(self, *, verified: bool) -> list[str]:
        """The projects that this server knows of itself. An index's own list is never fetched."""
        names = {name for name, own in (await self.state.rules()).guarded.items() if own}
        return sorted(names if verified else {*names, *(await self.stock.get()).wheels})


def _entry(
    name: str,
    rules: Rules,
    evidence: Evidence | None,
    found: Found | None,
    candidates: Sequence[Item],
) -> Entry:
    published, index = (found.files, found.index) if found else ({}, None)
    own = {item.file: parse_wheel_filename(item.file.filename)[1] for item in candidates}
    files = {file: x for file, x in published.items() if x not in own.values()} | own
    if evidence is None:
        # Nothing can check a candidate that is not a backend.
        everything = Listing(name, files) if files else None
        if not own:
            return Entry(everything, everything, index, {})
        return Entry(everything, Listing(name, published) if published else None, index, {})
    files = _with_locked_hashes(name, files, evidence)
    wheels = wheels_in(list(files), name)
    judged = {x: standings(evidence.runs.get(x, {}), wheels) for x in rules.guarded[name]}
    passed, marked = {}, {}
    for file, version in files.items():
        views = [each[version] for each in judged.values() if version in each]
        if views and all(file.filename in view.verified for view in views):
            passed[file] = version
        elif failure := next(filter(None, (view.failure for view in views)), None):
            file = replace(file, yanked="; ".join(filter(None, [failure, file.yanked])))
        marked[file] = version
    # An empty page, not a 404, which would send uv on to its next index.
    return Entry(Listing(name, marked) if marked else None, Listing(name, passed), index, judged)


def _with_locked_hashes(
    name: str, files: Mapping[File, Version], evidence: Evidence
) -> dict[File, Version]:
    unhashed = wheels_in([file for file in files if file.sha256 is None], name)
    locked = {x.file: evidence.locked.get((name, x.version, x.suffix)) for x in unhashed}
    return {replace(file, sha256=locked.get(file, file.sha256)): x for file, x in files.items()}
