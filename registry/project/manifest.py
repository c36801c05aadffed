"""``registry.toml``: its schema, and errors that point at the line."""

import difflib
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from pydantic_core import ErrorDetails, ValidationError, core_schema

from registry.errors import InputError
from registry.hooks.backends import OptionValue, flat_options
from registry.hooks.loading import installed
from registry.project.lock import DEFAULT_INDEX
from registry.project.schema import converted, key, one_or_many, string, table, validate, with_keys
from registry.project.targets import Pick, parse_target, parse_versions, split_target
from registry.support.files import read_text
from registry.support.toml import line_of, normal_key, parse_toml
from registry.support.urls import is_index, redact


def _address(url: str) -> str:
    if is_index(url):
        return url
    if re.match(r"\.{0,2}[/\\]|[A-Za-z]:[/\\]", url) and "://" not in url:
        return _file(url)
    raise InputError("not an http, https or file address", hint="A folder is written ./wheels.")


def _python(version: object) -> str:
    found = (
        re.fullmatch(r"3\.([1-2]\d)(\.\d+)?", version.strip()) if isinstance(version, str) else None
    )
    if found is None:
        raise ValueError('give versions of Python from 3.10 on, in quotes, as in ["3.10", "3.12"]')
    return found[0]


def _alias(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name.lower()):
        raise InputError("an alias has only letters, digits and . _ -")
    return name.lower()


def _file(path: str) -> str:
    if "\0" in path:
        raise InputError("a path cannot hold a NUL character")
    return path.replace("\\", "/")


def _target(text: str) -> str:
    split_target(text)
    return text


def _tidy(versions: str) -> str:
    """A static backend's need not be PEP 440, so ``_backend_errors`` is what refuses one."""
    with suppress(InputError):
        return str(parse_versions(versions))
    return versions


def _lower(value: object) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _any_of(versions: object) -> object:
    if isinstance(versions, list) and versions:
        return " || ".join(map(str, versions))
    return versions


def _flat(options: object) -> object:
    return flat_options(options) if isinstance(options, dict) else options


def _words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _runnable(name: str) -> str:
    if split_target(name)[1]:
        raise InputError("name only the backend", hint="Its releases are those in [backends].")
    return installed().backend(split_target(name)[0]).name


_TEXT = string(min_length=1)
_FILE = string(_file, min_length=1)
_FILES = one_or_many(_FILE)
_LIMIT = core_schema.float_schema(ge=1, allow_inf_nan=False)
_TOLERANCE = core_schema.float_schema(ge=0, allow_inf_nan=False)
_SIZE = core_schema.int_schema(ge=0)
_SHAPE = core_schema.union_schema([_SIZE, core_schema.list_schema(_SIZE)])
_OPTION = core_schema.union_schema(
    [core_schema.str_schema(), core_schema.int_schema(), core_schema.bool_schema()]
)
_OPTIONS = converted(_flat, core_schema.dict_schema(string(), _OPTION))
_WORD = core_schema.str_schema(strip_whitespace=False, pattern=r"^[^\x00]*$")


@dataclass(kw_only=True)
class BackendEntry:
    versions: str = key(converted(_any_of, string(_tidy)), "")
    pick: Pick = key(converted(_lower, core_schema.literal_schema([*get_args(Pick)])), "all")
    index: str = key(string(_alias), DEFAULT_INDEX)
    options: dict[str, OptionValue] = key(_OPTIONS, {})


@dataclass(kw_only=True)
class ModelEntry:
    path: str = key(_FILE)
    backends: list[str] = key(one_or_many(string(_target)), [])
    inputs: list[str] = key(_FILES, [])
    expected: list[str] = key(_FILES, [])
    baseline: str | None = key(string(parse_target), None)
    demo: str | None = key(_FILE, None)
    prefab: str | None = key(_FILE, None)
    rtol: float | None = key(_TOLERANCE, None)
    atol: float | None = key(_TOLERANCE, None)
    shape: dict[str, int | list[int]] = key(core_schema.dict_schema(string(), _SHAPE), {})
    samples: int | None = key(core_schema.int_schema(ge=1), None)
    seed: int | None = key(_SIZE, None)
    deterministic: bool = key(core_schema.bool_schema(), False)
    max_slowdown: float | None = key(_LIMIT, None)
    max_memory: float | None = key(_LIMIT, None)
    options: dict[str, OptionValue] = key(_OPTIONS, {})


