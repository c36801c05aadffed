"""Find the faults in every manifest and lock below a folder, whatever their ecosystem."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from registry.errors import InputError
from registry.hooks.ecosystems import AuditRequest, Edit, Fixable, with_edits
from registry.hooks.loading import installed
from registry.packages.addresses import public
from registry.packages.audit_config import AuditConfig, find_config, known_rule
from registry.packages.audit_rules import RULES, Unknown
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
    is_complete: bool = True

    @property
    def exit_code(self) -> int:
        if any(finding.severity == "error" for finding in self.findings):
            return 1
        return 0 if self.is_complete else 3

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

    def find() -> list[Finding]:
        found: list[Finding] = []
        for ecosystem in ecosystems:
            named = [file for file in files if file.name.lower() in ecosystem.audited]
            found += ecosystem.audit(
                AuditRequest(files=named, allowed_hosts=hosts, online=online, observer=observer)
            )
        return list(_wanted(found, place, silenced, excluded))

    remaining = find()
    fixed: list[Fixable] = []
    # Fixing one file can bring faults in its neighbours to light.
    for _ in range(_FIX_ROUNDS if fix else 0):
        fixable = [finding for finding in remaining if isinstance(finding, Fixable)]
        if fixable:
            _apply(chain.from_iterable(finding.edits for finding in fixable))
            fixed += fixable
            remaining = find()
    is_complete = not any(isinstance(finding, Unknown) for finding in remaining)
    return Audit(root, _shown(remaining, root), _shown(fixed, root), rules, is_complete)


def _wanted(
    findings: list[Finding], place: Path, silenced: set[str], excluded: Callable[[Path], bool]
) -> Iterator[Finding]:
    """Drop findings and edits in excluded files, which an ecosystem reads as neighbours."""
    for finding in findings:
        file = Path(finding.file)
        if finding.rule in silenced or (file != place and excluded(file)):
            continue
        if isinstance(finding, Fixable) and any(excluded(edit.file) for edit in finding.edits):
            finding = with_edits(finding, ())
        yield finding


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


def _shown(findings: Iterable[Finding], root: Path) -> list[Finding]:
    """Return plain findings in order, with no repeats or secrets, and with files below ``root``."""
    shown = set()
    for finding in findings:
        fix = public(finding.fix or "")
        if isinstance(finding, Fixable):
            fix += " `registry audit --fix` does this."
        file, message = relative_path(finding.file, root), public(finding.message)
        shown.add(Finding(finding.rule, finding.severity, file, finding.line, message, fix))
    return sorted(shown, key=lambda found: (found.file, found.line or 0, found.rule, found.message))
