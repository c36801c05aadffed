"""Keep the verified index's other packages to the versions that its backends have passed beside.

pip compares a wheel with its metadata, so a missing bound cannot be added to the backend. The
packages that break it are left off their own pages instead.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.checks.status import Tried, installable_together
from registry.hooks.loading import installed
from registry.packages.python.constraints import PYTHONS, admits_python, holds, name_in
from registry.packages.python.pages import File
from registry.packages.python.wheels import pythons_of, wheel_suffix
from registry.project.targets import Versions


def offerable(tried: Iterable[Tried], locked: Collection[tuple[str, Version]]) -> list[Tried]:
    """Choose releases that one set of packages serves. The lock's come first, then the newest."""

    def is_locked(install: Tried) -> bool:
        return (installed().backend(install.backend).project, Version(install.version)) in locked

    ordered = sorted(
        tried, key=lambda install: (is_locked(install), Version(install.version)), reverse=True
    )
    kept: list[Tried] = []
    for install in installable_together(ordered):
        # `check` does not run a release outside the lock, which would hold packages back for good.
        if is_locked(install) or not any(_is_behind(install, other) for other in kept):
            kept.append(install)
    return kept


def _is_behind(install: Tried, other: Tried) -> bool:
    if install.python != other.python:
        return False
    theirs = other.today["newest"]
    newest = install.today["newest"].items()
    return any(Version(version) < Version(theirs.get(name, "0")) for name, version in newest)


def with_reach(verified: Mapping[str, Sequence[Tried]]) -> list[tuple[Tried, int]]:
    """Pair each trial with the newest Python that it speaks for.

    One wheel may fit many Pythons. Its newest trial speaks for those that came after.
    """
    paired = []
    for filename, trials in verified.items():
        newest = max(tried.python for tried in trials)
        last = max(pythons_of(wheel_suffix(filename)), default=newest)
        paired += [(tried, last if tried.python == newest else tried.python) for tried in trials]
    return paired


def held_back(
    name: str, files: Mapping[File, Version], offered: Sequence[tuple[Tried, int]]
) -> tuple[dict[File, Version], list[str]]:
    """Return the files of a package that may be offered, and why any others may not.

    ``offered`` is what ``with_reach`` gives for every verified release.
    """
    by_version: dict[Version, list[File]] = {}
    for file, version in files.items():
        by_version.setdefault(version, []).append(file)
    highest = max((python for _, python in offered), default=0)
    kept, reasons = {}, dict[str, None]()
    for version, builds in by_version.items():
        barred = dict(_barred_up_to(name, version, builds, tried, top) for tried, top in offered)
        python = max(barred, default=0)
        if not python:
            kept.update(dict.fromkeys(builds, version))
            continue
        reasons[barred[python]] = None
        for file in builds:
            fits_later = any(_fits(file, later) for later in PYTHONS if later > python)
            if python < highest and fits_later:
                needs = ",".join(filter(None, [file.requires_python, f">=3.{python + 1}"]))
                kept[replace(file, requires_python=needs)] = version
    return kept, list(reasons)


def _barred_up_to(
    name: str, version: Version, files: Sequence[File], install: Tried, top: int
) -> tuple[int, str]:
    """Return the newest Python under which a release must not get that version, and why; or 0."""
    release = f"{install.backend} {install.version}"
    for bound in install.today["bounds"]:
        requirement = Requirement(bound)
        applies = name_in(bound) == name and holds(requirement.marker, install.python)
        if applies and not requirement.specifier.contains(version, True):
            return top, f"{name} is kept to {bound}, which {release} needs"
    newest = install.today["newest"].get(name)
    is_new = newest is not None and Version(version.public) > Version(newest)
    pythons = range(install.python, top + 1)
    if is_new and any(_fits(file, python) for file, python in product(files, pythons)):
        return top, f"{name} is kept to {newest} until `registry check` tries a newer one"
    return 0, ""


def _fits(file: File, python: int) -> bool:
    with suppress(ValueError):
        if not admits_python(Versions((SpecifierSet(file.requires_python or ""),)), python):
            return False
    return not file.filename.endswith(".whl") or python in pythons_of(wheel_suffix(file.filename))
