"""What a wheel's tags say about where it runs.

A wheel is known here by its suffix: the part of its file name between the version and ``.whl``.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag, platform_tags
from packaging.utils import parse_wheel_filename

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


def best_wheel(suffixes: Collection[str], python: int) -> str:
    """Choose among wheels that fit as installers do: by their tags, then by build number."""
    if len(suffixes) == 1:
        return next(iter(suffixes))
    version, interpreter = (3, python), f"cp3{python}"
    order = [*cpython_tags(version, [interpreter]), *compatible_tags(version, interpreter)]

    def preference(suffix: str) -> tuple[int, tuple[Any, ...]]:
        _, _, build, tags = parse_wheel_filename(f"any-0-{suffix}.whl")
        return -min((order.index(tag) for tag in tags if tag in order), default=len(order)), build

    return max(suffixes, key=preference)


def marker_values(version: str) -> dict[str, str]:
    """Return what markers see under that version of CPython, on this machine."""
    return {
        "python_version": ".".join(version.split(".")[:2]),
        "python_full_version": version,
        "implementation_version": version,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }


def describe_pythons(pythons: Iterable[int], highest: int = _HIGHEST_PYTHON) -> str:
    """Name some Pythons. A run that reaches the ``highest`` is taken to have no end."""
    ordered, open_end = sorted(pythons), []
    while ordered and ordered[-1] == highest:
        open_end, highest = [f"3.{ordered.pop()} or later"], highest - 1
    return " or ".join([f"3.{minor}" for minor in ordered] + open_end)


def python_specifier(pythons: Collection[int]) -> str:
    """Admit just those minor versions."""
    low, high = min(pythons), max(pythons)
    if low == high:
        return f"==3.{low}.*"
    gaps = [f"!=3.{minor}.*" for minor in range(low, high) if minor not in pythons]
    return ",".join([f">=3.{low}", f"<3.{high + 1}", *gaps])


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
