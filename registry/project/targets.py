"""Targets, specifiers, and picking among the releases that match one."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from registry.errors import InputError

Pick = Literal["all", "minor", "latest"]
_TARGET = re.compile(r"\s*([A-Za-z0-9][\w.-]*)(.*)", re.DOTALL | re.ASCII)
_PLAIN = re.compile(r"[\w.*+!<>=~,-]+", re.ASCII)


class NoMatchError(InputError):
    """No release matches a specifier."""


@dataclass(frozen=True)
class Versions:
    """The versions that any of several specifiers admits, written ``==1.18.0 || >=1.30``."""

    alternatives: tuple[SpecifierSet, ...] = (SpecifierSet(),)

    def __str__(self) -> str:
        return " || ".join(map(str, self.alternatives))

    def __bool__(self) -> bool:
        return any(self.alternatives)

    def to_range(self, *, prereleases: bool = True) -> VersionRange:
        """Return the admitted versions as a range, to test for overlap or emptiness."""
        admitted = VersionRange.empty(prereleases=prereleases)
        for alternative in self.alternatives:
            admitted |= SpecifierSet(str(alternative), prereleases).to_range()
        return admitted

    def admits(self, version: Version | str) -> bool:
        return any(specifier.contains(version, prereleases=True) for specifier in self.alternatives)

    def filter(self, versions: Collection[Version]) -> set[Version]:
        """Return the versions that match.

        As with pip, pre-releases count only if one is named or nothing else matches.
        """
        matching: set[Version] = set()
        for specifier in self.alternatives:
            matching.update(specifier.filter(versions))
        return matching

    @property
    def pins(self) -> list[str]:
        """The exact versions asked for."""
        pins = []
        for alternative in self.alternatives:
            for clause in alternative:
                if clause.operator == "==" and "*" not in clause.version:
                    pins.append(clause.version)
        return pins

    @property
    def are_pins(self) -> bool:
        """Whether nothing is admitted but exact versions."""
        return all(Versions((alternative,)).pins for alternative in self.alternatives)

    def pinned(self, version: Version | str) -> bool:
        exact = (SpecifierSet(f"=={pin}") for pin in self.pins)
        return self.admits(version) and any(pin.contains(version, True) for pin in exact)


@dataclass(frozen=True)
class Target:
    backend: str
    versions: Versions

    def __str__(self) -> str:
        return f"{self.backend}{self.versions}"

    def names(self, backend: str, version: str) -> bool:
        return backend == self.backend and self.versions.admits(version)


def split_target(text: str) -> tuple[str, str]:
    """Split a target into the backend's name and whatever follows it."""
    match = _TARGET.fullmatch(text)
    if match is None:
        raise InputError(f"{text!r} is not a target", hint="Write one like onnx or 'onnx>=1.18'.")
    return match[1].lower(), match[2].strip()


def parse_target(text: str) -> Target:
    name, specifier = split_target(text)
    return Target(name, parse_versions(specifier))


def parse_versions(text: str) -> Versions:
    if text.strip() in ("", "*"):
        return Versions()
    # An empty alternative is an error that quotes the whole text.
    return Versions(tuple(_parse_specifier(part.strip() or text) for part in text.split("||")))


def _parse_specifier(text: str) -> SpecifierSet:
    with suppress(ValueError):
        specifier = SpecifierSet(text)
        if _PLAIN.fullmatch(str(specifier)):  # After ===, packaging takes any text at all.
            return specifier
    raise InputError(
        f"{text!r} is not a version specifier", hint="Write one like >=1.18,<1.22 or ==1.20.1."
    )


def pick_versions(versions: Iterable[Version], pick: Pick) -> list[Version]:
    """Return the highest version of each group, oldest first."""
    return sorted({group_of(version, pick): version for version in sorted(versions)}.values())


def group_of(version: Version, pick: Pick) -> object:
    if pick == "minor":
        return version.epoch, version.major, version.minor
    return version if pick == "all" else None
