"""Parse TOML with errors that name the line, and find the line that holds a key."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.support.parsing import TOO_DEEP, is_too_deep
from registry.support.urls import redact

_Keys = tuple[str | int, ...]
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
_KEY = r"""((?:"[^"]*"|'[^']*'|[\w. \t-])+)"""
_HEADER = re.compile(rf"(\[\[?){_KEY}\]")
_ASSIGNMENT = re.compile(rf"{_KEY}=")


def parse_toml(text: str, path: Path) -> dict[str, Any]:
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


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """Return the line of the value at ``keys``, or of the nearest table or key that encloses it."""
    wanted = tuple(normal_key(key) if isinstance(key, str) else key for key in keys)
    written, implied = _places(text)
    if wanted in implied:
        return implied[wanted]
    while wanted and wanted not in written:
        wanted = wanted[:-1]
    return written[wanted] if wanted else 1


@lru_cache(maxsize=2)
def _places(text: str) -> tuple[dict[_Keys, int], dict[_Keys, int]]:
    """Find the first line of each table and key: as written, and with the tables it implies."""
    written: dict[_Keys, int] = {}
    implied: dict[_Keys, int] = {}
    table: _Keys = ()
    seen: Counter[_Keys] = Counter()
    for number, line in enumerate(text.split("\n"), 1):
        header, assignment = _HEADER.match(line.lstrip()), _ASSIGNMENT.match(line)
        if header:
            table = _parts(header[2])
            if header[1] == "[[":
                seen[table] += 1
                table = (*table, seen[table] - 1)
            keys = table
        elif assignment:
            keys = table + _parts(assignment[1])
        else:
            continue
        written.setdefault(keys, number)
        for depth in range(len(keys)):
            implied.setdefault(keys[: depth + 1], number)
    return written, implied


def normal_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _parts(key: str) -> tuple[str, ...]:
    return tuple(normal_key("".join(groups)) for groups in _PART.findall(key))
