"""A project's Packages/manifest.json."""

from collections.abc import Mapping
from dataclasses import dataclass

from registry.packages.unity.jsonfile import Document, Keys
from registry.packages.unity.package import Fields
from registry.packages.unity.specifiers import NAME, flaw
from registry.packages.unity.versions import STRATEGIES
from registry.support.urls import is_http


@dataclass(frozen=True)
class ScopedRegistry:
    url: str
    scopes: tuple[str, ...]
    overrides_builtins: bool
    index: int


class Manifest(Fields):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.folder = document.file.parent
        """The project's Packages folder."""
        self.requests: Mapping[str, str] = self._requests()
        """The dependencies that are well-formed."""
        self.registry = self._url(("registry",))
        self.scoped_registries = self._scoped_registries()
        self.strategy = self._strategy()
        self.pinned = self._pinned()
        self.uses_lock = self.get(("enableLockFile",), bool) is not False
        self._scopes: dict[str, ScopedRegistry] = {}
        for scoped in self.scoped_registries:
            for scope in scoped.scopes:
                self._scopes.setdefault(scope, scoped)

    def scoped_registry(self, name: str) -> ScopedRegistry | None:
        """Return the registry with the longest scope that is ``name`` or one of its namespaces."""
        while name and name not in self._scopes:
            name = name.rpartition(".")[0]
        return self._scopes.get(name)

    def overrides_builtin(self, name: str) -> bool:
        scoped = self.scoped_registry(name)
        return scoped is not None and scoped.overrides_builtins

    def _requests(self) -> dict[str, str]:
        requests = {}
        for name, text in self.dependencies.items():
            if found := flaw(text):
                rule, cause, fix = found
                self.report(rule, ("dependencies", name), f"{name}: {cause}", fix)
            else:
                requests[name] = text
        return requests

    def _url(self, keys: Keys, *, required: bool = False) -> str | None:
        url: str | None = self.get(keys, str, required=required)
        if url is None:
            return None
        if is_http(url) and url.isprintable() and " " not in url:
            return url.rstrip("/")
        message = f"{keys[-1]!r} is not an http or https address"
        self.report("invalid-field", keys, message, "Write it as https://host/path.")
        return None

    def _scoped_registries(self) -> list[ScopedRegistry]:
        registries = []
        for index, table in self.items(("scopedRegistries",), dict).items():
            keys = ("scopedRegistries", index)
            if table.get("scopes", []) == []:
                fix = "List the packages or namespaces that it serves, or delete the registry."
                self.report(
                    "empty-scopes", (*keys, "scopes"), "a scoped registry needs a scope", fix
                )
            scopes = self.items((*keys, "scopes"), str)
            for position, scope in scopes.items():
                if not NAME.fullmatch(scope):
                    message = f"the scope {scope!r} can match no package"
                    fix = "Write a name or a namespace such as com.company, with no * or @."
                    self.report("invalid-scope", (*keys, "scopes", position), message, fix)
            overrides = bool(self.get((*keys, "overrideBuiltIns"), bool))
            if url := self._url((*keys, "url"), required=True):
                registries.append(ScopedRegistry(url, tuple(scopes.values()), overrides, index))
        return registries

    def _strategy(self) -> str:
        strategy: str | None = self.get(("resolutionStrategy",), str)
        if strategy in STRATEGIES:
            return strategy
        if strategy is not None:
            message = f"there is no resolution strategy called {strategy!r}"
            fix = f"Use one of {', '.join(STRATEGIES)}."
            self.report("invalid-field", ("resolutionStrategy",), message, fix)
        return "lowest"

    def _pinned(self) -> frozenset[str]:
        pinned = self.items(("pinnedPackages",), str)
        for index, name in pinned.items():
            if name not in self.dependencies:
                message = f"{name} is pinned but is not among the dependencies"
                fix = "Add it to the dependencies, or unpin it."
                self.report("unknown-pin", ("pinnedPackages", index), message, fix)
        return frozenset(pinned.values())
