"""The backends and the cache, for a terminal."""

from collections.abc import Iterable, Mapping, Sequence

from registry.checks.backends import BackendOverview, ReleaseOverview
from registry.environments.cache import CachedEnvironment
from registry.hooks.backends import flat_options
from registry.hooks.suites import Suite
from registry.reports.text import paragraph, size_text, table
from registry.support.wording import counted

_SOURCES = {
    "project": "from the project's lock",
    "bundled": "from the bundled lock",
    "host": "the copy installed with registry",
    "index": "none locked; the newest on the index is used",
    "documentation": "static; nothing is run, and models are judged by the manuals of",
}


def overview_report(overviews: Iterable[BackendOverview], suites: Iterable[Suite]) -> str:
    rows = [[f"  {x.name}", x.summary + ("" if x.default else " (opt-in)")] for x in suites]
    return "\n\n".join([*map(_backend, overviews), f"suites\n{table(rows)}"])


def _backend(backend: BackendOverview) -> str:
    lines = [paragraph(f"{backend.name}: {backend.summary} ({backend.distribution})")]
    rows = []
    for name, value in backend.options.items():
        settings = {name: value}
        if isinstance(value, Mapping):
            settings = flat_options(settings) or {f"{name}.KEY": "VALUE"}
        rows += [[f"    {key}={text}", backend.option_help[name]] for key, text in settings.items()]
    if rows:
        lines += ["  options:", table(rows)]
    lines.append(f"  releases: {_SOURCES[backend.source]}")
    if backend.static:
        lines.append(paragraph(", ".join(release.version for release in backend.releases), 4))
    elif backend.releases:
        lines.append(table([_release(release) for release in backend.releases]))
    return "\n".join(lines)


def _release(release: ReleaseOverview) -> list[str]:
    ends = dict.fromkeys(release.pythons[:1] + release.pythons[-1:])
    known = len(release.expected_failures)
    return [
        f"    {release.version}",
        f"Python {'-'.join(ends)}" if ends else "no wheel here",
        "built" if release.built else "not built",
        f"{release.stored_results} results",
        counted(known, "known fault") if known else "",
    ]


def cache_table(entries: Sequence[CachedEnvironment]) -> str:
    rows = [
        [x.backend, x.version, x.python, size_text(x.size), f"{x.idle_days:.0f}"] for x in entries
    ]
    return table([["backend", "version", "python", "size", "idle days"], *rows])
