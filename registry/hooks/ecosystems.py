"""A kind of manifest and lock, such as Python's or Unity's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from registry.support.findings import Finding
from registry.support.observer import SILENT, Observer


@dataclass(frozen=True, kw_only=True)
class ResolveRequest:
    manifest: Path
    check: bool = False
    upgrade: bool = False
    offline: bool = False
    mirrors: Mapping[str, str] = field(default_factory=dict)
    observer: Observer = SILENT


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """What a lock should be. The caller writes ``content``, unless it is only checking."""

    lock: Path
    changes: tuple[str, ...]
    """How the lock on disk differs, a line each; empty if it is right."""
    content: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    files: Sequence[Path]
    """The files that have one of the ecosystem's ``audited`` names."""
    allowed_hosts: Sequence[str] = ()
    online: bool = False
    observer: Observer = SILENT


@dataclass(frozen=True)
class Edit:
    """Replace characters of a UTF-8 file, counted with its byte-order mark and line ends."""

    file: Path
    start: int
    end: int
    text: str = field(default="", repr=False)


@dataclass(frozen=True)
class Fixable(Finding):
    """A finding with the edits that ``audit --fix`` makes. Callers get only plain findings."""

    edits: tuple[Edit, ...] = ()


def with_edits(finding: Finding, edits: tuple[Edit, ...]) -> Finding:
    """Return the finding with those edits in place of any that it had."""
    fields = {name: value for name, value in vars(finding).items() if name != "edits"}
    return Fixable(**fields, edits=edits) if edits else Finding(**fields)


@dataclass(frozen=True, kw_only=True)
class LockedPackage:
    """A package as ``why`` and ``diff`` see it. No field holds a credential."""

    version: str
    source: str
    origin: str | None = None
    """The registry or index that it comes from."""
    commit: str | None = None
    hashes: Mapping[str, str] = field(default_factory=dict)
    requires: Mapping[str, str] = field(default_factory=dict)
    """What it asks of each dependency; empty text where the lock does not say."""
    depth: int | None = None
    prerelease: bool = False
    rank: Any = None
    """Orders the versions of one package; None if the version is a path or an address."""
    note: str | None = None
    """Why it has this version, if the requests alone do not say."""


@dataclass(frozen=True, kw_only=True)
class Graph:
    """Packages that are installed together."""

    packages: Mapping[str, LockedPackage]
    roots: Mapping[str, str]
    """What the project itself asks for."""


@dataclass(frozen=True, kw_only=True)
class Ecosystem:
    name: str
    manifests: tuple[str, ...]
    """Where a project keeps its manifest, relative to its folder; the first that exists counts."""
    resolve: Callable[[ResolveRequest], Resolution]

    lock: str
    """The name of the lock, which lies beside the manifest."""
    is_lock: Callable[[str], bool]
    """Whether a file's text looks like this kind of lock, whatever the file is called."""
    read_lock: Callable[[Path], Mapping[str, Graph]]
    """Returns a lock's graphs by environment. If there is just one, its key is empty."""
    canonical_name: Callable[[str], str] = str.lower

    audited: tuple[str, ...]
    """The file names that ``audit`` wants, in lower case; they match in any case."""
    audit: Callable[[AuditRequest], Iterable[Finding]]
    rules: Mapping[str, str]
    """What each audit rule looks for, by its name, beyond the rules that all ecosystems share."""

    def manifest_paths(self, folder: Path) -> list[Path]:
        """List where to look, from a project's folder or the subfolder that holds its manifest."""
        names = [Path(name) for name in self.manifests]
        inside = [Path(path.name) for path in names if path.parent.name == folder.resolve().name]
        return [folder / name for name in (*names, *inside)]


def deferred(target: str) -> Callable[[Any], Any]:
    """Return the function ``module:name``, which is imported when it is first called."""
    return lambda argument: resolve_name(target)(argument)
