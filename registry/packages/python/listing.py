"""The releases of a backend that an index offers."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from registry.packages.http import Client
from registry.packages.python.indexes import Index
from registry.packages.python.pages import Wheel
from registry.packages.python.simple import project_wheels
from registry.packages.python.wheels import OLDEST_PYTHON, pythons_of
from registry.project.targets import NoMatchError, Versions
from registry.support.observer import Observer


@dataclass(frozen=True)
class Offer:
    """A release with wheels for Linux, macOS or Windows."""

    version: Version
    wheels: tuple[Wheel, ...]

    @property
    def pythons(self) -> set[int]:
        return {minor for wheel in self.wheels for minor in _pythons(wheel)}

    @property
    def runs_in_worker(self) -> bool:
        return max(self.pythons, default=0) >= OLDEST_PYTHON

    @property
    def released(self) -> datetime | None:
        return min(filter(None, (wheel.file.uploaded for wheel in self.wheels)), default=None)

    def has_wheel_besides(self, hashes: Collection[str]) -> bool:
        """Return True if a worker could run a wheel that has none of those hashes."""
        others = [wheel for wheel in self.wheels if f"sha256:{wheel.file.sha256}" not in hashes]
        return Offer(self.version, tuple(others)).runs_in_worker


def matching_offers(
    client: Client, index: Index, distribution: str, wanted: Versions, observer: Observer
) -> dict[Version, Offer]:
    """As with pip, only a pin reaches a yanked release."""
    releases: dict[Version, list[Wheel]] = defaultdict(list)
    for wheel in project_wheels(client, index, distribution):
        if pythons_of(wheel.suffix):
            releases[wheel.version].append(wheel)
    offers = {}
    for version, wheels in releases.items():
        if standing := [wheel for wheel in wheels if wheel.file.yanked is None]:
            offers[version] = Offer(version, tuple(standing))
        elif wanted.pinned(version):
            reason = wheels[0].file.yanked or "no reason given"
            observer.warn(f"{distribution} {version} was yanked: {reason}")
            offers[version] = Offer(version, tuple(wheels))
    matching = {version: offers[version] for version in sorted(wanted.filter(offers))}
    if not matching:
        span = f"Its wheels run from {min(offers)} to {max(offers)}." if offers else None
        raise NoMatchError(
            f"index {index.alias!r} has no wheel of {distribution}{wanted}", hint=span
        )
    return matching


def declared_pythons(wheel: Wheel) -> SpecifierSet | None:
    """None if its Requires-Python is malformed."""
    with suppress(InvalidSpecifier):
        return SpecifierSet(wheel.file.requires_python or "")
    return None


def _pythons(wheel: Wheel) -> set[int]:
    declared = declared_pythons(wheel) or SpecifierSet()
    return {
        minor
        for minor in pythons_of(wheel.suffix)
        if f"3.{minor}.0" in declared or f"3.{minor}.99" in declared
    }
