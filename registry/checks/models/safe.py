"""The specifier that admits the releases that passed, and no other."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.matrix import Matrix
from registry.errors import RegistryError
from registry.hooks.loading import installed
from registry.packages.python.published import published_versions
from registry.results.merging import safe_releases
from registry.results.result import Result


def safe_versions(results: Sequence[Result]) -> dict[str, list[Version]]:
    """By backend, the releases that passed everything that any of its releases was asked."""
    backends = dict.fromkeys(result.backend for result in results if not result.static)
    return {
        name: _nameable(safe_releases([result for result in results if result.backend == name]))
        for name in backends
    }


def safe_requirements(
    matrix: Matrix, results: Sequence[Result], *, refresh: bool = False
) -> dict[str, str | None]:
    requirements: dict[str, str | None] = {}
    for backend, safe in safe_versions(results).items():
        checked = _nameable({result.version for result in results if result.backend == backend})
        published: list[Version] = []
        if len(safe) > 1:
            try:
                name, alias = installed().backend(backend).project, matrix.project.index_of(backend)
                published = published_versions(name, alias, matrix.indexes, checked, refresh)
            except RegistryError as error:
                matrix.settings.observer.warn(
                    f"only the newest safe {backend} is named, since the releases in between "
                    f"are unknown: {error}"
                )
                safe = safe[-1:]
        # Results from another machine may be for a plugin that is not installed here.
        plugin = installed().backends.get(backend)
        project = plugin.project if plugin else ""
        requirements[backend] = project + specifier(safe, checked, published) if safe else None
    return requirements


def _nameable(texts: Iterable[str]) -> list[Version]:
    """The versions that a specifier can name, in order."""
    versions = []
    for text in texts:
        with suppress(ValueError):
            versions.append(Version(text))
    return sorted(versions)


def specifier(
    safe: Sequence[Version], checked: Collection[Version], published: Collection[Version]
) -> str:
    """``safe`` is in order. A series with no safe release is left out, future patches too."""
    if len(safe) == 1:
        return f"=={safe[0]}"
    clauses = [f">={safe[0].public}", f"<={safe[-1].public}"]
    span = SpecifierSet(",".join(clauses))
    series = {(x.epoch, x.major, x.minor) for x in safe}
    for version in sorted({*published, *checked}.difference(safe)):
        if span.contains(version, prereleases=True):
            whole = not version.epoch and (0, version.major, version.minor) not in series
            clause = f"!={version.major}.{version.minor}.*" if whole else f"!={version}"
            if not all(SpecifierSet(clause).contains(x, prereleases=True) for x in safe):
                return f"=={safe[-1]}"  # No range tells 2.0 from a safe 2.0+cpu.
            clauses.append(clause)
    return ",".join(dict.fromkeys(clauses))
