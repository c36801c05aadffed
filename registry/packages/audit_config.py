"""The [audit] table of registry.toml."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from registry.errors import InputError
from registry.packages.projects import within_repository
from registry.project import MANIFESTS
from registry.support.files import read_text
from registry.support.observer import Observer
from registry.support.toml import line_of, normal_key, parse_toml

_KEYS = ("ignore", "allow-hosts", "exclude")


@dataclass(frozen=True)
class AuditConfig:
    folder: Path
    """What the patterns in ``exclude`` are relative to."""
    ignore: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


def find_config(start: Path, rules: Collection[str], observer: Observer) -> AuditConfig:
    """The nearest [audit] table from ``start`` up to the top of its repository."""
    for folder in within_repository(start):
        for file in filter(Path.is_file, (folder / name for name in MANIFESTS)):
            try:
                text = read_text(file)
                tables = {normal_key(key): value for key, value in parse_toml(text, file).items()}
            except InputError:
                observer.warn(f"{file} does not parse, so any [audit] table in it is not applied")
                continue
            if "audit" in tables:
                return AuditConfig(folder, **_settings(tables["audit"], file, text, rules))
    return AuditConfig(start.resolve())


def known_rule(name: str, rules: Collection[str]) -> str:
    if normal_key(name) not in rules:
        raise InputError(f"there is no audit rule called {name!r}", hint=suggestion(name, rules))
    return normal_key(name)


def suggestion(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(known))}."


def _settings(
    table: object, file: Path, text: str, rules: Collection[str]
) -> dict[str, tuple[str, ...]]:
    settings = {}
    key = ""
    try:
        if not isinstance(table, dict):
            raise InputError("audit must be a table")
        for written, value in table.items():
            key, items = normal_key(written), value if isinstance(value, list) else [value]
            if key not in _KEYS:
                raise InputError(f"unknown key 'audit.{written}'", hint=suggestion(key, _KEYS))
            if not all(isinstance(item, str) for item in items):
                raise InputError(f"audit.{key} must be a list of strings")
            items = [known_rule(i, rules) if key == "ignore" else i.strip() for i in items]
            settings[key.replace("-", "_")] = tuple(items)
    except InputError as error:
        line = line_of(text, ["audit", key])
        raise InputError(error.message, file=file, line=line, hint=error.hint) from None
    return settings
