"""Read samples from JSON, in which an array is a list of lists and has no type of its own."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import InputError
from registry.formats.arrays import UNNAMED, Arrays
from registry.support.files import read_text, refuse_pointer
from registry.support.parsing import load_json, without_repeats

_KINDS = {bool: "true or false", int: "numbers", float: "numbers", str: "text"}


def read_json_samples(path: Path, dtypes: Mapping[str, str]) -> Iterator[tuple[str, Arrays]]:
    """Yield each sample's label and arrays. ``dtypes`` has the model's types, by name.

    An object is a sample, a list of objects is several, and anything else is one unnamed array.
    """
    document = _parse(path)
    samples = {"": document if isinstance(document, dict) else {UNNAMED: document}}
    if isinstance(document, list) and document and all(isinstance(item, dict) for item in document):
        samples = {f"[{number}]": sample for number, sample in enumerate(document)}
    for label, sample in samples.items():
        arrays = {}
        for name, value in sample.items():
            try:
                arrays[name] = _to_array(value, dtypes.get(name, ""))
            except ValueError as error:
                place = "its array" if name == UNNAMED else repr(name)
                raise InputError(f"{label} {place} {error}".lstrip(), file=path) from None
        yield label, arrays


def _parse(path: Path) -> Any:
    text = read_text(path)
    refuse_pointer(text[:100].encode(errors="replace"), path)
    try:
        return load_json(text, object_pairs_hook=without_repeats, parse_float=_finite)
    except json.JSONDecodeError as error:
        message = f"not JSON: {error.msg} (column {error.colno})"
        raise InputError(message, file=path, line=error.lineno) from None
    except ValueError as error:
        raise InputError(str(error), file=path) from None


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"{text[:40]} is too large for a float")
    return number


def _to_array(value: Any, dtype: str) -> Any:
    """Make an array of the model's kind of type, if the values allow. Its width comes later."""
    shape, items = _flatten(value)
    types = set(map(type, items))
    if not types <= _KINDS.keys():
        raise ValueError(f"holds {'null' if type(None) in types else 'an object'}, not a value")
    kinds = sorted({_KINDS[kind] for kind in types})
    if len(kinds) > 1:
        raise ValueError(f"mixes {kinds[0]} with {kinds[1]}")
    if str in types or (dtype == "string" and not items):
        return np.array(items, object).reshape(shape)
    if bool in types or (dtype == "bool" and set(items) <= {0, 1}):
        return np.array(items, bool).reshape(shape)
    if "int" in dtype and float in types:
        items = [_whole(item, dtype) for item in items]
    try:
        if "float" in dtype or ("int" not in dtype and float in types):
            return np.array(items, np.float64 if dtype else np.float32).reshape(shape)
        is_unsigned = dtype == "uint64" and min(items, default=0) >= 0
        return np.array(items, np.uint64 if is_unsigned else np.int64).reshape(shape)
    except OverflowError:
        raise ValueError("holds an integer that is too large for its type") from None


def _flatten(value: Any) -> tuple[list[int], list[Any]]:
    shape: list[int] = []
    items = [value]
    while list in map(type, items):
        lengths = {len(item) if isinstance(item, list) else -1 for item in items}
        if len(lengths) > 1:
            raise ValueError(f"has rows of different lengths on axis {len(shape)}")
        shape.append(lengths.pop())
        rows, items = items, []
        for row in rows:
            items += row
    return shape, items


def _whole(number: float, dtype: str) -> int:
    if isinstance(number, float) and not (number.is_integer() and abs(number) < 2**53):
        raise ValueError(f"holds {number}, but the model has {dtype} there")
    return int(number)
