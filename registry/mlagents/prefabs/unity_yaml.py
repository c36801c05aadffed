"""Read Unity's YAML into the flat property paths that its own overrides use.

Every scalar stays a string, since ``05000000`` is no octal number. Paths are lower-case and have
no ``m_``, which is how older assets differ from newer ones.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import yaml

from registry.errors import InputError
from registry.support.parsing import NESTING_LIMIT, TOO_DEEP

Fields = dict[str, str]

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HEX_ARRAYS = (".branchsizes.", ".vectoractionsize.")
_PREFIX = re.compile(r"(?<![^.])m_")


def property_path(text: str) -> str:
    return _PREFIX.sub("", text.strip().lower())


def read_fields(text: str, file: Path, line: int) -> Fields:
    """Read a mapping that starts on ``line``. Lists give ``x.array.size``, ``x.array.data[0]``."""
    fields: Fields = {}
    try:
        events = iter(yaml.parse(text, _LOADER))
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                _read_node(event, events, "", fields)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", None)
        place = line + (mark.line if mark else 0)
        raise InputError(f"not Unity's YAML: {cause}", file=file, line=place) from None
    except ValueError as error:
        raise InputError(str(error), file=file, line=line) from None
    return fields


def _read_node(event: yaml.Event, events: Iterator[yaml.Event], path: str, fields: Fields) -> None:
    if getattr(event, "anchor", None):
        raise ValueError("it has a YAML anchor or alias, which Unity never writes in a component")
    if path.count(".") > NESTING_LIMIT:
        raise ValueError(TOO_DEEP)
    if isinstance(event, yaml.MappingStartEvent):
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise ValueError("a key is not a name")
            _read_node(next(events), events, f"{path}{property_path(key.value)}.", fields)
    elif isinstance(event, yaml.SequenceStartEvent):
        count = 0
        while not isinstance(item := next(events), yaml.SequenceEndEvent):
            _read_node(item, events, f"{path}array.data[{count}].", fields)
            count += 1
        fields[f"{path}array.size"] = str(count)
    elif isinstance(event, yaml.ScalarEvent) and path.endswith(_HEX_ARRAYS):
        fields |= _hex_array(path[:-1], event.value.strip())
    elif isinstance(event, yaml.ScalarEvent):
        fields[path[:-1]] = event.value


def _hex_array(path: str, text: str) -> Fields:
    if not re.fullmatch(r"(?:[0-9a-fA-F]{8})*+", text):
        raise ValueError(f"{path} is {text[:40]!r}, not eight hex digits for each size")
    sizes = [size for (size,) in struct.iter_unpack("<i", bytes.fromhex(text))]
    items = {f"{path}.array.data[{place}]": str(size) for place, size in enumerate(sizes)}
    return {f"{path}.array.size": str(len(sizes)), **items}
