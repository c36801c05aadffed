"""How messages and reports spell counts, lists, shapes, commands and other alphabets."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def abridged(items: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join([*items[:most], "..."] if len(items) > most else items)


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "unknown"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def shell_line(words: Iterable[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(words)
    plain = re.compile(r"[\w.:/\\=+-]+")
    return " ".join(x if plain.fullmatch(x) else '"' + x.replace('"', '""') + '"' for x in words)


def ascii_markup(text: str) -> str:
    """HTML, XML or Markdown that survives whatever encoding stdout has."""
    return text.encode("ascii", "xmlcharrefreplace").decode()
