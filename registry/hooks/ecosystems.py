"""A kind of manifest and lock, such as Python's or Unity's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
class Ecosystem:
    name: str
    manifests: tuple[str, ...]
    """Where a project keeps its manifest, relative to its folder; the first that exists counts."""
    resolve: Callable[[ResolveRequest], Resolution]
