"""What each version of a package asks for: from the lock where it can be, else its registry."""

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
    """Without ``registries``, it knows only what the lock does."""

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
        return scoped.url if scoped else self._manifest.registry or self._editor.registry(name)

    def dependencies(self, name: str, version: str) -> Mapping[str, str] | None:
        """None if that version is unknown."""
        if self._is_locked(name, version):
            return self.locked[name].dependencies
        if self._registries is None:
            return None
        return self._registries.dependencies(self.registry(name), name, version)

    def published(self, name: str) -> list[str]:
        found = self._registries.versions(self.registry(name), name) if self._registries else ()
        return sorted(found, key=rank)

    def answer(self, name: str, request: str) -> str:
        """The version that the resolution strategy gives an indirect request."""
        strategy = self._manifest.strategy
        if strategy == "lowest":
            return request
        if self._sticks(name, request):
            return self.locked[name].version
        allowed = [each for each in self.published(name) if allows(strategy, request, each)]
        return allowed[-1] if allowed else request

    def prefetch(self, nodes: Iterable[Node]) -> None:
        """Fetch at once the ``dependencies`` that will be asked for next."""
        self._ask_ahead(self.dependencies, (x for x in nodes if not self._is_locked(*x)))

    def prefetch_answers(self, requests: Iterable[Node]) -> None:
        """The same for ``answer``."""
        if self._manifest.strategy != "lowest":
            self._ask_ahead(self.answer, (x for x in requests if not self._sticks(*x)))

    def _ask_ahead(self, ask: Callable[[str, str], object], nodes: Iterable[Node]) -> None:
        """One thread a package. A failure surfaces when the question is really asked."""
        if self._registries is not None:
            wanted = dict(nodes)
            with suppress(RegistryError):
                parallel_map(lambda node: ask(*node), wanted.items(), THREADS)

    def _is_locked(self, name: str, version: str) -> bool:
        entry = self.locked.get(name)
        if entry is None or (entry.version, entry.source) != (version, "registry"):
            return False
        return entry.url == public(self.registry(name))

    def _sticks(self, name: str, request: str) -> bool:
        """Whether the locked version is as good an answer as any that the registry has."""
        entry = self.locked.get(name)
        return entry is not None and allows(self._manifest.strategy, request, entry.version)