@dataclass(kw_only=True)
class AppEntry:
    command: list[str] = key(converted(_words, core_schema.list_schema(_WORD, min_length=1)))
    name: str = key(string(), "")
    directory: str | None = key(_FILE, None)
    backends: list[str] = key(one_or_many(string(_runnable)), [])
    requirements: list[str] = key(_FILES, [])
    extras: list[str] = key(one_or_many(_TEXT), [])
    groups: list[str] = key(one_or_many(_TEXT), [])
    timeout: float | None = key(core_schema.float_schema(gt=0, le=86400), None)
    watch: list[str] = key(_FILES, [])
    ignore: list[str] = key(_FILES, [])


@dataclass(kw_only=True)
class ExpectedFailureEntry:
    backend: str = key(string(parse_target))
    case: str = key(converted(_lower, _TEXT))
    reason: str = key(_TEXT)
    options: dict[str, OptionValue] = key(_OPTIONS, {})


_INDEXES = core_schema.dict_schema(string(_alias), string(_address))
_BACKENDS = core_schema.dict_schema(string(), table(BackendEntry))


@dataclass(kw_only=True)
class Manifest:
    pythons: list[str] = key(one_or_many(converted(_python, string())), [])
    indexes: dict[str, str] = key(with_keys(_lower, _INDEXES), {})
    backends: dict[str, BackendEntry] = key(with_keys(_lower, _BACKENDS), {})
    models: list[ModelEntry] = key(core_schema.list_schema(table(ModelEntry)), [])
    apps: list[AppEntry] = key(core_schema.list_schema(table(AppEntry)), [])
    expected_failures: list[ExpectedFailureEntry] = key(
        core_schema.list_schema(table(ExpectedFailureEntry)), []
    )
    audit: dict[str, Any] = key(core_schema.dict_schema(string()), {})


_TABLES: dict[object, type] = {
    "backends": BackendEntry,
    "models": ModelEntry,
    "apps": AppEntry,
    "expected-failures": ExpectedFailureEntry,
}


def read_manifest(path: Path) -> Manifest:
    """Read a manifest, and check it against itself and the installed plugins."""
    checked = parse_manifest(read_text(path), path)
    if isinstance(checked, list):
        raise checked[0]
    return checked


def parse_manifest(text: str, path: Path) -> Manifest | list[InputError]:
    """Return the manifest, or else its errors, one a line. Raise if it is not TOML at all."""
    try:
        manifest = validate(Manifest, parse_toml(text, path))
    except ValidationError as error:
        causes: dict[int, str] = {}
        for details in error.errors():
            causes.setdefault(line_of(text, details["loc"]), redact(_explain(details)))
        return [InputError(causes[line], file=path, line=line) for line in causes]
    errors = list(_backend_errors(manifest, text, path))
    return errors or list(_option_errors(manifest, text, path)) or manifest


def _backend_errors(manifest: Manifest, text: str, path: Path) -> Iterator[InputError]:
    for name, entry in manifest.backends.items():
        place = None
        try:
            plugin = installed().any_backend(name)
            if plugin.name != name:
                raise InputError(f"the backend that installs {name} is called {plugin.name!r}")
            place = "versions"
            if installed().runnable(name):
                parse_versions(entry.versions)
            place = "options"
            plugin.configure(entry.options)
            place = "index"
            if entry.index not in (DEFAULT_INDEX, *manifest.indexes):
                raise InputError(f"there is no index {entry.index!r}", hint="Add it to [indexes].")
        except InputError as error:
            line = line_of(text, ["backends", name, place] if place else ["backends", name])
            yield InputError(error.message, file=path, line=line, hint=error.hint)


def _option_errors(manifest: Manifest, text: str, path: Path) -> Iterator[InputError]:
    for number, entry in enumerate(manifest.models):
        backends = [split_target(target)[0] for target in entry.backends or manifest.backends]
        try:
            installed().require_options(entry.options, backends)
        except InputError as error:
            line = line_of(text, ["models", number, "options"])
            yield InputError(error.message, file=path, line=line, hint=error.hint)


def _explain(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"] if isinstance(key, str) and key != "[key]"]
    if error["type"] == "extra_forbidden":
        kind = _TABLES[keys[0]] if keys[1:] else Manifest
        known = [normal_key(declared.name) for declared in fields(kind)]
        close = difflib.get_close_matches(keys[-1], known, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
        if keys[-1] == "pythons":
            advice = "it belongs at the top of the file, above every table"
        return f"unknown key {'.'.join(keys)!r}; {advice}"
    if error["type"] == "missing":
        return f"{keys[0]} needs the key {keys[-1]!r}"
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{'.'.join(keys)}: {cause.replace('valid dictionary', 'table')}".removeprefix(": ")
