"""Find the installed plugins. One that fails is recorded, and the rest still load."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from registry.errors import InputError, describe
from registry.hooks.backends import BackendPlugin, StaticBackend, project_name
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.specs import PrivateHooks, PublicHooks
from registry.hooks.suites import ExpectedFailure, Suite
from registry.worker.references import place_in

ENTRY_POINTS = "registry.plugins"
_OWN_PACKAGES = ("registry.", "registry_plugins.")
_HOOKS = ", ".join(name for name in vars(PublicHooks) if name.startswith("registry_"))
_T = TypeVar("_T")


@dataclass
class Plugins:
    backends: dict[str, BackendPlugin] = field(default_factory=dict)
    variants: dict[str, BackendPlugin] = field(default_factory=dict)
    """The backends' other distributions, each under its own name."""
    static_backends: dict[str, StaticBackend] = field(default_factory=dict)
    suites: dict[str, Suite] = field(default_factory=dict)
    expected_failures: list[ExpectedFailure] = field(default_factory=list)
    ecosystems: dict[str, Ecosystem] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each broken plugin did not load, by its entry point."""

    def any_backend(self, name: str) -> BackendPlugin | StaticBackend:
        """Return the backend of that name, or else the first whose distribution has that name."""
        known = self.backends | self.static_backends
        if name.lower() not in known:
            if project_name(name) in self.variants:
                return self.variants[project_name(name)]
            for backend in known.values():
                if backend.distribution.lower() == name.lower():
                    return backend
        return self._find("backend", name, known)

    def backend(self, name: str) -> BackendPlugin:
        """Return a backend as ``any_backend`` does, but refuse one that cannot be run."""
        found = self.any_backend(name)
        if isinstance(found, StaticBackend):
            raise InputError(
                f"{found.name} is a static backend: it cannot be installed or run here",
                hint=f"`registry check-model MODEL --backend {found.name}` judges a model by "
                "what it documents.",
            )
        return found

    def runnable(self, name: str) -> BackendPlugin | None:
        """Return the backend or variant of exactly that name, if it is installed and not static."""
        return self.backends.get(name) or self.variants.get(name)

    def family_name(self, name: str) -> str:
        """Return the name of the backend that a variant belongs to, and any other name as it is."""
        if name in self.variants:
            for plugin in self.backends.values():
                if name in map(project_name, plugin.variants):
                    return plugin.name
        return name

    def family_of(self, plugin: BackendPlugin) -> list[BackendPlugin]:
        """List the backend that a plugin is or belongs to, and then that backend's variants."""
        head = self.backends.get(self.family_name(plugin.name), plugin)
        return [head] + [self.variants[project_name(name)] for name in head.variants]

    def require_options(self, options: Mapping[str, object], backends: Iterable[str]) -> None:
        """Raise for an option that no backend has, or a value that one of those refuses."""
        named = [self.any_backend(name) for name in backends] if options else []
        every = [*self.backends.values(), *self.static_backends.values()]
        for name, value in options.items():
            owners = [plugin for plugin in named if plugin.has_option(name)]
            for plugin in owners:
                plugin.configure({name: value})
            if not (owners or any(plugin.has_option(name) for plugin in every)):
                hint = "`registry backends` lists each one's options."
                raise InputError(f"no backend has an option {name!r}", hint=hint)

    def suite(self, name: str) -> Suite:
        return self._find("suite", name, self.suites)

    def _find(self, kind: str, name: str, known: Mapping[str, _T]) -> _T:
        if found := known.get(name.strip().lower()):
            return found
        hints = [f"The installed {kind}s are: {', '.join(sorted(known))}."]
        for plugin in self.failures:
            hints.append(f"Plugin {plugin} failed to load; `registry backends` says why.")
        hints += _misfiled()
        raise InputError(f"there is no {kind} called {name!r}", hint=" ".join(hints))


@cache
def installed() -> Plugins:
    """Load the plugins of this Python environment, once. The bundled ones come first."""
    plugins = Plugins()
    entries = entry_points(group=ENTRY_POINTS)
    for entry in sorted(entries, key=lambda entry: (not _is_own(entry), entry.name)):
        try:
            with redirect_stdout(sys.stderr):  # What a plugin prints is no part of a report.
                _register(entry, plugins)
        except (Exception, SystemExit) as error:
            plugins.failures[f"{entry.name} ({entry.value})"] = _cause(error, entry)
    return plugins


