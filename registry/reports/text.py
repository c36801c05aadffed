"""Building blocks for terminal output."""

import re
import textwrap
from collections.abc import Sequence

WIDTH = 80
_WORKFLOW_COMMAND = re.compile(r"^([ \t]*)::", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """``text`` with control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """``text`` made unable to pass for a line of its own, such as a workflow command."""
    return printable(text).replace("\n", "\\n")


def sections(*parts: str) -> str:
    """A report from those parts that are not empty, with no line that GitHub Actions would obey."""
    return _WORKFLOW_COMMAND.sub(r"\1\\::", "\n\n".join(filter(None, parts)))


def paragraph(text: str, indent: int = 0) -> str:
    margin = " " * indent
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows in left-aligned columns."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def size_text(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
