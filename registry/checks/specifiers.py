"""Spell a set of releases as a specifier, and as the lines of a pin."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.status import Tried
from registry.packages.python.constraints import PYTHONS

MOST_EXCLUSIONS = 4
"""A pin with more is cut down to its newer releases."""
# Past this, version numbers are dates or build counts, and their gaps cannot be listed.
_MOST_GAPS = 200


def specifier(safe: Sequence[Version], known: Collection[Version]) -> str:
    """Admit ``safe``, which is in order, and neither a ``known`` version nor a gap in the numbers.

    Where no range can do that, only the newest is admitted.
    """
    first, last = safe[0], safe[-1]
    gaps: list[str] = []
    for older, newer in pairwise(safe):
        gaps += islice(_gaps(older, newer), _MOST_GAPS + 1)
    # A range that admits 2.0+cpu admits 2.0, and every other build of it.
    has_bare_builds = any(Version(version.public) not in safe for version in safe)
    if first != last and (has_bare_builds or len(gaps) > _MOST_GAPS or first.epoch != last.epoch):
        return specifier([last], known)

    ends = [f"=={last}"] if first == last else [f">={first.public}", f"<={last.public}"]
    series = {_series(version) for version in safe}
    so_far = SpecifierSet(",".join(ends + [f"!={gap}" for gap in gaps]))
    for version in so_far.filter(set(known).difference(safe), prereleases=True):
        gaps.append(str(version) if _series(version) in series else f"{_series(version)}.*")
    gaps = sorted(set(gaps), key=lambda gap: (Version(gap.removesuffix(".*")), gap))
    return ",".join(ends + [f"!={gap}" for gap in gaps])


def pin_requirements(project: str, tried: Sequence[Tried], known: Collection[Version]) -> list[str]:
    """Return short requirements that install a tried release on each Python that has one."""
    pythons: dict[Version, set[int]] = {}
    bounds: dict[Version, set[str]] = {}
    for install in tried:
        version = Version(install.version)
        pythons.setdefault(version, set()).update(install.pythons)
        bounds.setdefault(version, set()).update(install.today["bounds"])
    # A specifier that names a pre-release lets in every other one.
    versions = sorted(version for version in pythons if not version.is_prerelease) or [max(pythons)]
    harmless = {version for version in pythons if version.is_prerelease and not bounds[version]}
    known = {*known, *pythons} - harmless
    usual = _newest_that_read_well(versions, known)

    by_python = {}
    for python in PYTHONS:
        able = [version for version in versions if python in pythons[version]]
        if not able:
            continue
        # Where its bounds cannot be met, a release must not be installed without them.
        chosen = [version for version in usual if version in able or not bounds[version]]
        chosen = _newest_that_read_well(chosen, known)
        if set(chosen).isdisjoint(able):
            chosen = _newest_that_read_well(able, known)
        needed = set[str]().union(*[bounds[version] for version in chosen])
        by_python[python] = [project + specifier(chosen, known), *sorted(needed)]
    return _with_markers(by_python)


def _newest_that_read_well(safe: Sequence[Version], known: Collection[Version]) -> list[Version]:
    """Take releases from the newest back, for as long as one short specifier admits them all."""
    chosen = list(safe[-1:])
    for version in reversed(safe[:-1]):
        spelled = specifier([version, *chosen], known)
        if spelled.count("!=") > MOST_EXCLUSIONS or spelled.startswith("=="):
            break
        # Numbers do not tell how many series the older major version has, and any could be hidden.
        if version.major != chosen[0].major:
            break
        chosen.insert(0, version)
    return chosen


def _with_markers(by_python: Mapping[int, Sequence[str]]) -> list[str]:
    """Write each line once for each run of Pythons. One with no lines takes its neighbour's."""
    filled = {}
    for python in PYTHONS:
        nearest = max((other for other in by_python if other <= python), default=min(by_python))
        filled[python] = by_python[nearest]
    lines = [requirements[0] for requirements in filled.values()]
    for requirements in filled.values():
        lines += requirements[1:]
    written = []
    for line in dict.fromkeys(lines):
        for holds, run in groupby(PYTHONS, key=lambda python: line in filled[python]):
            if holds:
                written.append(_only_under(line, list(run)))
    return written


def _only_under(line: str, pythons: Sequence[int]) -> str:
    requirement, _, marker = line.partition(";")
    clauses = [f"({marker.strip()})"] if marker else []
    if pythons[0] != PYTHONS[0]:
        clauses.append(f'python_version >= "3.{pythons[0]}"')
    if pythons[-1] != PYTHONS[-1]:
        clauses.append(f'python_version < "3.{pythons[-1] + 1}"')
    return f"{requirement.strip()} ; {' and '.join(clauses)}" if clauses else line


def _series(version: Version) -> str:
    return f"{_epoch(version)}{version.major}.{version.minor}"


def _epoch(version: Version) -> str:
    return f"{version.epoch}!" if version.epoch else ""


def _gaps(older: Version, newer: Version) -> Iterator[str]:
    """Yield the versions that the newer one's numbers imply, and an index may be hiding."""
    length = max(3, len(older.release), len(newer.release))
    low, high = ((version.release + (0,) * length)[:length] for version in (older, newer))
    has_parted = False
    for place in range(length):
        for number in range(0 if has_parted else low[place] + 1, high[place]):
            gap = _epoch(newer) + ".".join(map(str, (*high[:place], number)))
            yield gap if place == length - 1 else f"{gap}.*"
        has_parted = has_parted or low[place] != high[place]
    if newer.post is not None and older < Version(newer.base_version):
        yield newer.base_version
    if older.is_prerelease and Version(older.base_version) < Version(newer.base_version):
        yield older.base_version
