"""Parse TOML with errors that name the line, and find the line that holds a key."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.support.parsing import NESTING_LIMIT, TOO_DEEP, is_too_deep
from registry.support.urls import redact

TABLE_LIMIT = 500_000
_Keys = tuple[str | int, ...]
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
_KEY = r"""((?:"[^"]*"|'[^']*'|[\w. \t-])+)"""
_HEADER = re.compile(rf"(\[\[?){_KEY}\]")
_ASSIGNMENT = re.compile(rf"{_KEY}=")
_LONGEST_KEY = 1000
_DEEPEST_PLACE = 8
# tomllib's time and memory grow with the square of a key's parts, so it must not meet such a key.
_DEEP_KEY = re.compile(
    r"""(?:^|[\[{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.)"""
    f"{{{NESTING_LIMIT}}}",
    re.MULTILINE,
)
# Python refuses to read such a number in decimal, but in other bases only to print it.
_LONG_NUMBER = re.compile(r"\b0[xob][0-9a-fA-F_]{2000}")


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    # Two characters can open a table, which costs tomllib a kilobyte.
    if sum(map(text.count, ".[{")) > TABLE_LIMIT:
        message = f"it holds more than the limit of {TABLE_LIMIT:,} dots and opening brackets"
        raise InputError(message, file=path)
    if deep := _DEEP_KEY.search(text):
        raise InputError(TOO_DEEP, file=path, line=_line_at(text, deep))
    if long := _LONG_NUMBER.search(text):
        raise InputError("a number is too long", file=path, line=_line_at(text, long))
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise InputError(TOO_DEEP, file=path) from None
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else text.rstrip().count("\n") + 1
        cause = redact(_POSITION.sub("", str(error)))
        raise InputError(f"not valid TOML: {cause}", file=path, line=line) from None
    if is_too_deep(data):
        raise InputError(TOO_DEEP, file=path)
    return data


def _line_at(text: str, match: re.Match[str]) -> int:
    return text.count("\n", 0, match.start()) + 1


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """The line of the value at ``keys``, or of the nearest table or key that encloses it."""
    wanted = tuple(normal_key(key) if isinstance(key, str) else key for key in keys)
    written, implied = _places(text)
    enclosing = (written.get(wanted[:depth]) for depth in range(len(wanted), 0, -1))
    return implied.get(wanted) or next(filter(None, enclosing), 1)


@lru_cache(maxsize=2)
def _places(text: str) -> tuple[dict[_Keys, int], dict[_Keys, int]]:
    """The first line of each table and key, and of each with the tables that it implies."""
    written: dict[_Keys, int] = {}
    implied: dict[_Keys, int] = {}
    table: _Keys = ()
    seen: Counter[_Keys] = Counter()
    for number, whole_line in enumerate(text.split("\n"), 1):
        line = whole_line.lstrip()[:_LONGEST_KEY]
        if header := _HEADER.match(line):
            table = _parts(header[2])
            if header[1] == "[[":
                seen[table] += 1
                table = (*table, seen[table] - 1)
            here = table
        elif assignment := _ASSIGNMENT.match(line):
            here = (*table, *_parts(assignment[1]))
        else:
            continue
        here = here[:_DEEPEST_PLACE]
        written.setdefault(here, number)
        for depth in range(len(here)):
            implied.setdefault(here[: depth + 1], number)
    return written, implied


def normal_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _parts(key: str) -> tuple[str, ...]:
    return tuple(normal_key("".join(groups)) for groups in _PART.findall(key))
