"""Write safe specifiers to a constraints file, and hold a project's pins against results."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from registry.checks.candidates import pinnable_projects
from registry.checks.models.safe import safe_versions
from registry.hooks.loading import installed
from registry.packages.python.constraints import CONSTRAINTS, project_pins
from registry.results.result import Result
from registry.support.files import decode, read_bytes, write_atomically
from registry.support.findings import Finding
from registry.support.paths import shown_path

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


def pin_findings(root: Path, results: Sequence[Result], *, strict: bool) -> Iterator[Finding]:
    """Where the project installs none of the safe releases. ``strict`` is for our own file."""
    safe = {name: versions for name, versions in safe_versions(results).items() if versions}
    for path, limits in project_pins(root, pinnable_projects()).items():
        for backend, versions in safe.items():
            project = installed().backend(backend).project
            if not (limit := limits.get(project)) or any(map(limit.admits, versions)):
                continue
            own = {x.status for x in results if x.backend == backend and limit.admits(x.version)}
            if "failed" in own or not own:
                what = "fails" if own else "was not checked"
                yield Finding(
                    "pin-not-safe",
                    "error" if strict and path.name == CONSTRAINTS else "warning",
                    shown_path(path),
                    None,
                    f"it asks for {project}{limit}, which {what}",
                    f"The newest safe release is {versions[-1]}."
                    + ("" if own else f" `registry check -c {shown_path(path)}` checks this one."),
                )
