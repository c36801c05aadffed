"""Validate TOML tables as dataclasses, with pydantic's core.

pydantic itself would take a quarter of a short command's time to import.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import MISSING, field, fields
from functools import partial
from typing import Any, TypeVar, cast

from pydantic_core import CoreConfig, CoreSchema, SchemaValidator, core_schema

from registry.errors import InputError
from registry.support.toml import normal_key

_T = TypeVar("_T")
_STRICT = CoreConfig(strict=True, str_strip_whitespace=True, extra_fields_behavior="forbid")


def validate(kind: type[_T], values: object) -> _T:
    """Make that dataclass of a table, or raise pydantic's ``ValidationError``."""
    return cast(_T, SchemaValidator(table(kind)).validate_python(values))


def key(schema: CoreSchema, default: object = MISSING) -> Any:
    """Declare a field of a table's dataclass. One with no default is required."""
    if default is MISSING:
        return field(metadata={"schema": schema})
    return field(metadata={"schema": schema}, default_factory=partial(copy, default))


def table(kind: type) -> CoreSchema:
    """Read a table as that dataclass. Its keys may be in any case, with ``-`` or ``_``."""
    keys = {}
    for declared in fields(kind):
        keys[declared.name] = core_schema.typed_dict_field(
            declared.metadata["schema"],
            required=declared.default_factory is MISSING,
            validation_alias=normal_key(declared.name),
        )
    values = with_keys(normal_key, core_schema.typed_dict_schema(keys, config=_STRICT))
    return core_schema.no_info_after_validator_function(lambda given: kind(**given), values)


def with_keys(spelling: Callable[[str], str], schema: CoreSchema) -> CoreSchema:
    """Respell a table's keys before it is validated."""

    def respell(given: object) -> object:
        if not isinstance(given, dict):
            return given
        respelled = {spelling(name): value for name, value in given.items()}
        if len(respelled) < len(given):
            raise ValueError("a key is given twice, in different spellings")
        return respelled

    return converted(respell, schema)


def converted(convert: Callable[[Any], object], schema: CoreSchema) -> CoreSchema:
    """Convert a value before it is validated."""
    return core_schema.no_info_before_validator_function(convert, schema)


def string(check: Callable[[str], object] = str, min_length: int = 0) -> CoreSchema:
    """Accept text, and replace it with what ``check`` returns. That may raise ``InputError``."""

    def checked(given: str) -> str:
        try:
            return str(check(given))
        except InputError as error:
            raise ValueError(f"{error.message}. {error.hint or ''}".strip()) from None

    plain = core_schema.str_schema(min_length=min_length)
    return core_schema.no_info_after_validator_function(checked, plain)


def one_or_many(item: CoreSchema) -> CoreSchema:
    """Accept a list, or one piece of text in place of a list of it."""
    return converted(
        lambda given: [given] if isinstance(given, str) else given, core_schema.list_schema(item)
    )
