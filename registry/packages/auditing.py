"""Find the faults in every manifest and lock below a folder, whatever their ecosystem."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import AuditRequest, Edit, Fault
from registry.hooks.loading import installed
from registry.packages.addresses import public
from registry.packages.audit_config import AuditConfig, find_config, known_rule
from registry.packages.audit_rules import RULES
from registry.packages.projects import nearest_project
from registry.support.files import read_bytes, write_atomically
from registry.support.findings import Finding
from registry.support.observer import SILENT, Observer
from registry.support.paths import relative_path

SKIPPED = frozenset({"obj", "node_modules", "site-packages"})
_EDITOR_FOLDERS = frozenset({"Library", "Temp", "Logs"})
_FIX_ROUNDS = 3


@dataclass(frozen=True)
class Audit:
    root: Path
    """The folder that each finding's ``file`` is relative to."""
    findings: list[Finding]
    fixed: list[Finding]
    rules: Mapping[str, str]

    def from_here(self) -> list[Finding]:
        """The findings, with files as editors and GitHub look for them: from the current folder."""
        root, here = self.root.resolve(), Path.cwd()
        if not (root.is_relative_to(here) or here.is_relative_to(root)):
            return self.findings
        return [replace(each, file=relative_path(root / each.file)) for each in self.findings]


def audit(
    path: str | os.PathLike[str] = ".",
    *,
    fix: bool = False,
    ignore: Iterable[str] = (),
    allow_hosts: Iterable[str] = (),
    online: bool = False,
    observer: Observer = SILENT,
) -> Audit:
    """Audit a file, or everything below a folder. With ``fix``, make the safe edits first.

    A folder that holds nothing to audit stands for the project that it is in.
    """
    place = Path(path)
    if not place.exists():
        raise InputError("no such file or folder", file=place)
    ecosystems = list(installed().ecosystems.values())
    wanted = {name for each in ecosystems for name in each.audited}
    place = _audited_place(place, wanted, observer)
    root = place if place.is_dir() else place.parent
    rules = RULES | {name: text for each in ecosystems for name, text in each.rules.items()}
    config = find_config(root, rules, observer)
    silenced = {*config.ignore, *(known_rule(name, rules) for name in ignore)}
    hosts = (*config.allow_hosts, *allow_hosts)
    excluded = _exclusion(root, config)
    files = list(_walk(place, wanted, excluded, observer)) if place.is_dir() else [place]
    if not files:
        observer.warn(f"all that there is to audit below {place} is excluded")

    def faults() -> list[Fault]:
        found: list[Fault] = []
        for ecosystem in ecosystems:
            own = [file for file in files if file.name.lower() in ecosystem.audited]
            found += ecosystem.audit(
                AuditRequest(files=own, allowed_hosts=hosts, online=online, observer=observer)
            )
        # An ecosystem also reads, and may want to edit, the neighbours of the files that it got.
        return [
            replace(fault, edits=()) if any(excluded(e.file) for e in fault.edits) else fault
            for fault in dict.fromkeys(found)
            if fault.rule not in silenced and (fault.file == place or not excluded(fault.file))
        ]

    remaining, fixed = faults(), []
    # Mending one file can bring faults in its neighbours to light.
    for _ in range(_FIX_ROUNDS if fix else 0):
        if mendable := [fault for fault in remaining if fault.edits]:
            _apply(edit for fault in mendable for edit in fault.edits)
            fixed += mendable
            remaining = faults()
    return Audit(root, _findings(remaining, root), _findings(fixed, root), rules)


def _audited_place(place: Path, wanted: set[str], observer: Observer) -> Path:
    if not place.is_dir():
        if place.name.lower() not in wanted:
            raise InputError(f"audit reads only {', '.join(sorted(wanted))}", file=place)
    elif not any(_walk(place, wanted, lambda _: False, SILENT)):
        if (project := nearest_project(place)) is None:
            raise InputError("there is no manifest, lock or package.json below it", file=place)
        observer.note(f"auditing the project in {project}")
        return project
    return place


def _exclusion(root: Path, config: AuditConfig) -> Callable[[Path], bool]:
    """Whether a path, or a folder between it and ``root``, is excluded."""
    base = root.resolve().relative_to(config.folder)
    patterns = [each.replace("\\", "/").removeprefix("./").strip("/") for each in config.exclude]

    def excluded(path: Path) -> bool:
        if not patterns or not path.is_relative_to(root):
            return False
        below = path.relative_to(root)
        places = [(base / each).as_posix() for each in (below, *below.parents[:-1])]
        return any(fnmatch(place, pattern) for place in places for pattern in patterns)

    return excluded


def _is_generated(folder: Path, siblings: list[str]) -> bool:
    """People have a ``library`` or an ``Assets/Library`` of their own too."""
    name = folder.name
    if name.title() in _EDITOR_FOLDERS:
        return "ProjectSettings" in siblings or (name.istitle() and "Assets" not in folder.parts)
    return name[0] == "." or name.lower() in SKIPPED


def _walk(
    root: Path, names: set[str], excluded: Callable[[Path], bool], observer: Observer
) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        observer.warn(f"{error.filename} was not audited: {error.strerror}")

    for parent, folders, files in os.walk(root, onerror=unreadable):
        kept = [name for name in folders if not _is_generated(Path(parent, name), folders)]
        folders[:] = sorted(name for name in kept if not excluded(Path(parent, name)))
        paths = (Path(parent, name) for name in sorted(files) if name.lower() in names)
        yield from (path for path in paths if not excluded(path))


def _apply(edits: Iterable[Edit]) -> None:
    by_file = defaultdict(set)
    for edit in edits:
        by_file[edit.file.resolve()].add((edit.start, edit.end, edit.text))
    for file, changes in by_file.items():
        text, pieces, done = read_bytes(file).decode(), [], 0
        for start, end, replacement in sorted(changes):
            pieces += [text[done:start], replacement]
            done = end
        write_atomically(file, "".join(pieces) + text[done:])


def _findings(faults: Iterable[Fault], root: Path) -> list[Finding]:
    findings = {
        Finding(
            fault.rule,
            fault.severity,
            relative_path(fault.file, root),
            fault.line,
            public(fault.message),
            public(fault.fix) + (" `registry audit --fix` does this." if fault.edits else ""),
        )
        for fault in faults
    }
    return sorted(findings, key=lambda each: (each.file, each.line or 0, each.rule, each.message))
