"""Look up the dependencies of a package version, in the lock or else in its registry."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from registry.errors import RegistryError
from registry.packages.addresses import public
from registry.packages.unity.editor import Editor
from registry.packages.unity.lock import Entries
from registry.packages.unity.manifest import Manifest
from registry.packages.unity.versions import allows, rank
from registry.support.processes import parallel_map

if TYPE_CHECKING:
    from registry.packages.unity.registries import Registries

Node = tuple[str, str]
"""A package's name and version."""
THREADS = 16


class Catalog:
    """The versions of packages. Without ``registries``, only the locked ones are known."""

    def __init__(
        self,
        manifest: Manifest,
        editor: Editor,
        locked: Entries,
        registries: "Registries | None" = None,
    ) -> None:
        self.locked = locked
        self._manifest = manifest
        self._editor = editor
        self._registries = registries

    def registry(self, name: str) -> str:
        scoped = self._manifest.scoped_registry(name)
        if scoped:
            return scoped.url
        return self._manifest.registry or self._editor.registry(name)

    def dependencies(self, name: str, version: str) -> Mapping[str, str] | None:
        """Return a version's dependencies, or None if that version is unknown."""
        if self._is_locked(name, version):
            return self.locked[name].dependencies
        if self._registries is None:
            return None
        return self._registries.dependencies(self.registry(name), name, version)

    def published(self, name: str) -> list[str]:
        if self._registries is None:
            return []
        return sorted(self._registries.versions(self.registry(name), name), key=rank)

    def answer(self, name: str, request: str) -> str:
        """Return the version that the resolution strategy gives an indirect request."""
        strategy = self._manifest.strategy
        if strategy == "lowest":
            return request
        if self._lock_satisfies(name, request):
            return self.locked[name].version
        allowed = [
            version for version in self.published(name) if allows(strategy, request, version)
        ]
        return allowed[-1] if allowed else request

    def prefetch(self, nodes: Iterable[Node]) -> None:
        """Fetch at once the ``dependencies`` that will be asked for next."""
        unlocked = [node for node in nodes if not self._is_locked(*node)]
        self._ask_ahead(self.dependencies, unlocked)

    def prefetch_answers(self, requests: Iterable[Node]) -> None:
        """Fetch at once the version lists that ``answer`` will need next."""
        if self._manifest.strategy != "lowest":
            unsatisfied = [node for node in requests if not self._lock_satisfies(*node)]
            self._ask_ahead(self.answer, unsatisfied)

    def _ask_ahead(self, ask: Callable[[str, str], object], nodes: Iterable[Node]) -> None:
        """Call ``ask`` in a thread for each package. The real call, later, raises any error."""
        if self._registries is not None:
            wanted = dict(nodes)
            with suppress(RegistryError):
                parallel_map(lambda node: ask(*node), wanted.items(), THREADS)

    def _is_locked(self, name: str, version: str) -> bool:
        entry = self.locked.get(name)
        if entry is None or (entry.version, entry.source) != (version, "registry"):
            return False
        return entry.url == public(self.registry(name))

    def _lock_satisfies(self, name: str, request: str) -> bool:
        """Return True if the strategy allows the locked version, so no registry need be asked."""
        entry = self.locked.get(name)
        return entry is not None and allows(self._manifest.strategy, request, entry.version)
