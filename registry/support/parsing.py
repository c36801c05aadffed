"""Bounds on JSON and TOML, whose parsers accept more than memory or later code can take."""

import json
from collections import Counter
from typing import Any

NESTING_LIMIT = 64
VALUE_LIMIT = 10_000_000
TOO_DEEP = f"it is nested past the limit of {NESTING_LIMIT} levels"


def load_json(content: str | bytes, most: int = VALUE_LIMIT, **hooks: Any) -> Any:
    """``json.loads`` within the limits. Every failure is a ``ValueError``."""
    text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
    # Three characters of JSON can take seventy bytes, so values are counted before they exist.
    if sum(map(text.count, ",[{")) >= most:
        raise ValueError(f"it holds more than the limit of {most:,} values")
    try:
        value = json.loads(text, **hooks)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook`` that refuses a key given twice, where ``json`` keeps the last."""
    if len(members := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{name!r} is given twice in one object")
    return members


def is_too_deep(value: object) -> bool:
    """Copying, comparing and writing a value all recurse, and give out before its parser does."""
    level: list[Any] = [[value]]
    for _ in range(NESTING_LIMIT + 1):
        level = [
            member
            for each in level
            for member in (each.values() if isinstance(each, dict) else each)
            if isinstance(member, (dict, list))
        ]
    return bool(level)
