"""The whole project at a glance: the front page, the constraints file and the JSON API."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from packaging.version import Version

from registry.checks.models.pinning import constraint_lines
from registry.checks.models.safe import specifier
from registry.hooks.loading import installed
from registry.packages.python.lock import DEFAULT_INDEX
from registry.reports.html import html_report
from registry.results.merging import as_stale, merge
from registry.results.result import Result
from registry.server.catalog import Catalog, Entry
from registry.server.evidence import Standing
from registry.server.sharing import Recent
from registry.server.shelf import Stock
from registry.server.simple import Body
from registry.server.state import Evidence
from registry.server.upm import versions_of
from registry.server.upstream import UpstreamError
from registry.server.watching import identical


@dataclass(frozen=True)
class Overview:
    evidence: Evidence
    stock: Stock
    entries: Mapping[str, Entry | None]
    """By backend; None where the index gave no answer."""

    @cached_property
    def results(self) -> list[Result]:
        return merge([*self._judged(), *self.evidence.gaps])

    @cached_property
    def safe(self) -> dict[str, str | None]:
        requirements: dict[str, str | None] = dict.fromkeys(self.entries)
        for backend, entry in self.entries.items():
            if entry and entry.everything and (safe := self._safe_versions(backend)):
                checked, published = self.evidence.runs[backend], entry.everything.files.values()
                requirements[backend] = _project(backend) + specifier(safe, checked, published)
        return requirements

    @cached_property
    def constraints(self) -> str:
        safe = {(name, x) for name in self.entries for x in self._safe_versions(name)}
        judged = [x for x in self.results if x.status != "unavailable"]
        lines = constraint_lines(
            self.safe, [x for x in judged if (x.backend, Version(x.version)) in safe]
        )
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

    def page(self, origin: str, has_token: bool) -> Body:
        project = self.evidence.rules.project
        facts, name = self.releases(), project.root.name
        # Not the prefix that they share, which would take other registries' packages too.
        scoped = {"name": name, "url": f"{origin}/upm", "scopes": list(facts["unity"])}
        preface = _template().render(
            **facts,
            origin=origin,
            names_default=DEFAULT_INDEX in project.addresses,
            login=origin.replace("://", "://token:TOKEN@") if has_token else origin,
            constraints=self.constraints,
            scoped=json.dumps(scoped),
        )
        return Body(html_report(self.results, safe=self.safe, title=name, preface=Markup(preface)))

    def _standings(self, backend: str) -> Mapping[Version, Standing]:
        entry = self.entries[backend]
        return entry.standings[backend] if entry else {}

    def _safe_versions(self, backend: str) -> list[Version]:
        """A constraints file holds on every platform, so a failure on any counts."""
        return [
            x for x, own in self._standings(backend).items() if own.verified and not own.failure
        ]

    def _judged(self) -> Iterator[Result]:
        for backend, entry in self.entries.items():
            files = entry.everything.files if entry and entry.everything else {}
            for version, runs in self.evidence.runs[backend].items():
                listed = {file.sha256 for file, own in files.items() if own == version}
                for run in runs:
                    is_stale = listed and run.is_replaced(listed)
                    yield from map(as_stale, run.results) if is_stale else run.results


class Overviews:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sources: Sequence[object] = ()
        self._overview: Overview | None = None
        self._pages = Recent[asyncio.Future[Body]](most=8)

    async def current(self) -> Overview:
        evidence, stock = await self._catalog.state.evidence(), await self._catalog.stock.get()
        backends = [backend for own in evidence.rules.guarded.values() for backend in own]
        entries = await asyncio.gather(*map(self._entry, backends))
        sources = evidence, stock, *entries
        if self._overview is None or not identical(sources, self._sources):
            self._overview = Overview(evidence, stock, dict(zip(backends, entries, strict=True)))
            self._sources = sources
            self._pages.clear()
        return self._overview

    async def page(self, origin: str, has_token: bool) -> Body:
        overview, key = await self.current(), (origin, has_token)
        if key not in self._pages:
            self._pages[key] = asyncio.ensure_future(asyncio.to_thread(overview.page, *key))
        return await asyncio.shield(self._pages[key])

    async def _entry(self, backend: str) -> Entry | None:
        try:
            entry = await self._catalog.entry(_project(backend))
        except UpstreamError:
            return None
        return entry if backend in entry.standings else None  # The manifest has just changed.


def _project(backend: str) -> str:
    return installed().backend(backend).project


@cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("setup.html.jinja")
