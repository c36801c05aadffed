"""Parse JSON, and refuse values that are nested too deeply for later code to walk."""

import json
from typing import Any

NESTING_LIMIT = 64
TOO_DEEP = f"it is nested past the limit of {NESTING_LIMIT} levels"


def load_json(content: str | bytes, **hooks: Any) -> Any:
    """Call ``json.loads``. Every failure, deep nesting included, is a ``ValueError``."""
    try:
        value = json.loads(content, **hooks)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a key that is given twice. ``json`` would keep the last."""
    members = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"{name!r} is given twice in one object")
        members[name] = value
    return members


def is_too_deep(value: object, room: int = NESTING_LIMIT) -> bool:
    """Return True if lists and dicts nest more than ``room`` levels deep in ``value``."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    inner = [member for member in value if isinstance(member, (dict, list))]
    return room == 0 or any(is_too_deep(member, room - 1) for member in inner)
