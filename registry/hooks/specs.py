"""The hooks that a plugin module may implement."""

from collections.abc import Iterable

import pluggy

from registry.hooks.backends import BackendPlugin, StaticBackend
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.suites import Suite

hookspec = pluggy.HookspecMarker("registry")


@hookspec
def registry_backends() -> Iterable[BackendPlugin | StaticBackend]:
    """Return the backends that this plugin adds."""
    return ()


@hookspec
def registry_suites() -> Iterable[Suite]:
    """Return the conformance suites that this plugin adds."""
    return ()


@hookspec
def registry_ecosystems() -> Iterable[Ecosystem]:
    """Return the kinds of manifest and lock that this plugin adds."""
    return ()
