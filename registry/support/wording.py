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
    quoted = []
    for word in words:
        is_plain = re.fullmatch(r"[\w.:/\\=+-]+", word)
        quoted.append(word if is_plain else '"' + word.replace('"', '""') + '"')
    return " ".join(quoted)


def quote_for_any_shell(word: str) -> str | None:
    """Quote a word alike for sh, PowerShell and cmd. Return None if no quoting suits all three."""
    if re.fullmatch(r"[\w./=+-][\w.:/=+-]*", word):
        return word
    # An interactive bash expands "!" inside double quotes, but not "!=".
    if re.fullmatch(r"(?:[\w .,:;/=<>~*+@()\[\]'-]|!=)+", word):
        return f'"{word}"'
    return None


def portable_line(words: Iterable[str]) -> str:
    """Spell a command for any shell, or where a word rules that out, for this system's."""
    return " ".join(quote_for_any_shell(word) or shell_line([word]) for word in words)


def ascii_markup(text: str) -> str:
    """Escape non-ASCII characters in HTML, XML or Markdown, so that any stdout can print it."""
    return text.encode("ascii", "xmlcharrefreplace").decode()
