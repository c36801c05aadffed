"""Specifiers over Unity's SemVer versions: ``==1.2.0-exp.2``, ``>=2,<3``, ``==2.1.*``."""

import operator
import re
from collections.abc import Iterable, Sequence

from semver import Version

from registry.errors import InputError

_CLAUSE = re.compile(
    r"(==|!=|<=|>=|<|>|~=)\s*(\d{1,9}(?:\.\d{1,9}){0,2})(\.\*|-[\w.-]+)?", re.ASCII
)
_ORDERS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}


def matching(specifier: str, known: Sequence[str]) -> list[str]:
    """Return the known versions that match, and any that is named exactly, oldest first."""
    if specifier.strip() == "*":
        return list(known)
    found: set[str] = set()
    for alternative in specifier.lower().split("||"):
        clauses = [_clause(text.strip(), specifier) for text in alternative.split(",")]
        pool = list(known)
        for sign, numbers, tail in clauses:
            if sign == "==" and tail != ".*":
                pool = _named(_whole(numbers) + tail, known)
        for version in pool:
            if all(_admits(*clause, Version.parse(version)) for clause in clauses):
                found.add(version)
    return sorted(found, key=Version.parse)


def picked(versions: Iterable[str], pick: str) -> list[str]:
    """Return the last version of each minor series, the last of all, or every version."""
    shared = {"minor": 2, "latest": 0}.get(pick)
    by_series = {Version.parse(version).to_tuple()[:shared]: version for version in versions}
    return list(by_series.values())


def _clause(text: str, specifier: str) -> tuple[str, str, str]:
    if match := _CLAUSE.fullmatch(text):
        sign, numbers, tail = match.groups("")
        is_series = tail == ".*" and sign in ("==", "!=")
        if is_series or (tail != ".*" and Version.is_valid(_whole(numbers) + tail)):
            return sign, numbers, tail
    raise InputError(
        f"{specifier!r} is not a version specifier",
        hint="Write one like >=2.1,<3 or ==1.2.0-exp.2.",
    )


def _whole(numbers: str) -> str:
    return numbers + ".0" * (2 - numbers.count("."))


def _named(version: str, known: Sequence[str]) -> list[str]:
    """Return the version or its previews. Many releases exist only as, say, 1.3.2-preview."""
    previews = [other for other in known if other.partition("-")[0] == version]
    return [version] if version in known or not previews else previews


def _admits(sign: str, numbers: str, tail: str, version: Version) -> bool:
    series = tuple(map(int, numbers.split(".")))
    if tail == ".*":
        return (version.to_tuple()[: len(series)] == series) == (sign == "==")
    bound = Version.parse(_whole(numbers) + tail)
    if not tail:  # Then a preview counts as its release.
        version = version.finalize_version()
    if sign == "~=":
        return version >= bound and version.to_tuple()[: len(series) - 1] == series[:-1]
    return bool(_ORDERS[sign](version, bound))
