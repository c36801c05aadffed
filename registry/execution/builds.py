"""Find the very builds of a backend that a project's file allows, wherever it says they are."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urldefrag

from packaging.utils import canonicalize_name
from packaging.version import Version

from registry.errors import UnavailableError
from registry.execution.releases import Planner, with_hashes
from registry.hooks.backends import BackendPlugin
from registry.packages.python.constraints import Allowance
from registry.packages.python.indexes import NoProjectError
from registry.packages.python.pinning.demands import CONFIGURED, Source, file_name
from registry.packages.python.published import built_from_source, listed_versions
from registry.packages.python.selection import Selected
from registry.packages.python.wheels import fits_platform, wheel_suffix
from registry.project.targets import NoMatchError, Versions, parse_versions
from registry.results import history
from registry.results.store import Store
from registry.support.digests import file_digest
from registry.support.home import cache_folder
from registry.support.scratch import scratch_file
from registry.support.urls import is_index, redact

_SHA256 = re.compile(r"sha256:[0-9a-f]{64}")


def usable_hashes(allowance: Allowance) -> set[str]:
    """Return the hashes that can be a wheel's in a lock. Any other picks out no build."""
    return set(filter(_SHA256.fullmatch, allowance.hashes))


def find_builds(
    plugin: BackendPlugin, allowance: Allowance, extras: Sequence[Source], planner: Planner
) -> list[Selected]:
    """Ask each of the allowance's sources, as an installer would. The list may be empty.

    The ``extras``, which only an installer's settings name, are all asked too.
    """
    versions, hashes = allowance.versions, usable_hashes(allowance)
    if allowance.hashes and not hashes:
        message = f"{plugin.project}{versions} has no valid SHA-256 hash, so any build is taken"
        planner.settings.observer.warn(message)
    sources = allowance.sources
    if hashes:
        known = planner.selector().solved_before(plugin, versions)
        if hashes <= _hashes_of(plugin, known):
            return _matching(plugin, known, hashes)
        # A lock names the index that it was made with, for which ours is often a mirror.
        if (extras or sources != (CONFIGURED,)) and hashes <= _configured_hashes(plugin, planner):
            sources, extras = (CONFIGURED,), ()

    builds = _search(plugin, versions, hashes, sources, extras, planner)
    if CONFIGURED in sources and planner.settings.pick in (None, "all"):
        builds += _hidden(plugin, versions, builds, planner)
    return _matching(plugin, builds, hashes)


def _search(
    plugin: BackendPlugin,
    versions: Versions,
    hashes: set[str],
    sources: tuple[Source, ...],
    extras: Sequence[Source],
    planner: Planner,
) -> list[Selected]:
    """Gather the sources' builds. Any source but the main one may say that it lacks the project."""
    from registry.packages.http import ForbiddenError

    builds: list[Selected] = []
    absences: list[UnavailableError] = []
    for searched in (sources, extras):
        for source in searched:
            try:
                builds += _from_source(plugin, versions, source, hashes, builds, planner)
            except NoMatchError:
                pass
            except (NoProjectError, ForbiddenError) as error:
                is_main = source == CONFIGURED or (source,) == sources
                if is_main and isinstance(error, ForbiddenError):
                    raise
                absences.append(error)
                continue
            if source.is_final:
                break
    if sources == (CONFIGURED,) and len(absences) > len(extras):
        raise absences[0]
    return builds


def _from_source(
    plugin: BackendPlugin,
    versions: Versions,
    source: Source,
    hashes: set[str],
    found: list[Selected],
    planner: Planner,
) -> list[Selected]:
    """List a source's builds, but for copies of those that were ``found`` elsewhere."""
    if source.kind == "wheel" and not _is_for_here(plugin, file_name(source.address), planner):
        return []
    alias = _alias_of(plugin, source, hashes, planner)
    selector = planner.selector(alias)
    try:
        builds = selector.listed(plugin, versions, planner.settings.pick, _hashes_of(plugin, found))
    except UnavailableError as error:
        known = selector.solved_before(plugin, versions, planner.settings.pick)
        if not known:
            raise
        if not planner.settings.offline:
            planner.settings.observer.warn(f"the builds that were there before are used: {error}")
        return known
    if hashes or planner.settings.pick not in (None, "all"):
        return builds
    index, unbuilt = planner.indexes[alias], set()
    with suppress(UnavailableError):  # The page has just been fetched, so its copy will do.
        unbuilt = built_from_source(plugin.project, index, offline=True)
    unbuilt -= {Version(build.version) for build in found}  # An installer prefers the wheel.
    allowed = versions.filter(unbuilt.union(Version(build.version) for build in found + builds))
    problem = "it has no wheel here, so an installer would build it from source; exclude it"
    return builds + [Selected(str(version), None, problem) for version in sorted(allowed & unbuilt)]


