"""Read the default index from uv's variables and files.

Asking uv would also apply the rest of the user's settings, such as ``required-version``, or an
``output-file`` that it would then overwrite.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.support.files import is_readable, read_text
from registry.support.toml import parse_toml

_NAMED = re.compile(r"(?:([\w.-]+)=)?(.*)", re.DOTALL)


def uv_index() -> tuple[str, str] | None:
    """The index's name, which may be empty, and its address."""
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        if (named := _NAMED.fullmatch(os.environ.get(variable, "").strip())) and named[2]:
            return named[1] or "", named[2]
    found = [each for path in filter(is_readable, _files()) for each in _indexes(path)]
    return min(found, key=lambda each: each[0])[1:] if found else None


def _indexes(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each with its rank: a kind of setting outranks another whichever files they are in."""
    settings: Any = parse_toml(read_text(path), path)
    try:
        if path.name == "pyproject.toml":
            settings = settings.get("tool", {}).get("uv", {})
        for index in settings.get("index", []):
            if index.get("default"):
                yield 0, str(index.get("name", "")), index["url"].strip()
        for rank, table in enumerate([settings.get("pip", {}), settings], 1):
            if "index-url" in table:
                yield rank, "", table["index-url"].strip()
    except (AttributeError, KeyError, TypeError):
        raise InputError("its index settings are not valid for uv", file=path) from None


def _files() -> list[Path]:
    """Earlier files win."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    project = [
        folder / ("uv.toml" if is_readable(folder / "uv.toml") else "pyproject.toml")
        for folder in (Path.cwd(), *Path.cwd().parents)
    ]
    if sys.platform == "win32":
        folders = [os.environ.get(name) for name in ("APPDATA", "PROGRAMDATA")]
    else:
        user = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
        folders = [user, *(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    return [*project, *(Path(folder, "uv", "uv.toml") for folder in folders if folder)]
