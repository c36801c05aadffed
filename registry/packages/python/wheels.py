"""What a wheel's tags say about where it runs.

A wheel is known here by its suffix: the part of its file name between the version and ``.whl``.
"""

import re
from collections.abc import Iterable
from functools import cache

from packaging.tags import Tag, parse_tag, platform_tags

OLDEST_PYTHON = 10
"""Workers need Python 3.10. Pythons are known here by their minor version."""

_HIGHEST_PYTHON = 30
_SYSTEMS = ("any", "linux", "manylinux", "musllinux", "macosx", "win")
_INTERPRETER = re.compile(r"(cp|py)3(\d{0,2})")


def wheel_suffix(filename: str) -> str:
    return filename.removesuffix(".whl").split("-", 2)[2]


@cache
def pythons_of(suffix: str) -> frozenset[int]:
    """The CPython versions that can install a wheel on Linux, macOS or Windows."""
    tags = [tag for tag in _tags(suffix) if tag.platform.startswith(_SYSTEMS)]
    return frozenset(minor for tag in tags for minor in _pythons(tag))


def worker_pythons(suffixes: Iterable[str]) -> frozenset[int]:
    return frozenset(
        minor for suffix in suffixes for minor in pythons_of(suffix) if minor >= OLDEST_PYTHON
    )


def platforms_of(suffix: str) -> set[str]:
    return set(suffix.rpartition("-")[2].split("."))


@cache
def fits_platform(suffix: str) -> bool:
    return not _own_platforms().isdisjoint(platforms_of(suffix))


def fits(suffix: str, python: int) -> bool:
    """Whether a wheel installs on this machine under that Python."""
    return fits_platform(suffix) and python in pythons_of(suffix)


def describe_pythons(pythons: Iterable[int]) -> str:
    ordered = sorted(pythons)
    if ordered[-1] == _HIGHEST_PYTHON:
        return f"3.{ordered[0]} or later"
    return " or ".join(f"3.{minor}" for minor in ordered)


def _tags(suffix: str) -> frozenset[Tag]:
    return parse_tag("-".join(suffix.split("-")[-3:]))


def _pythons(tag: Tag) -> range:
    match = _INTERPRETER.fullmatch(tag.interpreter)
    if match is None:
        return range(0)
    minor = int(match[2] or 0)
    if (match[1], tag.abi) in (("py", "none"), ("cp", "abi3")):
        return range(minor, _HIGHEST_PYTHON + 1)
    if tag.abi in ("none", tag.interpreter, f"{tag.interpreter}m"):
        return range(minor, minor + 1)
    return range(0)


@cache
def _own_platforms() -> frozenset[str]:
    return frozenset({"any", *platform_tags()})
