"""Write safe specifiers to a constraints file for pip and uv."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from registry.checks.models.safe import safe_versions
from registry.hooks.loading import installed
from registry.results.result import Result
from registry.support.files import decode, read_bytes, write_atomically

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
    backends = set(map(_pinned_backend, lines))
    kept = [line for line in text.splitlines() if _pinned_backend(line) not in backends]
    newline = "\r\n" if "\r\n" in text else "\n"
    write_atomically(path, "".join(line + newline for line in (*kept, *lines)))


def _pinned_backend(line: str) -> str | None:
    mark = re.search(r"#\s*pinned by registry:\s*([\w-]+)", line)
    return mark[1] if mark else None
