"""``registry.toml``: its schema, and errors that point at the line."""

import difflib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from registry.errors import InputError
from registry.hooks.backends import OptionValue
from registry.hooks.loading import installed
from registry.packages.python.lock import DEFAULT_INDEX
from registry.packages.python.versions import Pick, parse_target, parse_versions, split_target
from registry.support.files import read_text
from registry.support.toml import line_of, normal_key, parse_toml
from registry.support.urls import is_index, redact

MANIFEST_LIMIT = 2**20
_MOST_ERRORS = 50


def _checked(convert: Callable[[str], object]) -> AfterValidator:
    def validate(text: str) -> str:
        try:
            return str(convert(text))
        except InputError as error:
            raise ValueError(f"{error.message}. {error.hint or ''}".strip()) from None

    return AfterValidator(validate)


def _address(url: str) -> str:
    if not is_index(url):
        raise InputError("not an http, https or file address")
    return url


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


def _keyed(spelling: Callable[[str], str], table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    normal = {spelling(key): value for key, value in table.items()}
    if len(normal) < len(table):
        raise ValueError("a key is given twice, in different spellings")
    return normal


_LowerKeys = BeforeValidator(lambda table: _keyed(lambda key: key.strip().lower(), table))
_Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_AnyOf = BeforeValidator(lambda x: " || ".join(map(str, x)) if isinstance(x, list) and x else x)
_Text = Annotated[str, Field(min_length=1)]
_File = Annotated[_Text, _checked(_file)]
_Alias = Annotated[str, _checked(_alias)]
_Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Size = Annotated[int, Field(ge=0)]


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        str_strip_whitespace=True,
        alias_generator=normal_key,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_any_spelling(cls, table: Any) -> Any:
        return _keyed(normal_key, table)


class BackendEntry(_Table):
    versions: Annotated[str, _AnyOf, AfterValidator(_tidy)] = ""
    pick: Annotated[Pick, _Lower] = "all"
    index: _Alias = DEFAULT_INDEX
    options: dict[str, OptionValue] = {}


class ModelEntry(_Table):
    path: _File
    backends: Annotated[list[Annotated[str, _checked(_target)]], _OneOrMany] = []
    inputs: Annotated[list[_File], _OneOrMany] = []
    expected: Annotated[list[_File], _OneOrMany] = []
    baseline: Annotated[str, _checked(parse_target)] | None = None
    demo: _File | None = None
    prefab: _File | None = None
    rtol: _Tolerance | None = None
    atol: _Tolerance | None = None
    shape: dict[str, _Size | list[_Size]] = {}
    samples: Annotated[int, Field(ge=1)] | None = None
    seed: _Size | None = None
    deterministic: bool = False


class ExpectedFailureEntry(_Table):
    backend: Annotated[str, _checked(parse_target)]
    case: Annotated[_Text, _Lower]
    reason: _Text
    options: dict[str, OptionValue] = {}


class Manifest(_Table):
    indexes: Annotated[dict[_Alias, Annotated[str, _checked(_address)]], _LowerKeys] = {}
    backends: Annotated[dict[str, BackendEntry], _LowerKeys] = {}
    models: list[ModelEntry] = []
    expected_failures: list[ExpectedFailureEntry] = []
    audit: dict[str, Any] = {}


_TABLES: dict[object, type[_Table]] = {
    "backends": BackendEntry,
    "models": ModelEntry,
    "expected-failures": ExpectedFailureEntry,
}


def read_manifest(path: Path) -> Manifest:
    """Read a manifest, and check it against itself and the installed plugins."""
    checked = check_manifest(path)
    if isinstance(checked, list):
        raise checked[0]
    return checked


def check_manifest(path: Path) -> Manifest | list[InputError]:
    """The manifest, or else its faults, one a line. Raises if it is not TOML at all."""
    return parse_manifest(read_text(path, MANIFEST_LIMIT), path)


def parse_manifest(text: str, path: Path) -> Manifest | list[InputError]:
    try:
        manifest = Manifest.model_validate(parse_toml(text, path))
    except ValidationError as error:
        causes: dict[int, str] = {}
        for each in error.errors()[:_MOST_ERRORS]:
            causes.setdefault(line_of(text, each["loc"]), redact(_explain(each)))
        return [InputError(causes[line], file=path, line=line) for line in causes]
    return list(islice(_backend_errors(manifest, text, path), _MOST_ERRORS)) or manifest


def _backend_errors(manifest: Manifest, text: str, path: Path) -> Iterator[InputError]:
    for name, entry in manifest.backends.items():
        key = None
        try:
            plugin = installed().any_backend(name)
            if plugin.name != name:
                raise InputError(f"the backend that installs {name} is called {plugin.name!r}")
            key = "versions"
            if name in installed().backends:
                parse_versions(entry.versions)
            key = "options"
            plugin.configure(entry.options)
            key = "index"
            if entry.index not in (DEFAULT_INDEX, *manifest.indexes):
                raise InputError(f"there is no index {entry.index!r}", hint="Add it to [indexes].")
        except InputError as error:
            line = line_of(text, ["backends", name, key] if key else ["backends", name])
            yield InputError(error.message, file=path, line=line, hint=error.hint)


def _explain(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"] if isinstance(key, str) and key != "[key]"]
    if error["type"] == "extra_forbidden":
        table = _TABLES[keys[0]] if keys[1:] else Manifest
        known = [normal_key(name) for name in table.model_fields]
        close = difflib.get_close_matches(keys[-1], known, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
        return f"unknown key {'.'.join(keys)!r}; {advice}"
    if error["type"] == "missing":
        return f"{keys[0]} needs the key {keys[-1]!r}"
    cause = "Input should be a table" if error["type"] == "model_type" else error["msg"]
    cause = cause.removeprefix("Value error, ").replace("Input should", "should")
    return f"{'.'.join(keys)}: {cause.replace('valid dictionary', 'table')}".removeprefix(": ")
