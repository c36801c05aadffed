"""The whole project at a glance: what the index offers, as a constraints file and as JSON."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from packaging.utils import canonicalize_version
from packaging.version import Version

from registry.checks.pin_file import Pin
from registry.checks.portable import PathHider, rerun_from_root
from registry.checks.specifiers import pin_requirements, specifier
from registry.checks.status import Tried
from registry.hooks.loading import installed
from registry.results.merging import as_stale, merge
from registry.results.result import Result
from registry.server.catalog import Catalog, Entry
from registry.server.local_packages import Stock
from registry.server.state import Evidence
from registry.server.upm import versions_of
from registry.server.upstream import UpstreamError
from registry.server.verified_wheels import Standing, are_replaced
from registry.server.watching import identical


@dataclass(frozen=True)
class Overview:
    evidence: Evidence
    stock: Stock
    entries: Mapping[str, Entry | None]
    """By backend; None where the index gave no answer."""

    @cached_property
    def results(self) -> list[Result]:
        """List the results as other machines may see them, without this one's paths."""
        root = self.evidence.rules.project.root
        results = merge([*self._judged(), *self.evidence.gaps])
        hider = PathHider(root, results)
        return [hider.result(rerun_from_root(result, root)) for result in results]

    @property
    def failures(self) -> list[Result]:
        """List the failures that keep a release off the verified index."""
        return [result for result in self._judged() if result.status == "failed"]

    @cached_property
    def safe(self) -> dict[str, str | None]:
        requirements: dict[str, str | None] = dict.fromkeys(self.entries)
        for backend, entry in self.entries.items():
            safe = self._safe_versions(backend)
            if entry and safe:
                requirements[backend] = _project(backend) + specifier(safe, self.known(backend))
        return requirements

    @cached_property
    def constraints(self) -> str:
        lines = []
        for backend in self.entries:
            tried: list[Tried] = []
            for version in self._safe_versions(backend):
                tried += self._standings(backend)[version].trials
            if tried:
                requirements = pin_requirements(_project(backend), tried, self.known(backend))
                lines += Pin(requirements, []).lines(backend)
        return "".join(f"{line}\n" for line in lines)

    def releases(self) -> dict[str, Any]:
        releases = [
            {
                "backend": backend,
                "distribution": _project(backend),
                "version": str(version),
                "status": standing.status,
                "platforms": standing.platforms,
                "files": sorted(standing.verified),
                "failure": standing.failure or None,
                "pythons": standing.pythons,
                "missing_pythons": standing.missing_pythons,
                "bounds": sorted(
                    set[str]().union(*[tried.today["bounds"] for tried in standing.trials])
                ),
            }
            for backend in self.entries
            for version, standing in self._standings(backend).items()
        ]
        return {
            "releases": releases,
            "safe": self.safe,
            "unreachable": [name for name, entry in self.entries.items() if entry is None],
            "unity": {name: versions_of(x) for name, x in sorted(self.stock.unity.items())},
            "refused": self.stock.refused,
        }

    def is_replaced(self, result: Result) -> bool:
        """Return True if the index now has other wheels for the release than those that ran."""
        listed = self._hashes.get((result.backend, canonicalize_version(result.version)), set())
        ran = {digest.removeprefix("sha256:") for digest in result.wheels}
        return bool(listed) and are_replaced(ran, listed)

    @cached_property
    def _hashes(self) -> dict[tuple[str, str], set[str | None]]:
        """Gather the hashes of each release's files, by backend and version."""
        hashes: dict[tuple[str, str], set[str | None]] = {}
        for backend, entry in self.entries.items():
            files = entry.everything.files if entry and entry.everything else {}
            for file, version in files.items():
                hashes.setdefault((backend, canonicalize_version(version)), set()).add(file.sha256)
        return hashes

    def _standings(self, backend: str) -> Mapping[Version, Standing]:
        entry = self.entries[backend]
        return entry.standings[backend] if entry else {}

    def known(self, backend: str) -> set[Version]:
        """Return the versions that were run, and those listed but for development builds."""
        entry = self.entries[backend]
        listed = entry.everything.files.values() if entry and entry.everything else ()
        return {
            *self.evidence.runs[backend],
            *(version for version in listed if not version.is_devrelease),
        }

    def _safe_versions(self, backend: str) -> list[Version]:
        """A constraints file holds on every platform, so a failure on any counts."""
        return [
            x for x, own in self._standings(backend).items() if own.verified and not own.failure
        ]

    def _judged(self) -> Iterator[Result]:
        for backend in self.entries:
            for run in chain.from_iterable(self.evidence.runs[backend].values()):
                for result in run.results:
                    yield as_stale(result) if self.is_replaced(result) else result


class Overviews:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sources: Sequence[object] = ()
        self._overview: Overview | None = None

    async def current(self, patience: float | None = None) -> Overview:
        """Sum up the project. An index gave no answer if it takes over ``patience`` seconds."""
        evidence, stock = await self._catalog.state.evidence(), await self._catalog.stock.get()
        backends = [backend for own in evidence.rules.guarded.values() for backend in own]
        entries = await asyncio.gather(*[self._entry(backend, patience) for backend in backends])
        sources = evidence, stock, *entries
        if self._overview is None or not identical(sources, self._sources):
            self._overview = Overview(evidence, stock, dict(zip(backends, entries, strict=True)))
            self._sources = sources
        return self._overview

    async def _entry(self, backend: str, patience: float | None) -> Entry | None:
        try:
            entry = await asyncio.wait_for(self._catalog.entry(_project(backend)), patience)
        except (UpstreamError, TimeoutError):
            return None
        return entry if backend in entry.standings else None  # The manifest has just changed.


def _project(backend: str) -> str:
    return installed().backend(backend).project
