"""Parse TOML with errors that name the line, and find the line that holds a key."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.support.urls import redact

_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
_KEY = r"""((?:"[^"]*"|'[^']*'|[\w. \t-])+)"""
_HEADER = re.compile(rf"(\[\[?){_KEY}\]")
_ASSIGNMENT = re.compile(rf"{_KEY}=")
_LONGEST_KEY = 1000


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("nested too deeply", file=path) from None
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else text.rstrip().count("\n") + 1
        cause = redact(_POSITION.sub("", str(error)))
        raise InputError(f"not valid TOML: {cause}", file=path, line=line) from None


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """The line of the value at ``keys``, or of the nearest table or key that encloses it."""
    wanted = tuple(normal_key(key) if isinstance(key, str) else key for key in keys)
    table: tuple[str | int, ...] = ()
    seen: Counter[tuple[str | int, ...]] = Counter()
    best_line, best_depth = 1, 0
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
        depth = min(len(here), len(wanted))
        if depth > best_depth and here[:depth] == wanted[:depth]:
            best_line, best_depth = number, depth
    return best_line


def normal_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _parts(key: str) -> tuple[str, ...]:
    return tuple(normal_key("".join(groups)) for groups in _PART.findall(key))
