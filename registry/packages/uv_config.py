"""Read uv's settings for indexes and the network from its variables and files.

Asking uv would also apply the rest of the user's settings, such as ``required-version``, or an
``output-file`` that it would then overwrite.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from registry.errors import InputError
from registry.support.files import is_readable, read_text
from registry.support.toml import parse_toml
from registry.support.urls import as_address, without_credentials

_NAMED = re.compile(r"(?:([\w.-]+)=)?(.*)", re.DOTALL)


def uv_index() -> tuple[str, str] | None:
    """The index's name, which may be empty, and its address."""
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        if (named := _NAMED.fullmatch(os.environ.get(variable, "").strip())) and named[2]:
            if ":" in named[2] or "/" in named[2]:
                return named[1] or "", named[2]
            known = (each[1:] for each in _configured() if each[1] == named[2])
            return next(known, ("", named[2]))
    found = [(rank, name, url) for rank, name, url in _configured() if rank is not None]
    return min(found, key=lambda each: each[0])[1:] if found else None


def uv_setting(name: str) -> Any:
    """Return a setting's value from the first of uv's files that has it, or None."""
    for path in _files():
        settings = _settings(path)
        for table in (settings.get("pip"), settings):
            if isinstance(table, dict) and name in table:
                return table[name]
    return None


def uv_index_table(url: str) -> dict[str, Any]:
    """Return the ``[[index]]`` table that uv's settings have for an address, or an empty one."""
    found: dict[str, Any] = {}
    for table in _index_tables():
        if without_credentials(table["url"]).rstrip("/") == url:
            found = table | found
    return found


def uv_extra_indexes() -> list[dict[str, Any]]:
    """Return a table for each index or folder of wheels that uv asks before its default index."""
    tables = _index_tables()
    return [table for table in tables if not (table.get("default") or table.get("explicit"))]


def _index_tables() -> Iterator[dict[str, Any]]:
    """Spell every way to name an index as an ``[[index]]`` table. Variables come first."""
    in_files = list(_tables_in_files())
    for entry in os.environ.get("UV_INDEX", "").split():
        named = _NAMED.fullmatch(entry)
        assert named is not None
        known = [table for table in in_files if table.get("name") == entry]
        if known:
            yield known[0] | {"explicit": False}
        else:
            yield {"name": named[1] or "", "url": as_address(named[2], Path())}
    for place in os.environ.get("UV_EXTRA_INDEX_URL", "").split():
        yield {"url": as_address(place, Path())}
    for place in filter(None, os.environ.get("UV_FIND_LINKS", "").split(",")):
        yield {"url": as_address(place, Path()), "format": "flat"}
    yield from in_files


def _tables_in_files() -> Iterator[dict[str, Any]]:
    for path in _files():
        settings = _settings(path)
        with suppress(AttributeError, KeyError, TypeError):
            tables = list(settings.get("index", []))
            for section in (settings.get("pip", {}), settings):
                tables += [{"url": url} for url in section.get("extra-index-url", [])]
                tables += [{"url": url, "format": "flat"} for url in section.get("find-links", [])]
            for table in tables:
                yield table | {"url": as_address(table["url"].strip(), path.parent)}


def _configured() -> Iterator[tuple[int | None, str, str]]:
    """Each with its rank as the default: a kind of setting outranks another in whichever file."""
    for path in _files():
        settings = _settings(path)
        try:
            for index in settings.get("index", []):
                rank = 0 if index.get("default") else None
                yield rank, str(index.get("name", "")), index["url"].strip()
            for rank, table in enumerate([settings.get("pip", {}), settings], 1):
                if "index-url" in table:
                    yield rank, "", table["index-url"].strip()
        except (AttributeError, KeyError, TypeError):
            raise InputError("its index settings are not valid for uv", file=path) from None


def _settings(path: Path) -> Any:
    """None for a ``pyproject.toml`` that uv passes over."""
    if path.name != "pyproject.toml":
        return parse_toml(read_text(path), path)
    with suppress(InputError, KeyError, TypeError):
        return parse_toml(read_text(path), path)["tool"]["uv"]
    return None


def _files() -> list[Path]:
    """Earlier files win. uv reads one of the project's, the user's, and one of the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [*filter(is_readable, [Path(chosen)])]
    if _is_set("UV_NO_CONFIG"):
        return []
    if sys.platform == "win32":
        user, system = os.environ.get("APPDATA", ""), [os.environ.get("PROGRAMDATA", "")]
    else:
        user = os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    files = _project_files()[:1]
    for folders in ([user], [] if _is_set("UV_NO_SYSTEM_CONFIG") else system):
        files += [*filter(is_readable, (Path(x, "uv", "uv.toml") for x in folders if x))][:1]
    return files


def _project_files() -> list[Path]:
    """Nearest first, from the root of the workspace if the project is a member of one."""
    start = Path(os.environ.get("UV_PROJECT") or ".").absolute()
    folders = [start, *start.parents]
    projects = [folder for folder in folders if is_readable(folder / "pyproject.toml")]
    if projects[1:] and _is_member(projects[0], projects[1]):
        folders = folders[folders.index(projects[1]) :]
    paths = (folder / name for folder in folders for name in ("uv.toml", "pyproject.toml"))
    readable = filter(is_readable, paths)
    return [x for x in readable if x.name == "uv.toml" or _settings(x) is not None]


def _is_member(project: Path, root: Path) -> bool:
    with suppress(AttributeError, KeyError, TypeError, ValueError, NotImplementedError):
        workspace = _settings(root / "pyproject.toml")["workspace"]
        members, excluded = (
            {path for pattern in workspace.get(key, []) for path in root.glob(pattern)}
            for key in ("members", "exclude")
        )
        return project in members - excluded
    return False


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")