def _is_own(entry: EntryPoint) -> bool:
    return entry.value.startswith(_OWN_PACKAGES)


def _register(entry: EntryPoint, plugins: Plugins) -> None:
    """Add all that a plugin offers, or else nothing."""
    manager = _manager_of(entry)
    backends = _answers(manager, "registry_backends", BackendPlugin, StaticBackend)
    suites = _answers(manager, "registry_suites", Suite)
    expected = _answers(manager, "registry_expected_failures", ExpectedFailure)
    if _is_own(entry):
        ecosystems = _answers(manager, "registry_ecosystems", Ecosystem)
        plugins.ecosystems |= {ecosystem.name: ecosystem for ecosystem in ecosystems}
    else:
        # Only third parties are vetted, as packaging is slow to import. Tests vet the bundled ones.
        from registry.hooks.vetting import vet

        vet(backends, suites, expected)
    _refuse_taken("backend", backends, [*plugins.backends, *plugins.static_backends])
    _refuse_taken("suite", suites, plugins.suites)
    for backend in backends:
        if isinstance(backend, BackendPlugin):
            plugins.backends[backend.name] = backend
        else:
            plugins.static_backends[backend.name] = backend
    for backend in plugins.backends.values():
        for name in map(project_name, backend.variants):
            if name not in plugins.variants:
                plugins.variants[name] = replace(
                    backend, name=name, distribution=name, variants=(), panel=()
                )
    plugins.suites |= {suite.name: suite for suite in suites}
    plugins.expected_failures += expected


def _manager_of(entry: EntryPoint) -> pluggy.PluginManager:
    """Give a plugin its own manager, so that no plugin can wrap, reorder or break another."""
    manager = pluggy.PluginManager("registry")
    manager.add_hookspecs(PublicHooks)
    if _is_own(entry):
        manager.add_hookspecs(PrivateHooks)
    plugin = entry.load()
    manager.register(plugin, name=entry.name)
    hooks = manager.get_hookcallers(plugin)
    if not hooks:
        raise InputError(
            "it implements no hook. The entry point must name a module that has one of "
            f"{_HOOKS}, marked with @hookimpl"
        )
    for hook in hooks:
        if not hook.has_spec() and not all(impl.optionalhook for impl in hook.get_hookimpls()):
            raise InputError(f"there is no hook {hook.name}; the hooks are {_HOOKS}")
    return manager


def _answers(manager: pluggy.PluginManager, name: str, *kinds: type) -> list[Any]:
    hook = getattr(manager.hook, name)
    rule = f"{name} must return a list of {' or '.join(kind.__name__ for kind in kinds)}"
    answers = hook()
    if len(answers) < len(hook.get_hookimpls()):
        raise InputError(f"{rule}, not None")
    items: list[Any] = []
    for answer in answers:
        if not isinstance(answer, Iterable):
            raise InputError(f"{rule}, not one {type(answer).__name__}")
        items += answer
    for item in items:
        if not isinstance(item, kinds):
            raise InputError(f"{rule}, not of {type(item).__name__}")
    return items


def _refuse_taken(kind: str, items: Iterable[Any], taken: Iterable[str]) -> None:
    names = set(taken)
    for item in items:
        if item.name in names:
            raise InputError(f"there is already a {kind} called {item.name!r}")
        names.add(item.name)


def _cause(error: BaseException, entry: EntryPoint) -> str:
    if isinstance(error, InputError):
        return str(error)
    place = place_in(entry.value, error)
    if isinstance(error, ModuleNotFoundError) and not place:
        return f"{describe(error)}. Check the entry point, and install the plugin again"
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{describe(error)}{place}. This module loads with every command, where the backend "
            "is not installed; import the backend only in the adapter's module"
        )
    return describe(error) + place


def _misfiled() -> Iterator[str]:
    """Yield a hint for each entry point whose group looks like a misspelling of ours."""
    import difflib

    everything = entry_points()
    for group in difflib.get_close_matches(ENTRY_POINTS, everything.groups, cutoff=0.85):
        if group != ENTRY_POINTS:
            for entry in everything.select(group=group):
                yield f"The entry point {entry.name} is in {group!r}, not in {ENTRY_POINTS!r}."
