"""What each index offers of a project. Pages and files both come from here, so they agree."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from registry.errors import RegistryError
from registry.packages.python.indexes import Index
from registry.packages.python.pages import File, wheels_in
from registry.project.lock import DEFAULT_INDEX
from registry.server.dependencies import held_back, with_reach
from registry.server.local_packages import Item, Stock
from registry.server.sharing import Recent
from registry.server.simple import Listing
from registry.server.state import Evidence, Rules, State
from registry.server.upstream import Found, Upstream, UpstreamError
from registry.server.verified_wheels import Standing, standings
from registry.server.watching import Watched, identical
from registry.support.observer import Observer


@dataclass(frozen=True)
class Entry:
    everything: Listing | None
    """None if there is no such project."""
    verified: Listing | None
    index: Index | None
    standings: Mapping[str, Mapping[Version, Standing]]
    """By backend."""
    notes: Sequence[str] = ()
    """What the verified index leaves out, though it did not fail."""


class Catalog:
    def __init__(
        self, state: State, upstream: Upstream, stock: Watched[Stock], observer: Observer
    ) -> None:
        self._observer = observer
        self._limited = Recent[tuple[tuple[object, ...], Entry]]()
        self.state = state
        self.stock = stock
        self._upstream = upstream
        self._entries = Recent[tuple[tuple[object, ...], Entry]]()

    async def entry(self, name: str) -> Entry:
        """Return what the indexes offer of a project, whose ``name`` is normalised."""
        entry = await self._unlimited(name)
        try:
            evidence = await self.state.evidence()
        except RegistryError:
            return entry  # No backend is being served.
        if name not in evidence.dependencies or entry.verified is None:
            return entry
        backends = []
        for project in filter(evidence.rules.guarded.get, evidence.rules.guarded):
            with suppress(UpstreamError):
                backends.append(await self._unlimited(project))
        kept = self._limited.get(name)
        if kept is None or not identical(kept[0], [entry, *backends]):
            kept = self._limited[name] = (entry, *backends), self._logged(_limited(entry, backends))
        return kept[1]

    def _logged(self, entry: Entry) -> Entry:
        for note in entry.notes:
            self._observer.note(note)
        return entry

    async def _unlimited(self, name: str) -> Entry:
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
            kept = self._entries[name] = sources, self._logged(_entry(name, *sources))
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
    judged = {}
    for backend in rules.guarded[name]:
        judged[backend] = standings(evidence.runs.get(backend, {}), wheels, evidence.offerable)
    passed, marked = {}, {}
    for file, version in files.items():
        views = [by_version[version] for by_version in judged.values() if version in by_version]
        if views and all(file.filename in view.verified for view in views):
            passed[file] = version
        else:
            file = replace(file, failure=next(filter(None, (view.failure for view in views)), ""))
        marked[file] = version
    # An empty page, not a 404, which would send uv on to its next index.
    everything = Listing(name, marked) if marked else None
    return Entry(everything, Listing(name, passed), index, judged, _missing_pythons(name, judged))


def _missing_pythons(name: str, judged: Mapping[str, Mapping[Version, Standing]]) -> list[str]:
    lacking: dict[str, list[str]] = {}
    for by_version in judged.values():
        for version, standing in by_version.items():
            if standing.missing_pythons:
                lacking.setdefault(", ".join(standing.missing_pythons), []).append(str(version))
    return [
        f"{name} {', '.join(versions)}: no wheel is offered for Python {pythons}, since none has "
        "run; list your Pythons as `pythons` in registry.toml, and run `registry check`"
        for pythons, versions in lacking.items()
    ]


def _limited(entry: Entry, backends: Sequence[Entry]) -> Entry:
    """Leave off a package's verified page what the verified backends may not be installed with."""
    assert entry.verified is not None
    offered = []
    for backend in backends:
        for by_version in backend.standings.values():
            for standing in by_version.values():
                offered += with_reach(standing.verified)
    files, notes = held_back(entry.verified.name, entry.verified.files, offered)
    return replace(entry, verified=Listing(entry.verified.name, files), notes=notes)


def _with_locked_hashes(
    name: str, files: Mapping[File, Version], evidence: Evidence
) -> dict[File, Version]:
    unhashed = wheels_in([file for file in files if file.sha256 is None], name)
    locked = {x.file: evidence.locked.get((name, x.version, x.suffix)) for x in unhashed}
    return {replace(file, sha256=locked.get(file, file.sha256)): x for file, x in files.items()}
