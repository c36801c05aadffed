"""The hooks that a plugin module may implement."""

from collections.abc import Iterable

import pluggy

from registry.hooks.backends import BackendPlugin, StaticBackend
from registry.hooks.ecosystems import Ecosystem
from registry.hooks.suites import ExpectedFailure, Suite

hookspec = pluggy.HookspecMarker("registry")


class PublicHooks:
    @hookspec
    def registry_backends(self) -> Iterable[BackendPlugin | StaticBackend]:
        """Return the backends that this plugin adds."""
        return ()

    @hookspec
    def registry_suites(self) -> Iterable[Suite]:
        """Return the conformance suites that this plugin adds."""
        return ()

    @hookspec
    def registry_expected_failures(self) -> Iterable[ExpectedFailure]:
        """Return the known failures of this plugin's backends, or in its suites."""
        return ()


class PrivateHooks:
    """Offered only to our own modules, so that they stay free to change."""

    @hookspec
    def registry_ecosystems(self) -> Iterable[Ecosystem]:
        """Return the kinds of manifest and lock that this module adds."""
        return ()
