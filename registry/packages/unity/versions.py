"""Versions of packages, which are SemVer, and of the Editor, which are not."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from semver import Version

STRATEGIES = ("lowest", "highestPatch", "highestMinor", "highest")
# A custom build has a suffix, as in 2022.3.22f1-DWR.
_EDITOR = re.compile(
    r"(\d{1,4})\.(\d{1,3})\.(\d{1,4})(?:([abfptx])(\d{1,4})(c\d+)?)?(?:[-_][\w.-]+)?", re.ASCII
)


@lru_cache(maxsize=4096)
def parse(text: str) -> Version | None:
    """Return the version, or None if ``text`` is anything but a plain version."""
    plain = text == text.strip() and Version.is_valid(text)
    return Version.parse(text) if plain else None


def rank(text: str) -> Version:
    """Return a key to sort by. Text that is not a version sorts first."""
    return parse(text) or Version(0, 0, 0, "0")


def is_prerelease(text: str) -> bool:
    version = parse(text)
    return version is not None and version.prerelease is not None


def allows(strategy: str, request: str, candidate: str) -> bool:
    """Return True if a resolution strategy may answer ``request`` with ``candidate``."""
    low, high = rank(request), parse(candidate)
    if strategy == "lowest" or high is None:
        return candidate == request
    if high < low or (high.prerelease and not low.prerelease):
        return False
    fixed = {"highestPatch": 2, "highestMinor": 1 if low.major else 2, "highest": 0}[strategy]
    return high.to_tuple()[:fixed] == low.to_tuple()[:fixed]


class EditorVersion(NamedTuple):
    year: int
    minor: int
    patch: int
    stage: str
    build: int
    text: str

    @classmethod
    def parse(cls, text: str) -> "EditorVersion | None":
        match = _EDITOR.fullmatch(text)
        if match is None:
            return None
        year, minor, patch, stage, build, _ = match.groups()
        return cls(int(year), int(minor), int(patch), stage or "f", int(build or 1), text)

    @property
    def stream(self) -> tuple[int, int]:
        return self.year, self.minor

    def __str__(self) -> str:
        return self.text

    def is_before(self, other: "EditorVersion") -> bool:
        return self[:3] < other[:3]


def oldest_editor(package: Mapping[str, object]) -> EditorVersion | None:
    """Return the Editor that the fields ``unity`` and ``unityRelease`` of a package.json name."""
    stream = package.get("unity")
    patch = re.match(r"[0-9]{0,4}", str(package.get("unityRelease") or ""))
    return EditorVersion.parse(f"{stream}.{(patch and patch[0]) or 0}")
