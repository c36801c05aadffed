"""Building blocks for terminal output. It fits the terminal, or ``COLUMNS``, or 80 columns."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

_NARROWEST = 40
_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTINUATION = " `" if sys.platform == "win32" else " \\"
# A quoted path is one word, as is a word with the mark that continues a command.
_WORD = re.compile(r"""\s*(?:'[^'/]*/[^']*'(?!\S)|"[^"\\]*\\[^"]*"(?!\S)|\S+)(?: [\\`]$)?""")
_ARGUMENT = re.compile(r"""\s*(?:--[\w-]+ (?!-))?(?:'[^']*'|"[^"]*"|\S)+""")


def width() -> int:
    return max(shutil.get_terminal_size((80, 24)).columns, _NARROWEST)


def printable(text: str) -> str:
    """``text`` made unable to drive the terminal, or GitHub Actions with its older commands."""
    text = text.replace("##[", "##\\[")
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """``text`` made unable to pass for a line of its own, such as a workflow command."""
    return printable(text).replace("\n", "\\n")


def sections(*parts: str) -> str:
    """A report from those parts that are not empty."""
    return fitted("\n\n".join(filter(None, parts)))


def fitted(text: str) -> str:
    """``text`` with its long lines folded, and no line that GitHub Actions would obey."""
    room, lines = width(), list[str]()
    for line in printable(text).split("\n"):
        indent = len(line) - len(line.lstrip(" ")) + 4
        words = _WORD.findall(line.rstrip()) if len(line) > room else [line]
        lines += _folded(words, room, indent)
    return _WORKFLOW_COMMAND.sub(r"\1\\::", "\n".join(lines))


def paragraph(text: str, indent: int = 0) -> str:
    words = _WORD.findall(" " * indent + " ".join(printable(text).split()))
    return "\n".join(_folded(words, width(), indent))


def command_line(label: str, command: str) -> str:
    """A command that can be pasted into a shell, however many lines it takes."""
    arguments = _ARGUMENT.findall(f"{label}{one_line(command)}".rstrip())
    room = width() - len(_CONTINUATION)
    pieces = (x for each in arguments for x in _apart(each, room - 4))
    return f"{_CONTINUATION}\n".join(_folded(pieces, room, 4))


def safe_line(backend: str, requirement: str | None) -> str:
    clauses = re.split(r"(?<=,)", one_line(requirement or f"no {backend} release that was checked"))
    return "\n".join(_folded([f"Safe: {clauses[0]}", *clauses[1:]], width(), len("Safe: ")))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows in left-aligned columns. The last one folds, where it has the room."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room, lines = width(), list[str]()
    for *first, last in cells:
        start = "".join(cell.ljust(size + 2) for cell, size in zip(first, widths, strict=False))
        words = _WORD.findall(last.rstrip()) if len(start) < room - 20 else [last]
        lines += _folded([start + "".join(words[:1]), *words[1:]], room, len(start))
    return "\n".join(line.rstrip() for line in lines)


def wide_table(rows: Sequence[Sequence[str]]) -> str:
    """A table, split by columns into as many as it takes to fit; each repeats the first column."""
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    pages: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if pages[-1][1:] and sum(widths[i] for i in (*pages[-1], column)) - 2 > width():
            pages.append([0])
        pages[-1].append(column)
    return "\n\n".join(table([[row[i] for i in page] for row in rows]) for page in pages)


def _apart(argument: str, room: int) -> list[str]:
    """An option stays beside its value if the two fit on a line."""
    option = re.match(r"\s*--[\w-]+(?= )", argument)
    if option is None or len(argument) <= room:
        return [argument]
    return [option[0], argument[option.end() :]]


def _folded(words: Iterable[str], room: int, indent: int) -> Iterator[str]:
    """Each word comes with the space before it. One that is too long for a line stays whole."""
    line = ""
    for word in words:
        if line and len(line) + len(word) > room:
            yield line
            line = " " * indent + word.lstrip()
        else:
            line += word
    yield line


def size_text(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
