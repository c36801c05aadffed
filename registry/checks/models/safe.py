"""The specifier that admits the releases that passed, and no other."""

from collections.abc import Collection, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.matrix import Matrix
from registry.errors import UnavailableError
from registry.hooks.loading import installed
from registry.packages.python.published import published_versions
from registry.results.result import Result


def safe_versions(results: Sequence[Result]) -> dict[str, list[Version]]:
    """By backend, the releases that passed everything that any of its releases was asked."""
    safe = {}
    for backend in dict.fromkeys(result.backend for result in results if not result.static):
        own = [result for result in results if result.backend == backend]
        asked = {(result.subject, result.fingerprint) for result in own}
        passed: dict[str, set[tuple[str, str]]] = {}
        for result in own:
            if result.status in ("passed", "expected", "skipped"):
                passed.setdefault(result.version, set()).add((result.subject, result.fingerprint))
        safe[backend] = sorted(Version(version) for version, x in passed.items() if x == asked)
    return safe


def safe_requirements(
    matrix: Matrix, results: Sequence[Result], *, refresh: bool
) -> dict[str, str | None]:
    requirements: dict[str, str | None] = {}
    for backend, safe in safe_versions(results).items():
        plugin = installed().backend(backend)
        checked = {Version(result.version) for result in results if result.backend == backend}
        published: list[Version] = []
        if len(safe) > 1:
            alias = matrix.project.index_of(backend)
            try:
                published = published_versions(
                    plugin.project, alias, matrix.indexes, checked, refresh
                )
            except UnavailableError as error:
                matrix.settings.observer.warn(
                    f"only the newest safe {backend} is named, since the releases in between "
                    f"are unknown: {error}"
                )
                safe = safe[-1:]
        requirements[backend] = (
            plugin.project + specifier(safe, checked, published) if safe else None
        )
    return requirements


def specifier(
    safe: Sequence[Version], checked: Collection[Version], published: Collection[Version]
) -> str:
    """``safe`` is in order. A series that was not checked is left out, future patches too."""
    if len(safe) == 1:
        return f"=={safe[0]}"
    clauses = [f">={safe[0].public}", f"<={safe[-1].public}"]
    span = SpecifierSet(",".join(clauses))
    series = {(x.epoch, x.major, x.minor) for x in checked}
    for version in sorted({*published, *checked}.difference(safe)):
        if span.contains(version, prereleases=True):
            whole = not version.epoch and (0, version.major, version.minor) not in series
            clause = f"!={version.major}.{version.minor}.*" if whole else f"!={version}"
            if not all(SpecifierSet(clause).contains(x, prereleases=True) for x in safe):
                return f"=={safe[-1]}"  # No range tells 2.0 from a safe 2.0+cpu.
            clauses.append(clause)
    return ",".join(dict.fromkeys(clauses))
