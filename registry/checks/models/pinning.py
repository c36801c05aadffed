"""Write safe specifiers to a constraints file for pip and uv."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from registry.checks.models.safe import safe_versions
from registry.hooks.loading import installed
from registry.results.result import Result
from registry.support.files import decode, read_bytes, write_atomically

CONSTRAINTS = "constraints.txt"
_MARK = "# pinned by registry: "


def constraint_lines(safe: Mapping[str, str | None], results: Sequence[Result]) -> list[str]:
    """Each backend's specifier, and the bounds that its safe releases need and do not declare."""
    versions = safe_versions(results)
    lines = []
    for backend, requirement in safe.items():
        if requirement:
            plugin = installed().backend(backend)
            bounds = (bound for x in versions[backend] for bound in plugin.bounds_of(str(x)))
            lines += [f"{x}  {_MARK}{backend}" for x in dict.fromkeys([requirement, *bounds])]
    return lines


def write_constraints(path: Path, lines: Sequence[str]) -> None:
    """Replace what was pinned before for the same backends. Every other line stays."""
    text = decode(read_bytes(path), path) if path.exists() else ""
    marks = tuple({line[line.index(_MARK) :] for line in lines})
    kept = [line for line in text.splitlines() if not line.rstrip().endswith(marks)]
    newline = "\r\n" if "\r\n" in text else "\n"
    write_atomically(path, "".join(line + newline for line in (*kept, *lines)))
