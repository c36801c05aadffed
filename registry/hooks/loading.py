"""Find the installed plugins. One that fails is recorded, and the rest still load."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from registry.errors import InputError, describe
from registry.hooks import specs
from registry.hooks.backends import BackendPlugin, StaticBackend
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.suites import Suite

ENTRY_POINTS = "registry.plugins"
_OWN_PACKAGES = ("registry.", "registry_plugins.")
_T = TypeVar("_T")


@dataclass
class Plugins:
    backends: dict[str, BackendPlugin] = field(default_factory=dict)
    static_backends: dict[str, StaticBackend] = field(default_factory=dict)
    suites: dict[str, Suite] = field(default_factory=dict)
    ecosystems: dict[str, Ecosystem] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each broken plugin did not load, by its entry point."""

    def any_backend(self, name: str) -> BackendPlugin | StaticBackend:
        """The backend of that name, or else the one whose distribution has that name."""
        known = self.backends | self.static_backends
        aliases = {each.distribution.lower(): each for each in known.values()}
        if name.lower() not in known and name.lower() in aliases:
            return aliases[name.lower()]
        return self._find("backend", name, known)

    def backend(self, name: str) -> BackendPlugin:
        """The same, for a caller that will install or run it."""
        found = self.any_backend(name)
        if isinstance(found, StaticBackend):
            raise InputError(
                f"{found.name} is a static backend: it cannot be installed or run here",
                hint=f"`registry check-model MODEL --backend {found.name}` judges a model by "
                "what it documents.",
            )
        return found

    def suite(self, name: str) -> Suite:
        return self._find("suite", name, self.suites)

    def _find(self, kind: str, name: str, known: Mapping[str, _T]) -> _T:
        if found := known.get(name.strip().lower()):
            return found
        hint = f"The installed {kind}s are: {', '.join(sorted(known))}."
        for plugin, cause in self.failures.items():
            hint += f" Plugin {plugin} failed to load: {cause}"
        raise InputError(f"there is no {kind} called {name!r}", hint=hint)


@cache
def installed() -> Plugins:
    """The plugins of this Python environment, loaded once."""
    plugins = Plugins()
    found = entry_points(group=ENTRY_POINTS)
    for entry in sorted(found, key=lambda e: (not e.value.startswith(_OWN_PACKAGES), e.name)):
        try:
            _register(entry, plugins)
        except (Exception, SystemExit) as error:
            plugins.failures[f"{entry.name} ({entry.value})"] = describe(error)
    return plugins


def _register(entry: EntryPoint, plugins: Plugins) -> None:
    manager = pluggy.PluginManager("registry")
    manager.add_hookspecs(specs)
    manager.register(entry.load(), name=entry.name)
    manager.check_pending()
    taken = plugins.backends | plugins.static_backends
    backends = _named(manager.hook.registry_backends(), (BackendPlugin, StaticBackend), taken)
    suites = _named(manager.hook.registry_suites(), (Suite,), plugins.suites)
    ecosystems = _named(manager.hook.registry_ecosystems(), (Ecosystem,), plugins.ecosystems)
    for name, backend in backends.items():
        if isinstance(backend, StaticBackend):
            plugins.static_backends[name] = backend
        else:
            plugins.backends[name] = backend
    plugins.suites.update(suites)
    plugins.ecosystems.update(ecosystems)


def _named(
    answers: list[Any], kinds: tuple[type, ...], taken: Mapping[str, object]
) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in (item for answer in answers for item in answer):
        if not isinstance(item, kinds):
            raise TypeError(f"a hook returned {type(item).__name__}, not {kinds[0].__name__}")
        name = vars(item)["name"]
        if not name.replace("-", "").replace("_", "").isalnum() or name != name.lower():
            raise ValueError(f"the name {name!r} must be lower-case letters, digits, - and _")
        if name in taken or name in named:
            raise ValueError(f"the name {name!r} is already taken")
        named[name] = item
    return named