def index_aliases(sources: Iterable[Source], planner: Planner) -> list[str]:
    """Make indexes of the sources that are wheels for this platform, folders or other indexes."""
    aliases = []
    for source in sources:
        if source == CONFIGURED or not is_index(source.address):
            continue
        if source.kind != "wheel" or fits_platform(wheel_suffix(file_name(source.address))):
            aliases.append(_as_index(source, set(), planner))
    return aliases


def _is_for_here(plugin: BackendPlugin, wheel: str, planner: Planner) -> bool:
    if canonicalize_name(wheel.partition("-")[0]) != plugin.project:
        return False
    if not fits_platform(wheel_suffix(wheel)):
        planner.settings.observer.note(f"skipped {wheel}: it is not for this platform")
        return False
    return True


def _alias_of(plugin: BackendPlugin, source: Source, hashes: set[str], planner: Planner) -> str:
    """Make a source one of the command's indexes."""
    if source == CONFIGURED:
        return planner.project.index_of(plugin.name)
    if source.kind == "code":
        raise UnavailableError(
            f"{plugin.project} is built from {redact(source.address)}, so it cannot be checked",
            hint="Name a wheel instead; or install it, and check it with --python.",
        )
    if not is_index(source.address):
        raise UnavailableError(f"{plugin.project} comes from a place that is no address or folder")
    return _as_index(source, hashes, planner)


def _as_index(source: Source, hashes: set[str], planner: Planner) -> str:
    if source.kind == "wheel":
        return planner.indexes.add(_folder_with(source.address, hashes, planner), is_flat=True)
    return planner.indexes.add(source.address, is_flat=source.kind == "links")


def _folder_with(address: str, hashes: Collection[str], planner: Planner) -> str:
    """Copy a wheel into a folder that is named for its hash, and return that folder's address."""
    from registry.packages.http import Client
    from registry.packages.python.simple import download

    root, name = cache_folder("wheels"), file_name(address)
    for known in hashes:
        path = root / known.removeprefix("sha256:") / name
        if path.exists() and file_digest(path) == path.parent.name:
            return path.parent.as_uri()
    try:
        with Client(offline=planner.settings.offline) as client, scratch_file(root) as draft:
            with draft.open("wb") as file:
                download(client, None, urldefrag(address).url, file)
            path = root / file_digest(draft) / name
            if not path.exists() or file_digest(path) != path.parent.name:
                path.parent.mkdir(exist_ok=True)
                draft.replace(path)
    except OSError as error:
        raise UnavailableError(f"cannot copy {name}: {error.strerror}") from error
    return path.parent.as_uri()


def _configured_hashes(plugin: BackendPlugin, planner: Planner) -> set[str]:
    from registry.packages.http import Client
    from registry.packages.python.simple import project_files

    with suppress(UnavailableError), Client(offline=planner.settings.offline) as client:
        index = planner.indexes[planner.project.index_of(plugin.name)]
        files = project_files(client, index, plugin.project) or ()
        return {f"sha256:{file.sha256}" for file in files}
    return set()


def _hashes_of(plugin: BackendPlugin, builds: list[Selected]) -> set[str]:
    hashes: set[str] = set()
    for build in builds:
        if build.release:
            hashes.update(build.release.package(plugin.project).wheels.values())
    return hashes


def _matching(plugin: BackendPlugin, builds: list[Selected], hashes: set[str]) -> list[Selected]:
    matching = []
    for build in builds:
        if build.release is None:
            matching.append(build)
        elif not hashes or hashes & _hashes_of(plugin, [build]):
            matching.append(replace(build, release=with_hashes(plugin, build.release, hashes)))
    return matching


def _hidden(
    plugin: BackendPlugin, versions: Versions, found: list[Selected], planner: Planner
) -> Iterator[Selected]:
    """Yield the allowed releases that this project has met before, and its index does not list.

    Whoever installs from another index still gets them.
    """
    project = planner.project
    met = {Version(release.version) for release in project.lock.releases_of(plugin.name)}
    met |= history.versions(Store(planner.settings.observer), project.root, plugin.name)
    missing = {version for version in versions.filter(met) if not version.local}
    missing -= {Version(build.version) for build in found}
    if missing:
        index = planner.indexes[project.index_of(plugin.name)]
        with suppress(NoProjectError):
            missing -= set(listed_versions(plugin.project, index, planner.settings.offline))
    for version in sorted(missing):
        if version.is_prerelease and not versions.pinned(version):
            continue
        known = planner.selector().solved_before(plugin, parse_versions(f"=={version}"))
        problem = "the files allow it, but the index no longer lists it; exclude it there"
        yield from known or [Selected(str(version), None, problem)]
