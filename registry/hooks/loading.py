"""Find the installed plugins. One that fails is recorded, and the rest still load."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from registry.errors import InputError, describe
from registry.hooks.backends import BackendPlugin, StaticBackend
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.specs import PrivateHooks, PublicHooks
from registry.hooks.suites import ExpectedFailure, Suite
from registry.runtime.references import place_in

ENTRY_POINTS = "registry.plugins"
_OWN_PACKAGES = ("registry.", "registry_plugins.")
_HOOKS = ", ".join(name for name in vars(PublicHooks) if name.startswith("registry_"))
_T = TypeVar("_T")


@dataclass
class Plugins:
    backends: dict[str, BackendPlugin] = field(default_factory=dict)
    static_backends: dict[str, StaticBackend] = field(default_factory=dict)
    suites: dict[str, Suite] = field(default_factory=dict)
    expected_failures: list[ExpectedFailure] = field(default_factory=list)
    ecosystems: dict[str, Ecosystem] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each broken plugin did not load, by its entry point."""

    def any_backend(self, name: str) -> BackendPlugin | StaticBackend:
        """The backend of that name, or else the first whose distribution has that name."""
        known = self.backends | self.static_backends
        aliases = {each.distribution.lower(): each for each in reversed(known.values())}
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
        hints = [
            f"The installed {kind}s are: {', '.join(sorted(known))}.",
            *(f"Plugin {x} failed to load; `registry backends` says why." for x in self.failures),
            *_misfiled(),
        ]
        raise InputError(f"there is no {kind} called {name!r}", hint=" ".join(hints))


@cache
def installed() -> Plugins:
    """The plugins of this Python environment, loaded once."""
    plugins = Plugins()
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda x: (not _is_own(x), x.name)):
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
        plugins.ecosystems |= {each.name: each for each in ecosystems}
    else:
        # It needs packaging, which is slow to import. The tests put our own through it.
        from registry.hooks.vetting import vet

        vet(backends, suites, expected)
    _refuse_taken("backend", backends, [*plugins.backends, *plugins.static_backends])
    _refuse_taken("suite", suites, plugins.suites)
    plugins.backends |= {x.name: x for x in backends if isinstance(x, BackendPlugin)}
    plugins.static_backends |= {x.name: x for x in backends if isinstance(x, StaticBackend)}
    plugins.suites |= {suite.name: suite for suite in suites}
    plugins.expected_failures += expected


def _manager_of(entry: EntryPoint) -> pluggy.PluginManager:
    """Each plugin has its own, so that none can wrap, reorder or break another."""
    manager = pluggy.PluginManager("registry")
    manager.add_hookspecs(PublicHooks)
    if _is_own(entry):
        manager.add_hookspecs(PrivateHooks)
    plugin = entry.load()
    manager.register(plugin, name=entry.name)
    if not (hooks := manager.get_hookcallers(plugin)):
        raise InputError(
            "it implements no hook. The entry point must name a module that has one of "
            f"{_HOOKS}, marked with @hookimpl"
        )
    for hook in hooks:
        if not hook.has_spec() and not all(x.optionalhook for x in hook.get_hookimpls()):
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
    """Entry points whose group is nearly ours."""
    import difflib

    everything = entry_points()
    for group in difflib.get_close_matches(ENTRY_POINTS, everything.groups, cutoff=0.85):
        if group != ENTRY_POINTS:
            for entry in everything.select(group=group):
                yield f"The entry point {entry.name} is in {group!r}, not in {ENTRY_POINTS!r}."
